"""A plain text file as a language model's bytes or characters."""

import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from cli import graphs
from cli.small_tokenizers import byte_pairs

TIME = 4
TEXT = "Ça va, très bien.\nDéjà 5 €!\n" * 6


@pytest.fixture
def bigrams(tmp_path):
    """A table of each id's logits for the next."""
    numbers = itertools.count()

    def write(ids, **workload):
        nodes = [
            graphs.node("embedding", ["$input", "table"], "%0"),
            graphs.node("reshape", ["%0", [{"rows": TIME}, ids]], "%1"),
            graphs.node("reshape", ["$target", [-1]], "%2"),
            graphs.node("cross_entropy", ["%1", "%2"], "%3"),
        ]
        each = {"nodes": nodes, "output": "%0", "loss": "%3"}
        slot = {"shape": [TIME], "limit": ids}
        graph = {"inputs": [slot | {"name": "input"}], "target": slot | {"name": "target"}}
        graph |= {"tensors": [graphs.stored("parameter", [ids, ids], "table")], "train": each, "eval": each}
        workload |= {"token_labels": "next", "optimizer": {"type": "adam", "lr": 0.1}}
        weights = {"table": np.zeros((ids, ids), np.float32)}
        return graphs.write(tmp_path / f"model {next(numbers)}", graph, weights, {}, **workload)

    return write


