"""The page, the tables and the terminal, on made-up results."""

import csv
import re
from xml.etree import ElementTree

import pytest

from harness.made_up import around, comparison, result
from plumb_harness.environments import STACKS
from plumb_harness.reports.cli import merge
from plumb_harness.reports.files import REPORT_FILES, write_reports
from plumb_harness.reports.page import headline_plot
from plumb_harness.reports.ranking import rank
from plumb_harness.reports.terminal import print_report
from plumb_harness.results import MEASURES


@pytest.fixture
def show(tmp_path, capsys, monkeypatch):
    """Gives the text of each report."""
    monkeypatch.setenv("COLUMNS", "80")

    def reports(shown):
        write_reports(shown, tmp_path)
        print_report(shown)
        files = {name: (tmp_path / name).read_text(encoding="utf-8") for name in REPORT_FILES}
        return files | {"terminal": capsys.readouterr().out}

    return reports


@pytest.mark.parametrize(
    ("results", "answer"),
    [
        ([], "Nothing was timed."),
        ([result("plumb", None), result("plumb", None, workload="v")], "Nothing was timed."),
        ([result("plumb", 1, complete=False), result("torch", None)], "Nothing is ranked."),
        ([result("plumb", 1, emulated=True)], "Nothing is ranked."),
        ([result("torch", 1), result("jax", 1, workload="v")], "No other stack is ranked"),
        ([result("plumb", 1e-9), result("jax", 1e20)], "plumb (tuned) is"),
    ],
    ids=["empty", "failed", "stopped", "emulated", "apart", "extreme"],
)
def test_any_state_of_a_run_is_reported(show, results, answer):
    reports = show(comparison(*results, finished=False, hardware={}))
    for name in ("report.html", "results.md", "terminal"):
        assert answer in reports[name]
        assert "unfinished" in reports[name]
    assert len(reports["results.csv"].splitlines()) == 1 + len(results)


def test_the_page_has_the_particulars_and_needs_nothing_else(show):
    tuned = result(
        "torch",
        2,
        variant="fused",
        trial={"fused": 2.0, "graphs": "ran out of memory"},
        departures={"eps": "Its epsilon is elsewhere."},
        versions={"torch": "2.13"},
        busy_windows=2,
        skipped_steps=3,
    )
    page = show(comparison(result("plumb", 1), tuned, result("jax", None, log="the last words")))[
        "report.html"
    ]
    particulars = ["Chose fused", "ran out of memory", "Its epsilon is elsewhere.", "torch 2.13"]
    particulars += ["busy in 2 windows", "skipped 3", "failed: crashed", "the last words", "plumb compare w"]
    assert [each for each in particulars if each not in page] == []
    assert page.index("2.00× as fast as torch") < page.index("<svg") < page.index("<table")
    assert not re.search(r'<script|<link|src=|url\(|href="[^#]', page)


def test_lines_are_drawn_only_for_what_varies(show):
    def page(*cells):
        return show(comparison(*(result("plumb", 1, **cell) for cell in cells)))["report.html"]

    assert "<polyline" not in page({"batch": 8}, {"batch": 16, "workload": "v"})
    by_batch = page({"batch": 8}, {"batch": 16})
    assert "by batch size" in by_batch
    assert "by threads" not in by_batch
    assert "plumb: 16,000 samples a second" in by_batch
    assert "by threads" in page({"threads": 1}, {"threads": 2})


def test_merged_runs_are_shown_side_by_side_and_never_pooled(show):
    runs = (comparison(result("plumb", ms, threads=ms), result("torch", 8, threads=ms)) for ms in (2, 4))
    markdown = show(merge(runs))["results.md"]
    assert "| w, fp32, batch 8 | here | here (2) |" in markdown
    assert "| plumb | 2.00 | 4.00 |" in markdown
    assert re.findall(r"\*\*plumb \(tuned\) is (\S+)", markdown) == ["4.00×", "2.00×"]


def test_every_measure_fits_a_narrow_terminal_unbroken(show):
    samples = {measure: around(2e10 if measure.endswith("bytes") else 1234) for measure in MEASURES}
    results = [result(stack, 1, "default", samples=samples) for stack in STACKS]
    lines = show(comparison(*results))["terminal"].splitlines()
    rows = [line for line in lines if re.match(r"keras-tensorflow +default", line)]
    assert max(map(len, rows)) <= 80
    assert " ".join(rows).count("19,073") == 2


def test_the_spreadsheet_has_numbers(show):
    rows = show(comparison(result("torch", 3), result("plumb", 1.5)))["results.csv"].splitlines()
    found = [
        (row["stack"], row["standing"], row["step_ms"], row["latency_ms"]) for row in csv.DictReader(rows)
    ]
    assert found == [("plumb", "fastest", "1.5", ""), ("torch", "2.00× slower", "3.0", "")]


def test_names_stay_text(show):
    name = '=1+1 <b id="x">&[red]a|b[/red](c) \x1b[2J\n# \u202e\ud800'
    texts = {"description": name, "variant": name, "trial": {name: name}, "departures": {name: name}}
    texts |= {"versions": {name: name}, "environment": {name: name}, "workload": name, "precision": name}
    results = [result(stack, 1, batch=batch, **texts) for stack in (name, name * 2) for batch in (1, 2)]
    shown = comparison(*results, result("jax", None, reason=name, log=name), name=name)
    reports = show(merge([shown, shown]))
    plot = headline_plot(rank(shown))

    for text in (*reports.values(), plot):
        assert not re.search("[\x1b\u202e]", text)
    assert "<b id" not in reports["report.html"]
    assert "&lt;b id=&#34;x&#34;&gt;" in reports["report.html"]
    assert '=1+1 <b id="x">' in "".join(ElementTree.fromstring(plot).itertext())
    assert r'\<b id="x"\>\&\[red\]a\|b' in reports["results.md"]
    assert not re.search(r"(?<!\\)[<\[]", reports["results.md"])
    assert r"[red]a|b[/red](c) \x1b[2J\n" in reports["terminal"]
    fields = [field for row in csv.reader(reports["results.csv"].splitlines()) for field in row]
    assert any(field.startswith("'=1+1") for field in fields)
    assert not any(field.startswith("=") for field in fields)
