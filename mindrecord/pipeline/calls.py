"""Calls a function on each row of a chunk: with the row's own random numbers, and naming the row
if it fails.
"""

import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Budget
from mindrecord.format.permutation import derive_key
from mindrecord.pipeline.chunks import PIECE_BYTES, Chunk
from mindrecord.pipeline.collecting import Collector
from mindrecord.pipeline.context import Cancelled, running
from mindrecord.pipeline.descriptions import name_of
from mindrecord.pipeline.draws import counting

PIECE = Budget(PIECE_BYTES)


@dataclass(frozen=True)
class RowFunction:
    #: Takes a row's arguments, and gives a value for each output column.
    call: Callable[..., Sequence[Any]]
    #: What an error names.
    origin: object
    #: Stands for the pass and the function. With a row's place, it decides the row's draws.
    key: tuple[int, ...]
    #: Called if the function turns out to use a random operator.
    on_draw: Callable[[], None]
    #: Its number among the operations of the pipeline's maps, if it is one of them.
    number: tuple[int, ...] = ()
    #: Whether it might use the global random generators.
    is_users: bool = True
    #: Whether it might keep the arrays that it returns.
    copies: bool = True
    #: What an error says before the row's number.
    place: str = "row"

    def over(
        self, chunk: Chunk, arguments: Iterable[Sequence[Any]], budget: Budget = PIECE
    ) -> Iterator[tuple[Chunk, list[Array]]]:
        """Pieces of ``chunk``, each with the columns that were made of it."""
        rows = zip(chunk.places.tolist(), arguments, strict=True)
        start = 0
        while start < len(chunk):
            made = Collector(len(chunk) - start, budget, copy=self.copies)
            error = self._collect(rows, made)
            if made.count:
                yield chunk[start : start + made.count], made.columns()
            start += made.count
            if error is not None:
                raise failure(self.origin, chunk.rows[start], error, self.place) from error

    def _collect(
        self, rows: Iterator[tuple[int, Sequence[Any]]], made: Collector
    ) -> Exception | None:
        context, call, fault = running.context, self.call, None
        seeds = context.owns_process and self.is_users
        with counting((*self.key, *self.number)) as counter:
            try:
                for place, values in rows:
                    if context.is_cancelled:
                        raise Cancelled
                    counter.place, counter.used = place, 0
                    if seeds:
                        _seed_global_generators(*self.key, place, *self.number)
                    made.add(call(*values))
                    if made.is_full:
                        break
            except Exception as error:
                fault = error
        if counter.has_drawn:
            self.on_draw()
        return fault


def failure(function: object, row: int, error: Exception, place: str = "row") -> DataError:
    """To be raised from ``error``, whose traceback then shows too."""
    cause = f"{type(error).__name__}: {error}"
    return DataError(f"{name_of(function)} failed on {place} {row}: {cause}")


def _seed_global_generators(*parts: int) -> None:
    """Forked workers would all repeat their parent's random numbers, and in every epoch."""
    key = derive_key(*parts)
    random.seed(key)
    np.random.seed(key % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key % 2**63)
