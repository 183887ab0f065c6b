"""A graph that calls every op. Each call has parameters of its own, so a wrong gradient names its op."""

import json
from typing import NamedTuple

import numpy as np

from cli.graphs import node, stored, write


class Drawn(NamedTuple):
    """A parameter, or a buffer if it is not trained."""

    values: np.ndarray
    role: str = "parameter"


class Of(NamedTuple):
    """The first result of another call."""

    op: str
    args: list


_random = np.random.default_rng(0)


def real(*shape, role="parameter"):
    return Drawn(_random.standard_normal(shape, dtype=np.float32), role)


def positive(*shape, role="parameter"):
    return Drawn(_random.uniform(0.5, 2, shape).astype(np.float32), role)


def ids(limit, *shape):
    return Drawn(_random.integers(limit, size=shape), "buffer")


def mask(*shape):
    return Of("gt", [real(*shape, role="buffer"), 0])


def ties():
    return Drawn(np.float32([[0, 1, 1, -1], [-1, 0, -1, 4], [2, 2, 2, 2]]))


def cell(gates):
    return [real(gates * 3, 4), real(gates * 3, 3), real(gates * 3), real(gates * 3)]


def attention(query, key, options, width=4):
    return ("scaled_dot_product_attention", [real(*query, 4), real(*key, 4), real(*key, width), options])


def transcripts(frames, labels, options):
    given = (
        Drawn(np.int64(values), "buffer") for values in ([[1, 1, 2], [2, 1, 2], [1, 0, -1]], frames, labels)
    )
    return ("ctc_loss", [real(5, 3, 4), *given, options])


ANY_NUMBER = (
    "neg abs exp square sin cos erf relu tanh sigmoid softplus silu gelu gelu_tanh floor tril flatten"
)
BLIND = Of("gt", [Drawn(np.float32([[0, 0, 0], [1, 0, 1], [0, 1, 1]]), "buffer"), 0])
IMAGE = (2, 4, 5, 7)
RESULTS = {"max": 2, "min": 2, "topk": 2, "split_with_sizes": 2, "plain_recurrent": 2, "lstm": 3, "gru": 2}

