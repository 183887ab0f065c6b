"""Saves a model file's tokenizer, and holds Plumb's ids to its own."""

import json
import tempfile
from pathlib import Path
from typing import Any

from ..compare.binary import last_words, run_plumb
from ..errors import StackError, UsageError
from .folder import TOKENIZER
from .model_file import ModelFile

_AWKWARD_TEXTS = (
    "",
    "It's 12,345.6 o'CLOCK; they've  left...<br /><br />\tNo?!  \n\n",
    " Café cafe\u0301 İstanbul ΟΔΟΣ straße\u00a0½ naïve\u200b\x00\ufffd",
    "東京タワー 한국어 नमस्ते مَرْحَبًا 👩\u200d👩\u200d👧 “quoted”—end",
    "unsplittable" * 12,
)


def _is_of_transformers(tokenizer: object) -> bool:
    return hasattr(tokenizer, "backend_tokenizer")


def _copy_of(tokenizer: Any) -> Any:
    """As a tokenizers.Tokenizer, whose settings can be changed."""
    backend = tokenizer.backend_tokenizer if _is_of_transformers(tokenizer) else tokenizer
    if not hasattr(backend, "to_str"):
        raise UsageError(
            f'"tokenizer" must be one of tokenizers, or one of transformers that is built on it, not a '
            f"{type(tokenizer).__name__}; tokenize the texts yourself, and give them as arrays"
        )
    import tokenizers

    try:
        return tokenizers.Tokenizer.from_str(backend.to_str())
    except Exception as error:  # The library raises no narrower kind.
        raise UsageError(f"the tokenizer cannot be saved: {error}") from None


def save_tokenizer(model_file: ModelFile, folder: Path) -> None:
    tokenizer = model_file.given["tokenizer"]
    saved = _copy_of(tokenizer)
    ids = next(iter(model_file.objective.example.values()))
    if ids.is_floating_point() or ids.dim() != 2:
        raise UsageError('with a "tokenizer", the first input must be token ids of [rows, time]')
    if _is_of_transformers(tokenizer):
        # transformers keeps these itself. The backend has only those of its last call.
        saved.enable_truncation(ids.shape[1], direction=tokenizer.truncation_side)
        saved.no_padding()
        pad_id = tokenizer.pad_token_id
        if pad_id is None:
            pad_id = getattr(getattr(model_file.model, "config", None), "pad_token_id", None)
        if pad_id is not None:
            saved.enable_padding(
                direction=tokenizer.padding_side,
                pad_id=pad_id,
                pad_type_id=tokenizer.pad_token_type_id,
                pad_token=saved.id_to_token(pad_id) or "",
            )
    saved.save(str(folder / TOKENIZER), pretty=False)


def check_tokenizer(model_file: ModelFile, folder: Path, plumb: Path) -> None:
    """Raises UsageError if Plumb cannot read the saved tokenizer, or gets other ids from it."""
    tokenizer = model_file.given.get("tokenizer")
    if tokenizer is None:
        return
    plain = _copy_of(tokenizer)
    plain.no_truncation()
    plain.no_padding()
    added = [token.content for token in plain.get_added_tokens_decoder().values()][-8:]
    texts = [*_AWKWARD_TEXTS, *(f"a{token}b {token}  {token.upper()}" for token in added)]
    if _is_of_transformers(tokenizer):
        expected = tokenizer(texts, verbose=False)["input_ids"]
    else:
        expected = [plain.encode(text).ids for text in texts]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(texts, file)
        file.flush()
        try:
            printed = run_plumb(plumb, "data", "tokenize", folder / TOKENIZER, file.name)
        except StackError as error:
            raise UsageError(last_words(error).replace(str(folder / TOKENIZER), '"tokenizer"')) from None
    for text, ids, line in zip(texts, expected, printed.splitlines(), strict=True):
        if json.loads(line) != ids:
            raise UsageError(
                f"the tokenizer gives {ids} for {text!r}, but Plumb would give {line}; "
                "tokenize the texts yourself, and give them as arrays"
            )
