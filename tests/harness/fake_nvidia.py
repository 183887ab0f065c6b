"""Three made-up GPUs behind the real `pynvml`. No test may reach a real NVML.

Each GPU is a folder of files, whose last lines hold: `energy` in millijoules, or `ticking` or `denied`;
`limit` in milliwatts; `clock`, the cap in MHz or 0; and `refuse`, a value that cannot be set, or `all`.
"""

import os
import subprocess
import sys
from pathlib import Path

import plumb_harness

# Below the GPU's highest, as an administrator might have left it.
LIMIT = 300_500


def _environment(libraries):
    return {
        "LD_LIBRARY_PATH": str(libraries),
        "PYTHONPATH": str(Path(plumb_harness.__file__).parent.parent),
        "CUDA_VISIBLE_DEVICES": "0,1,2",
        "CUDA_DEVICE_ORDER": "FASTEST_FIRST",
    }


def build_libraries(folder):
    source, nvml = Path(__file__).with_suffix(".c"), folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", source, "-o", nvml], check=True)
    (folder / "libcuda.so.1").symlink_to(nvml)
    # Only ours has both libraries' functions.
    ours = "from ctypes import CDLL; CDLL('libnvidia-ml.so.1').cuInit; CDLL('libcuda.so.1').nvmlDeviceGetName"
    subprocess.run([sys.executable, "-c", ours], env=os.environ | _environment(folder), check=True)
    return folder


class FakeNvidia:
    def __init__(self, libraries, folder):
        self.folder = folder
        self.environment = _environment(libraries) | {"FAKE_NVIDIA": str(folder)}
        for gpu in range(3):
            (folder / str(gpu)).mkdir(parents=True)
            for name, value in {"energy": 1000, "limit": LIMIT, "clock": 0}.items():
                self.write(gpu, name, value)

    def write(self, gpu, name, value):
        (self.folder / str(gpu) / name).write_text(f"{value}\n")

    def history(self, gpu, name):
        return [int(line) for line in (self.folder / str(gpu) / name).read_text().split()]

    def is_as_found(self, gpu):
        return (self.history(gpu, "limit")[-1], self.history(gpu, "clock")[-1]) == (LIMIT, 0)

    def is_untouched(self, gpu):
        return (self.history(gpu, "limit"), self.history(gpu, "clock")) == ([LIMIT], [0])
