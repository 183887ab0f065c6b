"""Arrays, images, tables and texts as an imported model gets them."""

import itertools
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file, save_file

from cli import graphs
from cli.small_tokenizers import LINES, byte_pairs, word_pieces


def slot(name, shape, limit=None, **more):
    return {"name": name, "shape": shape} | ({"limit": limit} if limit else {}) | more


IDS, MASK = slot("input_ids", [8], 1000), slot("attention_mask", [8], 2)
TOKENS = slot("labels", [8], 1000, ignored=-100)
IMAGE, CLASS = slot("input", [3, 4, 6]), slot("target", [], 3)
NORMALIZE = {"mean": [0.5, 0.25, 0.0], "std": [0.5, 2.0, 0.25]}


@pytest.fixture
def model(tmp_path):
    """A workload with those inputs and that target. It looks at neither."""
    numbers = itertools.count()

    def write(inputs, target, tokenizer=None, **workload):
        shape = [*target["shape"], target.get("limit", 1)] if target else [1]
        nodes = [
            graphs.node("constant", [[{"rows": 1}, *shape], "float32", 1.0], "%0"),
            graphs.node("mul", ["%0", "weight"], "%1"),
            graphs.node("mse", ["%1", "%0"], "%2"),
        ]
        each = {"nodes": nodes, "output": "%1", "loss": "%2"}
        tensors = [graphs.stored("parameter", [1], "weight")]
        graph = {"inputs": inputs, "target": target, "tensors": tensors, "train": each, "eval": each}
        folder = tmp_path / f"model {next(numbers)}"
        workload |= {"tokenizer": "tokenizer.json"} if tokenizer else {}
        path = graphs.write(folder, graph, {"weight": np.zeros(1, np.float32)}, {}, **workload)
        if tokenizer:
            tokenizer.save(str(folder / "tokenizer.json"))
        return path

    return write


@pytest.fixture
def npz(tmp_path):
    def write(**arrays):
        np.savez(tmp_path / "set.npz", **arrays)
        return tmp_path / "set.npz"

    return write


@pytest.fixture
def refused(fails, tmp_path):
    return lambda workload, data, *parts: fails(
        ("train", workload, "--data", data, "--out", tmp_path / "run"), *parts
    )


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def photos(folder, names):
    random = np.random.default_rng(0)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(4, 6, 3), dtype=np.uint8)).save(folder / name)
    return folder


def normalized(images):
    mean, std = (np.float32(NORMALIZE[key]).reshape(3, 1, 1) for key in ("mean", "std"))
    return (np.float32(images) / 255 - mean) / std


