"""Four workloads tuned by hand in PyTorch, to hold against the tuned `torch` and `torch-compile` stacks.

It shares no code with the harness. It prints `ready`, and then for each number of steps on standard input,
the milliseconds a step.
"""

import argparse
import itertools
import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path

MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**34),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
if not MALLOC.items() <= os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | MALLOC)

import torch  # noqa: E402
from torch import Tensor, nn  # noqa: E402
from torch.nn import functional  # noqa: E402


class ReluDropout(nn.Module):
    """One mask serves both, forward and backward. rand is much faster than dropout's bernoulli_."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rand_like(x).ge_(0.2).mul_(x.detach().sign().relu_()).mul_(1.25)


def dense(*widths: int) -> list[nn.Module]:
    hidden = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), ReluDropout())]
    return [*hidden, nn.Linear(widths[-1], 10)]


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first, second = ((nn.Conv2d(n, 32, 3, padding=1), nn.MaxPool2d(2), ReluDropout()) for n in (3, 32))
        self.features = nn.Sequential(*first, *second).to(memory_format=torch.channels_last)
        self.head = nn.Sequential(*dense(32 * 8 * 8, 128, 128))

    def forward(self, x: Tensor) -> Tensor:
        # Flattened as it lies in memory, which only renumbers the next layer's inputs.
        logits: Tensor = self.head(self.features(x).permute(0, 2, 3, 1).flatten(1))
        return logits


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.lstm, self.head = nn.Embedding(20_000, 128), nn.LSTM(128, 128), nn.Linear(128, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        # Time first, as oneDNN has it.
        _, (hidden, _) = self.lstm(self.embedding(tokens.T))
        logits: Tensor = self.head(hidden[0])
        return logits


def mlp() -> nn.Module:
    return nn.Sequential(*dense(784, 800, 800, 640, 640, 480, 480, 320, 320, 160, 160))


def transformer() -> nn.Module:
    model: nn.Module = runpy.run_path(str(Path(__file__).parents[2] / "models/transformer.py"))[
        "Transformer"
    ]()
    return nn.Sequential(model, nn.Flatten(0, 1))


def images() -> Tensor:
    return torch.randn(64, 3, 32, 32).contiguous(memory_format=torch.channels_last)


# The model, a random input, the rate and the weight decay.
WORKLOADS: dict[str, tuple[Callable[[], nn.Module], Callable[[], Tensor], float, float]] = {
    "mlp-complex": (mlp, lambda: torch.randn(64, 784), 3e-5, 0),
    "cnn-simple": (Cnn, images, 1e-4, 0),
    "lstm-imdb": (Lstm, lambda: torch.randint(20_000, (64, 200)), 1e-3, 0),
    "transformer": (transformer, lambda: torch.randint(256, (8, 128)), 1e-3, 0.01),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    # This sends products to oneDNN, which keeps to float32 where there is no AMX. MKL is best on Intel's,
    # and for the transformer's larger products.
    if "AuthenticAMD" in Path("/proc/cpuinfo").read_text() and options.workload != "transformer":
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"  # type: ignore[attr-defined]

    make_model, make_input, rate, decay = WORKLOADS[options.workload]
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, weight_decay=decay, fused=True)
    inputs = [make_input() for _ in range(8)]
    rows, classes = model(inputs[0]).shape
    batches = itertools.cycle([(x, torch.randint(classes, (rows,))) for x in inputs])

    def milliseconds(steps: int) -> float:
        start = time.perf_counter()
        for x, target in itertools.islice(batches, steps):
            optimizer.zero_grad()
            functional.cross_entropy(model(x), target).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        return 1000 * (time.perf_counter() - start) / steps

    milliseconds(3)
    print("ready", flush=True)
    for line in sys.stdin:
        print(milliseconds(int(line)), flush=True)


if __name__ == "__main__":
    main()
