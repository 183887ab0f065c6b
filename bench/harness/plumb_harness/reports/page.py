"""report.html, and its headline plot as a file of its own."""

from collections.abc import Sequence

from . import costs, curves, frontier, notes, plots, ranking, summary, tables, text
from .templating import TEMPLATES

TEMPLATES.globals.update(notes=notes, plots=plots, ranks=ranking, summary=summary, tables=tables, text=text)
TEMPLATES.globals.update(costs=costs, curves=curves, frontier=frontier)


def page(rankings: Sequence[ranking.Ranking]) -> str:
    return TEMPLATES.get_template("report.html.j2").render(rankings=rankings)


def headline_plot(rankings: Sequence[ranking.Ranking]) -> str:
    """A panel for each ranking. Each must have a rival."""
    return TEMPLATES.get_template("headline.svg.j2").render(rankings=rankings)
