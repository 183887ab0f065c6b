"""`plumb compare` on real data, from the command line."""

import itertools
import re
import time
from types import SimpleNamespace

import numpy as np
import pytest

from cli.samples import GRU, MLP, idx_samples, write_idx_set, write_imdb_set
from plumb_harness.compare import cell_run, cli, whole_runs
from plumb_harness.compare.data import padding_first
from plumb_harness.compare.timed_trainer import TimedTrainer
from plumb_harness.compare.training_plan import RunRules, batch_sizes
from plumb_harness.meters import Energy, meter
from plumb_harness.meters.counter import Counter
from plumb_harness.results_file import read_results
from plumb_harness.results_training import DataFacts, Goal, Training, to_target

ALONE = ("--with", "plumb", "--measure", "none")


@pytest.fixture
def on_data(torchless):
    write_idx_set(torchless.folder / "idx")
    torchless.write("mlp.json", MLP)
    return lambda *arguments: torchless.run("mlp.json", "--data", "idx", *arguments)


def test_stacks_pass_the_gate_on_the_data_and_take_turns_to_the_target(harness):
    write_idx_set(harness.folder / "idx")
    options = "--data idx --with plumb,torch --settings tuned --seeds 1-2 --target-accuracy 0.9"
    done = harness.run(harness.write("mlp.json", MLP), *options.split(), "--price-per-hour", "7.2")
    assert done.returncode == 0, done.stdout
    turns = [line.split(": ")[1].partition(",")[0] for line in done.stderr.splitlines() if " seed " in line]
    assert turns == [
        f"{stack} (tuned) seed {seed}"
        for stack, seed in zip(["plumb", "torch", "torch", "plumb"], "1122", strict=True)
    ]
    for result in harness.results():
        found = result["to_target"]
        assert result["checked"] and result["step_ms"]
        assert 0 < found["train_seconds"] < found["seconds"]
        assert found["cost"] == pytest.approx(0.002 * found["seconds"])
        assert found["joules"] or found["reasons"]["joules"]
        for run in result["training"]["runs"]:
            *earlier, last = (score["test_accuracy"] for score in run["scores"])
            assert max(earlier, default=0) < 0.9 <= last
    assert "reaches 90% test accuracy in" in done.stdout
    assert "test accuracy, % against epochs" in harness.page()
    assert not harness.litter()


def test_epochs_alone_are_the_goal_and_steps_need_not_be_timed(on_data, torchless):
    assert on_data(*ALONE, "--epochs", "2", "--evaluations", "2").returncode == 0
    (result,) = torchless.results()
    assert "step_ms" not in result
    assert (result["to_target"]["epochs"], result["to_target"]["reached"]) == (2, 5)
    for seed, run in enumerate(result["training"]["runs"], 1):
        assert run["seed"] == seed
        assert [score["epochs"] for score in run["scores"]] == pytest.approx([50 / 101, 1, 151 / 101, 2])


