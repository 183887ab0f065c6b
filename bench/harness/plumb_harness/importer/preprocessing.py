"""How a model's data is to be read: the keys that a model file adds to its workload file."""

import json
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional

from ..errors import UsageError
from ..protocol import Json
from .folder import TOKENIZER
from .model_file import ModelFile, evaluate, on_few_rows
from .objective import Objective
from .tokenizer import save_tokenizer

_IMAGE_KEYS = ("resize", "normalize", "augment", "pixel_range")


def _stated(given: object) -> Json:
    if not isinstance(given, Mapping):
        raise UsageError(f'"preprocessing" must be a dict, not {type(given).__name__}')
    for key in given:
        if key not in _IMAGE_KEYS:
            raise UsageError(f'unknown key {key!r} in "preprocessing"; the keys are {", ".join(_IMAGE_KEYS)}')
    try:
        # Means and deviations are often arrays or tensors.
        keys: Json = json.loads(
            json.dumps(dict(given), default=lambda value: value.tolist(), allow_nan=False)
        )
    except (AttributeError, TypeError, ValueError):
        raise UsageError('"preprocessing" may hold only dicts, lists, strings and finite numbers') from None
    return keys


def _timm_models(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The outermost ones, since a hybrid's backbone has a configuration of its own."""
    if isinstance(getattr(module, "pretrained_cfg", None), Mapping):
        yield module
    else:
        for child in module.children():
            yield from _timm_models(child)


def _of_timm(model: torch.nn.Module, images: torch.Tensor) -> Json:
    found = set(_timm_models(model))
    if len(found) != 1 or images.dim() != 4 or not images.is_floating_point():
        return {}
    import timm.data

    config = timm.data.resolve_model_data_config(found.pop())  # type: ignore[attr-defined]
    if images.shape[1] != len(config["mean"]):
        return {}
    resize = {"filter": config["interpolation"], "crop": min(config["crop_pct"], 1.0)}
    if config["crop_mode"] == "squash" and config["crop_pct"] == 1:
        del resize["crop"]
    elif config["crop_mode"] != "center" or config["crop_pct"] > 1:
        print(
            f"Plumb lacks timm's crop_mode {config['crop_mode']!r} at {config['crop_pct']}, "
            "so image files will keep their proportions and be cropped at the centre",
            file=sys.stderr,
        )
    return {"resize": resize, "normalize": {"mean": list(config["mean"]), "std": list(config["std"])}}


def _shifts_its_labels(objective: Objective, batch: list[torch.Tensor]) -> bool:
    """Such a loss never reads the first, since nothing predicts it."""
    *inputs, labels = batch
    rest = labels[:, 1:].clamp(min=0)
    losses = (evaluate(objective, *inputs, functional.pad(rest, (1, 0), value=first))[1] for first in (0, 1))
    return torch.equal(*losses)


def _could_predict_tokens(objective: Objective, batch: list[torch.Tensor]) -> bool:
    """False for a tagger, and for a model that sees later tokens, as a masked language model does."""
    ids, *rest = batch
    other_ids = torch.cat([ids[:, :1], 1 - ids[:, 1:].clamp(max=1)], dim=1)
    output, other = (evaluate(objective, given, *rest)[0] for given in (ids, other_ids))
    if output.dim() != 3:
        return True
    time = 1 if ids.shape[1] - output.shape[1] in (0, 1) else 2
    sizes = [
        module.num_embeddings for module in objective.modules() if isinstance(module, torch.nn.Embedding)
    ]
    # A vocabulary may be padded to a round size on one side only.
    if sizes and not any(abs(output.shape[3 - time] - size) <= size / 10 for size in sizes):
        return False
    first, other_first = output.select(time, 0), other.select(time, 0)
    return bool((first - other_first).abs().max() <= 1e-5 * first.abs().max())


def _labels_of_language_model(objective: Objective, batch: list[torch.Tensor]) -> str | None:
    """Not by the example, whose target is often made up. A wrong "same" would give the answers away."""
    if not _could_predict_tokens(objective, batch):
        return None
    return "same" if _shifts_its_labels(objective, batch) else "next"


def _token_labels(objective: Objective) -> str | None:
    """None unless the model predicts each token from those before it, or reproduces its input."""
    example = list(objective.example.values())
    ids, labels = example[0], example[-1]
    if not objective.has_target or ids.is_floating_point() or labels.is_floating_point():
        return None
    if ids.dim() != 2 or labels.shape != ids.shape:
        return None
    if labelling := on_few_rows(objective, partial(_labels_of_language_model, objective)):
        return labelling
    is_autoencoder = objective.slots[-1].argument is None and torch.equal(labels, ids)
    return "same" if is_autoencoder else None


def preprocessing(model_file: ModelFile, folder: Path) -> Json:
    """The workload file's keys for reading data. Any file that they name is written into `folder`."""
    stated = model_file.given.get("preprocessing")
    first_input = next(iter(model_file.objective.example.values()))
    keys = _of_timm(model_file.model, first_input) if stated is None else _stated(stated)
    if model_file.given.get("tokenizer") is not None:
        save_tokenizer(model_file, folder)
        keys["tokenizer"] = TOKENIZER
    if token_labels := _token_labels(model_file.objective):
        keys["token_labels"] = token_labels
    return keys
