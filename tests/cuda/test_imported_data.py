"""A GPU's batches for a model with several inputs."""

import os
import subprocess

import numpy as np
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

from cli import graphs


def test_named_arrays_train_as_on_the_cpu(plumb, plumb_on_double, tmp_path):
    ids, mask = np.random.default_rng(0).integers([[[7]], [[2]]], size=(2, 20, 5))
    np.savez(tmp_path / "set.npz", ids=ids, mask=mask, labels=(ids + 1) % 7)
    command = [
        "train",
        graphs.tagger(tmp_path / "m"),
        "--data",
        tmp_path / "set.npz",
        "--steps",
        "4",
        "--out",
    ]
    plumb(*command, tmp_path / "cpu", "--device", "cpu")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run(
        [plumb_on_double, *command, tmp_path / "gpu", "--device", "cuda"], env=environment, check=True
    )
    cpu, gpu = (load_file(tmp_path / run / "model.safetensors") for run in ("cpu", "gpu"))
    for name, values in cpu.items():
        assert_allclose(gpu[name], values, rtol=1e-4, atol=1e-5, err_msg=name)
