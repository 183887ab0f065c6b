"""What becomes of an image file's pixels: resizing, transparency, 16 bits, short tails and older weights."""

import csv
import itertools
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from cli import samples
from cli.samples import encoded

# A run of 4 steps by commit 4fdc58e, with what it predicted then, and its weights after it was resumed to 8.
VERSION_1 = Path(__file__).parent / "images-v1"


def noise(*shape, below=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, below, shape, dtype=dtype)


def png(values):
    return encoded(Image.fromarray(values), "PNG")


@pytest.fixture
def write_set(tmp_path):
    """A set whose training part starts with files of these contents."""
    numbers = itertools.count()

    def write(files):
        folder = tmp_path / f"set {next(numbers)}"
        for name, contents in [
            *((f"train/a/{index:03}.png", file) for index, file in enumerate(files)),
            *((name, png(noise(4, 4))) for name in ["train/b/0.png", "test/a/0.png"]),
        ]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents)
        return folder

    return write


@pytest.fixture
def read(export, write_set, tmp_path):
    """The bytes that a model gets from each file, as [height, width, channels]."""

    def run(files, shape, **changes):
        workload = samples.write_workload(tmp_path / "w.json", samples.CNN, input=shape, **changes)
        return np.rint(export(workload, write_set(files))["train"]["input"][:-1] * 255).transpose(0, 2, 3, 1)

    return run


@pytest.mark.parametrize("crop", [None, 0.875, 1])
@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos", "nearest"])
def test_each_filter_and_crop_gives_pillows_pixels(read, name, crop):
    sizes = [(40, 61), (63, 40), (16, 16), (14, 14), (14, 21), (5, 9), (1, 30), (28, 42)]
    images = [Image.fromarray(noise(*size, 3)) for size in sizes]
    resize = {"filter": name} | ({"crop": crop} if crop else {})
    actual = read([encoded(image, "PNG") for image in images], [3, 14, 14], resize=resize)
    for image, pixels in zip(images, actual, strict=True):
        size = [int(14 / crop) * side // min(image.size) if crop else 14 for side in image.size]
        left, top = (round((side - 14) / 2) for side in size)
        expected = image.resize(size, Image.Resampling[name.upper()]).crop((left, top, left + 14, top + 14))
        np.testing.assert_array_equal(pixels, expected, err_msg=str(image.size))


def test_a_crop_keeps_proportions_for_an_input_that_is_not_square(read):
    wide, tall = noise(4, 20), noise(20, 8)
    actual = read([png(wide), png(tall)], [1, 4, 8], resize={"crop": 1})
    np.testing.assert_array_equal(actual[..., 0], [wide[:, 6:14], tall[8:12]])


@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (230, 0), (128, 255), (0, 255)])
def test_a_drawing_of_any_shade_shows_on_a_transparent_ground(read, ink, ground):
    drawn = noise(8, 8) < 64
    image = Image.new("RGBA", (8, 8), (ink, ink, ink))
    image.putalpha(Image.fromarray(drawn))
    indexed = Image.fromarray(drawn.astype(np.uint8))
    indexed.putpalette([255, 0, 255, ink, ink, ink])
    files = [
        encoded(image, "PNG"),
        encoded(image.convert("LA"), "PNG"),
        encoded(image, "WEBP", lossless=True),
        *(encoded(indexed, kind, transparency=0) for kind in ["PNG", "GIF"]),
    ]
    np.testing.assert_array_equal(read(files, [1, 8, 8])[..., 0], [np.where(drawn, ink, ground)] * len(files))


def test_a_drawing_in_black_and_white_keeps_both(read):
    values = np.array([[0, 128, 255]] * 3, np.uint8)
    image = np.stack([values, np.where(values == 128, 0, 255).astype(np.uint8)], axis=2)
    np.testing.assert_array_equal(read([png(image)], [1, 3, 3])[0, ..., 0], values)


def test_a_light_image_with_nothing_transparent_is_given_no_ground(plumb, write_set, tmp_path):
    folder = write_set([encoded(Image.new("RGBA", (4, 4), "white"), kind) for kind in ["PNG", "BMP", "WEBP"]])
    said = plumb("data", "export", "vgg-cifar", "--data", folder, "--out", tmp_path / "out").stderr
    assert "stretched" in said
    assert "transparent" not in said


