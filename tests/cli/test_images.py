"""Folders of image files: decoded as Pillow decodes them, trained on, and predicted."""

import csv
import os
import pty
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from cli import samples
from cli.samples import result_of


@pytest.fixture
def cnn(tmp_path):
    return samples.write_workload(tmp_path / "cnn.json", samples.TINY_CNN)


@pytest.fixture
def photos(tmp_path):
    return samples.write_image_set(tmp_path / "my photos")


def write_every_kind(folder):
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    rgba = Image.fromarray(rng.integers(0, 256, (21, 13, 4), dtype=np.uint8))
    rgb = rgba.convert("RGB")
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
        (rgba if "A" in mode else rgb).convert(mode).save(folder / f"{mode}.PNG")
    for mode in ["L", "RGB", "CMYK"]:
        rgb.convert(mode).save(folder / f"{mode}.jpg")
    rgb.convert("P").save(folder / "clear palette.png", transparency=3)
    rgb.save(folder / "progressive.JPEG", progressive=True)
    rgb.save(folder / "really a png.jpg", "PNG")
    for mode in ["1", "L", "P", "RGB"]:
        rgb.convert(mode).save(folder / f"{mode}.bmp")
    rgb.save(folder / "plain.gif", interlace=False)
    rgb.resize((17, 21)).save(folder / "interlaced gif.jpg", "GIF")
    rgb.convert("P").save(folder / "clear.GIF", transparency=3)
    rgb.save(folder / "lossy.webp")
    rgba.save(folder / "webp with no extension", "WEBP", lossless=True)
    for kind in ["gif", "webp"]:
        rgb.save(folder / f"moving.{kind}", save_all=True, append_images=[ImageOps.invert(rgb)])
    rgb.resize((3, 5)).save(folder / "small.png")
    Image.fromarray(np.asarray(rgb.convert("L")).astype(np.uint16) * 257).save(folder / "deep.png")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        for kind in ["jpg", "png", "webp"]:
            rgb.save(folder / f"turned {orientation}.{kind}", exif=exif)
    return sorted(folder.iterdir(), key=lambda file: file.name.encode())


def as_pillow_shows(file, mode, size):
    with Image.open(file) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.atleast_3d(image.convert(mode).resize(size, Image.Resampling.BILINEAR)).transpose(2, 0, 1)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_kind_of_file_gives_pillows_pixels(export, tmp_path, mode):
    files = write_every_kind(tmp_path / "set/train/a")
    for part in ["train/b", "test/a"]:
        samples.write_picture(tmp_path / "set" / part / "0.png", 0, np.random.default_rng(0))
    workload = samples.write_workload(tmp_path / "w.json", samples.CNN, input=[len(mode), 9, 7])
    images = export(workload, tmp_path / "set")["train"]["input"]
    assert len(images) == len(files) + 1
    for file, image in zip(files, images[:-1], strict=True):
        # Builds of libjpeg may round differently.
        levels = 1 if file.read_bytes().startswith(b"\xff\xd8") else 0
        expected = as_pillow_shows(file, mode, (7, 9))
        np.testing.assert_allclose(np.rint(image * 255), expected, rtol=0, atol=levels, err_msg=file.name)


def test_stray_files_and_wrapping_folders_change_nothing(export, tmp_path, cnn, photos):
    clean = export(cnn, photos)
    assert clean["data"]["classes"] == ["=lawn", "blé", "sea, sky"]
    assert (len(clean["train"]["input"]), np.bincount(clean["test"]["target"]).tolist()) == (36, [3, 3, 3])

    moved = shutil.copytree(photos, tmp_path / "downloads/v2/photos")
    for stray in [
        ".DS_Store",
        "blé/._0.png",
        "blé/Thumbs.db",
        "blé/a.tiff",
        "__MACOSX/blé/0.png",
        "../README.txt",
    ]:
        (moved / stray).parent.mkdir(parents=True, exist_ok=True)
        (moved / stray).write_text("stray")
    messy = export(cnn, tmp_path / "downloads")
    np.testing.assert_equal([messy["train"], messy["test"]], [clean["train"], clean["test"]])
    assert messy["data"]["fingerprint"] == clean["data"]["fingerprint"]
    assert "a.tiff: only PNG, JPEG, GIF" in str(messy["data"]["notices"])


def test_a_sets_own_parts_are_kept(export, tmp_path, cnn):
    samples.write_image_set(tmp_path / "set/Training", classes=["bus", "train"], count=3)
    samples.write_image_set(tmp_path / "set/val", classes=["train"], count=2)
    read = export(cnn, tmp_path / "set")
    assert [read[part]["target"].tolist() for part in ["train", "validation", "test"]] == [
        [0, 0, 0, 1, 1, 1],
        [1, 1],
        [1, 1],
    ]
    assert "stands in" in read["data"]["notices"][-1]
    assert export(cnn, tmp_path / "set/Training")["data"]["classes"] == ["bus", "train"]


