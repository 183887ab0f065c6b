"""Tiny workloads, and data sets in each format that they can learn in a few steps."""

import io
import json

import numpy as np
from PIL import Image

RUN_FILES = ["checkpoint.safetensors", "curves.svg", "metrics.csv", "model.safetensors", "result.json"]


def linear(features, name):
    return {"type": "linear", "name": name, "features": features}


def workload(name, shape, layers):
    optimizer = {"type": "adam", "lr": 0.02}
    return {
        "name": name,
        "input": shape,
        "layers": layers,
        "loss": "cross_entropy",
        "optimizer": optimizer,
        "batch": 10,
    }


MLP = workload(
    "mlp",
    [16],
    [
        linear(12, "hidden"),
        {"type": "batch_norm", "name": "norm"},
        {"type": "relu"},
        {"type": "dropout", "rate": 0.1},
        linear(3, "head"),
    ],
)
LINEAR = workload("linear", [16], [linear(3, "head")]) | {"optimizer": {"type": "sgd", "lr": 0.5}}
CNN = workload(
    "cnn",
    [3, 32, 32],
    [
        {"type": "conv2d", "channels": 6, "kernel": 3, "stride": 4},
        {"type": "relu"},
        {"type": "global_avg_pool"},
        linear(3, "head"),
    ],
)
TINY_CNN = CNN | {"input": [3, 8, 8]}
GRU = workload(
    "gru",
    [6],
    [{"type": "embedding", "vocabulary": 20, "features": 8}, {"type": "gru", "hidden": 8}, linear(2, "head")],
)


def write_workload(path, description, **changes):
    path.write_text(json.dumps(description | changes))
    return path


def result_of(run):
    return json.loads((run / "result.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def images(count, side):
    """Three bands of noise, of which the label's is bright."""
    rng = np.random.default_rng(count)
    labels = rng.integers(0, 3, count).astype(np.uint8)
    pixels = rng.integers(0, 100, (count, 3, side), dtype=np.uint8)
    pixels[np.arange(count), labels] += 150
    return pixels.reshape(count, -1), labels


def idx_samples(count):
    pixels, labels = images(count, side=6)
    return pixels[:, :16], labels


def write_idx(path, array):
    path.write_bytes(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes())


def write_idx_set(folder):
    """101 training samples, so that batches of 10 leave a single row."""
    folder.mkdir()
    for part, count in [("train", 101), ("t10k", 31)]:
        pixels, labels = idx_samples(count)
        write_idx(folder / f"{part}-images-idx3-ubyte", pixels.reshape(count, 4, 4))
        write_idx(folder / f"{part}-labels-idx1-ubyte", labels)
    return folder


def write_cifar_set(folder):
    folder.mkdir()
    for count, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], start=20):
        pixels, labels = images(count, side=32 * 32)
        (folder / f"{name}.bin").write_bytes(np.column_stack([labels, pixels]).tobytes())
    return folder


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write_picture(path, channel, rng):
    """Noise of any size, in which one of red, green and blue is bright."""
    pixels = rng.integers(0, 100, (*rng.integers(6, 20, 2), 3), dtype=np.uint8)
    pixels[..., channel] += 150
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_image_set(folder, classes=("blé", "=lawn", "sea, sky"), count=15):
    rng = np.random.default_rng(0)
    for channel, name in enumerate(classes):
        for number in range(count):
            write_picture(folder / name / f"{number}.{('png', 'JPG', 'jpeg')[number % 3]}", channel, rng)
    return folder


def write_imdb_set(folder):
    rng = np.random.default_rng(0)
    for part, count in [("train", 50), ("test", 15)]:
        for label, verdict in [("neg", "Dull!"), ("pos", "Génial!")]:
            (folder / part / label).mkdir(parents=True)
            for number in range(count):
                words = rng.choice(["the", "film", "was", "<br />", "quite"], rng.integers(0, 9))
                (folder / part / label / f"{number}_5.txt").write_text(
                    " ".join([*words, verdict]), encoding="utf-8"
                )
    return folder