CALLS = [
    *((op, [ties()]) for op in ANY_NUMBER.split()),
    *((op, [Of("mul", [real(3, 4), 3])]) for op in ("hardswish", "hardsigmoid")),
    *((op, [positive(3)]) for op in ("log", "log1p", "sqrt", "rsqrt", "reciprocal")),
    *((op, [real(2, 3), positive(3)]) for op in ("add", "sub", "mul", "div", "remainder", "floor_divide")),
    *((op, [Of("sub", [ids(9, 6), 4]), 3]) for op in ("mul", "div", "remainder", "floor_divide")),
    *((op, [ties(), 1]) for op in ("gt", "lt", "ge", "le", "eq", "ne", "maximum", "minimum")),
    *((op, [mask(8), mask(8)]) for op in ("logical_and", "logical_or", "add")),
    ("sub", [1, mask(8)]),
    ("logical_not", [mask(8)]),
    ("pow", [ties(), 2.0]),
    ("pow", [positive(3), real(3)]),
    ("pow", [2.0, real(3)]),
    ("clamp", [ties(), 0, {"number": "inf"}]),
    ("leaky_relu", [ties(), 0.2]),
    ("clipped_relu", [ties(), 1.0]),
    ("where", [mask(3, 4), real(4), 2.0]),
    (
        "softmax",
        [
            Of(
                "masked_fill",
                [
                    real(3, 3),
                    Of("logical_not", [Of("tril", [Of("eq", [ids(1, 3, 3), 0])])]),
                    {"number": "-inf"},
                ],
            ),
            -1,
        ],
    ),
    ("log_softmax", [real(3, 4), 0]),
    ("cast", [Of("mul", [real(6), 3]), "int64"]),
    ("one_hot", [ids(3, 4), 3]),
    ("mul", [real(3), Of("detach", [real(3)])]),
    ("arange", [{"rows": 2, "plus": 1}, "int64"]),
    ("constant", [[2, 3], "float32", 1.5]),
    *(
        (op, [ties(), axes, keep])
        for op in ("sum", "mean", "amax", "amin", "logsumexp", "any", "all")
        for axes, keep in (([], False), ([-1], True))
    ),
    *((op, [ties(), [1], [1, False]]) for op in ("var", "stddev")),
    *(
        (op, [ties(), 1, keep])
        for op, keep in (("max", False), ("min", True), ("argmax", True), ("argmin", False))
    ),
    ("topk", [ties(), 2, 1, [True]]),
    ("topk", [ties(), 2, 0, [False]]),
    ("cumsum", [real(3, 4), 0]),
    ("sum_to", [real(2, 3, 4), [3, 1]]),
    ("broadcast_to", [real(3, 1), [2, 3, 4]]),
    ("squeeze", [Of("unsqueeze", [real(3, 2), -1]), -1]),
    ("permute", [real(2, 3, 4), [2, 0, 1]]),
    ("transpose", [real(2, 3, 4), -1, 0]),
    ("concat", [[real(2, 1), real(2, 3)], -1]),
    ("stack", [[real(2, 3), real(2, 3)], 1]),
    ("slice", [real(2, 5), -1, 1, -1]),
    ("select", [real(2, 5), 1, -2]),
    ("split_with_sizes", [real(2, 5), [2, 3], -1]),
    ("embedding", [ids(5, 2, 3), real(5, 2)]),
    ("gather", [real(3, 4), -1, ids(4, 2, 6)]),
    ("scatter_add", [real(3, 4), 1, ids(4, 2, 5), real(3, 6)]),
    ("index_select", [real(3, 4), 1, ids(4, 5)]),
    *(
        ("pad", [real(1, 2, 4, 5), [2, -1, 0, 1], [mode, 0.5 * (mode == "constant")]])
        for mode in ("constant", "reflect", "replicate", "circular")
    ),
    ("roll", [real(3, 4), [1, -1], [0, 1]]),
    ("flip", [real(3, 4), [-1]]),
    ("matmul", [real(2, 1, 3, 4), real(3, 4, 2)]),
    ("linear", [real(2, 3, 4), real(5, 4), real(5)]),
    ("linear", [real(2, 4), real(5, 4)]),
    ("conv1d", [real(2, 4, 9), real(6, 2, 3), real(6), [2, 1, 2, 2]]),
    ("conv2d", [real(*IMAGE), real(6, 2, 3, 2), real(6), [[2, 1], [1, 0], [1, 2], 2]]),
    ("conv2d", [real(2, 3, 2, 3), real(4, 3, 3, 3), None, [[1, 2], [2, 1], [2, 1], 1]]),
    ("conv_transpose2d", [real(*IMAGE), real(4, 3, 3, 2), real(6), [[2, 3], [1, 0], [1, 2], 2], [1, 2]]),
    ("max_pool2d", [real(*IMAGE), [[2, 3], [2, 2], [1, 1], True, True]]),
    ("max_pool2d", [Of("floor", [real(*IMAGE)]), [2]]),
    *(("avg_pool2d", [real(*IMAGE), [[3, 2], [3, 2], [1, 0], True, padded]]) for padded in (True, False)),
    ("global_avg_pool", [real(*IMAGE)]),
    *(
        (op, [real(*IMAGE), size])
        for op in ("adaptive_avg_pool2d", "adaptive_max_pool2d")
        for size in ([1, 1], [5, 1], [2, 3])
    ),
    ("interpolate", [real(*IMAGE), [None, [2.0, 1.5], "nearest", False]]),
    ("interpolate", [real(*IMAGE), [None, [1.5, 0.5], "bilinear", False]]),
    *(("interpolate", [real(*IMAGE), [[8, 3], None, "bilinear", aligned]]) for aligned in (True, False)),
    *(
        (
            "batch_norm",
            [
                real(*shape),
                real(4),
                real(4),
                real(4, role="buffer"),
                positive(4, role="buffer"),
                [training, 0.3, 1e-3],
            ],
        )
        for shape, training in ((IMAGE, True), ((5, 4), True), (IMAGE, False))
    ),
    ("group_norm", [real(*IMAGE), 2, real(4), real(4), 1e-3]),
    ("group_norm", [real(2, 4, 3), 2, None, None, 1e-3]),
    # A result that is channels-last meets operands that are not.
    ("mul", [Of("relu", [Of("group_norm", [real(*IMAGE), 1, None, None, 1e-3])]), real(4, 1, 7)]),
    ("layer_norm", [real(2, 3, 4), real(3, 4), real(3, 4), 1e-3]),
    ("layer_norm", [real(2, 4), None, None, 1e-3]),
    ("rms_norm", [real(2, 4), real(4), 1e-3]),
    attention((2, 4, 3), (2, 2, 5), [None, True, None, None, 0.0]),
    attention((2, 2, 3), (2, 2, 3), [BLIND, True, real(2, 3, 3), 0.7, 0.5]),
    attention((2, 4, 3), (1, 2, 3), [BLIND, False, real(3, 3), None, 0.0], width=2),
    attention((2, 3), (2, 5), [None, True, None, None, 0.0]),
    ("recurrent_from", ["lstm", real(2, 3, 4), [real(2, 3), real(2, 3)], cell(4), None, True]),
    ("recurrent_from", ["gru", real(2, 3, 4), [None, None], cell(3), None, False]),
    ("recurrent_from", ["gru", real(2, 3, 4), [real(2, 3), None], cell(3), None, True]),
    ("plain_recurrent", ["tanh", real(2, 3, 4), cell(1), real(2, 3), True]),
    ("plain_recurrent", ["relu", real(2, 3, 4), cell(1), None, False]),
    ("local_response_norm", [real(*IMAGE), 3, [0.7, 0.75, 2]]),
    ("local_response_norm", [real(2, 5, 3), 4]),
    transcripts([5, 3, 0], [3, 1, 0], None),
    transcripts([5, 2, 4], [2, 3, 0], [3, "none", True]),
    ("dropout", [real(3), 0.5]),
    ("rand", [[3]]),
    ("randn", [[3]]),
    ("bernoulli", [[3], 0.25]),
    ("cross_entropy", [real(4, 3, 5), ids(3, 4, 5), [positive(3, role="buffer"), 1, "mean", 0.1]]),
    ("cross_entropy", [real(4, 3), ids(3, 4), [None, -100, "none", 0.0]]),
    ("cross_entropy", [real(4, 3), ids(3, 4), [None, None, "sum", 0.2]]),
    *((op, [real(2, 3), real(2, 3)]) for op in ("mse", "l1_loss", "binary_cross_entropy_with_logits")),
]


