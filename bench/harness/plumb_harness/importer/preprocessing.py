"""How a model's data is to be read: the keys that a model file adds to its workload file."""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch

from ..errors import UsageError
from ..protocol import Json
from .model_file import ModelFile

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


def preprocessing(model_file: ModelFile, folder: Path) -> Json:
    """The workload file's keys for reading data. Any file that they name is written into `folder`."""
    stated = model_file.given.get("preprocessing")
    first_input = next(iter(model_file.objective.example.values()))
    return _of_timm(model_file.model, first_input) if stated is None else _stated(stated)
