"""The PyTorch runner: `python -m plumb_harness.pytorch --threads N [--float64]`."""

import argparse
import sys

from ..protocol import serve

parser = argparse.ArgumentParser()
parser.add_argument("--threads", type=int, required=True)
parser.add_argument("--float64", action="store_true", help="be the reference")
options = parser.parse_args()

try:
    import torch
except (ImportError, OSError) as error:
    reason = f"{sys.executable} cannot import torch ({error}); run tools/quickstart, or use --python"
    serve(lambda _: {"unavailable": reason})
else:
    from .session import Session

    torch.set_num_threads(options.threads)
    serve(Session(torch.float64 if options.float64 else torch.float32).answer)
