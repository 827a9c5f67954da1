"""``concat`` and ``zip``: stages with several inputs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from operator import or_

from mindrecord import _arguments as check
from mindrecord.errors import UsageError, warn
from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key, scramble
from mindrecord.pipeline.chunks import Chunk, Cursor
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Pieces, Span, Task
from mindrecord.pipeline.stage import Classes, Pass, Stage


class Concat(Stage):
    is_traceable = ignores_order = True

    def __init__(self, *sources: Stage) -> None:
        # Flat, so that a sum of many datasets does not nest as deep.
        parts = (source.inputs if isinstance(source, Concat) else [source] for source in sources)
        super().__init__(*chain.from_iterable(parts))
        check_alike("concat", sources)
        check_classes("concat", self.inputs)

    @property
    def classes(self) -> Classes:
        return common_classes(self.inputs)

    @property
    def same_values_each_epoch(self) -> bool:
        return self._inputs_repeat

    def describe(self) -> Description:
        return describe("concat", inputs=len(self.inputs))

    def size(self, current: Pass) -> int:
        return sum(source.size(current.for_input(n)) for n, source in enumerate(self.inputs))

    def spans(self, current: Pass) -> Iterable[Span]:
        for number, source in enumerate(self.inputs):
            for span in source.spans(current.for_input(number)):
                yield drawing_apart(span, number)


class Zip(Stage):
    """Ends with the shortest input."""

    def __init__(self, *sources: Stage) -> None:
        super().__init__(*sources)
        self._names = check.names("zip", [name for source in sources for name in source.names])

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def endless(self) -> bool:
        return all(source.endless for source in self.inputs)

    def describe(self) -> Description:
        return describe("zip", inputs=len(self.inputs))

    def spans(self, current: Pass) -> Iterable[Span]:
        streams = [
            (span for span in source.spans(current.for_input(number)) if span.count)
            for number, source in enumerate(self.inputs)
        ]
        heads: list[Span | None] = [None] * len(streams)
        used = [0] * len(streams)
        while True:
            for number, head in enumerate(heads):
                if head is None or used[number] == head.count:
                    heads[number], used[number] = next(streams[number], None), 0
            present = [(head, at) for head, at in zip(heads, used, strict=True) if head]
            if len(present) < len(streams):
                return
            count = min(head.count - at for head, at in present)
            sides = [head.part(at, at + count) for head, at in present]
            yield Span(count, partial(_plan_sides, sides))
            used = [at + count for at in used]


def check_alike(verb: str, sources: Sequence[Stage]) -> None:
    """Refuse inputs whose rows cannot stand in one dataset."""
    names = sources[0].names
    for source in sources:
        if set(source.names) != set(names):
            raise UsageError(f"Cannot {verb} columns {names} and {source.names}.")
    tokenizers = {each.digest: each.name for source in sources if (each := source.tokenizer)}
    if len(tokenizers) > 1:
        one, other, *_ = (f"{name} ({digest})" for digest, name in tokenizers.items())
        raise UsageError(
            f"Cannot {verb} datasets that different tokenizers made: {one} and {other}. The same "
            "id would mean different tokens."
        )


def check_classes(verb: str, sources: Sequence[Stage]) -> None:
    """Warn if a label would stand for different classes."""
    every = [source.classes_by_column for source in sources]
    is_single = all(len(own) <= 1 for own in every)  # Then one may well have been renamed.
    by_column = defaultdict(list)
    for column, classes in chain.from_iterable(own.items() for own in every):
        by_column["" if is_single else f" of {column!r}"].append(classes)
    for column, lists in by_column.items():
        longest = max(lists, key=len)
        others = (own for own in lists if own != longest)
        if clash := next(filter(None, (_disagreement(longest, own) for own in others)), None):
            warn(
                f"The datasets to {verb} disagree on the classes{column}: {clash}. Their labels "
                "are left as they are. `mindrecord merge` matches classes by name."
            )


def common_classes(sources: Sequence[Stage]) -> Classes:
    """The first's, or a longer list that starts with them, as a split has after an append."""
    first = list(sources[0].classes)
    longer = (own for source in sources if (own := list(source.classes))[: len(first)] == first)
    return max(longer, key=len) if first else ()


def _disagreement(one: Classes, two: Classes) -> str | None:
    names, numbers = {number: name for name, number in one}, dict(one)
    for name, number in two:
        if number in names and names[number] != name:
            return f"{number} is {names[number]!r} in one, and {name!r} in another"
        if number not in names and name in numbers:
            return f"{name!r} is {numbers[name]} in one, and {number} in another"
    return None


def drawing_apart(span: Span, number: int) -> Span:
    """Give the rows of a later lap or input places of their own, and so their own random draws."""
    work = partial(map, partial(_with_other_places, derive_key(number)))
    return span.then(work, takes_deferred=True) if number else span


def _with_other_places(key: int, chunk: Chunk) -> Chunk:
    return replace(chunk, places=scramble(chunk.places, key))


def _plan_sides(sides: list[Span], positions: Ints) -> Task:
    return Task(_side_by_side, tuple(side.plan(positions) for side in sides))


def _side_by_side(*sides: Pieces) -> Pieces:
    cursors = list(map(Cursor, sides))
    while count := min(cursor.fill() for cursor in cursors):
        chunks = [cursor.take_held(count) for cursor in cursors]
        columns = {name: column for chunk in chunks for name, column in chunk.columns.items()}
        yield replace(chunks[0], columns=columns, extra=reduce(or_, (c.extra for c in chunks)))
