"""How times become standings, a headline and cautions."""

import pytest

from harness.made_up import around, comparison, result
from plumb_harness.reports import summary
from plumb_harness.reports.notes import ceiling_flag, cell_notes
from plumb_harness.reports.ranking import rank, standing


def ranked(*results, **options):
    (ranking,) = rank(comparison(*results, **options))
    return ranking


@pytest.mark.parametrize(
    ("times", "answer", "standings"),
    [
        (
            (10, 40, 20),
            "plumb (tuned) is 2.00× as fast as torch (tuned), 10.0 against 20.0",
            "fastest|4.00× slower|2.00× slower",
        ),
        (
            (10, 15, 20),
            "plumb (tuned) is 1.50× as fast as torch (default)",
            "fastest|1.50× slower|2.00× slower",
        ),
        (
            (30, 40, 20),
            "torch (tuned) is 1.50× as fast as plumb (tuned), 20.0 against 30.0",
            "1.50× slower|2.00× slower|fastest",
        ),
        ((10, 40, 10.9), "plumb (tuned) ties with torch (tuned)", "tie|4.00× slower|tie"),
        ((10, None, None), "plumb (tuned) takes 10.0 ms a step.", "fastest|failed|failed"),
        ((None, None, None), "Nothing was timed.", "failed|failed|failed"),
    ],
)
def test_plumb_is_set_against_the_best_of_the_rest(times, answer, standings):
    results = [result("plumb", times[0]), result("torch", times[1], "default"), result("torch", times[2])]
    assert summary.answer(ranked(*results)).startswith(answer)
    assert [standing(each, results) for each in results] == standings.split("|")


def test_a_gap_within_the_noise_is_a_tie():
    results = [result("plumb", 10), result("torch", 12, spread=0.3)]
    assert [standing(each, results) for each in results] == ["tie", "tie"]


def test_the_headline_is_a_geometric_mean_over_shared_cells_and_every_loss_is_named():
    times = {"a": (1, 8, 9), "b": (2, 1, 9), "c": (1, None, 9), "d": (None, 1, 9)}
    results = [
        result(stack, ms, workload=workload)
        for workload, row in times.items()
        for stack, ms in zip(("plumb", "torch", "jax"), row, strict=True)
    ]
    results[0].samples["latency_ms"], results[2].samples["latency_ms"] = around(3), around(1)
    ranking = ranked(*results)
    assert summary.answer(ranking) == (
        "In training, plumb is 2.00× as fast as torch (the strongest rival), "
        "as a geometric mean over 2 cells."
    )
    assert dict(summary.losses(ranking)) == {
        "b, training": "2.00× slower than torch (tuned)",
        "a, batch-1 latency": "3.00× slower than jax (tuned)",
    }
    assert list(summary.cautions(ranking)) == ["Failed: torch on c; plumb on d."]


def test_without_plumb_the_fastest_stack_leads():
    results = [result(stack, ms, workload=w) for w in "ab" for stack, ms in (("jax", 3), ("torch", 1))]
    assert "torch is 3.00× as fast as jax" in summary.answer(ranked(*results))


@pytest.mark.parametrize(
    ("fields", "word", "caution"),
    [
        ({"status": "mismatch"}, "mismatch", "Mismatched, so not ranked: plumb."),
        ({"emulated": True}, "emulated", "Emulated precision, so no verdict on speed: plumb."),
        ({"complete": False}, "incomplete", "Incomplete, so not ranked: plumb."),
    ],
)
def test_a_time_that_cannot_be_trusted_is_not_ranked(fields, word, caution):
    results = [result("plumb", 1, **fields), result("torch", 2), result("jax", 4)]
    ranking = ranked(*results)
    assert [standing(each, results) for each in results] == [word, "fastest", "2.00× slower"]
    assert "plumb" not in summary.answer(ranking)
    assert list(summary.cautions(ranking)) == [caution]


def test_an_unchecked_or_unfinished_run_says_so():
    ranking = ranked(result("plumb", 1, checked=False), finished=False)
    assert summary.assurance(ranking).startswith("Nothing was checked")
    assert "unfinished" in next(summary.cautions(ranking))


def test_an_opponent_that_was_not_tuned_is_said_to_be_so():
    ranking = ranked(result("plumb-library", 1, "default"), result("torch", 2, "default"))
    assert list(summary.cautions(ranking)) == ["Run only in the default setting, which may be slow: torch."]


def test_only_strange_shares_of_the_ceiling_are_flagged():
    shares = {"plumb": 2.5, "plumb-library": 4.5, "torch": 0.6, "tensorflow": 0.4, "jax": 0.1}
    results = [result(stack, 1 / share, flops=1e6, ceiling_gflops=1) for stack, share in shares.items()]
    flags = {each.stack: flag for each in results if (flag := ceiling_flag(each, results))}
    assert flags.keys() == {"plumb-library", "jax"}
    assert "Winograd" in flags["plumb-library"]
    assert "10% of the GEMM ceiling where the other frameworks reach 50%" in flags["jax"]


def test_a_note_that_several_share_is_given_once():
    results = [result("jax", None), result("jax", None, "default"), result("torch", None)]
    assert cell_notes([*results, result("torch", 1, "default")]) == [
        ("jax, torch (tuned)", "failed: crashed")
    ]
