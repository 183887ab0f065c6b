"""`plumb step` and `plumb runner`, against a linear classifier worked out in NumPy."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from cli import samples

RNG = np.random.default_rng(0)
WEIGHTS = {"head.weight": RNG.normal(size=(3, 16)).astype(np.float32), "head.bias": np.zeros(3, np.float32)}
BATCH = {"input": RNG.normal(size=(5, 16)).astype(np.float32), "target": np.array([0, 2, 1, 1, 0])}
OTHER_BATCH = {"input": -BATCH["input"], "target": BATCH["target"]}


def expected_steps(batches):
    weight, bias = (WEIGHTS[name].astype(float) for name in ["head.weight", "head.bias"])
    first, losses = None, []
    for batch in batches:
        output = batch["input"] @ weight.T + bias
        chances = np.exp(output) / np.exp(output).sum(1, keepdims=True)
        losses.append(-np.log(chances[np.arange(5), batch["target"]]).mean())
        slope = (chances - np.eye(3)[batch["target"]]) / 5
        gradients = {"grad.head.weight": slope.T @ batch["input"], "grad.head.bias": slope.sum(0)}
        first = first or gradients | {"output": output}
        weight, bias = weight - 0.5 * gradients["grad.head.weight"], bias - 0.5 * gradients["grad.head.bias"]
    return first | {"loss": np.array(losses), "head.weight": weight, "head.bias": bias}


def assert_holds(path, expected):
    written = load_file(path)
    assert written.keys() == expected.keys()
    for name, values in expected.items():
        assert (written[name].dtype, written[name].shape) == (np.float32, values.shape)
        np.testing.assert_allclose(written[name], values, atol=1e-5, err_msg=name)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.write_workload(tmp_path / "w.json", samples.LINEAR)
    save_file(WEIGHTS, "weights")
    save_file(BATCH, "batch")


STEP = ["step", "w.json", "--weights", "weights", "--batch", "batch", "--out", "out"]


def test_steps(plumb):
    plumb(*STEP, "--steps", 3)
    assert_holds("out", expected_steps([BATCH] * 3))


def test_eval_needs_no_target_and_takes_float64(plumb):
    save_file({"input": BATCH["input"].astype(np.float64)}, "batch")
    plumb(*STEP, "--eval")
    assert_holds("out", {"output": expected_steps([BATCH])["output"]})


def test_non_finite_values_pass_through(plumb):
    save_file(BATCH | {"input": np.full((5, 16), np.nan, np.float32)}, "batch")
    plumb(*STEP)
    assert np.isnan(load_file("out")["loss"]).all()


def test_the_seed_decides_weights_and_dropout(plumb, mlp):
    def run(*options):
        plumb("step", mlp, "--batch", "batch", "--out", "out", *options)
        return load_file("out")

    first = run()
    assert np.array_equal(first["output"], run("--seed", 0)["output"])
    assert not np.array_equal(first["hidden.weight"], run("--seed", 1)["hidden.weight"])

    assert {tensor.dtype.name for tensor in first.values()} == {"float32"}
    save_file({name: tensor for name, tensor in first.items() if name.count(".") == 1}, "weights")
    masked = [run("--weights", "weights", "--seed", seed) for seed in [0, 1]]
    assert not np.array_equal(masked[0]["output"], masked[1]["output"])
    assert masked[0]["norm.num_batches_tracked"] == 2


@pytest.mark.parametrize(
    ("file", "tensors", "parts"),
    [
        ("batch", BATCH | {"labels": BATCH["target"]}, ["unknown tensor 'labels'"]),
        ("batch", {"input": BATCH["input"]}, ["'target' is missing"]),
        ("batch", {"target": BATCH["target"]}, ["'input' is missing"]),
        ("batch", BATCH | {"input": np.zeros((5, 15), np.float32)}, ["'input'", "[5, 15]", "[5, 16]"]),
        ("batch", BATCH | {"target": np.zeros(4, np.int64)}, ["'target'", "[4]", "[5]"]),
        ("batch", BATCH | {"target": np.zeros(5, np.float32)}, ["'target'", "int64"]),
        ("batch", BATCH | {"target": np.array([0, 1, 3, 0, 0])}, ["label 3 in row 2", "0 to 2"]),
        ("batch", BATCH | {"target": np.array([-1, 1, 2, 0, 0])}, ["label -1"]),
        ("batch", BATCH | {"lengths": np.ones(5, np.int64)}, ["'lengths' is for sequences"]),
        ("weights", {"head.weight": WEIGHTS["head.weight"]}, ["head.bias"]),
        ("weights", WEIGHTS | {"extra": WEIGHTS["head.bias"]}, ["extra"]),
        ("weights", WEIGHTS | {"head.bias": np.zeros(4, np.float32)}, ["head.bias", "[4]", "[3]"]),
    ],
)
def test_wrong_tensors_are_named(fails, tmp_path, file, tensors, parts):
    save_file(tensors, file)
    fails(STEP, f"{file}: ", *parts)
    assert not (tmp_path / "out").exists()


def test_tokens_and_lengths_must_be_in_range(fails, tmp_path):
    samples.write_workload(tmp_path / "w.json", samples.GRU)
    step = ["step", "w.json", "--batch", "batch", "--out", "out", "--eval"]
    save_file({"input": np.arange(9, 21).reshape(2, 6)}, "batch")
    fails(step, "token id 20 in row 1", "0 to 19")
    save_file({"input": np.ones((2, 6), np.int64), "lengths": np.array([0, 7])}, "batch")
    fails(step, "length 7 in row 1", "0 to 6")


def test_wrong_files_and_options(fails, tmp_path):
    (tmp_path / "link").symlink_to("weights")
    for own_input in ["w.json", "./batch", "link"]:
        fails([*STEP[:-1], own_input], "--out would overwrite")
    fails([*STEP[:-1], "absent/out"], "absent/out", "No such file")
    fails([*STEP, "--batch-size", 4], "--batch-size is 4", "5 rows")
    (tmp_path / "weights").write_bytes((tmp_path / "weights").read_bytes()[:-1])
    fails(STEP, "weights: ", "cut off")
    (tmp_path / "batch").unlink()
    fails(STEP, "batch: ", "No such file")


LOAD = {"op": "load", "workload": "w.json", "weights": "weights", "batches": ["batch"], "options": {"any": 1}}


def replies_to(plumb, *requests, options=()):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    done = plumb("runner", "--threads", 1, *options, input=lines)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_runner_steps_and_times(plumb):
    save_file(OTHER_BATCH, "other")
    load = LOAD | {"batches": ["batch", "other"]}
    step = {"op": "step", "steps": 2, "out": "out"}
    hello, loaded, stepped, _, first, second = replies_to(
        plumb, {"op": "hello"}, load, step, load, {"op": "time", "steps": 3}, {"op": "time", "steps": 1}
    )
    build = hello.pop("build")
    assert re.fullmatch(r"[0-9a-f]{12,}(-dirty)?|unknown", build["commit"])
    assert f"({build['instruction set']})" in loaded["description"]
    assert build["BLAS"].startswith("OpenBLAS 0.")
    assert hello == {
        "protocol": 1,
        "threads": 1,
        "device": "cpu",
        "device_description": loaded["description"],
        "emulated": False,
        "cautions": [],
        "versions": {"plumb": plumb("--version").stdout.split()[1]},
    }
    assert "1 thread" in loaded["description"]
    # The product and its weight's gradient. Nothing needs the input's.
    assert loaded["flops"] == 2 * (2 * 5 * 16 * 3)
    assert stepped == {}
    assert_holds("out", expected_steps([BATCH] * 2))
    assert [first["value"], second["value"]] == pytest.approx(
        expected_steps([BATCH, OTHER_BATCH] * 2)["loss"][2:], 1e-4
    )
    assert first["seconds"] > 0
    assert "peak_device_bytes" not in first


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-6), ("mixed-fp16", 1e-6), ("bf16", 0.05)])
def test_the_runner_updates_with_given_gradients(plumb, precision, tolerance):
    gradients = {name: RNG.normal(size=values.shape).astype(np.float32) for name, values in WEIGHTS.items()}
    save_file(gradients, "gradients")
    update = {"op": "update", "gradients": ["gradients"] * 2, "out": "out"}
    assert replies_to(plumb, LOAD, update, options=["--precision", precision])[1] == {}
    written = load_file("out")
    for name, values in WEIGHTS.items():
        np.testing.assert_allclose(written[name], values - 2 * 0.5 * gradients[name], atol=tolerance)


def test_the_runner_predicts_and_infers_on_the_first_rows(plumb):
    infer = {"op": "infer", "steps": 2, "rows": 3, "wait_each": False}
    _, predicted, queued, waited = replies_to(
        plumb, LOAD, {"op": "predict", "rows": 2, "out": "out"}, infer, infer | {"rows": 1, "wait_each": True}
    )
    output = expected_steps([BATCH])["output"]
    assert predicted == {}
    assert_holds("out", {"output": output[:2]})
    assert [queued["value"], waited["value"]] == pytest.approx(
        [output[:3].mean(), output[0].mean()], abs=1e-5
    )
    assert queued["seconds"] > 0


@pytest.mark.parametrize(
    ("requests", "part"),
    [
        ([{"op": "dance"}], "dance"),
        ([[]], "'op'"),
        ([{"op": "time", "steps": 1}], "no model"),
        ([LOAD | {"batches": []}], "'batches' is empty"),
        ([LOAD | {"weights": "absent"}], "absent"),
        ([LOAD, {"op": "time", "steps": 0.5}], "'steps'"),
        ([LOAD, {"op": "predict", "rows": 6, "out": "out"}], "'rows' is 6"),
        ([LOAD, {"op": "update", "gradients": ["batch"], "out": "out"}], "gradient 'head.weight'"),
    ],
)
def test_the_runner_outlives_a_bad_request(plumb, requests, part):
    *_, refusal, hello = replies_to(plumb, *requests, {"op": "hello"})
    assert part in refusal["error"]
    assert hello["protocol"] == 1


def test_the_runner_gives_null_for_a_loss_that_is_not_finite(plumb):
    save_file(BATCH | {"input": np.full((5, 16), np.nan, np.float32)}, "batch")
    assert replies_to(plumb, LOAD, {"op": "time", "steps": 1})[1]["value"] is None
