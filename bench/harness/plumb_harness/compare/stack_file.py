"""Reads the JSON file that describes a user's own stack."""

import json
import re
import sys
from pathlib import Path

from ..environments import STACKS
from ..errors import UsageError
from ..files import read_json_object, refuse_unknown_keys
from ..variants import SETTINGS, Change, Settings, Variant
from .stacks import Stack


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not re.search(r"[\0\ud800-\udfff]", value)


def _variant(fields: object, place: str) -> Variant:
    if not (isinstance(fields, dict) and _is_text(fields.get("name"))):
        raise UsageError(f"{place}: a variant must be an object with a 'name'")
    refuse_unknown_keys(fields, ("name", "options", "environment"), place)
    variant = Variant(**fields)
    if not isinstance(variant.options, dict):
        raise UsageError(f"{place}: 'options' must be an object")
    variables = variant.environment
    if not isinstance(variables, dict) or not all(
        name and "=" not in name and _is_text(name) and _is_text(value) for name, value in variables.items()
    ):
        raise UsageError(f"{place}: 'environment' must be an object of variables' names and strings")
    return variant


def _variants(listed: object, place: str) -> list[Variant]:
    if not (isinstance(listed, list) and listed):
        raise UsageError(f"{place} must be a list of one or more variants")
    variants = [_variant(fields, place) for fields in listed]
    if len({variant.name for variant in variants}) < len(variants):
        raise UsageError(f"{place}: two variants have the same name")
    return variants


def _changes(settings: Settings) -> list[Change]:
    """Each option and variable that only tuned variants have."""
    usual = settings.get("default", [Variant("")])[0]
    changes = {}
    for variant in settings.get("tuned", []):
        for key in (key for key in variant.options if key not in usual.options):
            name = f"the option {key}: {json.dumps(variant.options[key])}"
            changes[name] = Change(name, options={key: variant.options[key]})
        for key in (key for key in variant.environment if key not in usual.environment):
            name = f"{key}={variant.environment[key]}"
            changes[name] = Change(name, environment={key: variant.environment[key]})
    return list(changes.values())


def read_stack_file(path: Path, plumb: Path) -> Stack:
    fields = read_json_object(path, most_mib=1)
    refuse_unknown_keys(fields, ("name", "command", "graphs", *SETTINGS), path)
    name, command = fields.get("name", path.stem), fields.get("command")
    if not (_is_text(name) and name.isprintable() and name) or name in STACKS:
        raise UsageError(f"{path}: 'name' must be one line of text, and not a built-in stack's")
    if not (isinstance(command, list) and command and all(map(_is_text, command))):
        raise UsageError(f"{path}: 'command' must be a list of strings, the program first")
    if not isinstance(graphs := fields.get("graphs", False), bool):
        raise UsageError(f"{path}: 'graphs' must be true or false")

    places = {"folder": path.absolute().parent, "plumb": plumb, "python": sys.executable}
    words = (re.sub(r"\{(folder|plumb|python)\}", lambda key: str(places[key[1]]), word) for word in command)
    settings = {key: _variants(fields[key], f"{path}: {key!r}") for key in SETTINGS if key in fields}
    return Stack(
        name,
        tuple(words),
        lambda *_: settings or {"default": [Variant("default")]},
        "graph" if graphs else None,
        _changes(settings),
    )
