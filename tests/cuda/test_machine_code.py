"""What nvcc made of our kernels, read from the binary with NVIDIA's cuobjdump."""

import os
import re
import subprocess
from importlib.metadata import files

import pytest

REGISTERS_PER_MULTIPROCESSOR = 65536
STREAMING = [
    f"{kernel}_{dtype}"
    for kernel in (
        *(
            "normalize_columns",
            "differentiate_columns",
            "apply_epilogue",
            "drop_out",
        ),
        *("pool_largest", "pool_mean", "unpool_largest", "unpool_mean", "sum_columns"),
    )
    for dtype in ("f32", "f16", "bf16")
] + ["cast_tensors", "adam_update", "sgd_update", "rmsprop_update", "map_add", "map_gelu_grad"]


@pytest.fixture(scope="module")
def dump(plumb_binary):
    """Gives cuobjdump's text for each kernel, by name."""
    cuobjdump, nvdisasm = (
        next(file.locate() for file in files(f"nvidia-cuda-{tool}") if file.name == tool)
        for tool in ("cuobjdump", "nvdisasm")
    )

    def run(heading, *options):
        environment = {**os.environ, "NVDISASM_PATH": str(nvdisasm.parent)}
        text = subprocess.check_output([cuobjdump, *options, plumb_binary], text=True, env=environment)
        parts = re.split(rf"{heading}\W+_ZN5plumb4cuda\d+(\w+?)_kernelE", text)
        return dict(zip(parts[1::2], parts[2::2], strict=True))

    return run


@pytest.fixture(scope="module", params=["sm_80", "sm_90"])
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def machine_code(dump, architecture):
    return dump("Function", "--dump-sass", "--gpu-architecture", architecture)


def test_streaming_kernels_load_and_store_16_bytes(machine_code):
    for kernel in STREAMING:
        assert re.search(r"LDG\.E\S*\.128", machine_code[kernel]), kernel
        # A sum stores one value for each column.
        assert kernel.startswith("sum_") or re.search(r"STG\.E\S*\.128", machine_code[kernel]), kernel


def test_typed_kernels_store_no_narrower_pieces_of_their_streams(machine_code):
    # The others also write statistics or winners.
    for kernel in STREAMING:
        if kernel.startswith(("finish", "map", "drop", "unpool", "pool_mean")):
            assert set(re.findall(r"STG\.E(\.128)?", machine_code[kernel])) == {".128"}, kernel


def test_attention_multiplies_on_tensor_cores(machine_code):
    for kernel in ("attend_bf16_64", "attend_f16_128", "attention_grad_bf16_128", "attention_grad_f16_64"):
        assert "HMMA.16816" in machine_code[kernel], kernel


def test_nothing_is_spilled(machine_code):
    # The sine and cosine of a huge angle keep a small array on the stack, which is no spill.
    with_stack = {kernel for kernel, code in machine_code.items() if re.search(r"\b(STL|LDL)\b", code)}
    assert {
        kernel
        for kernel in with_stack
        if not kernel.startswith(("map_floats", "draw_noise", "update_scalars"))
    } == set()
    assert "advance_bf16_sequences" in machine_code


def test_the_planned_blocks_fit_on_a_multiprocessor(dump, architecture):
    bounds = dump(r"\.entry", "--dump-ptx")
    usage = dump("Function", "--dump-resource-usage", "--gpu-architecture", architecture)
    for kernel in STREAMING:
        threads, blocks = (
            int(re.search(rf"\.{word} (\d+)", bounds[kernel])[1]) for word in ("maxntid", "minnctapersm")
        )
        registers, shared = (int(re.search(rf"{word}:(\d+)", usage[kernel])[1]) for word in ("REG", "SHARED"))
        # Registers are given out in eights.
        assert -(-registers // 8) * 8 * threads * blocks <= REGISTERS_PER_MULTIPROCESSOR, kernel
        assert shared * blocks <= 99 << 10, kernel
        assert threads * blocks >= (512 if "_columns_" in kernel else 1024), kernel
