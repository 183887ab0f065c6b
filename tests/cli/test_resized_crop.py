"""The random resized crop: Pillow's pixels, in the boxes that torchvision would draw."""

import itertools

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from cli import samples

COPIES = 63


def noise(height, width, channels=3):
    return np.random.default_rng(0).integers(0, 256, (height, width, channels), dtype=np.uint8)


def write_files(folder, image):
    for label in range(COPIES + 1):
        (folder / f"train/{label:02}").mkdir(parents=True)
        Image.fromarray(image * (label > 0)).save(folder / f"train/{label:02}/a.png")
    (folder / "test/00").mkdir(parents=True)
    Image.fromarray(image).save(folder / "test/00/a.png")


def copies_of(image):
    return np.stack([image * (label > 0) for label in range(COPIES + 1)]), np.arange(
        COPIES + 1, dtype=np.uint8
    )


def write_arrays(folder, image):
    folder.mkdir()
    x, y = copies_of(image)
    np.savez(folder / "set.npz", x_train=x, y_train=y, x_test=x, y_test=y)


def write_idx(folder, image):
    folder.mkdir()
    x, y = copies_of(image[..., 0])
    for part in ["train", "t10k"]:
        samples.write_idx(folder / f"{part}-images-idx3-ubyte", x)
        samples.write_idx(folder / f"{part}-labels-idx1-ubyte", y)


@pytest.fixture
def seen_in_training(plumb, tmp_path):
    """The views of an image that one batch holds, as [copies, height, width, channels].

    Each copy is a class, and class 0 is black. So one step of a linear model from zero, with the batch size
    as its rate, leaves each view as the difference between its class's weights and those of class 0.
    """

    def run(write, image, shape, **keys):
        write(tmp_path / "data", image)
        layers = [{"type": "flatten"}, samples.linear(COPIES + 1, "head") | {"bias": False}]
        keys |= {"optimizer": {"type": "sgd", "lr": COPIES + 1}, "batch": COPIES + 1}
        workload = samples.write_workload(tmp_path / "w.json", samples.workload("w", shape, layers), **keys)
        zeros = tmp_path / "zeros.safetensors"
        save_file({"head.weight": np.zeros((COPIES + 1, np.prod(shape)), np.float32)}, zeros)
        plumb("train", workload, "--data", tmp_path / "data", "--weights", zeros, "--out", tmp_path / "run")
        weight = load_file(tmp_path / "run/model.safetensors")["head.weight"]
        views = 255 * (weight[1:] - weight[0])
        np.testing.assert_allclose(views, views.round(), atol=0.01)
        return views.round().astype(np.uint8).reshape(COPIES, *shape).transpose(0, 2, 3, 1)

    return run


def boxes_of(views, image, resample=Image.Resampling.BILINEAR):
    """The left, top, width, height and mirroring with which Pillow gives each view, or a KeyError."""
    picture = Image.fromarray(image.squeeze())
    spans = [itertools.combinations(range(side + 1), 2) for side in picture.size]
    found = {}
    for (left, right), (top, bottom) in itertools.product(*spans):
        # Across and then down: newer Pillows may take the other order, which rounds otherwise.
        view = picture.crop((left, top, right, bottom)).resize((views.shape[2], bottom - top), resample)
        view = np.asarray(view.resize(views.shape[2:0:-1], resample))
        for mirrored in [True, False]:
            key = (view[:, ::-1] if mirrored else view).tobytes()
            found[key] = (left, top, right - left, bottom - top, mirrored)
    return np.array([found[view.tobytes()] for view in views]).T


