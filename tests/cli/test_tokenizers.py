"""Plumb's ids against those of the tokenizers library."""

import json
import os
import random
import sys
import unicodedata
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

from cli.small_tokenizers import LINES, byte_pairs, word_pieces

PIECES = [
    *" ".join(LINES).split(),
    *"   \t\n\r\u00a0\u0085\u2003\u3000\u200b\u200d\ufeff\ufffd\x00\x1f",
    *"'ab1_²½Ⅷ€$.—“\u0301\u0327\u034fßİΣǅ😀東\uf900が",
    *("'s", "'S", "'ll", "'re", "<s>", "</s>", "[SEP]", "[sep]", "<left>", "<right>", "word", "Loud", "loud"),
    *("\U0001d16d\U0001d165", "नमस्ते", "مَرْحَبًا"),
]


def awkward_texts(count):
    draw = random.Random(0)
    return ["", *LINES, *("".join(draw.choices(PIECES, k=draw.randint(1, 12))) for _ in range(count))]


def with_added_tokens(tokenizer):
    tokenizer.add_special_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)])
    tokenizer.add_tokens([AddedToken("word", single_word=True), "Loud", "wo", "東東"])
    return tokenizer


def with_parts(tokenizer, **parts):
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    return tokenizer


KINDS = {
    "gpt2": lambda: with_parts(byte_pairs(), post_processor=processors.ByteLevel()),
    "roberta": lambda: with_parts(
        byte_pairs(add_prefix_space=True),
        post_processor=processors.Sequence(
            [processors.ByteLevel(), processors.RobertaProcessing(("</s>", 2), ("<s>", 0))]
        ),
    ),
    "no regex": lambda: byte_pairs(use_regex=False, ignore_merges=True),
    "missing bytes": lambda: byte_pairs(all_bytes=False),
    "unknown bytes": lambda: byte_pairs(all_bytes=False, unk_token="<unk>"),
    "fused unknown bytes": lambda: byte_pairs(all_bytes=False, unk_token="<unk>", fuse_unk=True),
    "normalized bytes": lambda: with_parts(byte_pairs(), normalizer=normalizers.BertNormalizer()),
    "bert": word_pieces,
    "cased bert": lambda: with_parts(
        word_pieces(lowercase=False), post_processor=processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    ),
    "unclean bert": lambda: word_pieces(clean_text=False, handle_chinese_chars=False, strip_accents=False),
}


@pytest.fixture
def arguments(tmp_path):
    def write(tokenizer, texts=("a",)):
        (tmp_path / "tokenizer.json").write_text(
            tokenizer if isinstance(tokenizer, str) else tokenizer.to_str()
        )
        (tmp_path / "texts.json").write_text(json.dumps(texts))
        return "data", "tokenize", tmp_path / "tokenizer.json", tmp_path / "texts.json"

    return write


@pytest.fixture
def differences(plumb, arguments):
    """The texts for which Plumb gives other ids."""

    def find(tokenizer, texts, *options):
        lines = plumb(*arguments(tokenizer, texts), *options, timeout=120).stdout.splitlines()
        expected = tokenizer.encode_batch_fast(texts)
        return [
            text
            for text, line, own in zip(texts, lines, expected, strict=True)
            if json.loads(line) != own.ids
        ]

    return find


@pytest.mark.parametrize("kind", KINDS)
def test_the_ids_are_the_librarys(differences, kind):
    assert differences(with_added_tokens(KINDS[kind]()), awkward_texts(1500)) == []


@pytest.mark.parametrize("direction", ["left", "right"])
def test_truncation_keeps_the_template_and_takes_the_shorter_length(differences, direction):
    tokenizer = word_pieces()
    tokenizer.enable_truncation(7, direction=direction)
    assert differences(tokenizer, awkward_texts(50), "--length", 7) == []
    assert differences(tokenizer, awkward_texts(50), "--length", 20) == []


def test_long_words_and_runs_take_no_quadratic_time(plumb, arguments):
    tokenizer = with_parts(byte_pairs(), normalizer=normalizers.BertNormalizer())
    tokenizer.add_tokens([AddedToken("\n", lstrip=True, rstrip=True, normalized=False)])
    texts = ["ab" * 250_000, "a" + "\U0001d16d\U0001d165" * 100_000, "\n" * 200_000]
    lines = plumb(*arguments(tokenizer, texts), timeout=20).stdout.splitlines()
    assert "".join(map(tokenizer.id_to_token, json.loads(lines[0]))) == texts[0]


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Tokenizer(models.Unigram()), '"Unigram"'),
        (lambda: with_parts(byte_pairs(), pre_tokenizer=pre_tokenizers.Metaspace()), '"Metaspace"'),
        (lambda: with_parts(word_pieces(), pre_tokenizer=pre_tokenizers.Whitespace()), '"Whitespace"'),
        (lambda: with_parts(byte_pairs(), normalizer=normalizers.NFKC()), '"NFKC"'),
        (lambda: byte_pairs(dropout=0.1), "dropout"),
        (lambda: byte_pairs(byte_fallback=True), "byte_fallback"),
        (lambda: with_parts(byte_pairs(), post_processor=processors.TemplateProcessing("$A:1")), "type ids"),
    ],
)
def test_other_kinds_are_refused_with_advice(fails, arguments, make, named):
    fails(arguments(make()), "tokenizer.json", named, "as arrays")


def test_a_damaged_file_is_refused(fails, arguments):
    def changed(tokenizer, **model):
        parts = json.loads(tokenizer.to_str())
        return json.dumps(parts | {"model": parts["model"] | model})

    for text, cause in (
        (byte_pairs().to_str()[:-9], "damaged"),
        ("[" * 100_000 + "]" * 100_000, "damaged"),
        (changed(byte_pairs(), merges=[["a", "nowhere"]]), '"nowhere", which the vocabulary lacks'),
        (changed(byte_pairs(), vocab={"a": -1}), "whole number"),
        (changed(byte_pairs(), vocab={"a": 2**31}), "below 2^31"),
        (changed(word_pieces(), unk_token="nowhere"), "unk_token"),
        (changed(word_pieces(), vocab={"a" * 257: 0}), "256 bytes"),
    ):
        fails(arguments(text), "tokenizer.json", cause)
    fails((*arguments(word_pieces()), "--length", 2), "no room")
    fails(arguments(word_pieces(), [1]), "texts.json", "list of strings")


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["openai-community/gpt2", "FacebookAI/roberta-base", "google-bert/bert-base-uncased"]
)
def test_published_tokenizers_agree_on_every_character_and_on_reviews(differences, name):
    """PLUMB_TEXTS may name a folder of more .txt files, such as aclImdb."""
    tokenizer = Tokenizer.from_pretrained(name)
    characters = [
        chr(code)
        for code in range(sys.maxunicode)
        if unicodedata.category(chr(code)) not in ("Cs", "Co")
        and (code < 0x34000 or 0xE0000 <= code < 0xE1000)
    ]
    texts = awkward_texts(5000) + [f"a{c}1{c}{c} {c}.{c}" for c in characters]
    if folder := os.environ.get("PLUMB_TEXTS"):
        texts += [file.read_text() for file in sorted(Path(folder).rglob("*.txt"))]
    assert differences(tokenizer, texts) == []
