"""results.md."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..results import Result
from . import costs, frontier, overview, profiles, summary, tables, tuning
from .notes import cell_notes, detailed_cells
from .ranking import Ranking, shows_steps
from .text import cell_title, printable

MOST_LAYERS = 10
# Inline markup, the links that GitHub makes by itself, and what starts a list or a rule.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]|:(?=//)|(?<=www)\.|^[-+=]")


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _pairs(pairs: Iterable[tuple[str, str]]) -> str:
    return _list(f"{name}: {text}" for name, text in pairs)


def _table(table: tables.Table) -> str:
    header, *rows = ([_text(text) for text in row] for row in (table.header, *table.rows))
    rule = ["---" if index < table.names else "---:" for index in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)) if rows else ""


def _code(lines: Sequence[str]) -> str:
    """In a fence that is longer than any of its own."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _lead(ranking: Ranking) -> Iterator[str]:
    yield f"## {_text(summary.conditions(ranking))}"
    if ranking.cells and shows_steps(ranking.results):
        table, caption = overview.overview(ranking)
        yield from (caption, _table(table))
        if overview.has_several_cases(ranking):
            yield from (overview.TIMES_CAPTION, _table(overview.times_table(ranking)))
    yield summary.assurance(ranking)
    if cautions := _list(summary.cautions(ranking)):
        yield from ("### Cautions", cautions)
    yield "### Summary"
    yield from (f"**{_text(answer)}**" for answer in summary.answers(ranking))
    yield from map(_text, (*summary.reasons(ranking), *summary.quality_answers(ranking)))
    for headline in ranking.headlines:
        yield _table(tables.headline_table(ranking, headline))
        if cases := _pairs(summary.slower_cases(ranking, headline)):
            yield from (f"{_text(summary.slower_title(headline))}:", cases)


def _reasons(results: Sequence[Result]) -> Iterator[str]:
    if breakdown := profiles.by_stack(results):
        yield "#### Time by layer"
        yield from (_list(breakdown.sentences()), _table(breakdown.table(MOST_LAYERS)), profiles.CAPTION)
    if variants := _pairs(tuning.variants(results)):
        yield from ("#### What tuning changed", variants)
    recipes = list(tuning.recipes(results))
    if any(recipe.is_measured for recipe in recipes):
        yield tuning.CAPTION
    for recipe in recipes:
        yield from (f"##### {_text(recipe.title)}", _table(recipe.table), _pairs(recipe.failures))
        for place, lines in recipe.scripts.items():
            yield from (f"{place}:", _code(lines))


def _blocks(rankings: Sequence[Ranking]) -> Iterator[str]:
    yield "# Plumb comparison"
    for ranking in rankings:
        yield from _lead(ranking)
        for title, study in costs.studies(ranking).items():
            yield f"### {_text(title)}"
            yield from map(_table, costs.study_tables(study))
            yield _pairs(costs.study_notes(study))
        for cell, results in detailed_cells(ranking).items():
            yield f"### {_text(cell_title(cell))}"
            yield _table(tables.steps_table(results))
            yield _table(tables.measures_table(results))
            yield _pairs(cell_notes(results))
            yield from _reasons(results)
        yield "### The run"
        yield _pairs(tables.facts(ranking))
    if machines := tables.machines_tables(rankings):
        yield from ("## Across machines", tables.MACHINES_CAPTION, *map(_table, machines))
    if frontiers := frontier.frontier_tables(rankings):
        yield from (f"## {frontier.TITLE}", frontier.CAPTION, *map(_table, frontiers))
    yield "## Method"
    yield from summary.method(rankings)


def markdown(rankings: Sequence[Ranking]) -> str:
    return "\n\n".join(filter(None, _blocks(rankings))) + "\n"
