"""Walking through a workload file, and the variants of one that the harness runs."""

import copy
from collections.abc import Iterator

from .graphs import Graph
from .protocol import Json

_SMOOTH_TYPES = {"relu": "tanh", "max_pool2d": "avg_pool2d"}


def walk(layers: list[Json]) -> Iterator[Json]:
    """Every layer, depth first."""
    for layer in layers:
        yield layer
        for children in (layer.get("body", []), layer.get("shortcut", []), *layer.get("branches", [])):
            yield from walk(children)


def layer_types(workload: Json) -> set[str]:
    """Of an imported model, its ops. Those that the variants depend on have the layers' names."""
    if "graph" not in workload:
        return {layer["type"] for layer in walk(workload["layers"])}
    nodes = Graph(workload).nodes
    return {node["args"][0] if node["op"].startswith("recurrent") else node["op"] for node in nodes}


def without_dropout(workload: Json) -> Json:
    """Every rate is zero. The layers stay, since positions are names."""
    variant = copy.deepcopy(workload)
    for layer in walk(variant["layers"]):
        if layer["type"] == "dropout":
            layer["rate"] = 0
    return variant


def smooth_twin(workload: Json) -> Json:
    """The same weights in a model with no kinks, where rounding cannot send a gradient another way."""
    variant = copy.deepcopy(workload)
    for layer in walk(variant["layers"]):
        layer["type"] = _SMOOTH_TYPES.get(layer["type"], layer["type"])
    return variant


def with_run_length(workload: Json, steps: int) -> Json:
    """A schedule that follows the length of the run gets `steps` after its warm-up."""
    schedule = workload.get("schedule", {})
    if schedule.get("type") not in ("cosine", "one_cycle") or schedule.get("total_steps"):
        return workload
    return {**workload, "schedule": {**schedule, "total_steps": schedule.get("warmup_steps", 0) + steps}}
