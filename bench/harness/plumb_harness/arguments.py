"""What the harness's command lines share. It needs nothing but Python, since `plumb install` uses it."""

import argparse
import math
import re
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NoReturn, TypeVar

from .errors import UsageError

Item = TypeVar("Item")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def count(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", text) and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0 and under a billion")
    return int(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def positive(most: float, meaning: str) -> Callable[[str], float]:
    def check(text: str) -> float:
        if not 0 < _number(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not {meaning}")
        return float(text)

    return check


duration = positive(86_400, "a number of seconds above 0 and within a day")
price = positive(1e9, "a price above 0, written as a plain number such as 0.85")


def program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def is_plumbs_device(name: str) -> bool:
    return bool(re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,2}))?", name))


def device_name(text: str) -> str:
    if not is_plumbs_device(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    return text


def one_of(known: Collection[str]) -> Callable[[str], str]:
    def check(name: str) -> str:
        if name not in known:
            raise argparse.ArgumentTypeError(f"there is no {name!r}; choose from {', '.join(known)}")
        return name

    return check


def several(item: Callable[[str], Item]) -> Callable[[str], list[Item]]:
    """Separated by commas. Repeats count once."""
    return lambda text: list(dict.fromkeys(item(part.strip()) for part in text.split(",")))


def list_of(known: Collection[str]) -> Callable[[str], list[str]]:
    return several(one_of(known))


def make_out_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out {folder} cannot be made a folder: {error.strerror}") from None
