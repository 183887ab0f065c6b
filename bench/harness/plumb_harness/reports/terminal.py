"""A comparison in the terminal. The overview and cautions lead, and the answer comes last."""

from collections.abc import Sequence

import rich.table
from rich.console import Console
from rich.text import Text

from ..results import Comparison, Result
from . import costs, frontier, overview, profiles, summary, tables, tuning
from .notes import cell_notes, detailed_cells
from .ranking import Ranking, rank, shows_steps
from .text import cell_title, counted, printable

MOST_WIDTH = 100
# A table with more columns has narrow gaps, and a line for each word of a heading.
CROWDED = 7
# A table that is too wide is split, unless it has only this many columns of figures.
MOST_FOLDED = 3
MOST_LAYERS = 5


def _drawn(table: tables.Table) -> rich.table.Table:
    gap, space = (1, "\n") if len(table.header) > CROWDED else (2, " ")
    drawn = rich.table.Table(box=None, padding=(0, 0, 0, gap), pad_edge=False)
    for index, title in enumerate(table.header):
        heading = Text(printable(title).replace(" ", space))
        drawn.add_column(heading, justify="left" if index < table.names else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(printable(text)) for text in row))
    return drawn


class Screen:
    """Nothing that it prints is read as markup or as a control code."""

    def __init__(self) -> None:
        self._console = Console()
        self._console.width = min(self._console.width, MOST_WIDTH)

    def say(self, text: str = "", style: str = "") -> None:
        # The terminal wraps it, so that a search of the output finds a sentence whole.
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def show(self, table: tables.Table) -> None:
        if not table.rows:
            return
        drawn, columns = _drawn(table), len(table.header)
        width = self._console.measure(drawn, options=self._console.options.update(width=1000)).maximum
        if columns - table.names > MOST_FOLDED and width > self._console.width:
            # Two tables read better than names and figures broken over lines.
            middle = (table.names + columns) // 2
            self.show(table.only(range(middle)))
            self.show(table.only([*range(table.names), *range(middle, columns)]))
        else:
            self._console.print(drawn)
            self.say()


def _print_notes(screen: Screen, notes: Sequence[tuple[str, str]]) -> None:
    for whom, note in notes:
        screen.say(f"{whom}: {note}")
    if notes:
        screen.say()


def _print_lead(screen: Screen, ranking: Ranking) -> None:
    screen.say(summary.conditions(ranking), "bold underline")
    if ranking.cells and shows_steps(ranking.results):
        table, caption = overview.overview(ranking)
        screen.say(caption)
        screen.show(table)
        if overview.has_several_cases(ranking):
            screen.say(overview.TIMES_CAPTION)
            screen.show(overview.times_table(ranking))
    for caution in summary.cautions(ranking):
        screen.say(caution, "yellow")
    screen.say(summary.assurance(ranking))
    _print_notes(screen, list(tables.provenance(ranking.run)))


def _print_reasons(screen: Screen, results: Sequence[Result]) -> None:
    """What --profile adds. Without it, the lines to paste are left to the files."""
    if breakdown := profiles.by_stack(results):
        screen.say("Time by layer", "bold")
        for sentence in (*breakdown.sentences(), profiles.CAPTION):
            screen.say(sentence)
        screen.show(breakdown.table(MOST_LAYERS))
    if recipes := [recipe for recipe in tuning.recipes(results) if recipe.is_measured]:
        screen.say("What tuning changed", "bold")
        screen.say(tuning.CAPTION)
    for recipe in recipes:
        screen.say(recipe.title, "bold")
        screen.show(recipe.table)
        _print_notes(screen, recipe.failures)
        for place, lines in recipe.scripts.items():
            for line in (f"{place}:", *lines, ""):
                screen.say(line)


def _print_cells(screen: Screen, ranking: Ranking, merged: bool) -> None:
    for cell, results in detailed_cells(ranking).items():
        screen.say(f"{cell.run}: {cell_title(cell)}" if merged else cell_title(cell), "bold underline")
        screen.show(tables.steps_table(results))
        screen.show(tables.measures_table(results))
        _print_notes(screen, cell_notes(results))
        _print_notes(screen, tuning.variants(results))
        _print_reasons(screen, results)


def _print_studies(screen: Screen, ranking: Ranking, merged: bool) -> None:
    for title, study in costs.studies(ranking).items():
        screen.say(f"{ranking.run.name}: {title}" if merged else title, "bold underline")
        for table in costs.study_tables(study):
            screen.show(table)
        _print_notes(screen, costs.study_notes(study))


def _print_tables(screen: Screen, title: str, caption: str, found: Sequence[tables.Table]) -> None:
    if found:
        screen.say(title, "bold underline")
        screen.say(caption)
    for table in found:
        screen.show(table)


def _print_answer(screen: Screen, ranking: Ranking) -> None:
    screen.say(summary.conditions(ranking), "bold underline")
    if cautions := len(list(summary.cautions(ranking))):
        screen.say(f"Read this with the {counted(cautions, 'caution')} above.", "yellow")
    for headline in ranking.headlines:
        screen.show(tables.headline_table(ranking, headline))
        if cases := list(summary.slower_cases(ranking, headline)):
            screen.say(f"{summary.slower_title(headline)}:")
            _print_notes(screen, cases)
    for answer in summary.answers(ranking):
        screen.say(answer, "bold")
    for answer in (*summary.reasons(ranking), *summary.quality_answers(ranking)):
        screen.say(answer)
    screen.say()


def print_report(comparison: Comparison) -> None:
    screen, rankings = Screen(), rank(comparison)
    for ranking in rankings:
        _print_lead(screen, ranking)
    for ranking in rankings:
        _print_cells(screen, ranking, merged=len(rankings) > 1)
        _print_studies(screen, ranking, merged=len(rankings) > 1)
    _print_tables(screen, "Across machines", tables.MACHINES_CAPTION, tables.machines_tables(rankings))
    _print_tables(screen, frontier.TITLE, frontier.CAPTION, frontier.frontier_tables(rankings))
    for ranking in rankings:
        _print_answer(screen, ranking)
