"""One face for ``sentencepiece``, and for ``tokenizers`` before and from version 1.0."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mindrecord._extras import require
from mindrecord.converters.tokenizer_files import TokenizerFile
from mindrecord.converters.tokenizer_json import TokenizerJson
from mindrecord.errors import DataError, MissingExtraError
from mindrecord.format.batch import Array, Ints, lengths

_PARALLELISM = "TOKENIZERS_PARALLELISM"
_CACHED_WORDS = 2**17  # Before 1.0, it keeps only the first 10,000 that it sees.


class Encoded(NamedTuple):
    #: The int32 ids of all texts, joined.
    ids: Array
    #: How many of them each text has.
    counts: Ints

    @classmethod
    def of(cls, rows: list[list[int]]) -> "Encoded":
        counts = lengths(rows)
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, counts.sum()), counts)


class Tokenizer(ABC):
    """Threads may share it. It neither cuts nor pads, and a text always gives the same ids."""

    vocabulary: dict[str, int]
    special_tokens: list[str]
    #: The id that stands for text which the vocabulary cannot write.
    unknown_id: int | None
    #: Bytes of UTF-8 that it leaves out, with no id in their place.
    dropped_bytes = b""

    @abstractmethod
    def encode(self, texts: list[str], template: bool) -> Encoded:
        """With ``template``, each text gets the tokens that the tokenizer puts around one."""

    def without_own_threads(self) -> AbstractContextManager[None]:
        """While this lasts, ``encode`` runs on the calling thread alone."""
        return nullcontext()


def load_tokenizer(file: TokenizerFile, parse_special: bool) -> Tokenizer:
    """With ``parse_special``, text that spells a special token becomes that token."""
    try:
        if not re.match(rb'\s*\{\s*["}]', file.content):
            return _SentencePiece(file.content, parse_special)
        is_compiled = hasattr(require("tokenizers", "text").Tokenizer, "compile")
        return (_Tokenizers1 if is_compiled else _Tokenizers0)(file.content, parse_special)
    except MissingExtraError:
        raise
    except Exception as error:  # `tokenizers` raises this very class.
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(". ")
        raise DataError(
            f"Cannot load {file.name} as a tokenizer.json or a SentencePiece model: {cause}."
        ) from error


class _Tokenizers(Tokenizer):
    def __init__(self, content: bytes, parse_special: bool) -> None:
        document = TokenizerJson(content)
        self.special_tokens = document.special_tokens()
        self.unknown_id = document.unknown_id()
        self.dropped_bytes = document.dropped_bytes()
        if not parse_special:
            document.mask_special_tokens()
        self._library = require("tokenizers", "text")
        self._tokenizer = self._load(document, parse_special)
        self.vocabulary = document.unmasked(self._tokenizer.get_vocab())

    @abstractmethod
    def _load(self, document: TokenizerJson, parse_special: bool) -> Any:
        """The library's object that encodes."""


class _Tokenizers0(_Tokenizers):
    def _load(self, document: TokenizerJson, parse_special: bool) -> Any:
        if document.version != "1.0":
            raise ValueError(f"its format, {document.version}, needs tokenizers 1.0 or later")
        tokenizer = self._library.Tokenizer.from_str(document.text())
        tokenizer.encode_special_tokens = not parse_special
        if resize_cache := getattr(tokenizer.model, "_resize_cache", None):
            resize_cache(_CACHED_WORDS)
        return tokenizer

    def encode(self, texts: list[str], template: bool) -> Encoded:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=template)
        return Encoded.of([encoding.ids for encoding in encodings])

    @contextmanager
    def without_own_threads(self) -> Iterator[None]:
        # Once its pool has run, a forked child that encodes may wait for it for ever.
        before, os.environ[_PARALLELISM] = os.environ.get(_PARALLELISM), "false"
        try:
            yield
        finally:
            if before is None:
                os.environ.pop(_PARALLELISM, None)
            else:
                os.environ[_PARALLELISM] = before


class _Tokenizers1(_Tokenizers):
    def _load(self, document: TokenizerJson, parse_special: bool) -> Any:
        self._parse_special = parse_special
        return self._library.Tokenizer.from_str(document.text()).compile()

    def encode(self, texts: list[str], template: bool) -> Encoded:
        encodings = self._tokenizer.encode_batch(
            texts, add_special_tokens=template, encode_special_tokens=not self._parse_special
        )
        rows = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
        return Encoded(np.concatenate(rows, dtype=np.int32), lengths(rows))

    @contextmanager
    def without_own_threads(self) -> Iterator[None]:
        # Once its pool has run, a forked child encodes on one thread only.
        before = self._library.get_max_threads()
        self._library.set_max_threads(1)
        try:
            yield
        finally:
            self._library.set_max_threads(before)


class _SentencePiece(Tokenizer):
    """A model has no template, and never finds its special tokens in text by itself."""

    def __init__(self, content: bytes, parse_special: bool) -> None:
        self._model = model = require("sentencepiece", "text").SentencePieceProcessor()
        try:
            model.load_from_serialized_proto(content)
        except (RuntimeError, ValueError, OSError):
            raise ValueError("it is neither") from None
        ids = list(range(model.get_piece_size()))
        self.vocabulary = dict(zip(model.id_to_piece(ids), ids, strict=True))
        self.unknown_id = model.unk_id()
        self.special_tokens = [
            token
            for token, number in self.vocabulary.items()
            if model.is_control(number) or number == self.unknown_id
        ]
        spellings = "|".join(map(re.escape, sorted(self.special_tokens, key=len, reverse=True)))
        self._special = re.compile(f"({spellings})") if parse_special else None

    def encode(self, texts: list[str], template: bool) -> Encoded:
        if self._special:
            return Encoded.of([self._joined(self._special.split(text)) for text in texts])
        return Encoded.of(self._model.encode(texts, num_threads=1))

    def _joined(self, parts: list[str]) -> list[int]:
        """``parts`` are text and special tokens in turn."""
        ids: list[int] = []
        for number, part in enumerate(parts):
            ids += [self.vocabulary[part]] if number % 2 else self._model.encode(part)
        return ids