def test_named_arrays_keep_their_rows_together_in_every_part(model, npz, export):
    workload = model([IDS, MASK, slot("y", [2, 1, 3, 2, 2])], TOKENS)
    ids = np.arange(160).reshape(20, 8)
    arrays = {
        "input_ids": ids,
        "attention_mask": ids % 3 == 0,
        "y": np.arange(480.0).reshape(20, 2, 1, 3, 2, 2),
        "labels": np.where(ids % 5, ids + 1, -100),
    }
    found = export(workload, npz(**arrays), "--validation", 0.25)
    rows = {part: found[part]["input_ids"][:, 0] // 8 for part in ("train", "validation", "test")}
    assert [len(each) for each in rows.values()] == [12, 4, 4]
    for part, each in rows.items():
        assert found[part].keys() == arrays.keys()
        for name, values in arrays.items():
            assert_array_equal(found[part][name], values[each])
    other = export(workload, npz(**arrays | {"attention_mask": ids % 2}), "--validation", 0.25)
    assert other["data"]["fingerprint"] != found["data"]["fingerprint"]


def test_a_folder_of_named_arrays_trains_a_model_of_two_inputs(plumb, tmp_path):
    workload = graphs.tagger(tmp_path / "m", random_ops=False)
    ids = np.random.default_rng(0).integers(7, size=(40, 5))
    (tmp_path / "set").mkdir()
    for name, values in {"ids": ids, "mask": ids > 0, "labels": np.where(ids > 0, ids, -100)}.items():
        np.save(tmp_path / f"set/train_{name}.npy", values[:30])
        np.save(tmp_path / f"set/{name}-test.npy", values[30:])
    plumb("train", workload, "--data", tmp_path / "set", "--epochs", 20, "--out", tmp_path / "run")
    printed = plumb(
        "eval", workload, "--data", tmp_path / "set", "--weights", tmp_path / "run/model.safetensors"
    )
    assert printed.stdout.startswith("10 samples") and "100.00%" in printed.stdout


def test_missing_and_misfitting_arrays_are_named(model, npz, refused):
    workload, ones = model([IDS, MASK], TOKENS), np.ones((10, 8), int)
    whole = {"input_ids": ones, "attention_mask": ones, "labels": ones}
    refused(workload, npz(input_ids=ones, labels=ones), 'lacks "attention_mask"')
    refused(
        workload, npz(**whole, test_input_ids=ones, test_labels=ones), "test_input_ids", '"attention_mask"'
    )
    refused(workload, npz(input_ids=ones, attention_mask=ones), '"labels"')
    refused(workload, npz(a=ones, b=ones), '"input_ids", "attention_mask" and "labels"')
    for name in whole:
        refused(workload, npz(**whole | {name: ones[:, :5]}), f"({name})", "[5]", "[8]")
        refused(workload, npz(**whole | {name: ones * 1000}), f"({name})", "holds 1000")
    refused(workload, npz(**whole | {"attention_mask": ones[:9]}), "(attention_mask)", "9 rows")
    refused(workload, npz(**whole | {"labels": -ones}), "(labels)", "or -100")


def test_images_with_masks_and_pairs_are_normalised_alike(model, npz, export, refused):
    random = np.random.default_rng(0)
    x, pair = random.integers(256, size=(2, 5, 3, 4, 6), dtype=np.uint8)
    masks = random.choice(np.uint8([0, 1, 2, 255]), size=(5, 4, 6))
    inputs, target = [IMAGE, slot("pair", [3, 4, 6])], slot("target", [4, 6], 3, ignored=255)
    workload = model(inputs, target, normalize=NORMALIZE)

    def data(convert):
        arrays = {"x": convert(x), "pair": convert(pair), "y": masks[:, None]}
        return npz(**arrays, **{f"{name}_test": values for name, values in arrays.items()})

    for convert in (lambda images: images.transpose(0, 2, 3, 1), lambda images: images / 255, normalized):
        found = export(workload, data(convert))["train"]
        assert_allclose(found["input"], normalized(x), atol=1e-6)
        assert_allclose(found["pair"], normalized(pair), atol=1e-6)
        assert_array_equal(found["target"], masks)
    refused(workload, data(np.float32), "ambiguous", "--pixel-scale")
    refused(model(inputs, target, augment={"flip": True}), data(np.uint8), "augments")


def test_a_model_may_have_more_classes_than_the_data_but_not_fewer(model, npz, export, refused, tmp_path):
    workload, x = model([IMAGE], slot("target", [], 3, ignored=-100)), np.zeros((10, 3, 4, 6))
    assert set(export(workload, npz(x=x, y=[0, -100] * 5))["train"]["target"]) == {0, -100}
    refused(workload, npz(x=x, y=[0, 3] * 5), "4 classes")
    folder = photos(tmp_path / "photos", [f"{name}/{n}.png" for name in "ab" for n in range(3)])
    assert export(workload, folder)["data"]["classes"] == ["a", "b"]
    refused(workload, photos(folder, ["c/0.png", "d/0.png"]), "4 classes")


def test_a_model_with_no_target_takes_arrays_and_any_folder_of_images(
    model, npz, export, idx, plumb, tmp_path
):
    workload = model([IMAGE], None)
    flat = photos(tmp_path / "flat", [f"{n}.png" for n in range(10)])
    classes = photos(tmp_path / "classes", [f"{name}/{n}.png" for name in "ab" for n in range(5)])
    for data in (flat, classes, npz(x=np.ones((10, 3, 4, 6)), y=np.arange(10))):
        found = export(workload, data)
        assert [
            {name: len(values) for name, values in found[part].items()} for part in ("train", "test")
        ] == [{"input": 8}, {"input": 2}]
    assert export(model([slot("input", [16])], None), idx)["train"].keys() == {"input"}
    assert "test loss" in plumb("train", workload, "--data", flat, "--out", tmp_path / "run").stdout


def test_readers_say_what_they_cannot_feed(model, idx, refused, tmp_path):
    folder = photos(tmp_path / "photos", ["a/0.png", "b/0.png"])
    table = put(tmp_path / "table.csv", "a,label\n" + "1,0\n2,1\n" * 5)
    for first, data in (
        (IMAGE, folder),
        (slot("input", [16]), idx),
        (slot("input", [1]), table),
        (IDS, table),
    ):
        refused(model([first, slot("age", [1])], CLASS), data, '"age"', "arrays")
        refused(model([first], slot("target", [4, 6], 3)), data, "labels of [4, 6]", "arrays")
    refused(model([slot("input", [1])], None), table, "takes none")
    refused(model([IDS, MASK], CLASS), table, '"tokenizer"')
    refused(model([IDS], TOKENS), table, '"token_labels"')


def test_a_tables_numbers_are_the_targets_as_they_are(model, export, tmp_path):
    table = put(tmp_path / "table.csv", "a,label\n" + "1,0\n2,1\n" * 5)
    found = export(model([slot("input", [1])], slot("target", [])), table)
    assert set(found["train"]["target"]) == {0, 1}


@pytest.mark.parametrize("side", ["left", "right"])
def test_labelled_texts_are_truncated_and_padded_as_by_the_library(model, export, tmp_path, side):
    texts = ["good", LINES[0], "", "bad film"]
    for part, (number, text) in itertools.product(("train", "test"), enumerate(texts)):
        put(tmp_path / "texts" / part / "ab"[number // 2] / f"{number}.txt", text)
    tokenizer = word_pieces()
    tokenizer.enable_truncation(8, direction=side)
    tokenizer.enable_padding(length=8, pad_id=1, direction=side)
    inputs = [IDS, slot("token_type_ids", [8], 2), slot("attention_mask", [8])]
    found = export(model(inputs, CLASS, tokenizer), tmp_path / "texts")["train"]
    expected = tokenizer.encode_batch(texts)
    assert {name: values.tolist() for name, values in found.items()} == {
        "input_ids": [each.ids for each in expected],
        "token_type_ids": [each.type_ids for each in expected],
        "attention_mask": [each.attention_mask for each in expected],
        "target": [0, 0, 1, 1],
    }


def test_a_csv_file_of_texts_takes_the_tokenizer_or_else_words(model, export, refused, tmp_path):
    table = put(tmp_path / "texts.csv", "text,label\n" + "good film,1\nbad film,0\n" * 5)
    found = export(model([IDS], CLASS), table)["test"]
    assert {name: values.tolist() for name, values in found.items()}.keys() == {"input_ids", "target"}
    assert_array_equal(found["input_ids"], [[3 + label, 2, *[0] * 6] for label in found["target"]])
    tokenizer = byte_pairs()
    refused(model([IDS], CLASS, tokenizer), table, "no padding token")
    tokenizer.enable_padding(length=8, pad_id=1)
    refused(model([slot("input_ids", [8], 20)], CLASS, tokenizer), table, "only ids below 20")
    found = export(model([IDS], CLASS, tokenizer), table)["test"]
    assert_array_equal(
        found["input_ids"],
        [tokenizer.encode(["bad film", "good film"][label]).ids for label in found["target"]],
    )


@pytest.mark.parametrize(("labels", "shift"), [("same", 0), ("next", 1)])
def test_a_text_becomes_windows_whose_last_are_held_out(model, export, tmp_path, labels, shift):
    tokenizer, text = byte_pairs(), " ".join(LINES * 4)
    tokenizer.enable_truncation(8)
    workload = model([IDS, MASK], TOKENS, tokenizer, token_labels=labels)
    found = export(workload, put(tmp_path / "book.txt", text), "--validation", 0.1)
    tokenizer.no_truncation()
    ids = tokenizer.encode(text).ids
    count = (len(ids) - shift) // 8
    joined = {
        name: np.concatenate([found[part][name] for part in ("train", "validation", "test")]).ravel()
        for name in found["train"]
    }
    assert len(found["test"]["labels"]) == round(count / 5)
    assert_array_equal(joined["input_ids"], ids[: 8 * count])
    assert_array_equal(joined["labels"], ids[shift : 8 * count + shift])
    assert joined["attention_mask"].all()


def test_a_language_model_takes_folders_parts_and_tables_of_words(model, export, refused, tmp_path):
    workload = model([IDS], TOKENS, token_labels="next")
    for part, text in (("train", "a a b " * 6), ("valid", "b " * 9), ("test", "c " * 9)):
        put(tmp_path / f"parts/book.{part}.txt", text)
    found = export(workload, tmp_path / "parts")
    assert found["train"]["labels"].ravel().tolist() == ([2, 3, 2] * 6)[:16]
    assert [found[part]["input_ids"].tolist() for part in ("validation", "test")] == [[[3] * 8], [[1] * 8]]
    refused(workload, put(tmp_path / "parts/notes.txt", "a").parent, "notes.txt", "ambiguous")

    for number in range(20):
        put(tmp_path / f"flat/{number}.txt", "a b c d e")
        put(tmp_path / f"classes/{number % 2}/{number}.txt", "a b c d e")
    put(tmp_path / "texts.csv", "text,label\n" + "a b c d e,1\n" * 20)
    for name in ("flat", "classes", "texts.csv"):
        found = export(workload, tmp_path / name)
        assert found["train"]["input_ids"].ravel().tolist() == [2, 3, 4, 5, 6] * 16
        assert len(found["test"]["labels"]) == 2
    refused(workload, put(tmp_path / "short.txt", "a b c"), "shorter than one window")
    refused(workload, put(tmp_path / "short.txt", "a b c " * 3), "too few windows")


def test_a_run_on_text_resumes_after_the_tokenizer_has_moved(model, plumb, tmp_path):
    workload = model([IDS], TOKENS, byte_pairs(), token_labels="same")
    options = ("--data", put(tmp_path / "book.txt", " ".join(LINES * 4)), "--out", tmp_path / "run")
    plumb("train", workload, *options, "--steps", 2)
    shutil.move(workload.parent, tmp_path / "moved")
    plumb("train", tmp_path / "moved/workload.json", *options, "--steps", 4, "--resume")
    assert json.loads((tmp_path / "run/result.json").read_text())["steps"] == 4


def test_no_command_writes_over_an_imports_own_files(fails, npz, tmp_path):
    folder = tmp_path / "m"
    workload = graphs.tagger(folder, tokenizer="tokenizer.json")
    byte_pairs().save(str(folder / "tokenizer.json"))
    batch = shutil.copy(folder / "batch.safetensors", tmp_path)
    weights = shutil.copy(folder / "model.safetensors", tmp_path)
    data = ("--data", npz(**load_file(batch)))
    before = {file: file.read_bytes() for file in folder.iterdir()}
    for file in before:
        for option in ("--predictions", "--confusion"):
            fails(("eval", workload, *data, "--weights", weights, option, file), "would overwrite")
        fails(("step", workload, "--batch", batch, "--out", file), "would overwrite")
    fails(("train", workload, *data, "--out", folder, "--overwrite"), "--out")
    fails(("data", "export", workload, *data, "--out", folder), "--out")
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def texts(folder, *names):
    """The first has two windows of one word, the second three of another, and so on."""
    for number, name in enumerate(names):
        put(folder / name, f"word{number} " * (8 * number + 17))
    return folder


def test_any_word_of_a_texts_name_may_be_its_part(model, export, plumb, refused, tmp_path):
    workload = model([IDS], TOKENS, token_labels="next")
    found = export(workload, texts(tmp_path / "a", "train_data.txt", "Test2 data.txt"))
    assert [found[part]["input_ids"].tolist() for part in ("train", "test")] == [[[2] * 8] * 2, [[1] * 8] * 3]
    plumb("train", workload, "--data", tmp_path / "a", "--out", tmp_path / "r")
    held_out = texts(tmp_path / "b", "valid.txt", "test.txt")
    scored = plumb("eval", workload, "--data", held_out, "--weights", tmp_path / "r/model.safetensors")
    assert scored.stdout.startswith("3 samples")
    refused(workload, held_out, "no training part")


@pytest.mark.parametrize(
    "names",
    [
        "train.txt test.txt docs/readme.txt",
        "corpus.txt valid.txt test.txt",
        "train/a.txt test.txt",
        "train/a.txt test/b.txt docs/readme.txt",
        "en/train.txt en/test.txt fr/train.txt",
        "en/train/a.txt en/test/a.txt fr/train/a.txt",
        "train.txt train_test.txt",
        "book.txt old/x.txt",
    ],
)
def test_texts_are_neither_pooled_nor_dropped(model, refused, tmp_path, names):
    refused(model([IDS], TOKENS, token_labels="next"), texts(tmp_path / "set", *names.split()), "ambiguous")


def test_images_beside_a_folder_are_not_dropped_in_silence(model, export, refused, tmp_path):
    workload = model([IMAGE], None)
    folder = photos(tmp_path / "a", [f"{place}{n}.png" for place in ("", "thumbs/") for n in range(5)])
    for number in range(5):
        put(folder / f"{number}.json", "{}")
    refused(workload, folder, "thumbs", "ambiguous")
    parts = photos(tmp_path / "b", ["cover.png", "train/0.png", "test/0.png"])
    wrapped = photos(
        tmp_path / "c", ["cover.png", *(f"set/{name}/{n}.png" for name in "ab" for n in range(3))]
    )
    for found in (export(workload, parts), export(model([IMAGE], CLASS), wrapped)):
        assert any("skipped" in notice and "cover.png" in notice for notice in found["data"]["notices"])


def test_every_part_is_normalised_as_the_training_part_was(npz, plumb, fails, refused, tmp_path):
    nodes = [graphs.node("mul", ["$input", "w"], "%0"), graphs.node("mse", ["%0", "$input"], "%1")]
    each = {"nodes": nodes, "output": "%0", "loss": "%1"}
    tensors = [graphs.stored("parameter", [1], "w")]
    graph = {"inputs": [IMAGE], "target": None, "tensors": tensors, "train": each, "eval": each}
    workload = graphs.write(tmp_path / "m", graph, {"w": np.ones(1, "f")}, {}, normalize=NORMALIZE)
    pixels = np.random.default_rng(0).random((5, 3, 4, 6))
    noisy, ready = np.where(pixels < 0.1, -0.01, pixels), normalized(255 * pixels)
    refused(workload, npz(x=noisy), "ambiguous", "-0.01")
    for train, test, seen, other, said in (
        (pixels, noisy, normalized(255 * noisy), ready, "less a mean"),
        (ready, abs(ready), abs(ready), pixels, "as they are, taken to be normalised already"),
    ):
        refused(workload, npz(x=train, x_test=other), "(x_test)", "those of training")
        data = ("--data", npz(x=train, x_test=test))
        assert said in plumb("train", workload, *data, "--out", tmp_path / "r", "--overwrite").stderr
        command = ("eval", workload, *data, "--weights", tmp_path / "r/model.safetensors")
        plumb(*command, "--predictions", tmp_path / "p.csv")
        assert_allclose(
            np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1)[:, 1:], seen.reshape(5, -1), atol=1e-5
        )
        npz(x_test=other)
        fails(command, "those of training")


def test_eval_says_that_it_scores_a_whole_table(model, plumb, tmp_path):
    table = put(tmp_path / "table.csv", "text,label\n" + "1,0\n2,1\n" * 20)
    for number, workload in enumerate(
        (model([IDS], TOKENS, token_labels="next"), model([IDS], CLASS), model([slot("input", [1])], CLASS))
    ):
        run = tmp_path / f"run {number}"
        assert "all its rows" not in plumb("train", workload, "--data", table, "--out", run).stderr
        command = ("eval", workload, "--weights", run / "model.safetensors", "--data")
        assert "all its rows are scored" in plumb(*command, table).stderr
    assert "all its rows" not in plumb(*command, put(tmp_path / "new.csv", "text\n1\n2\n")).stderr


def test_lengths_are_not_ignored_in_silence(npz, export, fails, tmp_path):
    workload = graphs.tagger(tmp_path / "m")
    batch = load_file(tmp_path / "m/batch.safetensors") | {"lengths": np.ones(4, np.int64)}
    assert "takes no lengths" in str(export(workload, npz(**batch))["data"]["notices"])
    save_file(batch, tmp_path / "batch")
    fails(("step", workload, "--batch", tmp_path / "batch", "--out", tmp_path / "out"), "no 'lengths'")


@pytest.mark.parametrize("control", ["\x1b", "\x7f", "\x9b"])
def test_a_modules_name_is_only_text(plumb, tmp_path, control):
    workload, graph = graphs.classifier(tmp_path / "m"), tmp_path / "m/graph.json"
    graph.write_text(graph.read_text().replace('"fc"', json.dumps(f"f{control}31m")))
    done = plumb("describe", workload, check=False)
    assert done.returncode == 2 and "control characters" in done.stderr and control not in done.stderr


def test_common_slips_get_a_way_forward(npz, refused, fails, tmp_path):
    workload, x = graphs.classifier(tmp_path / "m", rows=(6, 6)), np.zeros((10, 4))
    refused(workload, npz(images=x, masks=x), '"images", "masks"', "the targets y, target, targets")
    data = npz(x=x, y=np.zeros(10))
    refused(workload, data, "takes exactly 6", "its code depends on the number of rows", "x.size(0)")
    refused(workload.parent, data, "is a folder", workload)
    for name in ("model.py", "model.pt", "model.pt2", "model.onnx"):
        refused(put(tmp_path / name, "import torch"), data, f"plumb import {tmp_path / name}")


def test_labels_that_are_all_ignored_show_no_loss(plumb, npz, tmp_path):
    ids = np.ones((10, 5), np.int64)
    data = npz(ids=ids, mask=ids, labels=-100 * ids, test_ids=ids, test_mask=ids, test_labels=ids)
    done = plumb("train", graphs.tagger(tmp_path / "m"), "--data", data, "--out", tmp_path / "run")
    assert "loss none" in done.stderr and "train loss none" in done.stdout
