"""A job whose ranks are in two network namespaces, with nothing but a cable between them."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from ranks.launching import MPIRUN, assert_same_to_rounding

ADDRESSES = ("10.9.0.1", "10.9.0.2")


def ip(*words):
    return subprocess.run(["ip", *words], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def hosts():
    names = [f"plumb-test-{os.getpid()}-{side}" for side in "ab"]
    with ExitStack() as made:
        try:
            for name in names:
                ip("netns", "add", name)
                made.callback(ip, "netns", "delete", name)
            ip("-n", names[0], "link", "add", "cable", "type", "veth", "peer", "cable", "netns", names[1])
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", name, "link", "set", link, "up")
        yield names


def test_weights_match_across_a_network(plumb_binary, smooth, alone, hosts, tmp_path):
    # In place of ssh. With a name of its own, the second host shares no memory with the first.
    agent = tmp_path / "log-in"
    agent.write_text(
        f'#!/bin/sh\nshift\nexec ip netns exec {hosts[1]} unshare --uts sh -c "hostname b; $*"\n'
    )
    agent.chmod(0o755)
    mpirun = [*MPIRUN, "--host", ",".join(ADDRESSES), "--mca", "plm_rsh_agent", agent, "--mca", "pml", "ob1"]
    training = [plumb_binary, *smooth, "--epochs", 2, "--out", tmp_path / "run"]
    command = map(str, ["ip", "netns", "exec", hosts[0], *mpirun, "--mca", "btl", "self,tcp", *training])
    subprocess.run(list(command), stdin=subprocess.DEVNULL, check=True, timeout=300)

    assert_same_to_rounding(tmp_path / "run", alone("--epochs", 2))
    (cable,) = json.loads(ip("-n", hosts[1], "-json", "-statistics", "link", "show", "cable"))
    gradient_bytes, steps = 4 * 300 * 1024, 8
    assert cable["stats64"]["tx"]["bytes"] > gradient_bytes * steps
