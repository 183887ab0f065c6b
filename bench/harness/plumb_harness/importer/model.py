"""The stages of an import, from a model file to its folder."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from ..compare.binary import describe
from ..errors import UsageError
from ..protocol import Json
from . import folder
from .check import Check
from .graph_file import graph_file
from .inspection import inspect_model
from .model_file import ModelFile, load
from .optimizer import optimizer_keys
from .preprocessing import preprocessing
from .source import Source
from .state import State
from .tokenizer import check_tokenizer

_TOKEN_LABELS = {"next": "the next tokens", "same": "the tokens themselves"}


def _on_lines(value: object, depth: int) -> str:
    """JSON with a line for each tensor and node."""
    indent = "\n" + "  " * (depth + 1)
    if (
        isinstance(value, dict)
        and depth < 2
        and any(isinstance(item, list) and item and isinstance(item[0], dict) for item in value.values())
    ):
        return (
            "{"
            + ",".join(
                f"{indent}{json.dumps(key)}: {_on_lines(item, depth + 1)}" for key, item in value.items()
            )
            + indent[:-2]
            + "}"
        )
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[" + ",".join(indent + json.dumps(item) for item in value) + indent[:-2] + "]"
    return json.dumps(value)


def _write_graph(stage: Path, content: Json) -> None:
    (stage / folder.GRAPH).write_text(_on_lines(content, 0) + "\n")


def _notes_on(model_file: ModelFile) -> list[str]:
    model, notes = model_file.model, []
    if fixed := model_file.objective.fixed_inputs:
        notes.append(f"every batch gets the example's {' and '.join(fixed)}")
    if model_file.objective.time_first:
        notes.append("the model takes time before rows, and Plumb's files have the rows first")
    if kinds := {tensor.dtype for tensor in model.parameters() if tensor.is_floating_point()} - {
        torch.float32
    }:
        notes.append(f"its {kinds.pop()} weights are saved as float32; --precision chooses what a run uses")
    if "initial_lr" in model_file.optimizer.param_groups[0]:
        notes.append('the scheduler is left out, so the rate is constant; add a "schedule" to workload.json')
    still = [name for name, module in model.named_modules() if not module.training]
    if model.training and still:
        notes.append(
            f"{still[0]} is in evaluation mode, but training calls model.train(); "
            "override train() to keep it so"
        )
    return notes


def _write(model_file: ModelFile, stage: Path, plumb: Path, notes: list[str]) -> None:
    objective = model_file.objective.to("cpu").float()
    state = State(objective, inspect_model(model_file))
    rows = len(next(iter(objective.example.values())))
    workload: Json = {"name": model_file.source.name, "graph": folder.GRAPH, "batch": rows}
    workload |= optimizer_keys(model_file.optimizer, state)
    if limit := model_file.given.get("clip_norm"):
        workload["clip_norm"] = limit
    workload |= preprocessing(model_file, stage)
    if labels := workload.get("token_labels"):
        notes.append(f"on a text, the labels will be {_TOKEN_LABELS[labels]}")
    check_tokenizer(model_file, stage, plumb)
    graph = graph_file(objective, state)
    least, most = graph.content["rows"]

    save_file(state.tensors(), stage / folder.WEIGHTS, {"format": "pt"})
    save_file(objective.example, stage / folder.BATCH)
    if graph.constants:
        save_file(graph.constants, stage / folder.CONSTANTS)
    # So that the check can try a single row.
    _write_graph(stage, {**graph.content, "rows": [1 if least == 2 != most else least, most]})
    (stage / folder.WORKLOAD).write_text(json.dumps(workload, indent=2) + "\n")
    try:
        describe(plumb, str(stage / folder.WORKLOAD))
    except UsageError as error:
        raise UsageError(f"Plumb cannot take the model: {str(error).replace(f'{stage}/', '')}") from None

    checked = Check(plumb, stage, workload, graph, objective, state).run()
    if least == 2 and checked.takes_one_row:
        least = 1
    elif rows < least:
        raise UsageError("the model takes another way for a single row; give an example of two rows or more")
    _write_graph(stage, {**graph.content, "rows": [least, most]})
    notes.append(f"it agrees with the module on {checked.rows} rows of the example, in both modes")
    if least > 1 or most:
        allowed = f"{least}" if least == most else f"{least} to {most}" if most else f"{least} or more"
        notes.append(f"the model's code depends on the number of rows, so a batch must have {allowed}")


def import_model(source: Source, out: Path, plumb: Path) -> list[str]:
    """Gives what the user should be told. Raises UsageError for a model that cannot be imported."""
    notes: list[str] = []
    with folder.staged(out.absolute(), notes) as stage:
        model_file = load(source)
        notes += _notes_on(model_file)
        try:
            _write(model_file, stage, plumb, notes)
        except UsageError as error:
            raise UsageError(f"{source.path.name}: {error}") from None
    return notes
