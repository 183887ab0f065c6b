"""What whole runs cost, and how the reports give it."""

import csv
import json
from dataclasses import replace

import pytest

from harness.made_up import comparison, result, trained
from plumb_harness.errors import UsageError
from plumb_harness.reports import summary
from plumb_harness.reports.cli import main, merge
from plumb_harness.reports.frontier import frontier_tables, standings
from plumb_harness.reports.ranking import rank
from plumb_harness.results_file import write_results

FIVE = [10] * 5


def test_the_fastest_and_slowest_of_five_runs_are_left_out_of_every_figure():
    found = trained("plumb", [100, 12, 1, 10, 14], watts=50, price_per_hour=3).to_target
    assert (found.seconds, found.seconds_low, found.seconds_high, found.epochs) == (12, 10, 14, 2)
    assert (found.joules, found.mean_watts, found.energy_delay) == (600, 50, 7200)
    assert (found.train_seconds, found.cost, found.joules_per_sample) == pytest.approx((10.8, 0.01, 0.3))
    assert not found.reasons
    assert trained("plumb", [1, 2, 3, 10]).to_target.seconds == 4


@pytest.mark.parametrize(("accuracy", "words"), [(0.79, "(seed 3)"), (None, "(seed 3 diverged)")])
def test_one_run_that_misses_leaves_no_figure(accuracy, words):
    missing = trained("torch", FIVE, [0.9, 0.9, accuracy, 0.9, 0.9], watts=5, price_per_hour=1)
    found = missing.to_target
    assert (found.seconds, found.joules, found.cost, found.reached) == (None, None, None, 4)
    assert set(found.reasons.values()) == {f"missed the target in 1 of 5 runs {words}"}
    (ranking,) = rank(comparison(trained("plumb", FIVE), missing))
    assert summary.answers(ranking) == [
        "plumb (tuned) reaches 80% test accuracy in 10.0 s. torch (tuned) missed the target."
    ]


@pytest.mark.parametrize(("seeds", "words"), [(1, "one run gives no verdict"), (2, "2.00× as fast as torch")])
def test_a_verdict_takes_two_runs(seeds, words):
    (ranking,) = rank(comparison(trained("plumb", [10] * seeds), trained("torch", [20] * seeds)))
    assert words in summary.answers(ranking)[0]
    assert any("--seeds" in caution for caution in summary.cautions(ranking)) == (seeds == 1)


def test_what_was_not_measured_is_null_with_a_reason():
    assert trained("plumb", FIVE).to_target.reasons == {
        "joules": "no meter",
        "cost": "no --price-per-hour was given",
    }
    assert "--data" in result("plumb", 1).to_target.reasons["seconds"]
    stopped = trained("plumb", FIVE)
    stopped.training.runs.pop()
    assert (stopped.to_target.seconds, stopped.to_target.reasons["seconds"]) == (
        None,
        "only 4 of the 5 runs were made",
    )


def test_quality_is_compared_between_stacks_and_between_precisions():
    usual = [0.90, 0.88, 0.89, 0.91, 0.87]
    noise = [0.001, -0.002, 0.0, 0.002, -0.0015]
    results = [
        trained("torch", FIVE, [a + b for a, b in zip(usual, noise, strict=True)]),
        trained("plumb", FIVE, usual),
        trained("plumb", FIVE, [a + b - 0.02 for a, b in zip(usual, noise, strict=True)], precision="bf16"),
        trained("plumb", FIVE, [*usual[:4], None], precision="fp16"),
    ]
    assert list(summary.quality_answers(*rank(comparison(*results)))) == [
        "After equal epochs, test accuracy differs by more than chance between plumb, bf16 and plumb, fp32.",
        "1 comparison of test accuracy could not be tested: a run diverged.",
    ]


def test_only_what_nothing_could_beat_is_marked_unbeaten():
    machines = {
        "fast": trained("plumb", [1], watts=900, price_per_hour=90),
        "frugal": trained("plumb", [10], watts=10, price_per_hour=5),
        "cheap": trained("plumb", [20], watts=100, price_per_hour=1),
        "poor": trained("plumb", [30], watts=100, price_per_hour=5),
        "unmetered": trained("plumb", [30], price_per_hour=5),
        "half metered": trained(
            "plumb", [30], watts=1, metered=["GPU"], meter_reason="no RAPL", price_per_hour=5
        ),
        "lost": trained("plumb", [0.5], [0.1], watts=1, price_per_hour=1),
        "emulating": trained("plumb", [0.5], watts=1, price_per_hour=1, emulated=True),
    }
    rankings = rank(merge(comparison(each, name=name) for name, each in machines.items()))
    assert list(standings(rankings).values()) == [
        *["unbeaten"] * 3,
        "beaten",
        *["behind in time and cost"] * 2,
        "missed",
        "emulated",
    ]
    (table,) = frontier_tables(rankings)
    assert table.rows[0] == ["fast", "plumb (tuned)", "★ unbeaten", "1.00 (1)", "900 (2)", "0.0250 (3)", ""]


@pytest.mark.parametrize(
    ("change", "tables"),
    [({"fingerprint": "other"}, 0), ({"train_samples": 900}, 0), ({"notices": ["a"]}, 1)],
)
def test_only_runs_on_the_same_samples_are_ranked_together(change, tables):
    other = trained("plumb", [2])
    other.training.data = replace(other.training.data, **change)
    assert len(frontier_tables(rank(merge([comparison(trained("plumb", [1])), comparison(other)])))) == tables


def test_merged_machines_are_priced_at_report_time(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = ["<b>a=1", "=b"]
    for file, name, seconds in zip("ab", names, (36, 72), strict=True):
        write_results(comparison(trained("plumb", [seconds] * 2, watts=9), name=name), tmp_path / file)
    assert main(["a", "b", "--price-per-hour", "<b>a=1=4", "--price-per-hour", "1", "--out", "out"]) == 0

    results = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert [each["to_target"]["cost"] for each in results] == pytest.approx([0.04, 0.02])
    with (tmp_path / "out/results.csv").open() as file:
        rows = [
            (row["run"], row["to_target_standing"], row["to_target_joules"]) for row in csv.DictReader(file)
        ]
    assert rows == [("<b>a=1", "unbeaten", "324.0"), ("'=b", "unbeaten", "648.0")]
    page, markdown = ((tmp_path / "out" / name).read_text() for name in ("report.html", "results.md"))
    assert all(text.count("★ unbeaten") == 2 for text in (page, markdown, capsys.readouterr().out))
    assert "<b>a=1" not in page
    for plot in (
        "test accuracy, % against seconds",
        "test accuracy, % against epochs",
        "CPU, % of one core against",
    ):
        assert page.count(plot) == 2
    with pytest.raises(UsageError, match="no run is named 'c'"):
        main(["a", "--price-per-hour", "c=1"])


@pytest.mark.parametrize(("seconds", "accuracy", "status"), [(10.5, 0.9, 0), (12, 0.9, 1), (5, 0.1, 1)])
def test_a_baseline_catches_a_slower_or_missed_target(tmp_path, seconds, accuracy, status):
    write_results(comparison(trained("plumb", [10])), tmp_path / "old")
    write_results(comparison(trained("plumb", [seconds], [accuracy])), tmp_path / "new")
    assert main([str(tmp_path / "new"), "--baseline", str(tmp_path / "old")]) == status