def test_learns_and_predicts_new_files_by_the_saved_names(plumb, fails, tmp_path, cnn, photos):
    run = tmp_path / "run"
    plumb("train", cnn, "--data", photos, "--validation", 0.2, "--patience", 3, "--epochs", 25, "--out", run)
    result = result_of(run)
    assert (result["test_accuracy"], result["validation_accuracy"]) == (1, 1)
    assert result["validation_loss"] == min(epoch["validation_loss"] for epoch in result["epochs"])

    rng = np.random.default_rng(1)
    for name, channel in [("a.png", 2), ("b.jpg", 0), ("c.png", 1)]:
        samples.write_picture(tmp_path / "new" / name, channel, rng)
    command = ["eval", cnn, "--weights", run / "model.safetensors", "--data"]

    def predicted(path):
        rows = csv.DictReader(plumb(*command, path).stdout.splitlines())
        return [(row["sample"], row["predicted"]) for row in rows]

    assert predicted(tmp_path / "new") == [("a.png", "sea, sky"), ("b.jpg", "blé"), ("c.png", "'=lawn")]
    assert predicted(tmp_path / "new/b.jpg") == [("b.jpg", "blé")]

    # Its only class is not the first of training.
    samples.write_picture(tmp_path / "few/sea, sky/0.png", 2, rng)
    assert "accuracy 100.00%" in plumb(*command, tmp_path / "few").stdout
    samples.write_picture(tmp_path / "few/snow/0.png", 2, rng)
    fails([*command, tmp_path / "few"], "snow", "no class of this name")


def test_a_streamed_run_has_the_same_bits_and_only_its_own_data_resumes(plumb, fails, tmp_path, photos):
    workload = samples.write_workload(
        tmp_path / "w.json", samples.TINY_CNN, augment={"crop": 1, "flip": True}
    )
    command = ["train", workload, "--data", photos, "--threads", 2, "--resume", "--out"]
    plumb(*command, tmp_path / "held", "--epochs", 3)
    plumb(*command, tmp_path / "mixed", "--steps", 2)
    assert "read again" in plumb(*command, tmp_path / "mixed", "--epochs", 3, "--image-memory", 0).stderr
    assert len({file.read_bytes() for file in tmp_path.glob("*/model.safetensors")}) == 1

    with Image.open(photos / "blé/0.png") as image:
        ImageOps.mirror(image).save(photos / "blé/0.png")
    fails([*command, tmp_path / "held", "--epochs", 4], "data set")


def test_a_long_check_of_a_streamed_set_shows_its_time(plumb_binary, tmp_path, cnn, photos):
    Image.new("L", (8000, 8000)).save(tmp_path / "large.png", compress_level=1)
    for index in range(500):
        os.link(tmp_path / "large.png", photos / f"blé/large {index}.png")
    command = [plumb_binary, "train", cnn, "--data", photos, "--image-memory", "0", "--threads", "1"]
    ours, theirs = pty.openpty()
    with subprocess.Popen([*command, "--out", tmp_path / "run"], stderr=theirs) as process:
        os.close(theirs)
        shown = os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert shown.startswith(b"\rreading the data  0:01")


def png_claiming(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"\0"))


def encoded(file, kind):
    with Image.open(file) as image:
        return samples.encoded(image, kind)


def test_a_damaged_file_is_named(fails, cnn, photos):
    png, jpeg = (photos / "blé/0.png").read_bytes(), (photos / "blé/1.JPG").read_bytes()
    for contents, cause in [
        (png[:-30], "cut off"),
        (jpeg[:-20], "damaged"),
        (encoded(photos / "blé/0.png", "GIF")[:-3], "cut off"),
        *((encoded(photos / "blé/0.png", kind)[:-30], "cut off") for kind in ["GIF", "BMP", "WEBP"]),
        (b"", "empty"),
        (b"<html>", "not PNG, JPEG"),
        (png_claiming(10_000, 10_000), "too short"),
        (png_claiming(100_000, 100_000), "limit"),
    ]:
        (photos / "blé/bad.png").write_bytes(contents)
        fails(["train", cnn, "--data", photos], photos / "blé/bad.png", cause)


@pytest.mark.parametrize("image_memory", [0, 100])
def test_all_unreadable_files_are_named_before_training(plumb, tmp_path, cnn, photos, image_memory):
    bad = sorted(photos.glob("*/*.png"))
    for file in bad[1:]:
        file.write_text("<html>")
    bad[0].unlink()
    bad[0].symlink_to("absent")
    options = ["--image-memory", image_memory, "--steps", 1, "--out", tmp_path / "run"]
    done = plumb("train", cnn, "--data", photos, *options, check=False)
    first, *lines = done.stderr.splitlines()
    assert (done.returncode, first) == (2, "plumb: 15 image files cannot be read; mend or remove them:")
    assert sorted(line.split(": ")[0] for line in lines) == sorted(map(str, bad))
    assert not (tmp_path / "run").exists()


def test_a_wrong_layout_or_option_is_named(fails, cnn, photos):
    fails(["train", cnn, "--data", photos / "blé"], "a folder of images for each class")
    fails(["train", "lstm-imdb", "--data", photos], "images", "token ids")
    fails(["train", cnn, "--data", photos, "--target", "y"], "not a CSV file", "--target")
    for part in ["training_set", "test_set"]:
        shutil.copytree(photos, photos.parent / "other" / part)
    fails(["train", cnn, "--data", photos.parent / "other"], "training_set", "a class or a part")
    (photos / "blé/loop").symlink_to(photos / "blé")
    fails(["train", cnn, "--data", photos], "nested more than 16")
