"""Reading users' JSON files, and writing files whole or not at all."""

import json
import os
from pathlib import Path

from .errors import UsageError
from .protocol import Json


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    fields: Json = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {key!r} is repeated")
        fields[key] = value
    return fields


def read_json_object(path: Path, most_mib: int) -> Json:
    try:
        with path.open("rb") as file:
            content = file.read((most_mib << 20) + 1)
        if len(content) > most_mib << 20:
            raise UsageError(f"{path} is larger than {most_mib} MiB")
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} must hold a JSON object")
    return document


def refuse_unknown_keys(fields: Json, known: tuple[str, ...], place: object) -> None:
    for key in fields:
        if key not in known:
            raise UsageError(f"{place}: unknown key {key!r}; the keys are {', '.join(known)}")


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
