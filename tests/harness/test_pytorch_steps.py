"""As much of the PyTorch runner's GPU variants, loss scaling and compilation as a CPU can show."""

import json
from pathlib import Path

import pytest
import torch

from plumb_harness.errors import UnavailableError
from plumb_harness.precisions import PRECISIONS
from plumb_harness.runners.pytorch.compiling import require_compiler
from plumb_harness.runners.pytorch.model import Model
from plumb_harness.runners.pytorch.options import Options
from plumb_harness.runners.pytorch.session import departures_of
from plumb_harness.runners.pytorch.training import Batch, Trainer
from plumb_harness.runners.pytorch.variants import CHANGES, compiled_settings, ddp_settings, eager_settings

WORKLOAD = {
    "input": [4],
    "layers": [{"type": "linear", "features": 1}],
    "loss": "mse",
    "optimizer": {"type": "adam", "lr": 0.1},
    "schedule": {"type": "cosine", "warmup_steps": 2, "total_steps": 5},
}
EVERY_TUNING = {
    "layers": [
        *({"type": kind} for kind in ("conv2d", "batch_norm", "relu", "max_pool2d", "dropout")),
        {"type": "linear", "features": 256},
    ]
}
BATCH = Batch(torch.ones(2, 4), torch.full((2, 1), 8.0), None)


def new_trainer(precision="fp32", workload=WORKLOAD, **options):
    torch.manual_seed(0)
    return Trainer(Model(workload), workload, Options(**options), PRECISIONS[precision])


@pytest.fixture
def compiled_calls(monkeypatch):
    """Puts a recorder in the place of Inductor, which is slow. It lists the ops of each graph that is run."""
    calls = []

    def backend(graph, _):
        def run(*inputs):
            calls.extend(getattr(node.target, "__name__", "") for node in graph.graph.nodes)
            return graph(*inputs)

        return run

    real_compile = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function, options: real_compile(function, backend=backend))
    yield calls
    torch.compiler.reset()


@pytest.mark.parametrize("settings", [eager_settings, compiled_settings])
@pytest.mark.parametrize("device", ["cpu", "cuda:1", "xpu"])
def test_every_variant_is_one_that_the_runner_and_pytorch_know(settings, device):
    for variants in settings(device, WORKLOAD).values():
        for variant in variants:
            mode = Options(**variant.options).compile_mode
            assert mode in (torch._inductor.list_mode_options() if settings is compiled_settings else [None])


@pytest.mark.parametrize("settings", [eager_settings, compiled_settings, ddp_settings])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_changes_account_for_all_that_is_tuned(settings, device):
    found = settings(device, EVERY_TUNING)
    for variant in found["tuned"]:
        for change in CHANGES:
            variant = change.taken_from(variant) if change.is_in(variant) else variant
        assert variant.options == found["default"][0].options and not variant.environment


@pytest.mark.parametrize(
    ("processor", "features", "is_tried"),
    [
        ("AuthenticAMD avx2 avx512bw", 128, True),
        ("AuthenticAMD avx2 avx512bw", 10, False),
        ("AuthenticAMD avx2", 128, False),
        ("GenuineIntel avx2 avx512bw amx_tile", 128, False),
    ],
)
def test_onednns_products_are_tried_where_they_may_win(monkeypatch, tmp_path, processor, features, is_tried):
    (tmp_path / "cpuinfo").write_text(processor)
    monkeypatch.setattr("plumb_harness.runners.pytorch.variants._CPU_INFO", tmp_path / "cpuinfo")
    tuned = eager_settings("cpu", WORKLOAD | {"layers": [{"type": "linear", "features": features}]})["tuned"]
    assert {"onednn_products" in variant.options for variant in tuned} == {False, is_tried}


def test_a_recurrent_layer_in_mixed_bf16_on_a_gpu_is_reported_to_run_in_fp16():
    recurrent = {"linear", "gru"}
    gpu, bf16 = torch.device("cuda"), PRECISIONS["mixed-bf16"]
    assert "in fp16" in departures_of(recurrent, bf16, gpu)["recurrent_precision"]
    assert not departures_of({"linear"}, bf16, gpu)
    assert not departures_of(recurrent, bf16, torch.device("cpu"))
    assert not departures_of(recurrent, PRECISIONS["mixed-fp16"], gpu)


def test_a_rate_held_in_a_tensor_follows_the_schedule():
    workload = WORKLOAD | {"optimizer": {"type": "sgd", "lr": 0.01}}
    plain = new_trainer(workload=workload)
    graphed = new_trainer(workload=workload, fused_optimizer=True, cuda_graph=True)
    assert isinstance(graphed.optimizer.param_groups[0]["lr"], torch.Tensor)
    torch.testing.assert_close(graphed.exact_steps(BATCH, 5), plain.exact_steps(BATCH, 5))


def test_skipped_steps_are_counted():
    trainer = new_trainer("mixed-fp16")
    for _ in range(10):
        trainer.step(BATCH)
    (updates,) = {state["step"].item() for state in trainer.optimizer.state.values()}
    assert 0 < trainer.skipped_steps() == 10 - updates


@pytest.mark.parametrize("dampening", [0, 0.5])
def test_a_skipped_first_step_does_not_spoil_fused_momentum(dampening):
    workload = WORKLOAD | {"optimizer": {"type": "sgd", "lr": 0.01, "momentum": 0.9, "dampening": dampening}}
    plain, fused = (new_trainer("mixed-fp16", workload, fused_optimizer=on) for on in (False, True))
    torch.testing.assert_close(fused.exact_steps(BATCH, 10), plain.exact_steps(BATCH, 10))
    assert 0 < fused.skipped_steps() < 9


@pytest.mark.parametrize("precision", ["mixed-bf16", "mixed-fp16"])
def test_an_lstm_runs_under_autocast_on_any_cpu(precision):
    workload = WORKLOAD | {"input": [3, 4], "layers": [{"type": "lstm", "hidden": 1}]}
    batch = BATCH._replace(input=torch.ones(2, 3, 4))
    mixed, plain = (new_trainer(p, workload).exact_step(batch)["output"] for p in (precision, "fp32"))
    torch.testing.assert_close(mixed, plain, atol=0.02, rtol=0)


@pytest.mark.parametrize("compile_loss", [False, True])
def test_the_gate_runs_compiled_code_around_recurrent_layers(compiled_calls, compile_loss):
    workload = json.loads((Path(__file__).parent / "models/sequences.json").read_text())
    batch = Batch(torch.arange(10).reshape(2, 5), torch.ones(2, 2), None)
    trainer = new_trainer(workload=workload, compile_mode="default", compile_loss=compile_loss)
    expected = new_trainer(workload=workload).exact_step(batch)
    torch.testing.assert_close(trainer.exact_step(batch), expected)
    assert {"embedding", "layer_norm", "linear"} <= set(compiled_calls)
    assert ("mse_loss" in compiled_calls) == compile_loss

    compiled_calls.clear()
    trainer.predict(batch.input)
    assert "layer_norm" in compiled_calls


@pytest.mark.parametrize(("device", "variable"), [("cpu", "CXX"), ("cuda", "CC")])
def test_without_a_compiler_it_is_unavailable(monkeypatch, device, variable):
    monkeypatch.setenv(variable, "no-such-compiler")
    with pytest.raises(UnavailableError, match=f"no-such-compiler.*{variable}"):
        require_compiler(torch.device(device))
