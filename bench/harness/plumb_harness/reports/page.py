"""report.html, and its headline plot as a file of its own."""

from collections.abc import Sequence

from ..protocol import PHASES
from . import (
    costs,
    curves,
    frontier,
    notes,
    overview,
    plots,
    profiles,
    ranking,
    summary,
    tables,
    text,
    tuning,
)
from .templating import TEMPLATES

TEMPLATES.globals.update(notes=notes, plots=plots, ranks=ranking, summary=summary, tables=tables, text=text)
TEMPLATES.globals.update(costs=costs, curves=curves, frontier=frontier)
TEMPLATES.globals.update(overview=overview, profiles=profiles, tuning=tuning, PHASES=PHASES)


def page(rankings: Sequence[ranking.Ranking]) -> str:
    return TEMPLATES.get_template("report.html.j2").render(rankings=rankings)


def headline_plot(rankings: Sequence[ranking.Ranking]) -> str:
    """A panel for each ranking. Each must have a headline."""
    return TEMPLATES.get_template("headline.svg.j2").render(rankings=rankings)
