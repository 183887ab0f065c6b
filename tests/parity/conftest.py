import json

import pytest
import torch
from safetensors.numpy import load_file, save_file

# The references are many small ops, which a pool of spinning threads slows tenfold on a busy machine.
torch.set_num_threads(1)


@pytest.fixture(params=["library", "tuned"])
def kernels(request):
    return request.param


@pytest.fixture
def step(plumb, kernels, tmp_path):
    """Runs `plumb step` on tensors, and returns those it wrote."""

    def run(workload, weights, batch, *options):
        files = {name: tmp_path / f"{name}.safetensors" for name in ("weights", "batch", "out")}
        (tmp_path / "workload.json").write_text(json.dumps(workload))
        save_file(weights, files["weights"])
        save_file(batch, files["batch"])
        paths = [word for name, path in files.items() for word in (f"--{name}", path)]
        plumb("step", tmp_path / "workload.json", *paths, "--device", "cpu", "--kernels", kernels, *options)
        tensors = load_file(files["out"])
        # Those of all the workloads come to gigabytes.
        for path in files.values():
            path.unlink()
        return tensors

    return run