def test_a_meters_reading_reaches_the_results_and_the_page(on_data, torchless, monkeypatch):
    """The made-up counter draws 40 W, whatever runs."""
    counter = Counter("CPU package-0", lambda: 40 * time.monotonic(), shortest_window=0)
    monkeypatch.setattr(meter, "package_counters", lambda: [counter])
    monkeypatch.setattr(whole_runs, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(cell_run.CellRun, "_make_gate", lambda *_: None)
    monkeypatch.chdir(torchless.folder)
    options = "mlp.json --data idx --epochs 2 --seeds 1 --threads 1 --device cpu --out out"
    assert cli.main(["--plumb", str(torchless.binary), *ALONE, *options.split()]) == 0

    (result,) = read_results(torchless.folder / "out").results
    found, (first, second) = result.to_target, result.training.runs[0].scores
    assert 0 < first.joules < second.joules == found.joules == pytest.approx(202 * found.joules_per_sample)
    assert found.idle_watts and found.metered == ["CPU package-0"]
    for words in (
        "Joules a sample",
        "Idle W",
        "Joules × seconds",
        "metered CPU package-0",
        "power, W against",
    ):
        assert words in torchless.page()


def test_a_run_that_diverges_has_missed_the_target(on_data, torchless):
    layers = [{"type": "linear", "features": 8}, {"type": "linear", "features": 3}]
    torchless.write("mlp.json", MLP | {"layers": layers, "optimizer": {"type": "sgd", "lr": 1e15}})
    done = on_data(*ALONE, "--epochs", "2", "--seeds", "4")
    assert (done.returncode, torchless.results()[0]["to_target"]["seconds"]) == (0, None)
    assert "missed the target in 1 of 1 runs (seed 4 diverged)" in done.stdout


def test_texts_are_padded_in_front_and_the_report_says_so(torchless):
    assert padding_first(np.array([[1, 2, 0], [0, 0, 0], [3, 4, 5]]), np.array([2, 0, 3])).tolist() == [
        [0, 1, 2],
        [0, 0, 0],
        [3, 4, 5],
    ]
    write_imdb_set(torchless.folder / "imdb")
    options = "--data imdb --seeds 1 --target-accuracy 1 --epochs 5"
    done = torchless.run(torchless.write("gru.json", GRU), *ALONE, *options.split())
    assert "with its padding first" in done.stdout
    assert torchless.results()[0]["to_target"]["reached"] == 1


def test_a_set_with_no_test_part_is_scored_on_its_validation_part(torchless):
    pixels, labels = idx_samples(100)
    parts = {"x_train": pixels[:70], "y_train": labels[:70], "x_val": pixels[70:], "y_val": labels[70:]}
    np.savez(torchless.folder / "set.npz", **parts)
    options = "--data set.npz --epochs 1 --seeds 1"
    done = torchless.run(torchless.write("mlp.json", MLP), *ALONE, *options.split())
    assert "its validation part stands in" in done.stdout, done.stderr
    data = torchless.results()[0]["training"]["data"]
    assert (data["train_samples"], data["test_samples"]) == (70, 30)


def test_a_table_is_read_with_trains_options_to_a_target_loss(torchless):
    rows = [f"{a}|{b}|{a * b}|{b}|{2 * a + 1}" for a, b in np.random.default_rng(0).normal(size=(200, 2))]
    (torchless.folder / "table.csv").write_text("\n".join(["a|b|c|d|y", *rows]))
    workload = MLP | {"input": [2], "layers": [{"type": "linear", "features": 1}], "loss": "mse"}
    options = "--data table.csv --separator | --target y --ignore c --ignore d --target-loss 0.01 --seeds 1"
    done = torchless.run(torchless.write("line.json", workload), *ALONE, *options.split())
    assert "reaches a test loss of 0.01 in" in done.stdout, done.stderr
    last = torchless.results()[0]["training"]["runs"][0]["scores"][-1]
    assert last["test_loss"] <= 0.01 and last["test_accuracy"] is None


def test_every_data_option_of_export_is_an_option_of_compare(plumb, harness):
    def options(text):
        return set(re.findall(r"^ +(--[a-z-]+)", text, re.MULTILINE))

    exports = options(plumb("data", "export", "--help").stdout)
    assert "--data" in exports and exports <= options(harness.run("--help").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--epochs 1", "--epochs needs a data set"),
        ("--data idx --seeds 1", "--seeds is for whole runs"),
        ("--measure none", "--measure none is for whole runs"),
        ("--data idx --target-accuracy 85", "at most 1, such as 0.85"),
        ("--data idx --epochs 1 --seeds 1-999999999", "at most 100 seeds"),
        ("--data idx --epochs 1 --price-per-hour $2", "plain number"),
        ("--data nowhere --epochs 1", "nowhere"),
        ("lstm-simple --data idx --target-accuracy 0.5", "use --target-loss"),
        ("augmented.json --data idx --epochs 1", "has 'augment'"),
        ("cropped.json --data idx --epochs 1", "has 'augment'"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(harness, arguments, message):
    for name, augment in [("augmented", {"flip": True}), ("cropped", {"resized_crop": {}})]:
        harness.write_workload(augment=augment)
        (harness.folder / "tiny.json").rename(harness.folder / f"{name}.json")
    done = harness.run("--with", "plumb", *arguments.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert not (harness.folder / "out").exists() and not harness.litter()


def test_without_scipy_only_several_seeds_are_refused_and_at_once(on_data, torchless):
    torchless.hide("scipy")
    done = on_data(*ALONE, "--epochs", "1")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "lacks the module scipy" in done.stderr
    assert not (torchless.folder / "out").exists()
    assert on_data(*ALONE, "--epochs", "1", "--seeds", "1").returncode == 0


def test_a_single_last_row_joins_the_batch_before_it():
    assert [batch_sizes(samples, 4) for samples in (1, 3, 8, 9, 10)] == [[1], [3], [4, 4], [4, 5], [4, 4, 2]]


def test_the_clocks_and_the_joules_stop_at_the_target_and_leave_out_the_warm_up(monkeypatch):
    """Training takes 3 s and evaluating 1 s, at 10 W."""
    clock, accuracies = SimpleNamespace(now=0), itertools.count(0, 0.25)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)

    def taking(seconds, reply):
        def request(*_, **__):
            clock.now += seconds
            return reply()

        return request

    class Recording:
        trace = SimpleNamespace()

        def __enter__(self):
            self.began = clock.now
            return self

        def __exit__(self, *_):
            pass

        @property
        def energy(self):
            joules = 10 * (clock.now - self.began)
            return Energy(joules, joules / 10, 10, {"CPU": joules}, None)

    runner = SimpleNamespace(
        process=SimpleNamespace(pid=None, timeout=1, group=SimpleNamespace(is_running=bool)),
        hold=taking(100, dict),
        begin=taking(100, dict),
        train=taking(3, lambda: 1),
        evaluate=taking(1, lambda: (1, next(accuracies))),
    )
    rules, facts = RunRules(Goal(3, accuracy=0.5), [1], 1, all_epochs=True), DataFacts("", 8, 8, [])
    plan = SimpleNamespace(
        rules=rules,
        rows=8,
        steps_an_epoch=1,
        data=SimpleNamespace(train=None, test=None, facts=facts),
        model=SimpleNamespace(weights=None),
        warm_up_order=dict,
        evaluation_intervals=lambda _: [(epoch, None) for epoch in (1, 2, 3)],
    )
    training = Training(rules.goal, facts, rules.seeds)
    TimedTrainer(runner, plan, training, print).run(1, None, SimpleNamespace(record=lambda _: Recording()))
    found = to_target(training, None)
    assert (found.seconds, found.train_seconds, found.joules, found.metered) == (8, 6, 80, ["CPU"])
    assert len(training.runs[0].scores) == 3
