"""The models of the `fathom` study learn, and reach what PyTorch does from the same weights.

PLUMB_MNIST may name a folder of MNIST's four files. Without it the autoencoder learns Fashion-MNIST.
"""

import gzip
import os
import statistics
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from importer import fathom
from plumb_harness.importer.model import import_model
from plumb_harness.importer.model_file import load
from plumb_harness.importer.source import Source

pytestmark = pytest.mark.full

DIGITS = Path(os.environ.get("PLUMB_MNIST", "/usr/share/datasets/fashion-mnist"))


@pytest.fixture(autouse=True)
def one_thread():
    """Beside another worker, PyTorch's threads spin for each other, and small steps take far longer."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def trained_by_plumb(plumb, folder, source, data, steps, seed=0):
    """The model file, with the weights that Plumb reached."""
    run = folder / f"run-{seed}"
    plumb("train", folder / "workload.json", "--data", data, "--steps", steps, "--seed", seed, "--out", run)
    model_file = load(source)
    model_file.model.load_state_dict(load_file(run / "model.safetensors"))
    return model_file


def trained_by_pytorch(source, tensors, steps, seed=0):
    model_file = load(source)
    rows = len(next(iter(model_file.objective.example.values())))
    torch.manual_seed(seed)
    batches = []
    for _ in range(steps):
        batches = batches or list(torch.randperm(len(tensors[0])).split(rows))[::-1]
        batch = batches.pop()
        model_file.optimizer.zero_grad()
        model_file.objective(*(tensor[batch] for tensor in tensors))[1].backward()
        model_file.update()
    return model_file


@torch.no_grad()
def evaluated(model_file, tensors):
    """The output and the loss."""
    torch.manual_seed(0)
    return model_file.objective.eval()(*tensors)


def images_in(name):
    pixels = bytearray(gzip.decompress((DIGITS / f"{name}-images-idx3-ubyte.gz").read_bytes())[16:])
    return (torch.frombuffer(pixels, dtype=torch.uint8).view(-1, 1, 28, 28) / 255 - 0.1307) / 0.3081


def test_the_autoencoder_learns_as_in_pytorch(plumb, plumb_binary, tmp_path):
    source, train, test = Source.parse("fathom/autoencoder"), [images_in("train")], [images_in("t10k")]
    import_model(source, tmp_path, plumb_binary)
    steps, seeds = 2 * 469, range(4)
    ours = [
        evaluated(trained_by_plumb(plumb, tmp_path, source, DIGITS, steps, s), test)[1].item() for s in seeds
    ]
    theirs = [evaluated(trained_by_pytorch(source, train, steps, s), test)[1].item() for s in seeds]
    print(f"test losses: Plumb {ours}, PyTorch {theirs}")
    assert max(ours) < evaluated(load(source), test)[1] / 3
    # Pooled, since four seeds alone give too unsteady a deviation.
    spread = statistics.mean(map(statistics.variance, (ours, theirs))) ** 0.5
    assert abs(statistics.mean(ours) - statistics.mean(theirs)) < 3 * spread


def stories(rows):
    """Each of four people goes to one of six places, and the question is where one of them is."""
    people, places = torch.rand(rows, 4).argsort(1) + 1, torch.randint(5, 11, (rows, 4))
    asked = torch.randint(4, (rows, 1))
    person = people.gather(1, asked)
    return {
        "story": torch.stack([people, torch.full_like(people, 11), places], -1),
        "question": torch.cat([torch.full_like(person, 12), person, torch.zeros_like(person)], 1),
        "target": places.gather(1, asked)[:, 0],
    }


def translations(rows):
    """Four words come back in reverse, each as another word, and then comes a full stop."""
    source = torch.randint(3, 24, (rows, 4))
    return {"source": source, "labels": torch.cat([26 - source.flip(1), torch.full((rows, 1), 2)], 1)}


def utterances(rows):
    """Two to four phonemes, each a noisy pattern for three frames and then a frame of silence."""
    target = torch.randint(1, 6, (rows, 4)).masked_fill(torch.arange(4) >= torch.randint(2, 5, (rows, 1)), 0)
    sounds = torch.nn.functional.pad(target[..., None].expand(-1, -1, 3), (0, 1)).flatten(1)
    patterns = torch.randn(6, 26, generator=torch.Generator().manual_seed(1))
    frames = patterns[torch.nn.functional.pad(sounds, (0, 2))] + 0.5 * torch.randn(rows, 18, 26)
    return {"frames": frames, "lengths": 4 * (target != 0).sum(1) + 2, "target": target}


def likeliest_is_right(logits, test):
    return (logits.argmax(-1) == list(test.values())[-1]).float().mean().item()


def transcript_is_right(scores, test):
    def is_right(path, length, target):
        heard = path[:length].unique_consecutive()
        return heard[heard != 0].tolist() == target[target != 0].tolist()

    return statistics.mean(map(is_right, scores.argmax(-1), test["lengths"], test["target"]))


@pytest.mark.parametrize(
    ("name", "draw", "steps", "accuracy"),
    [
        ("memory_network", stories, 600, likeliest_is_right),
        ("seq2seq", translations, 2500, likeliest_is_right),
        ("speech", utterances, 1500, transcript_is_right),
    ],
)
def test_a_generated_task_is_learnt(plumb, plumb_binary, tmp_path, name, draw, steps, accuracy):
    source, data = Source(Path(fathom.__file__), name), tmp_path / "task.safetensors"
    import_model(source, tmp_path / "model", plumb_binary)
    torch.manual_seed(1)
    train, test = draw(4096), draw(500)
    save_file(train | {f"test_{key}": tensor for key, tensor in test.items()}, data)
    before, ours, theirs = (
        accuracy(evaluated(model_file, test.values())[0], test)
        for model_file in (
            load(source),
            trained_by_plumb(plumb, tmp_path / "model", source, data, steps),
            trained_by_pytorch(source, list(train.values()), steps),
        )
    )
    print(f"{name}: untrained {before:.3f}, Plumb {ours:.3f}, PyTorch {theirs:.3f}")
    assert before < 0.3
    assert ours > max(0.95, theirs - 0.03)
