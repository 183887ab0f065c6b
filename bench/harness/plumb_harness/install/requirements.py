"""What pip must install for each stack. The lists are in lists/."""

from collections.abc import Collection
from pathlib import Path

from ..environments import MAIN
from ..errors import UsageError

HARNESS_FOLDER = Path(__file__).resolve().parents[2]
_LISTS = Path(__file__).resolve().with_name("lists")
_LISTS_OF = {
    "torch": ("torch",),
    "torch-compile": ("torch",),
    "jax": ("jax", "flax"),
    "tensorflow": ("tensorflow",),
    "keras-tensorflow": ("tensorflow", "keras"),
    "keras-torch": ("torch", "keras"),
    "keras-jax": ("jax", "keras"),
}
# The part of the harness's own list that runners/ imports.
_FOR_RUNNERS = ("numpy", "safetensors")


def read_list(path: Path) -> set[str]:
    try:
        lines = [line.strip() for line in path.read_text(errors="replace").splitlines()]
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    return {line for line in lines if line and not line.startswith("#")}


def requirements_of(environment: str, stacks: Collection[str], devices: Collection[str]) -> set[str]:
    """A list NAME may have a companion NAME-DEVICE, with what that device needs besides."""
    names = {name for stack in stacks for name in _LISTS_OF[stack]}
    names |= {f"{name}-{device}" for name in names for device in devices}
    frameworks = [read_list(path) for path in _LISTS.glob("*.txt") if path.stem in names]
    harness = read_list(HARNESS_FOLDER / "requirements.txt")
    return {line for line in harness if environment == MAIN or line.startswith(_FOR_RUNNERS)}.union(
        *frameworks
    )
