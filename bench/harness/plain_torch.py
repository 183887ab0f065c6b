"""Three workloads as a hand-tuned PyTorch script, to hold against `torch (tuned)` in `plumb compare`.

It shares no code with the harness. On the CPU, give it the same allocator settings:

    MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184 MALLOC_ARENA_MAX=1 \\
    GLIBC_TUNABLES=glibc.malloc.hugetlb=1 python bench/harness/plain_torch.py cnn-mnist --threads 2
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 5 * 5, 10)),
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        *(nn.Linear(28 * 28, 256), nn.ReLU(inplace=True), nn.Dropout(0.2)),
        *(nn.Linear(256, 128), nn.ReLU(inplace=True), nn.Dropout(0.2)),
        nn.Linear(128, 10),
    )


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(20_000, 128)
        self.lstm = nn.LSTM(128, 128, batch_first=True)
        self.head = nn.Linear(128, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        _, (hidden, _) = self.lstm(self.embedding(tokens))
        logits: Tensor = self.head(hidden[0])
        return logits


# The model, a random input, the classes and the rate.
WORKLOADS: dict[str, tuple[Callable[[], nn.Module], Callable[[], Tensor], int, float]] = {
    "cnn-mnist": (cnn, lambda: torch.rand(128, 1, 28, 28).to(memory_format=torch.channels_last), 10, 1e-3),
    "mlp-simple": (mlp, lambda: torch.rand(64, 1, 28, 28), 10, 1e-4),
    "lstm-imdb": (Lstm, lambda: torch.randint(20_000, (64, 200)), 2, 1e-3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--windows", type=int, default=9, help="of about half a second each")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)

    make_model, make_input, classes, rate = WORKLOADS[options.workload]
    model = make_model().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), lr=rate, fused=True)
    batches = [(x, torch.randint(classes, (len(x),))) for x in (make_input() for _ in range(8))]

    def milliseconds(steps: int) -> float:
        start = time.perf_counter()
        for step in range(steps):
            x, target = batches[step % len(batches)]
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), target).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        return 1000 * (time.perf_counter() - start) / steps

    milliseconds(len(batches))
    steps = max(round(500 / milliseconds(len(batches))), 1)
    median = statistics.median(milliseconds(steps) for _ in range(options.windows))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    print(f"{options.workload}: {median:.4g} ms a step ({parameters:,} parameters)")


if __name__ == "__main__":
    main()
