"""The PyTorch runner: `python -m plumb_harness.pytorch --threads N --device D --precision P`."""

import argparse
import os
import sys

from ..precisions import FLOAT64, PRECISIONS
from ..protocol import serve

precisions = {**PRECISIONS, "float64": FLOAT64}
parser = argparse.ArgumentParser()
parser.add_argument("--threads", type=int, required=True)
parser.add_argument("--device", required=True)
parser.add_argument("--precision", choices=precisions, required=True)
options = parser.parse_args()

# NVIDIA's containers set it, and it turns TF32 on whatever a program asks for.
os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)

try:
    import torch
except (ImportError, OSError) as error:
    reason = f"{sys.executable} cannot import torch ({error}); run tools/quickstart, or use --python"
    serve(lambda _: {"unavailable": reason})
else:
    from .session import Session

    torch.set_num_threads(options.threads)
    serve(Session(torch.device(options.device), precisions[options.precision]).answer)
