"""A step of a pipeline, as the other steps see it; and the pass that asks it for rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from mindrecord.errors import UsageError
from mindrecord.format.batch import Ints
from mindrecord.format.metadata import TokenizerRecord
from mindrecord.format.permutation import derive_key
from mindrecord.pipeline.chunks import PIECE_BYTES, Chunk
from mindrecord.pipeline.context import running
from mindrecord.pipeline.descriptions import Description, in_words
from mindrecord.pipeline.executor.executor import Executor
from mindrecord.pipeline.executor.task import ANYWHERE, Span
from mindrecord.pipeline.order import Order
from mindrecord.pipeline.spans import changed
from mindrecord.pipeline.timing import Stopwatch

#: Seeds from here up come by chance. Those that users set are below it.
CHANCE_SEEDS = 2**32
#: The rules of order that new epochs follow. Under version 1, ``shuffle(n)`` mixes fixed runs,
#: and the epochs of an endless ``repeat`` share laps.
ORDER_VERSION = 2
#: In a mark, the bit that says that a function has changed the row. The row's number is below it.
CHANGED = 2**44

#: Class names, each with its number. A name may occur twice. COCO's have a tuple instead, which
#: starts with an id, and ids may have gaps.
Classes = Sequence[tuple[str, int | tuple[int, ...]]]


class Progress(NamedTuple):
    """How far all ranks together have come: finished repeats, and source rows after those."""

    laps: int = 0
    rows: int = 0


START = Progress()


@dataclass(frozen=True)
class Pass:
    """What a stage needs to know in order to say which rows it gives."""

    executor: Executor
    seed: int
    epoch: int
    #: Sources leave out this much, as another set of ranks has delivered it.
    done: Progress = START
    order_version: int = ORDER_VERSION
    #: Tells apart the laps of an endless repeat from those of its other epochs.
    series: tuple[int, ...] = ()
    #: Tells apart the inputs of a zip or a concat, which may be the same pipeline.
    branch: int = 0
    #: Set by ``split`` and ``pack``: sources keep this one order in every epoch.
    pinned_key: int | None = None
    #: Set by ``split``: a generator gives the rows of its first run again, as it may well shuffle.
    replayed: bool = False
    #: Whether this is only a look at the first rows. A generator's next pass then goes on from it.
    probing: bool = False
    #: Set by a stage that needs all the rows, in any order: sources then spare the shuffle.
    unshuffled: bool = False
    #: Whether the results are kept for later epochs.
    cached: bool = False
    #: The rows go into batches of this size, which costs no copy if they come in whole batches.
    group: int = 1
    #: How much a source reads at once.
    read_bytes: int = PIECE_BYTES
    #: Whether sources should give 1-D arrays as ``Ragged``.
    flat: bool = False
    #: Set for a traced pass; see ``packing.lengths``. For a source, a column's name and a
    #: ``path``, it gives the mark of the first row.
    mark: Callable[["Stage", str, tuple[int, ...]], int] | None = None
    #: The input that it has taken at each stage that has several.
    path: tuple[int, ...] = ()
    #: By stage, the last order that it drew for this pass, and what that order follows from.
    orders: dict["Stage", tuple[object, Order]] = field(default_factory=dict)

    @property
    def order_key(self) -> int:
        """As in MindSpore, only a chosen seed shuffles the inputs of a zip alike."""
        if self.pinned_key is not None:
            return self.pinned_key
        branch = [self.branch] if self.seed >= CHANCE_SEEDS else []
        return derive_key(self.seed, self.epoch, *branch, *self.series)

    @property
    def draw_key(self) -> tuple[int, ...]:
        """With a row's place and an operator's number, it decides the operator's draws."""
        return self.seed, self.epoch, self.branch, *self.series

    def on(self, executor: Executor) -> "Pass":
        return replace(self, executor=executor)

    def for_input(self, number: int) -> "Pass":
        return replace(self, branch=derive_key(self.branch, number), path=(*self.path, number))

    def in_groups(self, group: int) -> "Pass":
        return replace(self, group=group)


