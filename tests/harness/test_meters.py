"""The energy meter and the traces, on made-up powercap files and a fake NVML."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from plumb_harness.meters import Meter, rapl, recording
from plumb_harness.meters.counter import Counter
from plumb_harness.meters.recording import Sensors
from plumb_harness.meters.trace import MOST_POINTS, Stretch, Stretches

RANGE = 262_144


class Machine:
    """Two packages, with every zone that must not be added to them, and a clock that the test moves."""

    def __init__(self, folder):
        self.folder, self.now = folder, 0.0
        self.zones = {
            "intel-rapl:0": "package-0",
            "intel-rapl:0:0": "core",
            "intel-rapl:0:1": "dram",
            "intel-rapl:1": "package-1",
            "intel-rapl:2": "psys",
            "intel-rapl-mmio:0": "package-0",
        }
        (folder / "intel-rapl").mkdir()
        for zone, name in self.zones.items():
            (folder / zone).mkdir()
            (folder / zone / "name").write_text(f"{name}\n")
            (folder / zone / "max_energy_range_uj").write_text(f"{RANGE * 10**6}\n")
        self.after(0, 1000)

    def after(self, seconds, joules, zones=None):
        self.now += seconds
        for zone in zones or self.zones:
            (self.folder / zone / "energy_uj").write_text(f"{joules * 10**6}\n")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    made = Machine(tmp_path)
    monkeypatch.setattr(rapl, "POWERCAP", tmp_path)
    monkeypatch.setattr(recording, "time", SimpleNamespace(monotonic=lambda: made.now))
    # The test takes every reading itself.
    monkeypatch.setattr(recording, "SAMPLE_SECONDS", 3600)
    return made


def test_each_package_counts_once(machine):
    with Meter.open("cpu").record() as recorded:
        machine.after(2, 1100)
    assert dataclasses.astuple(recorded.energy) == (
        200,
        2,
        100,
        {"CPU package-0": 100, "CPU package-1": 100},
        None,
    )
    assert recorded.trace.watts == [100]
    machine.after(2, 1500)
    assert recorded.energy.joules == 200


def test_a_counter_may_wrap_many_times(machine):
    with Meter.open("cpu").record() as recorded:
        for step in range(1, 31):
            machine.after(100, (1000 + 30_000 * step) % RANGE)
            assert recorded.joules_so_far() == 2 * 30_000 * step


@pytest.mark.parametrize(
    ("readings", "reason"),
    [
        ([(5, 1000)], "did not move"),
        ([(5, 1100, ["intel-rapl:0"])], "CPU package-1 did not move"),
        ([(5, 1100), (5, 1100)], "stopped moving"),
        ([(5, 20), (5, 900)], "was reset"),
        ([(3600, 1100)], "may have wrapped"),
        ([(0.01, 1001)], "too short"),
        ([(5, -1)], "holds no number"),
    ],
)
def test_what_cannot_be_believed_is_none_with_the_reason(machine, readings, reason):
    with Meter.open("cpu").record() as recorded:
        for reading in readings:
            machine.after(*reading)
            recorded.joules_so_far()
    energy = recorded.energy
    assert (energy.joules, energy.mean_watts, energy.parts, recorded.trace.watts) == (None, None, {}, None)
    assert reason in energy.reason


def test_one_package_without_permission_leaves_no_meter(machine, monkeypatch):
    read_text = Path.read_text

    # Root, which the tests may be, ignores a file's mode.
    def guarded(path, **options):
        if path == machine.folder / "intel-rapl:1/energy_uj":
            raise PermissionError
        return read_text(path, **options)

    monkeypatch.setattr(Path, "read_text", guarded)
    meter = Meter.open("cpu")
    with meter.record() as recorded:
        machine.after(5, 1100)
    assert (meter.parts, recorded.energy.joules, meter.idle_watts(3600)) == ([], None, None)
    assert "no permission to read" in recorded.energy.reason


def test_the_host_does_not_pass_for_another_device(machine):
    meter = Meter.open("tpu")
    assert (meter.parts, meter.reason) == ([], "there is no energy meter for the device tpu")


def test_a_gpu_keeps_its_figure_when_its_hosts_counter_is_stuck(machine):
    gpu = Counter("GPU", lambda: 300 * machine.now, 5)
    with Meter(Sensors([gpu], rapl.package_counters())).record() as recorded:
        machine.after(10, 1000)
    assert (recorded.energy.parts, recorded.trace.watts) == ({"GPU": 3000}, [300])
    assert "CPU package-0 did not move" in recorded.energy.reason


_OPEN = """
import json, pathlib, sys
from plumb_harness.meters import Meter, rapl
rapl.POWERCAP = pathlib.Path(sys.argv[2])
meter = Meter.open(sys.argv[1])
with meter.record() as recorded:
    pass
