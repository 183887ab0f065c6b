"""results.md."""

import re
from collections.abc import Iterable, Iterator, Sequence

from . import costs, frontier, summary, tables
from .notes import cell_notes, detailed_cells
from .ranking import Ranking
from .text import cell_title, printable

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


def _blocks(rankings: Sequence[Ranking]) -> Iterator[str]:
    yield "# Plumb comparison"
    for ranking in rankings:
        yield f"## {_text(summary.conditions(ranking))}"
        yield from (f"**{_text(answer)}**" for answer in summary.answers(ranking))
        yield from map(_text, summary.quality_answers(ranking))
        yield _table(tables.rivals_table(ranking))
        yield summary.assurance(ranking)
        yield _list(summary.cautions(ranking))
        if ranking.rivals:
            yield f"### {_text(summary.losses_title(ranking))}"
            yield _pairs(summary.losses(ranking))
        for title, study in costs.studies(ranking).items():
            yield f"### {_text(title)}"
            yield from map(_table, costs.study_tables(study))
            yield _pairs(costs.study_notes(study))
        for cell, results in detailed_cells(ranking).items():
            yield f"### {_text(cell_title(cell))}"
            yield _table(tables.steps_table(results))
            yield _table(tables.measures_table(results))
            yield _pairs(cell_notes(results))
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
