"""Prints data/src/tokenizer/unicode_classes.h, by asking the tokenizers library about every character.

Its parts follow several versions of Unicode, so no one database gives its classes. Run clang-format on the
result.
"""

import sys
from collections.abc import Callable

import tokenizers
from tokenizers import normalizers, pre_tokenizers

_BYTE_LEVEL = pre_tokenizers.ByteLevel(add_prefix_space=False)
_BERT = pre_tokenizers.BertPreTokenizer()
_CLEAN = normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=False, lowercase=False)
_STRIP = normalizers.BertNormalizer(clean_text=False, strip_accents=True, lowercase=False)

_CLASSES: dict[str, Callable[[str], bool]] = {
    "letters": lambda c: len(_BYTE_LEVEL.pre_tokenize_str("a" + c)) == 1,
    "numbers": lambda c: len(_BYTE_LEVEL.pre_tokenize_str("1" + c)) == 1,
    "spaces": lambda c: not _BERT.pre_tokenize_str(c),
    "punctuation": lambda c: len(_BERT.pre_tokenize_str(c + c)) == 2,
    "controls": lambda c: not _CLEAN.normalize_str(c),
    "accents": lambda c: not _STRIP.normalize_str(c),
    "ideographs": lambda c: len(_STRIP.normalize_str(c)) > 2 and _STRIP.normalize_str(c)[-1] == " ",
}


def _bounds(has: Callable[[str], bool]) -> list[str]:
    bounds: list[str] = []
    for code in range(sys.maxunicode + 1):
        is_surrogate = 0xD800 <= code <= 0xDFFF
        if not is_surrogate and has(chr(code)) != len(bounds) % 2:
            bounds.append(f"0x{code:X}")
    return bounds


def main() -> None:
    print("#pragma once\n\n#include <array>\n#include <cstdint>\n")
    print(f"// Made by tools/support/unicode_classes.py, with tokenizers {tokenizers.__version__}.")
    print("// Each list has the first character of a range, then the first after it, and so on.\n")
    print("namespace plumb::unicode {\n")
    for name, has in _CLASSES.items():
        print(f"inline constexpr auto {name} = std::to_array<int32_t>({{{', '.join(_bounds(has))}}});\n")
    print("}  // namespace plumb::unicode")


if __name__ == "__main__":
    main()
