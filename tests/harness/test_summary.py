"""How times become standings, a headline and cautions."""

import pytest

from harness.made_up import around, comparison, once, result
from plumb_harness.reports import summary
from plumb_harness.reports.notes import ceiling_flag, cell_notes
from plumb_harness.reports.overview import overview, times_table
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
    assert summary.answers(ranked(*results))[0].startswith(answer)
    assert [standing(each, results) for each in results] == standings.split("|")


def test_a_gap_within_the_noise_is_a_tie():
    results = [result("plumb", 10), result("torch", 12, spread=0.3)]
    assert [standing(each, results) for each in results] == ["tie", "tie"]
    assert "cannot be told apart" in summary.answers(ranked(*results))[0]
    assert list(summary.cautions(ranked(*results))) == [
        "Too noisy to tell from the least time (use more --processes): torch."
    ]


def test_one_process_gives_a_ratio_and_no_verdict():
    results = [once("plumb", 30), once("torch", 10), once("jax", 10.1)]
    ranking = ranked(*results)
    assert {standing(each, results) for each in results} == {"no verdict"}
    assert summary.answers(ranking) == [
        "torch (tuned) took 0.333× the time of plumb (tuned), 10.0 against 30.0 ms a step; "
        "one process gives no verdict."
    ]
    assert not list(summary.slower_cases(ranking, *ranking.headlines))
    assert list(summary.cautions(ranking)) == [f"{summary.ONE_PROCESS}."]


def grid(times, stacks=("plumb", "torch", "jax"), **fields):
    return [
        result(stack, ms, workload=workload, **fields)
        for workload, row in times.items()
        for stack, ms in zip(stacks, row, strict=True)
    ]


def test_the_headline_is_against_the_fastest_framework_in_each_cell_and_every_slower_case_is_named():
    results = grid({"a": (1, 9, 8), "b": (2, 1, 9), "c": (1, None, 2), "d": (None, 1, 9)})
    results[0].samples["latency_ms"], results[2].samples["latency_ms"] = around(3), around(1)
    ranking = ranked(*results, result("plumb-library", 1.05, workload="a"))
    assert summary.answers(ranking) == [
        "In fp32 training, plumb is 2.00× as fast as the fastest other stack in each cell, "
        "as a geometric mean over 3 cells."
    ]
    assert dict(summary.slower_cases(ranking, *ranking.headlines)) == {
        "b, training": "2.00× slower than torch (tuned)",
        "a, batch-1 latency": "3.00× slower than jax (tuned)",
    }
    assert list(summary.cautions(ranking)) == ["Failed: torch on c; plumb on d."]


def test_precisions_are_not_pooled():
    results = grid({"a": (1, 3), "b": (1, 3)}, ("plumb", "torch"))
    results += grid({"a": (4, 2), "b": (4, 2)}, ("plumb", "torch"), precision="bf16")
    assert [answer.partition(", as a")[0] for answer in summary.answers(ranked(*results))] == [
        "In fp32 training, plumb is 3.00× as fast as torch",
        "In bf16 training, torch is 2.00× as fast as plumb",
    ]


def test_without_plumb_the_fastest_stack_leads():
    results = grid({"a": (3, 1), "b": (3, 1)}, ("jax", "torch"))
    assert "torch is 3.00× as fast as jax" in summary.answers(ranked(*results))[0]


def test_the_overview_of_one_workload_has_times_and_each_stacks_own_gain():
    results = [*grid({"w": (10, 40, 20)}), result("torch", 30, "default")]
    results += grid({"w": (12, 10, None)}, precision="mixed-bf16")
    results[4].emulated = True
    table, caption = overview(ranked(*results))
    assert [table.header, *table.rows] == [
        ["Stack", "fp32, ms", "mixed-bf16, ms", "Gain from mixed-bf16"],
        ["plumb", "10.0", "12.0 (emulated)", ""],
        ["jax", "20.0", "failed", ""],
        ["torch", "30.0", "10.0", "3.00×"],
    ]
    assert "minutes apart" in caption


def test_the_overview_of_several_workloads_is_relative_to_the_least_time_of_each():
    ranking = ranked(*grid({"a": (4, 1, None), "b": (10, 90, 50)}))
    assert overview(ranking).table.rows == [["plumb", "2.00×"], ["torch", "3.00×"], ["jax", "5.00× (1 of 2)"]]
    assert times_table(ranking).rows == [["a", "4.00", "1.00", "failed"], ["b", "10.0", "90.0", "50.0"]]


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
    assert "plumb" not in summary.answers(ranking)[0]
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