def write_every_op(folder):
    """The output has every value of every result, and the loss weighs each differently."""
    nodes, tensors, weights = [], [], {}

    def tensor(name, drawn):
        tensors.append(stored(drawn.role, list(drawn.values.shape), name, dtype=drawn.values.dtype.name))
        weights[name] = drawn.values
        return name

    def written(argument, owner):
        if isinstance(argument, Drawn):
            return tensor(f"{owner}.{len(tensors)}", argument)
        if isinstance(argument, Of):
            return call(*argument, owner)[0]
        return [written(item, owner) for item in argument] if isinstance(argument, list) else argument

    def call(op, args, owner):
        args = written(args, owner)
        count = RESULTS.get(args[0] if op == "recurrent_from" else op, 1)
        results = [f"%{len(nodes)}.{index}" for index in range(count)]
        nodes.append({"op": op, "args": args, "results": results})
        return results

    results = [result for place, (op, args) in enumerate(CALLS) for result in call(op, args, f"{op}-{place}")]
    (values,) = call(
        "concat", [[Of("reshape", [Of("as_float", [result]), [-1]]) for result in results], 0], ""
    )
    places = Of("cumsum", [Of("eq", [values, values]), 0])
    (loss,) = call("sum", [Of("mul", [values, Of("add", [Of("sin", [places]), 0.5])]), [], False], "")
    # Named as an enumerator is.
    (output,) = call("add", [values, Of("mul", ["$x", tensor("mean", real(1, role="buffer"))])], "")
    unchanging = [{**one, "args": one["args"][:5]} if one["op"] == "batch_norm" else one for one in nodes]
    counting = [node("add", ["mean", 1], "%count"), node("assign", ["mean", "%count"], "")]
    graph = {
        "inputs": [{"name": "x", "shape": [1]}],
        "target": None,
        "tensors": tensors,
        "train": {"nodes": nodes + counting, "output": output, "loss": loss},
        "eval": {"nodes": unchanging, "output": output, "loss": loss},
    }
    return write(folder, graph, weights, {"x": np.ones((2, 1), np.float32)}, random_ops=False)


def ops_in(folder):
    return {call["op"] for call in json.loads((folder / "graph.json").read_text())["train"]["nodes"]}
