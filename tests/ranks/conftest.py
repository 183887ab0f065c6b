import functools

import pytest

from cli import samples
from ranks.launching import SMOOTH


@pytest.fixture(scope="session")
def smooth(tmp_path_factory):
    """The arguments of `plumb` that train it."""
    folder = tmp_path_factory.mktemp("smooth")
    workload = samples.write_workload(folder / "smooth.json", SMOOTH)
    return ["train", workload, "--data", samples.write_cifar_set(folder / "cifar"), "--threads", 1]


@pytest.fixture(scope="session")
def alone(plumb, smooth, tmp_path_factory):
    """The folder of one process's run with these further arguments."""

    @functools.cache
    def run(*arguments):
        folder = tmp_path_factory.mktemp("alone")
        plumb(*smooth, *arguments, "--out", folder)
        return folder

    return run
