"""Data sets in .npy, .npz and safetensors files, as NumPy saves them."""

import csv
import io
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file

from cli import samples
from cli.samples import result_of


def points(count):
    pixels, labels = samples.idx_samples(count)
    return pixels.astype(np.float32), labels.astype(np.int64)


def arrays():
    return dict(zip(["x_train", "y_train", "x_test", "y_test"], [*points(40), *points(9)], strict=True))


def test_every_way_of_saving_gives_the_same_tensors(export, tmp_path, mlp):
    named = arrays()
    np.savez(tmp_path / "plain.npz", **named)
    np.savez_compressed(tmp_path / "packed.npz", **named)
    save_file(named, tmp_path / "all.safetensors")
    other_types = {
        "trainX": np.asfortranarray(named["x_train"], ">f8"),
        "train-labels": np.eye(3, dtype=bool)[named["y_train"]],
        "X_test": named["x_test"].astype(np.int16).reshape(9, 4, 4),
        "testY": named["y_test"].astype(np.float16)[:, None],
    }
    for folder in ["loose", "parts"]:
        (tmp_path / folder).mkdir()
    for name, array in other_types.items():
        np.save(tmp_path / "loose" / name, array)
    np.savez(tmp_path / "parts/train", *points(40))
    np.savez(tmp_path / "parts/test", input=named["x_test"], target=named["y_test"])

    fingerprints = set()
    for path in ["plain.npz", "packed.npz", "all.safetensors", "loose", "parts"]:
        read = export(mlp, tmp_path / path)
        for part in ["train", "test"]:
            np.testing.assert_equal(read[part], {"input": named[f"x_{part}"], "target": named[f"y_{part}"]})
        fingerprints.add(read["data"]["fingerprint"])
    assert len(fingerprints) == 1


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["channels first", "channels last"])
def test_bytes_are_pixels(export, tmp_path, axes):
    images = np.random.default_rng(0).integers(0, 256, (4, 3, 8, 8), dtype=np.uint8)
    x, y = images.transpose(axes), np.arange(4)
    np.savez(tmp_path / "a.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    read = export(samples.write_workload(tmp_path / "w.json", samples.TINY_CNN), tmp_path / "a.npz")
    np.testing.assert_array_equal(read["train"]["input"], images / np.float32(255))
    assert read["workload"]["layers"][-1]["features"] == 4


def test_targets_are_taken_as_they_are(export, tmp_path):
    y = np.random.default_rng(0).integers(0, 256, (10, 5, 1), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", x_train=points(10)[0], y_train=y, x_test=points(10)[0], y_test=y)
    workload = samples.write_workload(
        tmp_path / "w.json", samples.LINEAR, loss="mse", layers=[samples.linear(5, "head")]
    )
    np.testing.assert_array_equal(export(workload, tmp_path / "a.npz")["train"]["target"], y[..., 0])
    divided = export(workload, tmp_path / "a.npz", "--target-scale", 2)["train"]["target"]
    np.testing.assert_array_equal(divided, y[..., 0] / 2)


def test_small_bytes_may_not_be_pixels(export, fails, tmp_path):
    flags = (points(10)[0] > 0).astype(np.uint8)
    np.savez(tmp_path / "a.npz", x_train=flags, y_train=points(10)[1], x_test=flags, y_test=points(10)[1])
    workload = samples.write_workload(tmp_path / "w.json", samples.LINEAR)
    fails(["train", workload, "--data", tmp_path / "a.npz"], "only reach 1", "--pixel-scale")
    read = export(workload, tmp_path / "a.npz", "--pixel-scale", 1)
    np.testing.assert_array_equal(read["train"]["input"], flags)


@pytest.mark.parametrize("trained_on", ["bytes", "whole", "fractions"])
def test_pixels_are_scaled_alike_whatever_their_type(plumb, fails, tmp_path, mlp, trained_on):
    pixels, labels = samples.idx_samples(40)
    forms = {"bytes": pixels, "whole": pixels.astype(np.float32), "fractions": pixels / np.float32(255)}
    np.savez(tmp_path / "a.npz", x=forms[trained_on], y=labels)
    plumb("train", mlp, "--data", tmp_path / "a.npz", "--out", tmp_path / "run")
    predict = ["eval", mlp, "--weights", tmp_path / "run/model.safetensors", "--data", tmp_path / "new.npy"]
    predictions = set()
    for form in forms if trained_on == "bytes" else [trained_on, "bytes"]:
        np.save(tmp_path / "new.npy", forms[form])
        predictions.add(plumb(*predict).stdout)
    assert len(predictions) == 1
    if trained_on == "bytes":
        np.save(tmp_path / "new.npy", forms["fractions"] - 0.5)
        fails(predict, "ambiguous", "--pixel-scale")
        assert "as they are" in plumb(*predict, "--pixel-scale", 1).stderr


def test_the_parts_share_no_sample_and_lose_none(export, tmp_path, mlp):
    np.savez(tmp_path / "a.npz", x=np.arange(100.0)[:, None], y=np.arange(100) // 50)
    read = export(mlp, tmp_path / "a.npz", "--validation", 0.25)
    parts = [read[name] for name in ["train", "validation", "test"]]
    assert [np.bincount(part["target"]).tolist() for part in parts] == [[30, 30], [10, 10], [10, 10]]
    assert sorted(np.concatenate([part["input"][:, 0] for part in parts])) == list(range(100))
    assert all((part["input"][:, 0] // 50 == part["target"]).all() for part in parts)
    assert read["workload"]["input"] == [1]


def test_stops_early_predicts_new_rows_and_resumes_on_the_same_data_only(plumb, fails, tmp_path):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(80, 5)), rng.normal(size=(5, 2))
    y = x @ weight + rng.normal(0, 0.05, (80, 2))
    np.savez(tmp_path / "a.npz", x=x, y=y)
    workload = samples.write_workload(tmp_path / "w.json", samples.LINEAR, loss="mse")
    run = tmp_path / "run"
    command = ["train", workload, "--data", tmp_path / "a.npz", "--validation", 0.2, "--patience", 2]
    command += ["--epochs", 200, "--out", run, "--resume"]
    plumb(*command)
    result = result_of(run)
    assert result["stopped_early"]
    assert result["weights_epoch"] == len(result["epochs"]) - 2

    new = rng.normal(size=(3, 5))
    np.save(tmp_path / "new rows.npy", new)
    predict = ["eval", workload, "--weights", run / "model.safetensors", "--data", tmp_path / "new rows.npy"]
    header, *rows = csv.reader(plumb(*predict).stdout.splitlines())
    assert header == ["sample", "predicted_0", "predicted_1"]
    np.testing.assert_allclose(np.array(rows, float)[:, 1:], new @ weight, atol=0.25)
    np.save(tmp_path / "new rows.npy", new[:, :4])
    fails(predict, "new rows.npy", "[4]", "[5]")

    x[17, 3] += 1e-3
    np.savez(tmp_path / "a.npz", x=x, y=y)
    fails(command, "data set")


def test_tokens_keep_their_lengths(export, fails, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", samples.GRU)
    tokens = np.arange(30).reshape(5, 6) % 20
    np.savez(tmp_path / "a.npz", input=tokens, target=tokens[:, 1] % 2, lengths=tokens[:, 0] % 7)
    train = export(workload, tmp_path / "a.npz")["train"]
    assert train["input"].dtype == np.int64
    np.testing.assert_array_equal(train["lengths"], train["input"][:, 0] % 7)
    np.savez(tmp_path / "a.npz", input=tokens + 1, target=tokens[:, 1] % 2)
    fails(["train", workload, "--data", tmp_path / "a.npz"], "holds 20", "0 to 19")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_train": np.zeros(39)}, "39 rows, but the inputs have 40"),
        ({"y_train": np.full(40, 0.5)}, "a class must be a whole number"),
        ({"y_train": np.full(40, -1)}, "holds -1"),
        ({"y_train": np.ones((40, 3))}, "not one-hot"),
        ({"y_train": np.array(["cat"] * 40)}, "<U3"),
        ({"y_train": np.array([{}] * 40)}, "pickled"),
        ({"y_test": np.full(9, 3)}, "out of range"),
        ({"x_train": np.full((40, 16), np.nan)}, "holds nan"),
        ({"x_train": np.zeros((0, 16))}, "empty"),
        ({"x_train": np.zeros((40, 1, 1, 1, 1, 1, 16))}, "at most 6 axes"),
        ({"x_test": np.zeros((9, 15))}, "those of training are [16]"),
        ({"x_test": np.zeros((9, 16), np.uint8)}, "scales would differ"),
        ({"train_images": np.zeros((40, 16))}, "ambiguous"),
    ],
)
def test_a_wrong_array_is_named(fails, tmp_path, mlp, changes, message):
    np.savez(tmp_path / "a.npz", **arrays() | changes)
    fails(["train", mlp, "--data", tmp_path / "a.npz"], "a.npz", *changes, message)


def test_safetensors_of_any_whole_type_and_zip64_read_as_a_plain_npz(export, tmp_path, mlp, monkeypatch):
    x, y = np.arange(20 * 16).reshape(20, 16) % 3, np.arange(20) % 2 == 0
    for kind in [bool, np.int8, np.int16, np.uint16, np.uint32, np.uint64]:
        save_file({"x": x.astype(kind), "y": y, "unused": np.zeros((0, 3))}, tmp_path / "a.safetensors")
        # As for a file of over 4 GiB.
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10 if kind is np.int16 else 1 << 30)
        np.savez_compressed(tmp_path / "a.npz", x=x.astype(kind), y=y)
        np.testing.assert_equal(
            *(export(mlp, tmp_path / name)["train"] for name in ["a.safetensors", "a.npz"])
        )


def test_a_damaged_file_is_refused(fails, tmp_path, mlp):
    file = tmp_path / "a.npz"
    np.savez(file, **arrays())
    whole = file.read_bytes()
    for contents in [whole[:-100], whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]]:
        file.write_bytes(contents)
        fails(["train", mlp, "--data", file], file, "damaged")

    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f4", "fortran_order": False, "shape": (1 << 34, 16)}
    )
    with zipfile.ZipFile(file, "w") as archive:
        for name in ["x.npy", "y.npy"]:
            archive.writestr(name, claim.getvalue())
    fails(["train", mlp, "--data", file], file, "cut off", 1 << 40)


def test_a_file_larger_than_memory_is_not_read(fails, tmp_path, mlp):
    with (tmp_path / "x.npy").open("wb") as sparse:
        sparse.truncate(1 << 43)
    fails(["train", mlp, "--data", tmp_path], "x.npy", "cannot fit in memory")
