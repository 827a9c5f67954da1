"""Tokenizers that need no model beyond a vocabulary."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.text._strings import strings, to_str
from mindrecord.dataset.text._vocab import Vocab
from mindrecord.dataset.transforms._values import as_array
from mindrecord.errors import DataError
from mindrecord.format.batch import Array
from mindrecord.pipeline.operators import Operator

#: The tokens or, with offsets, the tokens, their starts and their ends.
Tokens = Array | tuple[Array, Array, Array]


class PythonTokenizer(Operator):
    """Call ``tokenizer`` on each string. A 1-D input gives a row of tokens for each."""

    _has_users_code = True

    def __init__(self, tokenizer: Callable[[str], Sequence[str]]) -> None:
        self.tokenizer = check.function("tokenizer", tokenizer)

    def __call__(self, value: Any) -> Array:
        array = as_array(value)
        text = strings(self, to_str(array) if array.dtype.kind == "S" else array, (0, 1)).tolist()
        if isinstance(text, str):
            tokens = np.array(self.tokenizer(text))
        else:
            rows = [self.tokenizer(item) for item in text]
            if len({np.shape(row) for row in rows}) > 1:
                raise DataError("The strings give unequal numbers of tokens. Tokenize, then batch.")
            tokens = np.array(rows)
        return tokens if tokens.size else tokens.astype("U1")


class UnicodeCharTokenizer(Operator):
    """Make a token of each code point."""

    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = check.instance("with_offsets", with_offsets, bool)

    def __call__(self, value: Any) -> Tokens:
        text = strings(self, value, (0,)).item()
        tokens = np.array([text]).view("U1")  # A NumPy string is already a row of code points.
        return (tokens, *offsets_of(text or [""])) if self.with_offsets else tokens


class WordpieceTokenizer(Operator):
    """Cut each word into the longest pieces that ``vocab`` has, from the left.

    A word that is too long or cannot be cut becomes ``unknown_token``, or stays if that is ``""``.
    Offsets count from each word's start, which a second input column may give.
    """

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        self.vocab = check.instance("vocab", vocab, Vocab)
        self.suffix_indicator = check.instance("suffix_indicator", suffix_indicator, str)
        self.max_bytes_per_token = check.integer("max_bytes_per_token", max_bytes_per_token)
        self.unknown_token = check.instance("unknown_token", unknown_token, str)
        self.with_offsets = check.instance("with_offsets", with_offsets, bool)

    def __call__(self, value: Any, word_starts: Any = None, word_ends: Any = None) -> Tokens:
        words = strings(self, value, (0, 1)).ravel().tolist()
        cuts = list(map(self._cut, words))
        tokens: list[str] = []
        for word, pieces in zip(words, cuts, strict=True):
            tokens += [self.unknown_token or word] if pieces is None else pieces
        array = np.array(tokens or [""])
        if not self.with_offsets:
            return array
        bases = [0] * len(words) if word_starts is None else np.ravel(word_starts).tolist()
        if len(bases) != len(words):
            raise DataError(f"There are {len(words)} words, but {len(bases)} offsets.")
        starts, ends = [], []
        for word, pieces, base in zip(words, cuts, bases, strict=True):
            for index, piece in enumerate([word] if pieces is None else pieces):
                starts.append(base)
                base += len(
                    (piece.removeprefix(self.suffix_indicator) if index else piece).encode()
                )
                ends.append(base)
        return array, np.array(starts or [0], np.uint32), np.array(ends or [0], np.uint32)

    def _cut(self, word: str) -> list[str] | None:
        if len(word.encode()) > self.max_bytes_per_token:
            return None
        known, pieces, prefix = self.vocab._ids, [], ""
        while word:
            piece = prefix + word
            while piece not in known:
                if len(piece) == len(prefix) + 1:
                    return None
                piece = piece[:-1]
            pieces.append(piece)
            word, prefix = word[len(piece) - len(prefix) :], self.suffix_indicator
        return pieces


def offsets_of(tokens: Sequence[str]) -> tuple[Array, Array]:
    """The starts and ends of tokens that follow each other without gaps."""
    edges = np.array([0, *accumulate(map(len, map(str.encode, tokens)))], np.uint32)
    return edges[:-1], edges[1:].copy()
