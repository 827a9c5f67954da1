"""Stages that choose, rename or add columns without reading a value."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from mindrecord import _arguments as check
from mindrecord.errors import UsageError
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Span
from mindrecord.pipeline.spans import changed
from mindrecord.pipeline.stage import Pass, RowWise, Stage


class Rearranged(RowWise):
    """Columns chosen, ordered and named anew: ``{new name: old name}``."""

    is_traceable = True

    def __init__(self, source: Stage, verb: str, origins: Mapping[str, str]) -> None:
        super().__init__(source)
        self._verb, self._origins = verb, origins

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._origins)

    def describe(self) -> Description:
        return describe(self._verb, columns=self.names)

    def spans(self, current: Pass) -> Iterable[Span]:
        source, work = self.inputs[0], partial(map, partial(_rearranged, self._origins))
        # A column that is dropped must still be computed, as that may fail.
        keeps_all = set(source.names) == set(self._origins.values())
        return (span.then(work, takes_deferred=keeps_all) for span in source.spans(current))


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

    def describe(self) -> Description:
        return describe("mark_padding", column=self._name)

    def spans(self, current: Pass) -> Iterable[Span]:
        mark = partial(_marked, self._name)
        return (changed(span, mark) for span in self.inputs[0].spans(current))


def replaced_names(
    names: Sequence[str], inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[str, ...]:
    """Outputs take their inputs' places or, if they are more or fewer, come first."""
    if len(inputs) == len(outputs):
        new = dict(zip(inputs, outputs, strict=True))
        return check.names("output_columns", [new.get(name, name) for name in names])
    return check.names("output_columns", [*outputs, *(n for n in names if n not in inputs)])


def _rearranged(origins: Mapping[str, str], chunk: Chunk) -> Chunk:
    return chunk.having({new: chunk.columns[old] for new, old in origins.items()})


def _marked(name: str, chunk: Chunk) -> Chunk:
    return chunk.having({**chunk.columns, name: chunk.extra.copy()})
