"""Tokenizers of each kind that Plumb reads, trained on a few lines."""

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

LINES = [
    "The film was good, and it's the best they've made in 1999.",
    "A bad film: I'd not watch it again!  Café naïve 東京 ΟΔΟΣ οδός İstanbul\n\n  indented",
    "aaaaaaaa abababab bababa 한국어",
]


def byte_pairs(*, all_bytes=True, add_prefix_space=False, use_regex=True, **model):
    tokenizer = Tokenizer(models.BPE(**model))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)
    alphabet = pre_tokenizers.ByteLevel.alphabet() if all_bytes else []
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.BpeTrainer(
        vocab_size=400, initial_alphabet=alphabet, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator(LINES, trainer)
    return tokenizer


def word_pieces(**normalizer):
    """Built, since training breaks its ties at random."""
    normalize = normalizers.BertNormalizer(**normalizer)
    words = [
        word
        for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(
            normalize.normalize_str(" ".join(LINES))
        )
    ]
    pieces = {
        word[start : start + size] for word in words for start in range(len(word)) for size in (1, 2, 4)
    }
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        *(prefix + piece for piece in sorted(pieces) for prefix in ("", "##")),
    ]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]", max_input_chars_per_word=12))
    tokenizer.normalizer = normalize
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(tokens[:4])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return tokenizer
