"""BERT's tokenizer: cleaning, cutting into words, and cutting those into pieces."""

import re
import sys
import unicodedata
from enum import IntEnum
from functools import cache
from typing import Any, Literal, cast

from mindrecord import _arguments as check
from mindrecord.dataset.text._strings import strings
from mindrecord.dataset.text._tokenizers import Tokens, WordpieceTokenizer
from mindrecord.dataset.text._vocab import Vocab
from mindrecord.pipeline.operators import Operator

_MARKERS = r"\[(?:CLS|SEP|UNK|PAD|MASK)\]"
_ASCII_SIGNS = r"!-/:-@\[-`{-~"
_IDEOGRAPHS = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf"
    "\U0002f800-\U0002fa1f"
)


class NormalizeForm(IntEnum):
    """Unicode's normal forms."""

    NONE = 0
    NFC = 1
    NFKC = 2
    NFD = 3
    NFKD = 4


class BertTokenizer(Operator):
    """Cut a text at spaces, punctuation and ideographs, and then as ``WordpieceTokenizer`` does.

    Args:
        lower_case: Also drops accents, and takes the place of ``normalization_form``.
        keep_whitespace: Makes a word of each run of spaces.
        preserve_unused_token: Keeps ``[CLS]``, ``[unused1]`` and the like whole.
        with_offsets: Those count in the text after it was lowered or normalized.
    """

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        self._pieces = WordpieceTokenizer(
            vocab, suffix_indicator, max_bytes_per_token, unknown_token, with_offsets
        )
        self.vocab, self.with_offsets = vocab, with_offsets
        self.lower_case = check.flag("lower_case", lower_case)
        self.keep_whitespace = check.flag("keep_whitespace", keep_whitespace)
        self.normalization_form = check.instance(
            "normalization_form", normalization_form, NormalizeForm
        )
        self.preserve_unused_token = check.flag("preserve_unused_token", preserve_unused_token)

    def __call__(self, value: Any) -> Tokens:
        text = _pattern_of("Cc", "Cf").sub(" ", self._normalized(strings(self, value, (0,)).item()))
        words, starts, start = [], [], 0
        for word in _words(self.preserve_unused_token).findall(text):
            if self.keep_whitespace or not word.isspace():
                words.append(word)
                starts.append(start)
            start += len(word.encode())
        return self._pieces(words or [""], starts or [0])

    def _normalized(self, text: str) -> str:
        if self.lower_case:
            # Splitting puts the markers at the odd places.
            parts = re.split(f"({_MARKERS})", text) if self.preserve_unused_token else [text]
            parts[::2] = map(_folded, parts[::2])
            return _pattern_of("Mn").sub("", unicodedata.normalize("NFD", "".join(parts)))
        if self.normalization_form is NormalizeForm.NONE:
            return text
        form = cast(Literal["NFC", "NFKC", "NFD", "NFKD"], self.normalization_form.name)
        return unicodedata.normalize(form, text)


def _folded(text: str) -> str:
    """Unicode's folding for matching, which also drops the characters that only format."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", _pattern_of("Cf").sub("", folded))


@cache
def _words(keeps_markers: bool) -> re.Pattern[str]:
    """Its matches cover a whole text."""
    alone = _ASCII_SIGNS + _IDEOGRAPHS + _characters("Pc", "Pd", "Pe", "Pf", "Pi", "Po", "Ps")
    markers = rf"{_MARKERS}|\[unused\d+\]|" if keeps_markers else ""
    return re.compile(rf"{markers}\s+|[{alone}]|[^\s{alone}]+")


@cache
def _pattern_of(*categories: str) -> re.Pattern[str]:
    return re.compile(f"[{_characters(*categories)}]")


def _characters(*categories: str) -> str:
    """All of these Unicode categories, for a class in a pattern. ``re`` has no names for them."""
    everything = map(chr, range(sys.maxunicode + 1))
    return re.escape("".join(c for c in everything if unicodedata.category(c) in categories))
