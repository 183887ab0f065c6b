"""Small graph files, written by hand."""

import json

import numpy as np
from safetensors.numpy import save_file


def node(op, args, result, module=""):
    return {"op": op, "args": args, "results": [result] if result else [], "module": module}


def write(folder, graph, weights, batch, constants=None, **workload):
    folder.mkdir()
    (folder / "graph.json").write_text(json.dumps({"plumb_graph_version": 1, "rows": [1, None]} | graph))
    save_file(weights, folder / "model.safetensors")
    save_file(batch, folder / "batch.safetensors")
    if constants:
        save_file(constants, folder / "constants.safetensors")
    described = {"name": "small", "graph": "graph.json", "optimizer": {"type": "sgd", "lr": 0.5}, "batch": 6}
    (folder / "workload.json").write_text(json.dumps(described | workload))
    return folder / "workload.json"


def stored(role, shape, *names, dtype="float32"):
    return {"names": names, "role": role, "dtype": dtype, "shape": shape}


def tagger(folder, **workload):
    """It has two inputs, a label for each token, a tied weight, an unused one, a constant and a counter."""
    random = np.random.default_rng(0)
    nodes = [
        node("embedding", ["$ids", "embed.weight"], "%0", "embed"),
        node("mul", ["%0", "scale"], "%1"),
        node("unsqueeze", ["$mask", -1], "%2"),
        node("mul", ["%1", "%2"], "%3"),
        node("dropout", ["%3", 0.25], "%4", "drop"),
        node("linear", ["%4", "embed.weight", "head.bias"], "%5", "head"),
        node("reshape", ["%5", [{"rows": 5}, 7]], "%6"),
        node("reshape", ["$labels", [-1]], "%7"),
        node("cross_entropy", ["%6", "%7", [None, -100]], "%8"),
    ]
    counting = [
        node("add", ["num_batches_tracked", 1], "%9"),
        node("assign", ["num_batches_tracked", "%9"], ""),
    ]
    ends = {"output": "%5", "loss": "%8"}
    graph = {
        "inputs": [{"name": "ids", "shape": [5], "limit": 7}, {"name": "mask", "shape": [5], "limit": 2}],
        "target": {"name": "labels", "shape": [5], "limit": 7, "ignored": -100},
        "tensors": [
            stored("parameter", [7, 4], "embed.weight", "head.weight"),
            stored("parameter", [2], "unused.weight"),
            stored("parameter", [7], "head.bias"),
            stored("buffer", [], "num_batches_tracked", dtype="int64"),
            stored("constant", [4], "scale"),
        ],
        "train": {"nodes": nodes + counting} | ends,
        "eval": {"nodes": [*nodes[:4], node("dropout", ["%3", 0.0], "%4", "drop"), *nodes[5:]]} | ends,
    }
    table = random.standard_normal((7, 4), dtype=np.float32)
    weights = {
        "embed.weight": table,
        "head.weight": table.copy(),
        "unused.weight": np.ones(2, np.float32),
        "head.bias": random.standard_normal(7, dtype=np.float32),
        "num_batches_tracked": np.array(3),
    }
    ids, mask = random.integers(7, size=(4, 5)), (random.random((4, 5)) < 0.8).astype(np.int64)
    batch = {"ids": ids, "mask": mask, "labels": np.where(mask, (ids + 1) % 7, -100)}
    return write(folder, graph, weights, batch, {"scale": np.float32([1, 0.5, 2, -1])}, **workload)


def classifier(folder, rows=(1, None), **workload):
    """From 4 features to 3 classes."""
    random = np.random.default_rng(0)
    nodes = [node("linear", ["$x", "fc.weight"], "%0", "fc"), node("cross_entropy", ["%0", "$y"], "%1")]
    each = {"nodes": nodes, "output": "%0", "loss": "%1"}
    graph = {
        "rows": rows,
        "inputs": [{"name": "x", "shape": [4]}],
        "target": {"name": "y", "shape": [], "limit": 3},
        "tensors": [stored("parameter", [3, 4], "fc.weight")],
        "train": each,
        "eval": each,
    }
    batch = {"x": random.standard_normal((6, 4), dtype=np.float32), "y": np.arange(6) % 3}
    return write(folder, graph, {"fc.weight": np.eye(3, 4, dtype=np.float32)}, batch, **workload)


def autoencoder(folder, **workload):
    """It has no target, and draws noise."""
    nodes = [
        node("randn", [[{"rows": 1}, 4]], "%0"),
        node("bernoulli", [[{"rows": 1}, 1], 0.75], "%1"),
        node("add", ["$x", "%0"], "%2"),
        node("mul", ["%2", "%1"], "%3"),
        node("linear", ["%3", "fc.weight"], "%4", "fc"),
        node("mse", ["%4", "$x"], "%5"),
    ]
    each = {"nodes": nodes, "output": "%4", "loss": "%5"}
    graph = {
        "inputs": [{"name": "x", "shape": [4]}],
        "target": None,
        "tensors": [stored("parameter", [4, 4], "fc.weight")],
        "train": each,
        "eval": each,
    }
    batch = {"x": np.random.default_rng(0).standard_normal((6, 4), dtype=np.float32)}
    return write(folder, graph, {"fc.weight": np.eye(4, dtype=np.float32)}, batch, **workload)
