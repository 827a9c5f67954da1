"""Words and their ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mindrecord import _arguments as check
from mindrecord.dataset.text._strings import FilePath, cells_of, lines_of, strings
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array
from mindrecord.pipeline.operators import Operator


class Vocab:
    """Maps words to ids. Make one with a ``from_*`` method.

    ``special_tokens`` take the first ids, or with ``special_first=False`` the last.
    """

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Vocab:
        """Keep the given ids, which may have gaps or be shared."""
        vocab = cls()
        for word, id_ in check.instance("word_dict", word_dict, Mapping).items():
            check.instance("A word", word, str)
            vocab._ids[str(word)] = check.integer("An id", id_, 0, 2**31 - 1)
        return vocab

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """Number the words from 0."""
        words = check.sequence("word_list", word_list)
        specials = _specials(special_tokens)
        first = check.instance("special_first", special_first, bool)
        ids: dict[str, int] = {}
        for word in chain(specials, words) if first else chain(words, specials):
            if word in ids:
                cause = "a special token too" if word in words and word in specials else "repeated"
                raise UsageError(f"The word {word!r} is {cause}.")
            ids[word] = len(ids)
        return cls.from_dict(ids)

    @classmethod
    def from_file(
        cls,
        file_path: FilePath,
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """Take a word from each line, up to ``delimiter``, and at most ``vocab_size`` of them."""
        check.instance("delimiter", delimiter, str)
        limit = None if vocab_size is None else check.integer("vocab_size", vocab_size, 1)
        places = dict.fromkeys(_specials(special_tokens), "in special_tokens")
        words = []
        for number, line in enumerate(islice(lines_of(file_path), limit), 1):
            word = line.partition(delimiter)[0] if delimiter else line
            if word in places:
                raise DataError(f"{file_path}, line {number}: {word!r} is also {places[word]}.")
            places[word] = f"on line {number}"
            words.append(word)
        return cls.from_list(words, special_tokens, special_first)

    @classmethod
    def from_dataset(
        cls,
        dataset: Any,
        columns: str | Sequence[str] | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """Number the words by falling count, and then by code point.

        Those with a count within ``freq_range``, ends included, are kept, and ``top_k`` of them.
        """
        least, most = (None, None) if freq_range is None else freq_range
        least = 0 if least is None else check.integer("freq_range", least, 0, 2**63)
        most = 2**63 if most is None else check.integer("freq_range's end", most, least, 2**63)
        limit = None if top_k is None else check.integer("top_k", top_k, 1)
        specials = _specials(special_tokens)
        counts = Counter(chain.from_iterable(cells_of(dataset, columns)))
        words = [word for word, count in counts.items() if least <= count <= most]
        words.sort(key=lambda word: (-counts[word], word))
        if clash := next((word for word in words if word in specials), None):
            raise DataError(f"The special token {clash!r} is a word of the dataset too.")
        return cls.from_list(words[:limit], specials, special_first)

    def vocab(self) -> dict[str, int]:
        """The id of each word, as a dict."""
        return dict(self._ids)

    def tokens_to_ids(self, tokens: str | Sequence[str] | Array) -> int | list[int]:
        """The id of each word, or -1 if unknown. One word, even in a list, gives a bare id."""
        ids = [self._ids.get(check.instance("A word", word, str), -1) for word in _listed(tokens)]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: int | Sequence[int] | Array) -> str | list[str]:
        """The word of each id, or ``""`` if unknown. One id, even in a list, gives a bare word."""
        words = [self._words.get(check.integer("An id", id_), "") for id_ in _listed(ids)]
        return words[0] if len(words) == 1 else words

    @cached_property
    def _words(self) -> dict[int, str]:
        return {id_: word for word, id_ in self._ids.items()}


class Lookup(Operator):
    """Replace each word with its id, or if it has none with that of ``unknown_token``."""

    def __init__(
        self, vocab: Vocab, unknown_token: str | None = None, data_type: DTypeLike = np.int32
    ) -> None:
        self.vocab = check.instance("vocab", vocab, Vocab)
        if isinstance(unknown_token, dict) and not unknown_token:  # The default in some manuals.
            unknown_token = None
        self.unknown_token = check.instance("unknown_token", unknown_token, str, type(None))
        self.data_type = check.element_type("data_type", data_type, "biuf")

    def __call__(self, value: Any) -> Array:
        array, known = strings(self, value), self.vocab._ids
        if self.unknown_token is not None and self.unknown_token not in known:
            raise DataError(f"The unknown_token {self.unknown_token!r} is not in the vocabulary.")
        fallback = -1 if self.unknown_token is None else known[self.unknown_token]
        words = array.ravel().tolist()
        ids = list(map(known.get, words, repeat(fallback)))
        if fallback < 0 and fallback in ids:
            word = words[ids.index(fallback)]
            raise DataError(f"{word!r} is not in the vocabulary. Give Lookup an unknown_token.")
        return np.array(ids, np.int64).astype(self.data_type).reshape(array.shape)


def _specials(special_tokens: Sequence[str] | None) -> Sequence[str]:
    return [] if special_tokens is None else check.sequence("special_tokens", special_tokens)


def _listed(value: Any) -> Sequence[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return value if isinstance(value, list | tuple) else [value]
