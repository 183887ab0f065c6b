"""`plumb report`: printing, merging, plotting and catching a slowdown."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.made_up import HARDWARE, comparison, once, result
from plumb_harness.errors import UsageError
from plumb_harness.reports.cli import main
from plumb_harness.results_file import read_results, write_results


def store(folder, *results, **options):
    Path(folder).mkdir()
    write_results(comparison(*results, **options), Path(folder, "results.json"))


def report(line):
    return main(["--plumb", "ignored", *line.split()])


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store("old", result("plumb", 10), result("torch", 20))


def test_a_run_is_printed_and_nothing_is_written(capsys):
    before = files()
    assert report("old") == 0
    assert "plumb (tuned) is 2.00× as fast as torch (tuned)" in capsys.readouterr().out
    assert files() == before


def test_merging_makes_names_distinct_and_sets_other_results_aside():
    store("new", result("plumb", 5))
    store("out", result("jax", 1))
    other = read_results(Path("out"))
    assert report("old new/results.json --out out") == 0
    merged = read_results(Path("out"))
    assert [run.name for run in merged.runs] == ["here", "here (2)"]
    assert [each.run for each in merged.results] == ["here", "here", "here (2)"]
    assert "Across machines" in Path("out/report.html").read_text(encoding="utf-8")
    assert read_results(Path("out/earlier/1")) == other


def test_the_plot_stands_alone():
    assert report("old --plot plot.svg") == 0
    plot = ElementTree.parse("plot.svg").getroot()
    assert plot.tag == "{http://www.w3.org/2000/svg}svg"
    assert "2.00× as fast" in plot.itertext()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("old --out old/../old", "is one of the runs"),
        ("old nowhere --out out", "nowhere cannot be read"),
        ("old --plot old/results.json", "not the name of an .svg file"),
        ("old --plot nowhere/plot.svg", "there is no folder"),
        ("alone --plot plot.svg --out out", "two stacks"),
        ("old --tolerance 5", "need --baseline"),
        ("old old --baseline old", "one new run"),
        ("old --baseline old --tolerance nan", "not a percentage"),
        ("old --baseline old --with trch", "the baseline has no 'trch'"),
        ("alone --baseline old", "nothing is comparable"),
    ],
)
def test_a_wrong_call_changes_nothing(line, message):
    store("alone", result("plumb", 10, threads=64))
    before = files()
    with pytest.raises(UsageError, match=message):
        report(line)
    assert files() == before


@pytest.mark.parametrize(
    ("plumb", "options", "status", "said"),
    [
        (result("plumb", 10.9), "", 0, "Nothing is worse, in 2 results"),
        (result("plumb", 5), "", 0, "training went from 10.0 to 5.00 ms, -50%"),
        (result("plumb", 12), "", 1, "training went from 10.0 to 12.0 ms, +20%"),
        (result("plumb", 12), "--tolerance 25", 0, "Nothing is worse"),
        (result("plumb", 10.5), "--tolerance 0", 1, "+5%"),
        (result("plumb", 12), "--with torch", 0, "Nothing is worse, in 1 result "),
        (result("plumb", 12, spread=0.3), "", 0, "Too noisy to judge: 1 slowdown"),
        (result("plumb", None), "", 1, "was ok, and now is failed: crashed"),
        (result("plumb", 10, complete=False), "", 1, "now is incomplete"),
        (result("jax", 10), "", 1, "plumb (tuned) was ok, and now is missing"),
    ],
)
def test_a_baseline_catches_what_got_worse(capsys, plumb, options, status, said):
    store("new", plumb, result("torch", 20), name="renamed")
    assert report(f"new --baseline old {options}") == status
    out, err = capsys.readouterr()
    assert said in out
    assert not err


@pytest.mark.parametrize(
    ("ms", "status", "said"), [(10, 0, "Nothing is worse"), (20, 1, "+100% (no interval)")]
)
def test_one_process_is_a_warning_and_hides_no_slowdown(capsys, ms, status, said):
    store("new", once("plumb", ms), result("torch", 20))
    assert report("new --baseline old") == status
    out, err = capsys.readouterr()
    assert said in out
    assert "this run timed 1 result in one process" in err


def test_other_hardware_is_a_warning(capsys):
    store("new", result("plumb", 10), result("torch", 20), hardware=HARDWARE | {"processor": "Other CPU"})
    assert report("new --baseline old") == 0
    assert "the hardware differs" in capsys.readouterr().err
