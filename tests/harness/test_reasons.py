"""Why a stack is slower: its profile beside another's, and what tuning changed."""

import subprocess

import pytest

from harness.made_up import around, profiled, result
from plumb_harness.protocol import BETWEEN_KERNELS
from plumb_harness.reports.profiles import by_stack, in_pairs
from plumb_harness.reports.tuning import Recipe, recipes
from plumb_harness.results import InferenceChoice, Tweak

LAYERS = {"big": (10, 20, 1), "small": (1, 2, 1), **dict.fromkeys("abcdefgh", (1, 1))}


def test_the_largest_gap_is_first_and_the_rows_add_up_beside_the_step():
    rates = {"flops": 1e8, "ceiling_gflops": 100}
    ours = profiled("plumb", {"big": (10, 20, 1), "small": (1, 1)}, **rates)
    theirs = profiled("torch", {"big": (10, 21, 1), "small": (2, 8), BETWEEN_KERNELS: (3,)}, **rates)
    table = by_stack([theirs, ours]).table(most_layers=5)
    assert ["|".join(row) for row in (table.header, *table.rows)] == [
        "Layer|Stack|Forward|Backward|Update|All|Gap|Ceiling",
        "small|plumb|1.00|1.00||2.00||100%",
        "|torch|2.00|8.00||10.00|+8.00|20%",
        "(between kernels)|plumb||||0.00||",
        "|torch||||3.00|+3.00|",
        "big|plumb|10.00|20.00|1.00|31.00||6.7%",
        "|torch|10.00|21.00|1.00|32.00|+1.00|6.5%",
        "All rows|plumb|11.00|21.00|1.00|33.00||12%",
        "|torch|12.00|29.00|1.00|45.00|+12.00|11%",
        "Timed step|plumb||||33.00||",
        "|torch||||45.00|+12.00|",
    ]


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (
            {"small": (1, 22, 1)},
            "20.00 ms more than those of plumb (tuned). Most of that is in small (+20.00",
        ),
        (
            {"big": (2, 19, 1)},
            "more than those of torch (tuned). Most of that is in big (+9.00 ms, chiefly for",
        ),
        ({BETWEEN_KERNELS: (9,)}, "Most of that is in the time between kernels (+9.00 ms)."),
        (
            dict.fromkeys("abc", (1, 4)),
            "in a (+3.00 ms, chiefly backward) and b (+3.00 ms, chiefly backward).",
        ),
        (dict.fromkeys("abcdefgh", (2, 2)), "spread over many layers"),
        ({"a": (1, 2)}, "about the same as those of plumb (tuned). They differ most in a (+1.00 ms"),
    ],
)
def test_a_sentence_says_where_most_of_the_gap_is(changed, words):
    (sentence,) = by_stack([profiled("plumb", LAYERS), profiled("torch", LAYERS | changed)]).sentences()
    assert words in sentence


def test_one_profile_is_sorted_by_time_and_said_to_miss_its_step():
    alone = profiled("torch", LAYERS, samples={"step_ms": around(40)})
    breakdown = by_stack([result("plumb", 1), alone])
    assert [row[0] for row in breakdown.table(most_layers=2).rows[:3]] == ["big", "small", "8 other layers"]
    assert "add up to 51.00 ms and its timed step is 40.00" in breakdown.sentences()[1]


def test_the_base_is_plumb_if_it_is_ranked_and_otherwise_the_fastest():
    def pairs(**fields):
        results = [profiled("jax", {"a": (3,)}), profiled("torch", {"a": (1,)})]
        found = in_pairs([*results, profiled("plumb", {"a": (2,)}, **fields)])
        return [" ".join(each.stack for each in pair.results) for pair in found]

    assert pairs() == ["plumb torch", "plumb jax"]
    assert pairs(emulated=True) == ["torch plumb", "torch jax"]


def test_gains_are_sorted_and_a_small_one_is_called_noise():
    changes = [Tweak("a", gain=1.03), Tweak("b", failure="it crashed"), Tweak("c", gain=1.4)]
    assert Recipe("", changes).table.rows == [["c", "1.40×"], ["a", "1.03× (noise)"], ["b", "not measured"]]
    assert Recipe("", changes).failures == [("Without b", "it crashed")]
    assert Recipe("", [Tweak("a")]).table.rows == []


def test_a_shell_reads_the_pasted_values_as_they_are():
    value = "--a=1 --b='$(echo no)' `echo no`; \"\\"
    (lines,) = Recipe("", [Tweak("flags\necho no", environment={"FLAGS": value})]).scripts.values()
    script = "\n".join([*lines, 'printf %s "$FLAGS"'])
    assert subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout == value


def test_inference_has_lines_of_its_own_only_where_its_changes_differ():
    fused, frozen = Tweak("fused"), Tweak("frozen")
    choices = {
        "inference": InferenceChoice("", changes=[fused]),
        "latency": InferenceChoice("", changes=[frozen]),
    }
    found = recipes([result("torch", 1, changes=[fused], inference_choices=choices)])
    assert list(found) == [
        ("torch (tuned), for training and inference", [fused]),
        ("torch (tuned), for latency", [frozen]),
    ]
