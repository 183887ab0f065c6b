"""Three workloads in Keras, tuned by hand for a CPU. The Keras stacks should keep up with it.

    python keras_script.py WORKLOAD --threads N --backend tensorflow|torch|jax

After `ready`, each line of input is a number of steps, and is answered with the milliseconds a step.
Adam's epsilon is where Keras has it on TensorFlow and JAX, and there the LSTM has one bias.
"""

import argparse
import itertools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

parser = argparse.ArgumentParser()
parser.add_argument("workload", choices=["mlp-complex", "cnn-simple", "lstm-imdb"])
parser.add_argument("--threads", type=int, required=True)
parser.add_argument("--backend", choices=["tensorflow", "torch", "jax"], required=True)
arguments = parser.parse_args()
BACKEND, WORKLOAD, ROWS = arguments.backend, arguments.workload, 64

ENVIRONMENT = {
    "KERAS_BACKEND": BACKEND,
    "KERAS_TORCH_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**34),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    **dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "PJRT_NPROC"], str(arguments.threads)),
}
if not ENVIRONMENT.items() <= os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ENVIRONMENT)

import keras  # noqa: E402
from keras import layers, ops  # noqa: E402


def classifier(widths: list[int]) -> list[Any]:
    hidden = [layer for width in widths for layer in (layers.Dense(width, "relu"), layers.Dropout(0.2))]
    return [layers.Flatten(), *hidden, layers.Dense(10)]


def halve(x: Any) -> Any:
    """XLA is slow at the gradient of its own pooling."""
    corners = [x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]
    top, bottom = (ops.where(left >= right, left, right) for left, right in (corners[:2], corners[2:]))
    return ops.where(top >= bottom, top, bottom)


def convolution() -> list[Any]:
    # Pooling commutes with ReLU, which then has a quarter of the values.
    pool = layers.Lambda(halve) if BACKEND == "jax" else layers.MaxPooling2D()
    return [layers.Conv2D(32, 3, padding="same"), pool, layers.ReLU(), layers.Dropout(0.2)]


def lstm() -> list[Any]:
    if BACKEND != "torch":
        return [layers.LSTM(128)]
    import torch

    class LastState(torch.nn.LSTM):
        def forward(self, x: Any, _: Any = None) -> Any:
            return super().forward(x)[1][0][0]

    return [layers.TorchModuleWrapper(LastState(128, 128, batch_first=True), output_shape=(None, 128))]


def torch_step(model: Any, rate: float) -> Callable[..., Any]:
    import torch

    torch.set_flush_denormal(True)
    optimizer = torch.optim.Adam([weight.value for weight in model.trainable_weights], rate, fused=True)

    def step(x: Any, target: Any) -> Any:
        optimizer.zero_grad()
        loss: Any = torch.nn.functional.cross_entropy(model(x, training=True), target.long())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def compiled_step(model: Any, rate: float, batch: Any) -> Callable[..., Any]:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    xla = BACKEND == "jax" or WORKLOAD != "cnn-simple"
    model.compile(keras.optimizers.Adam(rate, epsilon=1e-8), loss, jit_compile=xla)
    model.train_on_batch(*batch)
    if BACKEND == "tensorflow":
        return lambda *batch: model.train_function([batch])["loss"]
    kinds = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    state = tuple([variable.value for variable in kind] for kind in (*kinds, model.metrics_variables))

    def step(*batch: Any) -> Any:
        nonlocal state
        logs, state = model.train_function(state, iter([batch]))
        return logs["loss"]

    return step


def main() -> None:
    if WORKLOAD == "lstm-imdb":
        inputs = [keras.random.randint((ROWS, 200), 0, 20_000) for _ in range(4)]
        body, rate = [layers.Embedding(20_000, 128), *lstm(), layers.Dense(2)], 1e-3
    elif WORKLOAD == "cnn-simple":
        inputs = [keras.random.normal((ROWS, 32, 32, 3)) for _ in range(4)]
        body, rate = [*convolution(), *convolution(), *classifier([128, 128])], 1e-4
    else:
        inputs = [keras.random.normal((ROWS, 784)) for _ in range(4)]
        body, rate = classifier([800, 800, 640, 640, 480, 480, 320, 320, 160, 160]), 3e-5
    model = keras.Sequential([keras.Input(tuple(inputs[0].shape[1:]), dtype=ops.dtype(inputs[0])), *body])
    # Each input has two targets, so that the loss cannot collapse.
    batches = [(x, keras.random.randint((ROWS,), 0, body[-1].units)) for x in inputs * 2]
    step = torch_step(model, rate) if BACKEND == "torch" else compiled_step(model, rate, batches[0])
    turns = itertools.cycle(batches)

    def milliseconds(steps: int) -> float:
        start = time.perf_counter()
        losses = [step(*batch) for batch in itertools.islice(turns, steps)]
        float(losses[-1])
        return (time.perf_counter() - start) / steps * 1e3

    milliseconds(3)
    print("ready", flush=True)
    for line in sys.stdin:
        print(milliseconds(int(line)), flush=True)


if __name__ == "__main__":
    main()
