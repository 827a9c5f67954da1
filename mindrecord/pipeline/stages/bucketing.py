"""``bucket_batch_by_length``."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from mindrecord import _arguments as check
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array
from mindrecord.format.schema import check_columns
from mindrecord.pipeline.calls import failure
from mindrecord.pipeline.chunks import Chunk, Row
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import IN_PARENT, Pieces, Span, Task
from mindrecord.pipeline.stage import Pass, Stage
from mindrecord.pipeline.stages.batching import Padding, as_one_batch
from mindrecord.pipeline.timing import each_charged_to


class Bucketed(Stage):
    needs_values = True

    def __init__(
        self,
        source: Stage,
        names: tuple[str, ...],
        boundaries: Sequence[int],
        sizes: Sequence[int],
        length: Callable[..., int] | None,
        padding: Padding,
        to_boundary: bool,
        drop_remainder: bool,
    ) -> None:
        super().__init__(source)
        check_columns(names, source.names)
        self._boundaries = [check.integer("A bucket boundary", at, 1) for at in boundaries]
        self._sizes = [check.integer("A bucket's batch size", size, 1) for size in sizes]
        if not self._boundaries or self._boundaries != sorted(set(self._boundaries)):
            raise UsageError(f"bucket_boundaries must rise strictly, unlike {list(boundaries)}.")
        if len(self._sizes) != len(self._boundaries) + 1:
            raise UsageError("bucket_batch_sizes needs one more item than bucket_boundaries.")
        if length is None and len(names) > 1:
            raise UsageError("Several column_names need an element_length_function.")
        self._from, self._length, self._padding = names, length or _first_axis, padding
        self._to_boundary = check.flag("pad_to_bucket_boundary", to_boundary)
        self._drop = check.flag("drop_remainder", drop_remainder)

    def describe(self) -> Description:
        return describe(
            "buckets",
            inputs=self._from,
            boundaries=list(self._boundaries),
            sizes=list(self._sizes),
            padding=self._padding.columns,
            to_boundary=self._to_boundary,
            drop_remainder=self._drop,
        )

    def spans(self, current: Pass) -> Iterable[Span]:
        return each_charged_to(id(self), self._batches(current))

    def _batches(self, current: Pass) -> Iterable[Span]:
        buckets: list[list[Row]] = [[] for _ in self._sizes]
        for chunk in current.executor.chunks(self.inputs[0].spans(current.in_groups(1))):
            rows = zip(chunk.to_rows(self.names), chunk.cells(self._from), chunk.rows, strict=True)
            for row, values, row_number in rows:
                number = self._bucket_of(values, row_number)
                buckets[number].append(row)
                if len(buckets[number]) == self._sizes[number]:
                    yield self._span(number, buckets[number])
                    buckets[number] = []
        for number, rest in enumerate(buckets):
            if rest and not self._drop:
                yield self._span(number, rest)

    def _bucket_of(self, values: Sequence[Any], row: int) -> int:
        try:
            length = int(self._length(*values))
        except Exception as error:
            raise failure(self._length, row, error) from error
        number = bisect_right(self._boundaries, length)
        if self._to_boundary and number == len(self._boundaries):
            raise DataError(f"Row {row} has the length {length}, with no boundary to be padded to.")
        return number

    def _span(self, number: int, rows: list[Row]) -> Span:
        return Span(1, lambda _: Task(partial(self._batch, number, rows), (), IN_PARENT))

    def _batch(self, number: int, rows: list[Row]) -> Pieces:
        chunk = Chunk.of_rows(rows, self.names)
        size = self._boundaries[number] - 1 if self._to_boundary else None
        yield as_one_batch(chunk, self._padding(chunk.columns, size))


def _first_axis(cell: Array) -> int:
    return len(cell) if cell.ndim else 0
