"""What an environment held when it last passed its check. With it, a second install has nothing to do."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..environments import ENVIRONMENT_OF
from ..files import write_atomically

_FILE = "plumb-installed.json"


@dataclass(frozen=True)
class Record:
    # For each stack, the versions that its runner gave.
    versions: dict[str, str] = field(default_factory=dict)
    devices: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)


def read_record(folder: Path) -> Record:
    """An empty one if it is missing or damaged."""
    try:
        fields = json.loads((folder / _FILE).read_bytes())
        versions = {stack: text for stack, text in fields["versions"].items() if stack in ENVIRONMENT_OF}
        lists = (list(map(str, fields[name])) for name in ("devices", "requirements", "packages"))
        return Record(versions, *lists)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return Record()


def write_record(folder: Path, record: Record) -> None:
    write_atomically(folder / _FILE, json.dumps(asdict(record), indent=2).encode())
