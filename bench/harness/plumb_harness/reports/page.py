"""report.html, and its headline plot as a file of its own."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from . import notes, plots, ranking, summary, tables, text


def _shown(value: object) -> object:
    """Escaping comes after this, and leaves control characters alone."""
    is_raw_text = isinstance(value, str) and not isinstance(value, Markup)
    return text.printable(str(value), keep="\n\t") if is_raw_text else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(notes=notes, plots=plots, ranks=ranking, summary=summary, tables=tables, text=text)


def page(rankings: Sequence[ranking.Ranking]) -> str:
    return _TEMPLATES.get_template("report.html.j2").render(rankings=rankings)


def headline_plot(rankings: Sequence[ranking.Ranking]) -> str:
    """A panel for each ranking. Each must have a rival."""
    return _TEMPLATES.get_template("headline.svg.j2").render(rankings=rankings)
