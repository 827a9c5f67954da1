"""Chinese word segmentation, with the dictionary and model files of cppjieba."""

import math
import re
from collections.abc import Mapping
from enum import IntEnum
from itertools import groupby
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.text._strings import FilePath, lines_of, strings
from mindrecord.dataset.text._tokenizers import Tokens, offsets_of
from mindrecord.errors import DataError, warn
from mindrecord.pipeline.operators import Operator

_SEPARATORS = re.compile("([ \t\n，。])")
_ASCII_WORDS = re.compile(r"([A-Za-z][A-Za-z0-9]*|[0-9][0-9.]*|[\x00-\x7f])")
_USER_ENTRY = re.compile(r"\s*(\S+)(?:\s+([0-9]+))?\s*")

_IMPOSSIBLE = -3.14e100  # The logarithm of 0, as the model files write it.
# A character begins a word, ends one, is in the middle of one, or is one by itself.
_STATES = _BEGIN, _END, _MIDDLE, _SINGLE = range(4)


class JiebaMode(IntEnum):
    """MP cuts by the dictionary, HMM by the model, and MIX by the model where MP finds no word."""

    MIX = 0
    MP = 1
    HMM = 2


class JiebaTokenizer(Operator):
    """Cut a sentence into words. Spaces and punctuation are tokens too."""

    def __init__(
        self,
        hmm_path: FilePath,
        mp_path: FilePath,
        mode: JiebaMode = JiebaMode.MIX,
        with_offsets: bool = False,
    ) -> None:
        self.mode = check.instance("mode", mode, JiebaMode)
        self.with_offsets = check.instance("with_offsets", with_offsets, bool)
        self._model = _Model(hmm_path)
        self._dictionary = _Dictionary(mp_path)

    def add_word(self, word: str, freq: int | None = None) -> None:
        """Add a word to this tokenizer. Without ``freq`` it is as likely as the median word."""
        count = 0 if freq is None else check.integer("freq", freq, 0, 2**32 - 1)
        self._dictionary.add(check.instance("word", word, str), count)

    def add_dict(self, user_dict: Mapping[str, int | None] | FilePath) -> None:
        """Add ``{word: freq}``, or a UTF-8 file whose lines are ``word`` or ``word freq``."""
        if isinstance(user_dict, Mapping):
            for word, freq in user_dict.items():
                self.add_word(word, freq)
            return
        skipped = []
        for number, line in enumerate(lines_of(user_dict), 1):
            if entry := _USER_ENTRY.fullmatch(line):
                self.add_word(entry[1], int(entry[2] or 0))
            elif line.strip():
                skipped.append(number)
        if skipped:
            warn(
                f"{user_dict}: skipped the lines that are neither 'word' nor 'word freq', "
                f"{len(skipped)} in all. The first is line {skipped[0]}."
            )

    def __call__(self, value: Any) -> Tokens:
        words: list[str] = []
        for piece in _SEPARATORS.split(strings(self, value, (0,)).item()):
            words += self._cut(piece) if len(piece) > 1 else piece
        tokens = np.array(words or [""])
        return (tokens, *offsets_of(words)) if self.with_offsets else tokens

    def _cut(self, text: str) -> list[str]:
        if self.mode == JiebaMode.HMM:
            return self._model.cut(text)
        if self.mode == JiebaMode.MP:
            return self._dictionary.cut(text)
        words: list[str] = []
        for length, group in groupby(self._dictionary.cut(text), len):
            run = list(group)
            words += self._model.cut("".join(run)) if length == 1 else run
        return words


class _Dictionary:
    """Words with the logarithms of their probabilities."""

    def __init__(self, path: FilePath) -> None:
        entries = []
        for number, line in enumerate(lines_of(path), 1):
            if fields := line.split():
                if len(fields) < 2 or not fields[1].isdecimal():
                    raise DataError(f"{path}, line {number}: expected 'word freq tag'.")
                entries.append((fields[0], int(fields[1])))
        counts = sorted(count for _, count in entries)
        if not any(counts):
            raise DataError(f"{path} has no words.")
        self._total = sum(counts)
        self._lowest, self._median = self._weight(counts[0]), self._weight(counts[len(counts) // 2])
        # The beginnings of words are keys too, with None, so that a search knows when to stop.
        self._weights: dict[str, float | None] = {}
        for word, count in entries:
            self._insert(word, self._weight(count))

    def add(self, word: str, count: int) -> None:
        self._insert(word, self._weight(count) if count else self._median)

    def _weight(self, count: int) -> float:
        return math.log(count / self._total) if count else _IMPOSSIBLE

    def _insert(self, word: str, weight: float) -> None:
        self._weights[word] = weight
        while (word := word[:-1]) and word not in self._weights:
            self._weights[word] = None

    def cut(self, text: str) -> list[str]:
        """The likeliest cut. On a tie the shorter word wins."""
        weights, size = self._weights, len(text)
        # For the text from each position on: its best score, and where its first word ends.
        scores, ends = [0.0] * (size + 1), list(range(1, size + 1))
        for start in reversed(range(size)):
            weight = weights.get(text[start])
            best = scores[start + 1] + (self._lowest if weight is None else weight)
            end = start + 2
            while end <= size and (word := text[start:end]) in weights:
                weight = weights[word]
                if weight is not None and (score := scores[end] + weight) > best:
                    best, ends[start] = score, end
                end += 1
            scores[start] = best
        words, start = [], 0
        while start < size:
            words.append(text[start : ends[start]])
            start = ends[start]
        return words


class _Model:
    """A hidden Markov model of where each character stands in its word."""

    def __init__(self, path: FilePath) -> None:
        rows = [row for line in lines_of(path) if (row := line.strip()) and row[0] != "#"]
        try:
            self._start, *moves = np.array([row.split() for row in rows[:5]], float).tolist()
            if len(rows) < 9 or len(self._start) != 4:
                raise ValueError("expected five rows of four numbers, and four of emissions")
            self._arrivals = list(zip(*moves, strict=True))
            self._emissions: dict[str, list[float]] = {}
            for state, row in enumerate(rows[5:9]):
                for entry in row.split(","):
                    character, weight = entry.split(":")
                    self._emissions.setdefault(character, [_IMPOSSIBLE] * 4)[state] = float(weight)
        except ValueError as error:
            raise DataError(f"{path} is not a Jieba HMM model: {error}.") from None

    def cut(self, text: str) -> list[str]:
        words: list[str] = []
        for piece in _ASCII_WORDS.split(text):
            if piece:
                words += [piece] if len(piece) == 1 or piece.isascii() else self._viterbi(piece)
        return words

    def _viterbi(self, text: str) -> list[str]:
        unseen = [_IMPOSSIBLE] * 4
        first, *others = (self._emissions.get(character, unseen) for character in text)
        scores = [self._start[state] + first[state] for state in _STATES]
        trail = []  # For each later character and state, the state before it.
        for emissions in others:
            before, scores, origins = scores, [], []
            for arrivals, emission in zip(self._arrivals, emissions, strict=True):
                best, origin = _IMPOSSIBLE, _END
                for state in _STATES:
                    if (score := before[state] + arrivals[state] + emission) > best:
                        best, origin = score, state
                scores.append(best)
                origins.append(origin)
            trail.append(origins)
        state = _END if scores[_END] >= scores[_SINGLE] else _SINGLE
        words, end = [], len(text)
        for position in range(len(text) - 1, 0, -1):
            state = trail[position - 1][state]
            if state in (_END, _SINGLE):
                words.append(text[position:end])
                end = position
        return [text[:end], *reversed(words)]
