"""Puts a model's graph file together."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

import torch

from ..errors import UsageError
from ..protocol import Json
from .export import export
from .graph import Constants, names_in
from .lowering import Lowering, Refusal
from .objective import Objective
from .probabilities import Probability
from .rows import rows_allowed
from .state import Entry, State

VERSION = 1
# For whole numbers that are neither tokens nor classes, as far as the graph shows.
_NO_LIMIT = 2**31 - 1
_KEEP_VALUES = (
    "reshape",
    "slice",
    "select",
    "permute",
    "transpose",
    "unsqueeze",
    "broadcast_to",
    "pad",
    "concat",
)
_PLACES_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class GraphFile:
    content: Json
    constants: dict[str, torch.Tensor]
    # Of all the tensors that a forward pass makes, for one sample.
    values_a_row: int


def _refusal_text(refusals: Iterable[Refusal]) -> str:
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for refusal in refusals:
        places[refusal.what][
            f"in {refusal.module or 'the model'}" + (f" at {refusal.line}" if refusal.line else "")
        ] = None
    lines = ["the model uses what Plumb cannot compute:"]
    for what, found in places.items():
        lines += [f"  {what}", *(f"    {place}" for place in list(found)[:_PLACES_SHOWN])]
        if len(found) > _PLACES_SHOWN:
            lines.append(f"    and in {len(found) - _PLACES_SHOWN} more places")
    return "\n".join(lines)


def _range_of(name: str, example: torch.Tensor, is_target: bool, lowering: Lowering) -> Json:
    """What the embeddings and losses that read these whole numbers allow."""
    same, limits, found, shapes = {f"${name}"}, [], {}, lowering.shapes
    masked: set[str] = set()
    for node in lowering.to_json()["nodes"]:
        op, args = node["op"], node["args"]
        if op in _KEEP_VALUES and same.intersection(names_in(args[0])):
            same.update(node["results"])
        elif op == "embedding" and args[0] in same:
            limits.append(shapes.get(args[1], [None])[0])
        elif op == "one_hot" and args[0] in same:
            limits.append(args[1])
        elif op == "where" and same.intersection(names_in(args[1])):
            masked.update(node["results"])
        elif op == "ctc_loss" and args[1] in masked:
            limits.append(shapes.get(args[0], [None])[-1])
            found = {"ignored": min(int(example.min()), -1)}
        elif op == "cross_entropy" and args[1] in same:
            limits.append(shapes.get(args[0], [None])[:2][-1])
            found = {"ignored": args[2][1]}
    if not found and example.min() < 0:
        found = {"ignored": int(example.min())}
    if found and not is_target:
        found = {}
    limit = min((limit for limit in limits if isinstance(limit, int)), default=_NO_LIMIT)
    # A slice may keep some of the values from the embedding.
    counted = example[example != found["ignored"]] if found else example
    return {"limit": _NO_LIMIT if (counted >= limit).any() else limit, **found}


def graph_file(objective: Objective, state: State) -> GraphFile:
    """Raises UsageError, listing all that cannot be lowered."""
    names, example = list(objective.example), list(objective.example.values())
    # torch.export takes a size of 1 for a constant.
    batch = [torch.cat([tensor, tensor]) for tensor in example] if len(example[0]) == 1 else example
    constants, modes, ranges = Constants(), {}, []
    binary_targets: dict[int, Probability] = {}
    for mode, training in (("train", True), ("eval", False)):
        program, found = export(objective, batch, training)
        # Only the output of evaluation is scored.
        binary_targets |= (
            {at: dataclasses.replace(each, output=None) for at, each in found.items()} if training else found
        )
        modes[mode] = Lowering(program, names, state, constants, training)
        ranges.append(rows_allowed(program))
    if refusals := [refusal for lowering in modes.values() for refusal in lowering.refusals]:
        raise UsageError(_refusal_text(refusals))

    slots = []
    for place, (name, tensor) in enumerate(objective.example.items()):
        is_target = objective.has_target and name == names[-1]
        limits = {} if tensor.is_floating_point() else _range_of(name, tensor, is_target, modes["train"])
        if place in binary_targets:
            limits |= binary_targets[place].keys(name, tensor, is_target)
        slots.append({"name": name, "shape": list(tensor.shape[1:]), **limits})
    graphs = {mode: lowering.to_json() for mode, lowering in modes.items()}
    used = {name for graph in graphs.values() for node in graph["nodes"] for name in names_in(node["args"])}
    kept = {name: tensor for name, tensor in constants.tensors.items() if name in used}
    entries = [*state.entries, *(Entry([name], "constant", tensor) for name, tensor in kept.items())]
    content = {
        "plumb_graph_version": VERSION,
        "rows": [max(least for least, _ in ranges), min((most for _, most in ranges if most), default=None)],
        "inputs": slots[:-1] if objective.has_target else slots,
        "target": slots[-1] if objective.has_target else None,
        "tensors": [entry.to_json() for entry in entries],
        **graphs,
    }
    return GraphFile(content, kept, modes["train"].values_a_row)
