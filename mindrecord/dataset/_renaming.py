"""Stages that choose, rename or add columns without reading a value."""

from collections.abc import Iterable, Mapping

from mindrecord.dataset._run import Pass
from mindrecord.dataset._spans import Chunk, Span
from mindrecord.dataset._stage import RowWise, Stage
from mindrecord.errors import UsageError


class Rearranged(RowWise):
    """Columns chosen, ordered and named anew: ``{new name: old name}``."""

    def __init__(self, source: Stage, verb: str, origins: Mapping[str, str]) -> None:
        super().__init__(source)
        self._verb, self._origins = verb, origins

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._origins)

    def describe(self) -> str:
        return f"{self._verb}({', '.join(self._origins)})"

    def spans(self, current: Pass) -> Iterable[Span]:
        return (span.then(self._rearrange) for span in self.inputs[0].spans(current))

    def _rearrange(self, chunk: Chunk) -> Chunk:
        return chunk.having({new: chunk.columns[old] for new, old in self._origins.items()})


class Marked(RowWise):
    """Adds a column that says which rows are extra."""

    def __init__(self, source: Stage, name: str) -> None:
        super().__init__(source)
        if name in source.names:
            raise UsageError(f"There is a column {name!r} already.")
        self._name = name

    @property
    def names(self) -> tuple[str, ...]:
        return *super().names, self._name

    def describe(self) -> str:
        return f"mark_padding({self._name})"

    def spans(self, current: Pass) -> Iterable[Span]:
        return (span.then(self._mark) for span in self.inputs[0].spans(current))

    def _mark(self, chunk: Chunk) -> Chunk:
        return chunk.having({**chunk.columns, self._name: chunk.extra.copy()})