@pytest.mark.parametrize(
    ("write", "image", "shape", "name"),
    [
        (write_files, noise(13, 16), [3, 6, 7], "bilinear"),
        (write_files, noise(13, 16), [3, 6, 7], "bicubic"),
        (write_arrays, noise(12, 14), [3, 12, 14], "bilinear"),
        (write_idx, noise(12, 14, 1), [1, 12, 14], "bilinear"),
    ],
)
def test_each_view_is_a_box_of_the_source_as_pillow_resizes_it(seen_in_training, write, image, shape, name):
    augment = {"resized_crop": {"scale": [0.2, 0.5], "ratio": [0.5, 1.5], "filter": name}, "flip": True}
    # What evaluation cuts out of the centre must not confine it.
    views = seen_in_training(write, image, shape, augment=augment, resize={"crop": 0.5})
    left, top, width, height, mirrored = boxes_of(views, image, Image.Resampling[name.upper()])

    rows, columns = image.shape[:2]
    assert (left.min(), top.min(), (left + width).max(), (top + height).max()) == (0, 0, columns, rows)
    assert 0 < mirrored.sum() < COPIES
    # Each side was rounded.
    assert all((width + 0.5) * (height + 0.5) >= 0.2 * rows * columns)
    assert all((width - 0.5) * (height - 0.5) <= 0.5 * rows * columns)
    assert all((width + 0.5) / (height - 0.5) >= 0.5)
    assert all((width - 0.5) / (height + 0.5) <= 1.5)
    assert np.ptp(width * height / (rows * columns)) > 0.2
    assert np.ptp(width / height) > 0.7


@pytest.mark.parametrize(("size", "box"), [((6, 21), (6, 0, 8, 6)), ((21, 6), (0, 6, 6, 8))])
def test_the_centre_is_taken_when_no_try_fits(seen_in_training, size, box):
    image = noise(*size)
    views = seen_in_training(write_files, image, [3, 5, 5], augment={"resized_crop": {"scale": [0.9, 1]}})
    assert {tuple(each) for each in boxes_of(views, image).T} == {(*box, 0)}


def test_held_and_streamed_runs_have_the_same_bits_and_resume(plumb, fails, tmp_path):
    photos = samples.write_image_set(tmp_path / "photos")
    for number in range(4):
        Image.fromarray(noise(400, 400 + number)).save(photos / f"blé/large {number}.bmp")
    workload = tmp_path / "w.json"
    samples.write_workload(workload, samples.TINY_CNN, augment={"resized_crop": {}, "crop": 1, "flip": True})
    command = ["train", workload, "--data", photos, "--threads", 2, "--resume", "--out"]
    assert "read again" not in plumb(*command, tmp_path / "held", "--epochs", 3).stderr
    assert (
        "of them are read again"
        in plumb(*command, tmp_path / "mixed", "--steps", 6, "--image-memory", 1).stderr
    )
    assert (
        "they are read again"
        in plumb(*command, tmp_path / "mixed", "--epochs", 3, "--image-memory", 0).stderr
    )
    assert len({file.read_bytes() for file in tmp_path.glob("*/model.safetensors")}) == 1

    samples.write_workload(workload, samples.TINY_CNN, augment={"resized_crop": {"scale": [0.5, 1]}})
    fails([*command, tmp_path / "held", "--epochs", 4], "resized_crop/scale")


@pytest.mark.parametrize("write", [samples.write_image_set, samples.write_cifar_set])
def test_only_training_is_cropped(plumb, export, tmp_path, write):
    data = write(tmp_path / "data")
    plain = samples.write_workload(tmp_path / "plain.json", samples.CNN, resize={"crop": 0.5})
    cropping = samples.write_workload(
        tmp_path / "cropping.json", samples.CNN, resize={"crop": 0.5}, augment={"resized_crop": {}}
    )
    expected, exported = export(plain, data), export(cropping, data)
    for part in ["train", "test"]:
        np.testing.assert_array_equal(exported[part]["input"], expected[part]["input"])
    assert len({plumb("train", each, "--data", data).stdout.split()[4] for each in [plain, cropping]}) == 2


@pytest.mark.parametrize(
    "crop", [{"scale": [0, 1]}, {"scale": [0.5, 0.4]}, {"scale": [8, 100]}, {"ratio": [2, 1]}, {"size": 3}]
)
def test_a_wrong_key_is_named(fails, tmp_path, crop):
    workload = samples.write_workload(tmp_path / "w.json", samples.CNN, augment={"resized_crop": crop})
    fails(["describe", workload], "resized_crop", *crop)
