"""Three workloads in TensorFlow, tuned by hand for a CPU. The `tensorflow` stack should keep up with it.

    python tensorflow_script.py WORKLOAD --threads N

After `ready`, each line of input is a number of steps, and is answered with the milliseconds a step.
"""

import argparse
import itertools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**34),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}
if not ENVIRONMENT.items() <= os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ENVIRONMENT)

import tensorflow as tf  # noqa: E402

ROWS = 64
Forward = Callable[[tf.Tensor], tf.Tensor]
weights: list[tf.Variable] = []


def weight(*shape: int, fan_in: int) -> tf.Variable:
    weights.append(tf.Variable(tf.random.normal(shape, stddev=fan_in**-0.5)))
    return weights[-1]


def dense(inputs: int, outputs: int) -> Forward:
    kernel, bias = weight(inputs, outputs, fan_in=inputs), weight(outputs, fan_in=inputs)
    return lambda x: tf.nn.bias_add(x @ kernel, bias)


def convolution(inputs: int, outputs: int) -> Forward:
    kernel, bias = weight(3, 3, inputs, outputs, fan_in=9 * inputs), weight(outputs, fan_in=9 * inputs)
    return lambda x: tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias)


def relu_and_dropout(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.dropout(tf.nn.relu(x), 0.2)


def classifier(widths: list[int]) -> list[Forward]:
    hidden = [f for pair in itertools.pairwise(widths) for f in (dense(*pair), relu_and_dropout)]
    return [lambda x: tf.reshape(x, [ROWS, -1]), *hidden, dense(widths[-1], 10)]


def mlp() -> list[Forward]:
    return classifier([784, 800, 800, 640, 640, 480, 480, 320, 320, 160, 160])


def cnn() -> list[Forward]:
    # Pooling commutes with ReLU, which then has a quarter of the values.
    after = [lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), relu_and_dropout]
    return [convolution(3, 32), *after, convolution(32, 32), *after, *classifier([2048, 128, 128])]


def lstm() -> list[Forward]:
    table = weight(20_000, 128, fan_in=1)
    on_input, on_state = (weight(128, 512, fan_in=256) for _ in range(2))
    biases = [weight(512, fan_in=256) for _ in range(2)]

    def last_state(tokens: tf.Tensor) -> tf.Tensor:
        """Under XLA this loop is faster than BlockLSTM."""
        projected = tf.gather(table, tf.reshape(tokens, [-1])) @ on_input + tf.add(*biases)
        inputs = tf.TensorArray(tf.float32, 200).unstack(tf.reshape(projected, [200, ROWS, 512]))
        kernel, start = on_state.read_value(), tf.zeros([ROWS, 128])

        def step(t: tf.Tensor, hidden: tf.Tensor, cell: tf.Tensor) -> Any:
            i, f, g, o = tf.split(inputs.read(t) + hidden @ kernel, 4, -1)
            cell = tf.sigmoid(f) * cell + tf.sigmoid(i) * tf.tanh(g)
            return t + 1, tf.sigmoid(o) * tf.tanh(cell), cell

        return tf.while_loop(lambda t, *_: t < 200, step, (0, start, start), maximum_iterations=200)[1]

    return [last_state, dense(128, 2)]


# The model, a batch's input, the classes, the learning rate, and whether XLA is faster.
WORKLOADS: dict[str, Any] = {
    "mlp-complex": (mlp, lambda: tf.random.normal([ROWS, 784]), 10, 3e-5, False),
    "cnn-simple": (cnn, lambda: tf.random.normal([ROWS, 32, 32, 3]), 10, 1e-4, False),
    "lstm-imdb": (lstm, lambda: tf.random.uniform([200, ROWS], 0, 20_000, tf.int32), 2, 1e-3, True),
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, required=True)
    arguments = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    tf.config.set_visible_devices([], "GPU")

    build, draw, classes, rate, xla = WORKLOADS[arguments.workload]
    layers, count = build(), tf.Variable(0.0)
    moments = [[tf.Variable(tf.zeros_like(w)) for _ in range(2)] for w in weights]

    @tf.function(autograph=False, jit_compile=xla)  # type: ignore[untyped-decorator]
    def step(x: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            for layer in layers:
                x = layer(x)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(target, x))
        t = count.assign_add(1)
        adam = {"lr": rate, "beta1": 0.9, "beta2": 0.999, "beta1_power": 0.9**t, "beta2_power": 0.999**t}
        adam["epsilon"] = 1e-8 * tf.sqrt(1 - adam["beta2_power"])
        for w, gradient, (m, v) in zip(weights, tape.gradient(loss, weights), moments, strict=True):
            whole = tf.convert_to_tensor(gradient)
            tf.raw_ops.ResourceApplyAdam(var=w.handle, m=m.handle, v=v.handle, grad=whole, **adam)
        return loss

    # Each input has two targets, so that the loss cannot collapse.
    batches = [(x, tf.random.uniform([ROWS], 0, classes, tf.int32)) for x in [draw() for _ in range(4)] * 2]
    traced, turns = step.get_concrete_function(*batches[0]), itertools.cycle(batches)

    def milliseconds(steps: int) -> float:
        start = time.perf_counter()
        for batch in itertools.islice(turns, steps):
            traced(*batch)
        return (time.perf_counter() - start) / steps * 1e3

    milliseconds(3)
    print("ready", flush=True)
    for line in sys.stdin:
        print(milliseconds(int(line)), flush=True)


if __name__ == "__main__":
    main()
