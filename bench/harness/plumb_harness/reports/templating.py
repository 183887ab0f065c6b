"""The templates of every page and plot. What they are given stays text."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from . import text


def _shown(value: object) -> object:
    """Escaping comes after this, and leaves control characters alone."""
    is_raw_text = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(str(value), keep="\n\t") if is_raw_text else value


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