print(json.dumps([meter.parts, meter.reason, recorded.trace.gpu_percent]))
"""


def open_gpu(nvidia, machine, device, **environment):
    command = [sys.executable, "-c", _OPEN, device, machine.folder]
    return json.loads(subprocess.check_output(command, env=os.environ | nvidia.environment | environment))


@pytest.mark.parametrize(
    ("visible", "order", "device", "part"),
    [
        ("0,1,2", "FASTEST_FIRST", "cuda", "Fake 2 at FA4E:03:00.0"),
        ("2,0", "PCI_BUS_ID", "cuda:1", "Fake 0 at FA4E:01:00.0"),
        ("GPU-aaaa,GPU-cccc-3333", "PCI_BUS_ID", "cuda:1", "Fake 2 at FA4E:03:00.0"),
        ("MIG-dddd-4444", "PCI_BUS_ID", "cuda:0", "Fake 1 at FA4E:02:00.0 with all its MIG instances"),
    ],
)
def test_the_gpu_is_the_one_that_cuda_means(nvidia, machine, visible, order, device, part):
    found = open_gpu(nvidia, machine, device, CUDA_VISIBLE_DEVICES=visible, CUDA_DEVICE_ORDER=order)
    assert found == [[f"GPU {part}", "CPU package-0", "CPU package-1"], None, None if "MIG" in part else [40]]


@pytest.mark.parametrize(
    ("device", "energy", "reason"),
    [("cuda:3", 1, "does not find cuda:3"), ("cuda", "denied", "Permissions"), ("cuda", "", "Not Supported")],
)
def test_without_the_gpus_counter_its_host_is_not_metered_either(nvidia, machine, device, energy, reason):
    nvidia.write(2, "energy", energy)
    parts, given, _ = open_gpu(nvidia, machine, device)
    assert parts == []
    assert reason in given


def test_a_long_trace_is_bounded_and_keeps_totals_and_peaks():
    stretches = Stretches(shortest=0.125)
    for index in range(50_000):
        stretches.add(Stretch(0.25, 100 * (index % 2), 9 if index == 777 else 1, None, None, (5.0,)))
    trace = stretches.trace([0])
    gaps = [later - earlier for earlier, later in zip([0, *trace.times], trace.times, strict=False)]
    assert MOST_POINTS / 2 <= len(trace.times) <= MOST_POINTS
    assert (trace.times[-1], len(set(gaps[:-1]))) == (12_500, 1)
    assert (set(trace.cpu_percent), set(trace.watts), max(trace.memory_bytes)) == ({50}, {20}, 9)


def test_a_trace_follows_a_runners_children():
    work = """
import time
print(); input()
held, end = b'x' * 2**26, time.process_time() + 0.3
while time.process_time() < end: pass
print(); input()
"""
    command = ["sh", "-c", '"$0" -u -c "$1"; true', sys.executable, work]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as runner:
        runner.stdout.readline()
        with Meter.open("tpu").record(runner.pid) as recorded:
            runner.stdin.write(b"\n")
            runner.stdout.readline()
        runner.stdin.write(b"\n")
    trace = recorded.trace
    gaps = (later - earlier for earlier, later in zip([0, *trace.times], trace.times, strict=False))
    assert 0.25 < sum(gap * percent / 100 for gap, percent in zip(gaps, trace.cpu_percent, strict=True)) < 3
    assert max(trace.memory_bytes) > 2**26