@pytest.mark.parametrize(("black", "white"), [(0, 255), (0, 1023), (0, 4095), (0, 65535), (29000, 31000)])
def test_16_bit_files_keep_their_levels_and_their_brightness_beside_each_other(read, black, white):
    whole = np.linspace(black, white, 1024).round().reshape(32, 32)
    values = np.array([whole, black + (whole - black) // 4], np.uint16)
    actual = read([png(image) for image in values], [1, 32, 32])[..., 0]
    np.testing.assert_array_equal(actual, np.floor((values - black) * 255.0 / (white - black) + 0.5))


def test_a_workload_may_state_the_range(read):
    values = np.array([[0, 100, 151], [355, 356, 65535], [0, 0, 0]], np.uint16)
    actual = read([png(values)], [1, 3, 3], pixel_range=[100, 355])
    assert actual.ravel()[:6].tolist() == [0, 0, 51, 255, 255, 255]


def test_many_12_bit_files_beside_16_bit_ones_are_ambiguous(export, fails, read, write_set, tmp_path):
    dim, bright = (png(noise(8, 8, below=below, dtype=np.uint16)) for below in [4096, 65536])
    workload = samples.write_workload(tmp_path / "plain.json", samples.CNN, input=[1, 8, 8])
    fails(["train", workload, "--data", write_set([bright, dim])], "ambiguous", "001.png", "pixel_range")
    as_dark = read([bright, dim], [1, 8, 8], pixel_range=[0, 65535])[1, ..., 0]
    np.testing.assert_array_equal(as_dark, np.rint(noise(8, 8, below=4096, dtype=np.uint16) / 257))
    notices = export(workload, write_set([bright] * 9 + [dim]))["data"]["notices"]
    assert "009.png, stay below 4096" in str(notices)


def predictions(text):
    return {row[0]: list(map(float, row[2:])) for row in csv.reader(text.splitlines()[1:])}


def test_the_weights_keep_the_reading_and_a_run_its_own(plumb, fails, write_set, tmp_path):
    plain = samples.write_workload(tmp_path / "plain.json", samples.CNN, input=[1, 8, 8])
    cropping = samples.write_workload(
        tmp_path / "cropping.json", samples.CNN, input=[1, 8, 8], resize={"filter": "nearest", "crop": 1}
    )
    train = ["--data", write_set([png(noise(8, 12, below=4096, dtype=np.uint16))]), "--out", tmp_path / "run"]
    said = plumb("train", cropping, *train).stderr
    assert "cropped to 8 x 8 (nearest, the central 1); in 16-bit files 0 is black and 4095 white" in said
    fails(["train", plain, *train, "--resume", "--epochs", 2], "data set")

    # Alone, this one would count as 10-bit.
    dark = noise(8, 12, below=1024, dtype=np.uint16)
    (new := tmp_path / "new").mkdir()
    (new / "deep.png").write_bytes(png(dark))
    (new / "twin.png").write_bytes(png(np.rint(dark[:, 2:10] / 4095 * 255).astype(np.uint8)))
    command = ["eval", plain, "--weights", tmp_path / "run/model.safetensors", "--data", new]
    _, deep, twin = (line.split(",")[1:] for line in plumb(*command).stdout.splitlines())
    assert deep == twin
    stretching = samples.write_workload(tmp_path / "stretching.json", samples.CNN, input=[1, 8, 8], resize={})
    assert "replaces the one" in plumb("eval", stretching, *command[2:]).stderr
    assert "replaces" not in plumb("eval", cropping, *command[2:]).stderr
    (new / "deep.png").write_bytes(png(dark * 64))
    fails(command, "trained on 0 to 4095", "pixel_range")


def test_weights_that_know_no_16_bit_files_read_each_whatever_lies_beside_it(plumb, write_set, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", samples.CNN, input=[1, 8, 8])
    plumb("train", workload, "--data", write_set([png(noise(8, 8))]), "--out", tmp_path / "run")
    command = ["eval", workload, "--weights", tmp_path / "run/model.safetensors", "--data"]
    (new := tmp_path / "new").mkdir()
    pictures = {"bright": noise(8, 8), "dark": noise(8, 8, below=40), "flat": noise(8, 8, below=9) + 200}
    for (name, values), bits in itertools.product(pictures.items(), [8, 12, 16]):
        (new / f"{name}.png").write_bytes(png(values))
        (new / f"{name} {bits}.png").write_bytes(png(np.rint(values / 255 * (2**bits - 1)).astype(np.uint16)))
    together = predictions(plumb(*command, new).stdout)
    for name, bits in itertools.product(pictures, [8, 12, 16]):
        assert together[f"{name} {bits}.png"] == pytest.approx(together[f"{name}.png"], abs=1e-6)
    for name in ["dark 16.png", "flat 12.png"]:
        assert predictions(plumb(*command, new / name).stdout)[name] == pytest.approx(
            together[name], abs=1e-6
        )


def test_a_short_tail_is_no_loss(read):
    image = Image.fromarray(noise(16, 16, 3))
    whole = encoded(image, "PNG")
    # IEND takes 12 bytes, and two checksums of 4 come before it.
    cut = [whole[:-missing] for missing in [1, 4, 12, 14, 16, 20]] + [whole[:-12] + bytes(12)]
    np.testing.assert_array_equal(read(cut, [3, 16, 16]), [image] * len(cut))
    for progressive in [False, True]:
        whole = encoded(image, "JPEG", progressive=progressive)
        tails = [whole[:-1], whole[:-2], whole + b"more", whole + bytes(9)]
        first, *others = read([whole, *tails], [3, 16, 16])
        np.testing.assert_array_equal(others, [first] * len(tails))
    whole = encoded(image, "GIF")
    first, *others = read([whole, whole[:-1], whole[:-2]], [3, 16, 16])
    np.testing.assert_array_equal(others, [first] * 2)


def test_a_jpeg_that_was_closed_early_is_read_as_by_pillow_and_named(export, fails, write_set, tmp_path):
    image = Image.fromarray(noise(32, 32))
    workload = samples.write_workload(tmp_path / "w.json", samples.CNN, input=[1, 32, 32])
    folder = write_set([encoded(image, "JPEG")[:-60] + b"\xff\xd9"])
    exported = export(workload, folder)
    with Image.open(folder / "train/a/000.png") as expected:
        np.testing.assert_allclose(np.rint(exported["train"]["input"][0, 0] * 255), expected, rtol=0, atol=1)
    assert f"filled in as by Pillow, in {folder}/train/a/000.png" in str(exported["data"]["notices"])

    padded = write_set([encoded(image, "JPEG") + bytes(2000), encoded(image, "JPEG")[:-60] + bytes(2000)])
    assert f"Pillow, in {padded}/train/a/001.png" in str(export(workload, padded)["data"]["notices"])

    progressive = encoded(image, "JPEG", progressive=True)
    without_last_scan = progressive[: progressive.rindex(b"\xff\xc4")]
    fails(["train", workload, "--data", write_set([without_last_scan])], "000.png", "cut off")


def bmp(bits, coding, colours, pixels, height=3, header=40):
    info = struct.pack("<IiiHHI", header, 4, height, 1, bits, coding).ljust(40, b"\0") + colours
    return b"BM" + struct.pack("<QI", 0, 14 + len(info)) + info + pixels


def test_bmp_files_that_pillow_does_not_write(read):
    greys = b"".join(bytes([17 * index] * 4) for index in range(16))
    bottom_up = np.array([[1, 1, 1, 1], [2, 3, 4, 5], [6, 7, 6, 7]])
    masks = struct.pack("<4I", 0xF000, 0xF00, 0xF0, 0xF)
    files = [
        bmp(8, 1, greys, bytes.fromhex("0401 0000 0003 02030400 0105 0000 0004 06070607 0001")),
        bmp(4, 2, greys, bytes.fromhex("0411 0000 0004 2345 0000 0467 0001")),
        bmp(4, 0, greys, bytes.fromhex("67670000 23450000 11110000"), height=-3),
        bmp(16, 3, masks, (bottom_up * 0x1110 + 0xF).astype("<u2").tobytes(), header=56),
        bmp(32, 0, b"", (bottom_up * 0x111111).astype("<u4").tobytes()),
    ]
    np.testing.assert_array_equal(read(files, [1, 3, 4])[..., 0], [17 * bottom_up[::-1]] * len(files))


def test_a_run_of_version_1_predicts_and_resumes_as_it_did(plumb, tmp_path):
    # As a built-in ImageNet model has gained one.
    described = json.loads((VERSION_1 / "workload.json").read_text())
    workload = samples.write_workload(tmp_path / "w.json", described, resize={"crop": 0.875})
    (run := tmp_path / "run").mkdir()
    checkpoint = shutil.copy(VERSION_1 / "checkpoint.safetensors", run)

    done = plumb("eval", workload, "--weights", checkpoint, "--data", VERSION_1 / "photos/light")
    assert "from an earlier Plumb" in done.stderr
    before, now = predictions((VERSION_1 / "predictions.csv").read_text()), predictions(done.stdout)
    np.testing.assert_allclose([now[name] for name in before], list(before.values()), rtol=0, atol=1e-5)

    for steps in [6, 8]:
        plumb("train", workload, "--data", VERSION_1 / "photos", "--steps", steps, "--out", run, "--resume")
    resumed = load_file(run / "model.safetensors")
    for name, expected in load_file(VERSION_1 / "resumed.safetensors").items():
        np.testing.assert_allclose(resumed[name], expected, rtol=0, atol=1e-5)

    options = ["--weights", checkpoint, "--out", tmp_path / "on"]
    assert "cropped" in plumb("train", workload, "--data", VERSION_1 / "photos", *options).stderr
    options = ["--weights", tmp_path / "on/model.safetensors", "--data", VERSION_1 / "photos"]
    assert "cropped" in plumb("eval", workload, *options).stderr
