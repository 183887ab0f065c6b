"""Prints the library's size and its first program's compile time, beside libtorch's.

Run it after tools/build, with a Python that has PyTorch, whose package holds libtorch.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
TORCH = Path(torch.__file__).parent
REPEATS = 3

# examples/first_cnn.cpp, as one writes it for libtorch.
TORCH_PROGRAM = """
#include <cstdio>
#include <torch/torch.h>

std::pair<torch::Tensor, torch::Tensor> lines(int64_t count) {
  const auto images = torch::randn({count, 1, 12, 12}) * 0.3;
  for (int64_t image = 0; image < count; ++image)
    images[image].select(1 + image % 2, torch::randint(12, {}).item<int64_t>()) += 1;
  return {images, torch::arange(count) % 2};
}

int main() {
  using namespace torch::nn;
  Sequential model(Conv2d(1, 8, 3), ReLU(), MaxPool2d(2), Flatten(), Linear(8 * 5 * 5, 2));
  torch::optim::Adam adam(model->parameters(), 1e-2);
  const auto [images, labels] = lines(4000);
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const auto& rows : torch::randperm(4000).split(64)) {
      adam.zero_grad();
      functional::cross_entropy(model->forward(images.index({rows})), labels.index({rows})).backward();
      adam.step();
    }
  }
  const auto [unseen, answers] = lines(1000);
  const auto right = model->forward(unseen).argmax(1) == answers;
  std::printf("accuracy on new images: %.3f\\n", right.to(torch::kFloat).mean().item<double>());
}
"""


def stripped_megabytes(libraries: list[Path], scratch: Path) -> float:
    total = 0
    for library in libraries:
        subprocess.run(["strip", "-o", scratch / "stripped", library], check=True)
        total += (scratch / "stripped").stat().st_size
    return total / 1e6


def compile_seconds(source: Path, headers: list[Path], level: str, scratch: Path) -> float:
    command = ["g++", "-std=c++20", "-w", level, *(f"-I{folder}" for folder in headers), "-c", str(source)]
    start = time.perf_counter()
    subprocess.run(command, check=True, cwd=scratch)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "torch_cnn.cpp").write_text(TORCH_PROGRAM)
        programs = [
            (ROOT / "examples/first_cnn.cpp", [ROOT / "include", *ROOT.glob("*/include")]),
            (scratch / "torch_cnn.cpp", [TORCH / "include", TORCH / "include/torch/csrc/api/include"]),
        ]
        ours = stripped_megabytes([ROOT / "build/libplumb.so"], scratch)
        theirs = stripped_megabytes([TORCH / "lib/libtorch_cpu.so", TORCH / "lib/libc10.so"], scratch)
        print(f"| | Plumb | libtorch {torch.__version__} |\n|---|---|---|")
        print(f"| Stripped library, MB | {ours:.1f} | {theirs:.1f} |")
        for level in ("-O0", "-O2"):
            turns = [
                [compile_seconds(*program, level, scratch) for program in programs] for _ in range(REPEATS)
            ]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            print(f"| Compiling with `{level}`, s | {ours:.1f} | {theirs:.1f} |")


if __name__ == "__main__":
    main()
