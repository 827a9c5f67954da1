"""``filter`` and ``flat_map``: a user's function decides which rows there are."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.schema import check_columns
from mindrecord.pipeline.calls import RowFunction, failure
from mindrecord.pipeline.descriptions import Description, describe, name_of
from mindrecord.pipeline.executor.task import Pieces, Placement, Span
from mindrecord.pipeline.spans import ready
from mindrecord.pipeline.stage import Pass, Stage
from mindrecord.pipeline.stages.combining import drawing_apart
from mindrecord.pipeline.timing import each_charged_to


class Filter(Stage):
    needs_values = ignores_order = True

    def __init__(
        self,
        source: Stage,
        predicate: Callable[..., Any],
        inputs: tuple[str, ...] | None,
        workers: int | None,
    ) -> None:
        super().__init__(source)
        self._predicate, self._from = predicate, inputs or source.names
        check_columns(self._from, source.names)
        self.placement = Placement.for_users_code(workers, in_processes=False)

    @property
    def same_values_each_epoch(self) -> bool:
        return self._inputs_repeat and not self.draws

    def describe(self) -> Description:
        return describe("filter", function=name_of(self._predicate), inputs=self._from)

    def spans(self, current: Pass) -> Iterable[Span]:
        keep = partial(self._keep, self.call_key(current))
        rows = self.inputs[0].spans(current.in_groups(1))
        return map(ready, current.executor.chunks(span.then(keep, self.placement) for span in rows))

    def _keep(self, key: tuple[int, ...], pieces: Pieces) -> Pieces:
        def judge(*values: Any) -> tuple[bool]:
            return (bool(self._predicate(*values)),)

        function = RowFunction(judge, self._predicate, key, self.report_draws, copies=False)
        for piece in pieces:
            for part, (kept,) in function.over(piece, piece.cells(self._from)):
                yield part[np.flatnonzero(kept)]


class FlatMap(Stage):
    """The function gives a pipeline for each row, of which ``stage_of`` finds the last stage."""

    needs_values = ignores_order = True

    def __init__(
        self, source: Stage, function: Callable[..., Any], stage_of: Callable[[Any], Stage]
    ) -> None:
        super().__init__(source)
        self._function, self._stage_of = function, stage_of
        self._names: tuple[str, ...] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        if self._names is None:
            with self.new_executor(workers=1) as executor:
                first = next(self._pipelines(Pass(executor, seed=0, epoch=0)), None)
            self._names = first[1].names if first else ()
        return self._names

    def describe(self) -> Description:
        return describe("flat_map", function=name_of(self._function))

    def spans(self, current: Pass) -> Iterable[Span]:
        for place, stage in each_charged_to(id(self), self._pipelines(current)):
            if set(stage.names) != set(self.names):
                raise DataError(f"flat_map gave the columns {self.names} and then {stage.names}.")
            for span in stage.spans(current.for_input(place)):
                yield drawing_apart(span, place + 1)

    def _pipelines(self, current: Pass) -> Iterator[tuple[int, Stage]]:
        source = self.inputs[0]
        for chunk in current.executor.chunks(source.spans(current.in_groups(1))):
            rows = zip(chunk.places.tolist(), chunk.rows, chunk.cells(source.names), strict=True)
            for place, row, values in rows:
                try:
                    made = self._function(list(values))
                except Exception as error:
                    raise failure(self._function, row, error) from error
                yield place, self._stage_of(made)
