"""SentencePiece models, trained and run by the ``sentencepiece`` package."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord._extras import require
from mindrecord.dataset.text._strings import FilePath, cells_of, lines_of, strings
from mindrecord.errors import DataError, UsageError, warn
from mindrecord.format.batch import Array
from mindrecord.pipeline.operators import Operator


class SentencePieceModel(IntEnum):
    """The kinds of model that ``SentencePieceVocab`` can train."""

    UNIGRAM = 0
    BPE = 1
    CHAR = 2
    WORD = 3


class SPieceTokenizerOutType(IntEnum):
    """Whether ``SentencePieceTokenizer`` gives pieces of text or their ids."""

    STRING = 0
    INT = 1


class SPieceTokenizerLoadType(IntEnum):
    """MindSpore's names for where a SentencePiece model comes from: a file or a vocabulary."""

    FILE = 0
    MODEL = 1


class SentencePieceVocab:
    """A trained model. ``params`` are further options of the SentencePiece trainer."""

    def __init__(self) -> None:
        self._model = b""

    @classmethod
    def from_file(
        cls,
        file_path: Sequence[FilePath],
        vocab_size: int,
        character_coverage: float,
        model_type: SentencePieceModel,
        params: Mapping[str, Any],
    ) -> SentencePieceVocab:
        """Train on a list of UTF-8 files, with a sentence on each line."""
        sentences = chain.from_iterable(map(lines_of, check.sequence("file_path", file_path)))
        return cls._train(sentences, vocab_size, character_coverage, model_type, params)

    @classmethod
    def from_dataset(
        cls,
        dataset: Any,
        col_names: Sequence[str],
        vocab_size: int,
        character_coverage: float,
        model_type: SentencePieceModel,
        params: Mapping[str, Any],
    ) -> SentencePieceVocab:
        """Train on the strings in a dataset's columns."""
        sentences = chain.from_iterable(cells_of(dataset, col_names))
        return cls._train(sentences, vocab_size, character_coverage, model_type, params)

    @classmethod
    def save_model(cls, vocab: SentencePieceVocab, path: FilePath, filename: str) -> None:
        """Write a standard model file in the folder ``path``."""
        model = check.instance("vocab", vocab, SentencePieceVocab)._model
        Path(path, filename).write_bytes(model)

    @classmethod
    def _train(
        cls,
        sentences: Iterator[str],
        vocab_size: int,
        character_coverage: float,
        model_type: SentencePieceModel,
        params: Mapping[str, Any],
    ) -> SentencePieceVocab:
        named = {
            "vocab_size": check.integer("vocab_size", vocab_size, 1),
            "character_coverage": check.number("character_coverage", character_coverage, 0, 1),
            "model_type": check.instance("model_type", model_type, SentencePieceModel).name.lower(),
        }
        options = {"minloglevel": 2, **check.instance("params", params, Mapping)}
        for key in ("input", "model_prefix", *named):
            if options.pop(key, None) is not None:
                warn(f"params[{key!r}] has no effect: use the arguments, and save_model.")
        model, vocab = io.BytesIO(), cls()
        trainer = require("sentencepiece", "text").SentencePieceTrainer
        faults: list[BaseException] = []

        def until_a_fault() -> Iterator[str]:
            # SentencePiece 0.2.0 takes an error for the end, and trains on the rest in silence.
            try:
                yield from sentences
            except (Exception, KeyboardInterrupt) as error:
                faults.append(error)

        try:
            trainer.train(sentence_iterator=until_a_fault(), model_writer=model, **named, **options)
        except (OSError, RuntimeError) as error:
            faults.append(error)
        if faults and isinstance(faults[0], KeyboardInterrupt):
            raise faults[0]
        if faults:
            raise DataError(f"SentencePiece could not train: {faults[0]}") from faults[0]
        vocab._model = model.getvalue()
        return vocab


class SentencePieceTokenizer(Operator):
    """Cut text into pieces or their int32 ids. ``mode`` is a vocabulary or a model file."""

    def __init__(
        self, mode: SentencePieceVocab | FilePath, out_type: SPieceTokenizerOutType
    ) -> None:
        self.out_type = check.instance("out_type", out_type, SPieceTokenizerOutType)
        self._processor = require("sentencepiece", "text").SentencePieceProcessor()
        try:
            model = mode._model if isinstance(mode, SentencePieceVocab) else Path(mode).read_bytes()
            self._processor.load_from_serialized_proto(model)
        except OSError as error:
            raise UsageError(f"Cannot read {mode}: {error.strerror}.") from None
        except RuntimeError:
            raise DataError(f"{mode} is not a SentencePiece model.") from None

    def __call__(self, value: Any) -> Array:
        as_ids = self.out_type == SPieceTokenizerOutType.INT
        pieces = []
        for sentence in strings(self, value, (0, 1)).ravel().tolist():
            pieces += self._processor.encode(sentence, out_type=int if as_ids else str)
        return np.array(pieces, np.int32 if as_ids else str)