@pytest.fixture
def book(tmp_path):
    def write(content=TEXT, name="book.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def reads(export):
    """Checks that the parts, in order, are windows of those ids."""

    def check(workload, data, ids, *options):
        found = export(workload, data, *options)
        kept = (len(ids) - 1) // TIME * TIME
        for name, shift in (("input", 0), ("target", 1)):
            joined = np.concatenate([found[part][name] for part in ("train", "validation")])
            assert joined.ravel().tolist() == list(ids[shift : kept + shift])
        return found

    return check


def places(text, alphabet):
    return [alphabet.index(character) if character in alphabet else len(alphabet) for character in text]


@pytest.mark.parametrize(
    "saved",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.rstrip(),
        ("\ufeff" + TEXT.replace("\n", "\r\n")).encode("utf-16-le"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.encode("cp1252"),
    ],
    ids=["utf-8", "notepad", "old mac", "no last line break", "utf-16-le", "utf-16-be", "windows-1252"],
)
def test_a_text_has_the_same_ids_however_it_was_saved(bigrams, book, reads, saved):
    reads(bigrams(256), book(saved), TEXT.encode())
    reads(bigrams(len(set(TEXT))), book(saved), places(TEXT, sorted(set(TEXT))))


@pytest.mark.parametrize("name", ["text8", "notes.md", "BOOK.TXT"])
def test_the_file_may_have_any_name(bigrams, book, reads, name):
    reads(bigrams(256), book(name=name), TEXT.encode())


@pytest.mark.parametrize("name", ["texts.jsonl", "texts.JSON", "train.bin", "book.rtf"])
def test_a_file_of_another_format_is_not_taken_for_text(bigrams, book, fails, name):
    fails(("train", bigrams(256), "--data", book(name=name)), name, "not plain text")


def test_a_text_with_no_line_break_gets_none(bigrams, book, reads):
    text = "a b c" * 20
    reads(bigrams(8), book(text), places(text, " abc"))


def test_weights_with_no_alphabet_take_that_of_the_training_text(bigrams, book, plumb, fails, tmp_path):
    workload, weights = bigrams(4), tmp_path / "weights.safetensors"
    table = np.zeros((4, 4), np.float32)
    table[2, 3] = table[3, 2] = 20
    save_file({"table": table}, weights)
    book("abcd" * 9, "texts/train.txt")
    test = book("cd" * 9, "texts/test.txt")
    scoring = ("eval", workload, "--weights", weights, "--data")
    assert "loss 0.0000" in plumb(*scoring, test.parent).stdout
    fails((*scoring, test), "no saved alphabet", "train.txt")


def test_the_last_windows_are_the_validation_part(bigrams, book, reads):
    text = "abc" * 133 + "d\n"
    for options, windows in (((), 10), (("--validation", 0.25), 25)):
        assert len(reads(bigrams(256), book(text), text.encode(), *options)["validation"]["input"]) == windows


def test_a_validation_share_of_zero_trains_on_every_window(bigrams, book, plumb, fails, tmp_path):
    data = ("--data", book("abc" * 133 + "d\n"), "--validation", 0)
    plumb("train", bigrams(256), *data, "--batch-size", 1, "--out", tmp_path / "run")
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert (result["steps"], result["validation_loss"], result["test_loss"]) == (100, None, None)
    fails(("data", "export", bigrams(256), *data, "--out", tmp_path / "parts"), "leave out --validation 0")


def test_tokens_overrides_what_the_number_of_ids_suggests(bigrams, book, reads, export):
    reads(bigrams(256), book(), places(TEXT, sorted(set(TEXT))), "--tokens", "characters")
    reads(bigrams(600), book(), TEXT.encode(), "--tokens", "bytes")
    assert export(bigrams(256), book("a a b " * 9), "--tokens", "words")["train"]["input"][0].tolist() == [
        2,
        2,
        3,
        2,
    ]


def test_the_rarest_characters_share_an_id_where_ids_are_too_few(bigrams, book, reads):
    text = "zzzz😀😀😀\n\nab" * 5 + "\n"
    found = reads(bigrams(4), book(text), places(text, "\nz😀"))
    assert any('such as "a"' in notice and "id 3" in notice for notice in found["data"]["notices"])


def test_a_file_that_is_not_utf8_gives_its_bytes_but_no_characters(bigrams, book, reads, fails):
    cut = TEXT.encode() + "€".encode()[:2]
    found = reads(bigrams(256), book(cut.replace(b"\n", b"\r\n")), cut + b"\n")
    assert any("bytes as they are" in notice for notice in found["data"]["notices"])
    fails(("train", bigrams(100), "--data", book(cut)), "book.txt", "UTF-8", "--encoding")
    russian = "привет, как дела\n" * 9
    reads(bigrams(256), book(russian.encode("koi8-r")), russian.encode(), "--encoding", "KOI8-R")


def test_texts_of_a_folder_or_a_table_are_parted_by_line_breaks(bigrams, book, reads):
    for number in range(9):
        folder = book("ab", f"folder/{number}.txt").parent
    reads(bigrams(256), folder, b"ab\n" * 9)
    reads(bigrams(256), book("text\n" + "ab\n" * 9, "texts.csv"), b"ab\n" * 9)


@pytest.mark.parametrize(
    ("ids", "content", "options", "message"),
    [
        (256, "", (), "has 0 tokens"),
        (100, "\ufeff", (), "has 0 tokens"),
        (256, "abc", (), "has 3 tokens, so it is shorter than one window of 5"),
        (256, "abcdef", (), "too few windows"),
        (256, b"PK\3\4\0\0" * 9, (), "not text"),
        (256, TEXT.encode("utf-16-le"), (), "--encoding"),
        (128, TEXT, ("--tokens", "bytes"), "the byte 195"),
        (256, TEXT, ("--tokens", "letters"), "words, bytes, characters"),
    ],
    ids=["empty", "only a mark", "short", "one window", "binary", "bare utf-16", "few ids", "no such tokens"],
)
def test_what_cannot_be_read_is_refused(bigrams, book, fails, ids, content, options, message):
    fails(("train", bigrams(ids), "--data", book(content), *options), message)


def test_tokens_is_refused_where_it_would_do_nothing(bigrams, book, fails, mlp, idx):
    workload = bigrams(1000, tokenizer="tokenizer.json")
    byte_pairs().save(str(workload.with_name("tokenizer.json")))
    fails(("train", workload, "--data", book(), "--tokens", "bytes"), "has a tokenizer")
    fails(("train", mlp, "--data", idx, "--tokens", "bytes"), "does not hold texts")
    reviews = book("text,label\n" + "good,1\nbad,0\n" * 9, "reviews.csv")
    fails(("train", "lstm-imdb", "--data", reviews, "--tokens", "bytes"), "only a language model")


@pytest.mark.parametrize("tokens", ["bytes", "characters"])
def test_a_run_reports_the_validation_loss_and_eval_reads_as_it_did(
    bigrams, book, plumb, fails, tmp_path, tokens
):
    text, out = "abaé" * 100 + "a", tmp_path / "run"
    workload = bigrams(256)
    train = ("train", workload, "--data", book(text), "--tokens", tokens, "--out", out)
    plumb(*train, "--epochs", 2)
    assert "validation loss" in plumb(*train, "--epochs", 20, "--resume").stdout
    # All that is left to guess is what follows an "a".
    ids = text.encode() if tokens == "bytes" else text
    entropy = Counter(ids).most_common(1)[0][1] / len(ids) * math.log(2)
    assert json.loads((out / "result.json").read_text())["validation_loss"] == pytest.approx(
        entropy, abs=0.05
    )
    fails((*train, "--epochs", 21, "--resume", "--validation", 0.5), "data set", "repeat the options")

    # In an alphabet of its own, the space would give "a" the id of "b".
    new = book("éa" * 41 + " ", "new.txt")
    scoring = ("eval", workload, "--weights", out / "model.safetensors", "--data", new)
    loss = float(plumb(*scoring).stdout.partition("loss")[2].split()[0])
    assert loss < 0.6
    fails((*scoring, "--tokens", "words"), f"trained on {tokens}")


def test_a_new_character_takes_the_spare_id_if_there_is_one(bigrams, book, plumb, fails, tmp_path):
    def scoring(ids):
        workload, out = bigrams(ids), tmp_path / f"run {ids}"
        plumb("train", workload, "--data", book("ab\n" * 9), "--out", out)
        return "eval", workload, "--weights", out / "model.safetensors", "--data", book("abc" * 9, "new.txt")

    assert "share the id 3" in plumb(*scoring(4)).stderr
    fails(scoring(3), '"c"', "no id to spare")


@pytest.mark.parametrize(
    ("alphabet", "message"), [('"aa"', "twice"), ("[", "damaged"), ('"abcd"', "has 3 ids")]
)
def test_a_wrong_saved_alphabet_is_refused(bigrams, book, fails, tmp_path, alphabet, message):
    workload, weights = bigrams(3), tmp_path / "weights.safetensors"
    save_file(load_file(workload.with_name("model.safetensors")), weights, {"plumb_alphabet": alphabet})
    fails(("eval", workload, "--weights", weights, "--data", book("ab" * 9)), message)