class Stage(ABC):
    """What a stage does is fixed when it is made; only a new sampler or source changes one.

    It holds no epoch and no worker. What it remembers, such as a count, only saves work.
    """

    placement = ANYWHERE
    #: Whether a finished pass over it leaves its inputs unfinished.
    ends_early = False
    #: Whether it must see values in order to know which rows it gives.
    needs_values = False
    #: Whether it must make its rows in order, though it knows how many there are.
    works_in_order = False
    #: Whether it runs a random operator. For one inside a user's function, a call must show that.
    draws = False
    #: Whether it gives the same rows in whatever order its inputs' rows come.
    ignores_order = False
    #: Whether it can pass on the marks of a traced pass.
    is_traceable = False
    #: Whether it calls functions on the values.
    changes_values = False

    def __init__(self, *inputs: "Stage") -> None:
        self.inputs = inputs
        self._counted: tuple[object, int] | None = None

    @abstractmethod
    def spans(self, current: Pass) -> Iterable[Span]:
        """The rows of a pass. Only a stage that must see values may read any."""

    @abstractmethod
    def describe(self) -> Description:
        """What a checkpoint holds of this stage. Stored ones rely on the exact keys."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.inputs[0].names

    @property
    def label(self) -> str:
        """What ``profile`` calls it."""
        facts = self.describe()
        facts = facts.get("per_batch_map", facts)
        functions = ", ".join(facts.get("functions", [facts.get("function", "")]))
        return f"{facts['kind']}({functions})" if functions else str(facts["kind"])

    @property
    def classes(self) -> Classes:
        return self.inputs[0].classes if self.inputs else ()

    @property
    def classes_by_column(self) -> Mapping[str, Classes]:
        """``classes`` are those of the first. The columns go by their names in the source."""
        return self.inputs[0].classes_by_column if self.inputs else {}

    @property
    def tokenizer(self) -> TokenizerRecord | None:
        """The one that made its sources' tokens, if they say."""
        return next(filter(None, (stage.tokenizer for stage in self.inputs)), None)

    @property
    def endless(self) -> bool:
        return any(stage.endless for stage in self.inputs)

    @property
    def streams(self) -> bool:
        """Whether its rows can only be had in order."""
        return any(stage.needs_values or stage.works_in_order for stage in self.walk())

    @property
    def ranks(self) -> int:
        """How many ranks this stage deals its rows to."""
        return 1

    @property
    def gives_all_rows(self) -> bool:
        """Whether its rows are the same in every epoch, as far as the order decides that."""
        return self.ignores_order or not self.shuffled

    @property
    def shuffled(self) -> bool:
        return any(stage.shuffled for stage in self.inputs)

    @property
    def same_size_each_epoch(self) -> bool:
        if self.needs_values and (self.draws or not self._inputs_repeat):
            return False
        return all(stage.same_size_each_epoch for stage in self.inputs)

    @property
    def same_values_each_epoch(self) -> bool:
        """Whether every epoch holds the same values, in whatever order."""
        return not (self.shuffled or self.draws) and self._inputs_repeat

    @property
    def samplers(self) -> tuple[object, ...]:
        """All the samplers up to this stage, which ``use_sampler`` may replace."""
        return tuple(sampler for stage in self.inputs for sampler in stage.samplers)

    def size(self, current: Pass) -> int:
        """The number of rows in a pass. This way always works; arithmetic overrides it."""
        if self._counted is None or self._counted[0] != self._size_follows_from(current):
            size = sum(span.count for span in self.spans(current))
            self._counted = self._size_follows_from(current), size
        return self._counted[1]

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        """How far the source has come after each rank delivered so many rows, if that follows."""
        return None

    def identify(self, current: Pass, positions: Ints) -> tuple[Ints, Ints | None]:
        """Numbers that stay with the rows in every epoch; and their places, if those move."""
        if self.shuffled or not self.same_size_each_epoch:
            raise UsageError(
                f"A cache cannot follow {in_words(self.describe())} here, as its rows differ from "
                "epoch to epoch. Put the cache earlier."
            )
        return positions, None

    @property
    def identified_by(self) -> tuple[object, ...]:
        """The samplers that decide which row a number of ``identify`` stands for."""
        return self.samplers

    def forget_epoch(self) -> None:
        """Drop what was remembered for a pass that is over."""
        for stage in () if self.ends_early else self.inputs:
            stage.forget_epoch()

    def call_key(self, current: Pass) -> tuple[int, ...]:
        """As ``draw_key``, for the user's function of a stage other than a map. It is its alone."""
        key, before = (current.seed, current.epoch, *current.series), len(list(self.walk())) - 1
        # Seeded scripts rely on the numbers that a lone source gets from `np.random`.
        return (*key, derive_key(current.branch, before)) if current.branch or before else key

    def report_draws(self) -> None:
        """Called from a task, in any process, in which a user's function has drawn."""
        running.context.call_in_parent(self._note_draws)

    def walk(self) -> Iterator["Stage"]:
        """This stage and all before it, sources first."""
        for stage in self.inputs:
            yield from stage.walk()
        yield self

    def new_executor(
        self, workers: int | None = None, stopwatch: Stopwatch | None = None
    ) -> Executor:
        return Executor(list(self.walk()), workers, stopwatch)

    def _note_draws(self) -> None:
        self.draws = True

    @property
    def _inputs_repeat(self) -> bool:
        return all(stage.same_values_each_epoch for stage in self.inputs)

    def _size_follows_from(self, current: Pass) -> object:
        if self._inputs_repeat and not self.draws:
            return self.samplers, current.done
        order = current.pinned_key, current.order_version
        return self.samplers, current.done, current.draw_key, order


class RowWise(Stage):
    """A stage that gives one row for each that it gets."""

    ignores_order = True

    @property
    def same_values_each_epoch(self) -> bool:
        return self._inputs_repeat and not self.draws

    @property
    def identified_by(self) -> tuple[object, ...]:
        return self.inputs[0].identified_by

    def size(self, current: Pass) -> int:
        return self.inputs[0].size(current)

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        return self.inputs[0].progress(current, delivered)

    def identify(self, current: Pass, positions: Ints) -> tuple[Ints, Ints | None]:
        return self.inputs[0].identify(current, positions)

    def _traced(self, current: Pass) -> Iterator[Span]:
        """What a stage that changes values gives in a traced pass."""
        mark = partial(_marked_as_changed, self.names)
        return (changed(span, mark) for span in self.inputs[0].spans(current))


def _marked_as_changed(names: Sequence[str], chunk: Chunk) -> Chunk:
    return chunk.having(dict.fromkeys(names, next(iter(chunk.columns.values())) | CHANGED))
