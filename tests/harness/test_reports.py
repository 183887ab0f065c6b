"""The page, the tables and the terminal, on made-up results."""

import csv
import re
from xml.etree import ElementTree

import pytest

from harness.made_up import around, comparison, once, profiled, result
from plumb_harness.environments import STACKS
from plumb_harness.reports.cli import merge
from plumb_harness.reports.files import REPORT_FILES, write_reports
from plumb_harness.reports.page import headline_plot
from plumb_harness.reports.ranking import rank
from plumb_harness.reports.terminal import print_report
from plumb_harness.results import MEASURES, InferenceChoice, Tweak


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
    assert not re.search(r'<script|<link|src=|url\(|href="[^#]', page)


def test_the_overview_leads_and_cautions_come_before_any_verdict(show):
    results = [
        result(s, ms, workload=w, busy_windows=1) for w in "ab" for s, ms in (("plumb", 1), ("jax", 2))
    ]
    reports = show(comparison(*results))
    plot = headline_plot(rank(comparison(*results))).partition("</style>")[2]
    assert plot.index("busy machine") < plot.index("as fast")
    assert reports["results.csv"].index("was busy") < reports["results.csv"].index("fastest")
    for name in ("report.html", "results.md", "terminal"):
        text = reports[name].split("</style>")[-1]
        verdict = re.search("fastest|as fast|× slower", text).start()
        assert text.index("Stack") < text.index("2.00×") < text.index("busy machine") < verdict


def test_one_process_has_no_interval_in_any_format(show):
    reports = show(comparison(once("plumb", 183), once("torch", 400)))
    for text in reports.values():
        assert "too few for an interval" in text
        assert not re.search(r"\d to \d|as fast as|× slower|class=.whisker", text)
    row = next(csv.DictReader(reports["results.csv"].splitlines()))
    assert (row["step_ms"], row["step_ms_low"], row["step_ms_high"]) == ("183.0", "", "")


def test_every_format_has_what_failed_and_what_was_timed(show):
    choice = InferenceChoice("frozen", trial={"frozen": 1.0, "packed": "no such kernel"})
    tuned = result("torch", 2, variant="fused", trial={"fused": 2.0, "graphs": "ran out of memory"})
    tuned.inference_choices, tuned.profile_failure = {"latency": choice}, "it has no profiler"
    tuned.cautions = ["Its BLAS runs old kernels."]
    reports = show(comparison(tuned, build={"commit": "4fdc58e"}, copies=["workloads/w.json"]))
    particulars = ["ran out of memory", "no such kernel", "frozen", "it has no profiler", "runs old kernels"]
    for name, text in reports.items():
        of_the_run = [] if name == "results.csv" else ["commit 4fdc58e", "workloads/w.json"]
        assert [each for each in (*particulars, *of_the_run) if each not in text] == [], name


def test_the_page_has_every_layer_and_the_terminal_the_largest_gaps(show):
    ours = {f"block{n}.conv": (1, 2) for n in range(300)}
    change = Tweak("fused optimiser", "fused = True", {"A": "b c"}, gain=1.5)
    theirs = profiled("torch", ours | {"block7.conv": (1, 900)}, variant="fused", changes=[change])
    reports = show(comparison(profiled("plumb", ours), theirs))
    assert all(layer in reports["report.html"] for layer in ours)
    assert "295 other layers" in reports["terminal"]
    for name in ("report.html", "results.md", "terminal"):
        for text in ("Most of that is in block7.conv", "1.50×", "\nfused = True", "\nexport A="):
            assert text in reports[name]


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
    changes = [Tweak(name, f"{name}\n```\n{name}", {name: name}, failure=name)]
    texts |= {"changes": changes, "cautions": [name], "profile_failure": name}
    texts |= {"inference_choices": {"latency": InferenceChoice(name, name, {name: name}, changes)}}
    layers = {name: (1, 2)}
    results = [
        profiled(stack, layers, batch=batch, **texts) for stack in (name, name * 2) for batch in (1, 2)
    ]
    failed = result("jax", None, reason=name, log=name)
    shown = comparison(*results, failed, name=name, build={name: name}, copies=[name])
    reports = show(merge([shown, shown]))
    plot = headline_plot(rank(shown))

    for text in (*reports.values(), plot):
        assert not re.search("[\x1b\u202e]", text)
    assert "<b id" not in reports["report.html"]
    assert "&lt;b id=&#34;x&#34;&gt;" in reports["report.html"]
    assert '=1+1 <b id="x">' in "".join(ElementTree.fromstring(plot).itertext())
    assert r'\<b id="x"\>\&\[red\]a\|b' in reports["results.md"]
    outside_code = re.sub(r"(?ms)^(`{3,})$.*?^\1$", "", reports["results.md"])
    assert not re.search(r"(?<!\\)[<\[`]", outside_code)
    assert r"[red]a|b[/red](c) \x1b[2J\n" in reports["terminal"]
    fields = [field for row in csv.reader(reports["results.csv"].splitlines()) for field in row]
    assert any(field.startswith("'=1+1") for field in fields)
    assert not any(field.startswith("=") for field in fields)
