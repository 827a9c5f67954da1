"""Samplers. Each maps a key, which stands for the seed and the epoch, to an order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord._arguments import Recorded
from mindrecord.errors import UsageError
from mindrecord.format.batch import Array, Ints
from mindrecord.format.header import digest
from mindrecord.format.permutation import derive_key, permute, scramble, uniform
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.order import Order, Shuffle, permutation, shuffled


@dataclass(frozen=True)
class Population:
    """The rows that a sampler chooses from."""

    #: Each file's first row, and then the total.
    starts: Ints
    #: Reads one column of some rows.
    column: Callable[[str, Ints], Array]
    resident_files: int | None = None
    #: MindSpore's samplers have a few rules of their own for MindRecord files.
    is_mindrecord: bool = False

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def chosen(self, order: Order, starts: Ints | None = None) -> "Population":
        return replace(
            self,
            starts=np.array([0, order.size]) if starts is None else starts,
            column=lambda name, rows: self.column(name, order.at(rows)),
        )


class BuiltinSampler(Recorded, ABC):
    _ranks = 1

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = check.count_or_all("num_samples", num_samples)
        self.child_sampler: BuiltinSampler | None = None

    def add_child(self, sampler: "BuiltinSampler") -> None:
        """Let ``sampler`` choose first. This one then chooses among its rows."""
        if isinstance(sampler, RandomSampler) and sampler.shuffle is Shuffle.PARTIAL:
            raise UsageError("A sampler with Shuffle.PARTIAL cannot be a child.")
        self.child_sampler = as_sampler(sampler)

    def get_child(self) -> "BuiltinSampler | None":
        """The sampler that ``add_child`` was given, or None."""
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        """The sampler's ``num_samples``, or None if it has none."""
        return self.num_samples

    def is_shuffled(self) -> bool:
        """Whether this sampler or a child shuffles."""
        return any(sampler._shuffles() for sampler in self._chain())

    def is_sharded(self) -> bool:
        """Whether this sampler or a child divides the rows among several ranks."""
        return any(sampler._ranks > 1 for sampler in self._chain())

    def _over(self, below: "BuiltinSampler") -> "BuiltinSampler":
        """A copy of this chain that ends in ``below``, as a sampler may serve several datasets."""
        twin = copy(self)
        twin.add_child(self.child_sampler._over(below) if self.child_sampler is not None else below)
        return twin

    def _chain(self) -> Iterator["BuiltinSampler"]:
        yield self
        if self.child_sampler is not None:
            yield from self.child_sampler._chain()

    def _shuffles(self) -> bool:
        return True

    def _settings(self) -> object:
        """What shows that a user has changed their sampler, such as by its ``set_epoch``."""
        return None

    @abstractmethod
    def _choose(self, population: Population, key: int) -> Order:
        """Its own choice, as if it had no child."""

    @abstractmethod
    def _describe(self) -> Description:
        """For checkpoints. It is the same on every rank."""


class SequentialSampler(BuiltinSampler):
    """Rows in stored order, from ``start_index`` on."""

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = check.integer("start_index", start_index or 0)

    def _shuffles(self) -> bool:
        return False

    def _choose(self, population: Population, key: int) -> Order:
        left = population.size - self.start_index
        if left <= 0 < self.start_index and not population.is_mindrecord:
            raise UsageError(f"start_index is {self.start_index}, past the {population.size} rows.")
        return Order.counting(max(left, 0), self.start_index).first(self.num_samples)

    def _describe(self) -> Description:
        return describe("sequential", start=self.start_index, rows=self.num_samples)


class RandomSampler(BuiltinSampler):
    """A fresh shuffle in each epoch or, with ``replacement``, independent draws."""

    def __init__(
        self,
        replacement: bool = False,
        num_samples: int | None = None,
        shuffle: Shuffle = Shuffle.GLOBAL,
    ) -> None:
        super().__init__(num_samples)
        self.replacement = check.flag("replacement", replacement)
        self.shuffle = shuffle_mode(shuffle)

    def _shuffles(self) -> bool:
        return self.replacement or self.shuffle is not Shuffle.FALSE

    def _choose(self, population: Population, key: int) -> Order:
        size = population.size
        if not self.replacement or not size:
            order = shuffled(self.shuffle, population.starts, key, population.resident_files)
            return order.first(self.num_samples)
        draws = (population.is_mindrecord and self.num_samples) or size
        return Order(draws, lambda at: scramble(at, key) % size).first(self.num_samples)

    def _describe(self) -> Description:
        if self.replacement:
            return describe("draws", rows=self.num_samples)
        return describe_order(self.shuffle, rows=self.num_samples)


class SubsetSampler(BuiltinSampler):
    """The rows listed, in that order."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = _row_numbers(indices)

    def _shuffles(self) -> bool:
        return False

    def _choose(self, population: Population, key: int) -> Order:
        order = _checked_listing(self.indices, population)
        if self._shuffles():
            order = permutation(order.size, key).of(order)
        return order.first(self.num_samples)

    def _describe(self) -> Description:
        kind = "random_subset" if self._shuffles() else "subset"
        return describe(kind, indices=digest(self.indices.data), rows=self.num_samples)


class SubsetRandomSampler(SubsetSampler):
    """The rows listed, shuffled anew in each epoch."""

    def _shuffles(self) -> bool:
        return True


class WeightedRandomSampler(BuiltinSampler):
    """Draws in proportion to ``weights``. Rows past the last weight are never drawn."""

    def __init__(
        self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True
    ) -> None:
        super().__init__(num_samples)
        self.replacement = check.flag("replacement", replacement)
        given = np.atleast_1d(np.asarray(weights))
        if given.ndim > 1 or given.dtype.kind not in "biuf":
            raise TypeError("weights must be a list of numbers.")
        self.weights = given.astype(np.float64)
        if not (np.isfinite(self.weights.sum()) and (self.weights >= 0).all() and given.any()):
            raise UsageError("weights must be finite, none below zero and not all zero.")

    def _choose(self, population: Population, key: int) -> Order:
        if len(self.weights) > population.size:
            raise UsageError(f"There are {len(self.weights)} weights for {population.size} rows.")
        draws = min(self.num_samples or population.size, population.size)
        rows = np.flatnonzero(self.weights)
        if self.replacement:
            bounds = self.weights[rows].cumsum()
            return Order(draws, lambda at: rows[bounds.searchsorted(uniform(at, key) * bounds[-1])])
        if draws > len(rows):
            raise UsageError(
                f"Cannot draw {draws} rows without replacement: {len(rows)} have a weight above "
                "zero. Give a smaller num_samples."
            )
        # A race in which each row's time is exponential, with its weight as the rate.
        times = np.log(-np.log(uniform(rows, key))) - np.log(self.weights[rows])
        return Order.listing(rows[times.argsort(kind="stable")[:draws]])

    def _describe(self) -> Description:
        kind = "weighted_draws" if self.replacement else "weighted_shuffle"
        return describe(kind, weights=digest(self.weights.data), rows=self.num_samples)


class PKSampler(BuiltinSampler):
    """``num_val`` random rows of each class, distinct as far as the class allows.

    Classes come one after another in ascending order; ``shuffle`` mixes that order.
    """

    def __init__(
        self,
        num_val: int,
        num_class: int | None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        if num_class is not None:
            raise NotImplementedError("PKSampler takes every class; num_class must be None.")
        self.num_val = check.integer("num_val", num_val, 1)
        self.shuffle = check.flag("shuffle", shuffle)
        self.class_column = class_column

    def _choose(self, population: Population, key: int) -> Order:
        if not population.size:
            return Order.counting(0)
        mixed = permute(np.arange(population.size), population.size, key)
        labels = population.column(self.class_column, np.arange(population.size))[mixed]
        if labels.size != len(labels) or np.size(labels[0]) != 1:
            raise UsageError(f"PKSampler needs one value for each row in {self.class_column!r}.")
        labels = labels.ravel()
        grouped = mixed[labels.argsort(kind="stable")]
        sizes = np.unique(labels, return_counts=True)[1][:, None]
        rows = grouped[sizes.cumsum(axis=0) - sizes + np.arange(self.num_val) % sizes]
        if self.shuffle:
            rows = rows[permute(np.arange(len(rows)), len(rows), derive_key(key, "classes"))]
        return Order.listing(rows.ravel()).first(self.num_samples)

    def _describe(self) -> Description:
        return describe(
            "pk", of=self.class_column, k=self.num_val, shuffle=self.shuffle, rows=self.num_samples
        )


class Sampler(BuiltinSampler):
    """The base of users' samplers. ``__iter__`` gives row numbers, and runs once for each epoch.

    It can read ``self.dataset_size``.
    """

    dataset_size = 0
    num_samples = None
    child_sampler = None

    def __iter__(self) -> Iterator[int]:
        if not _is_sequence(self):
            raise NotImplementedError(f"{type(self).__name__} must define __iter__.")
        return _items_of(self)

    def reset(self) -> None:
        """Called after each epoch's rows are drawn."""

    def _shuffles(self) -> bool:
        return True  # For all we know.

    def _choose(self, population: Population, key: int) -> Order:
        self.dataset_size = population.size
        return _checked_listing(_row_numbers(self._draw()), population)

    def _draw(self) -> list[Any]:
        items = iter(self)
        drawn = list(islice(items, 1))  # Only now may its length be that of this epoch.
        limit = self.num_samples or self._length()
        drawn += islice(items, None if limit is None else max(limit - 1, 0))
        self.reset()
        return drawn[:limit]

    def _length(self) -> int | None:
        return len(self) if isinstance(self, Sized) else None

    def _settings(self) -> object:
        return self._length(), _whole_numbers_of(self)

    def _describe(self) -> Description:
        return describe("custom", name=type(self).__name__, rows=self.num_samples)


class IterSampler(Sampler):
    """Any other object that gives row numbers, such as a sampler of PyTorch's.

    Its length, if it has one, ends the epoch.
    """

    def __init__(self, sampler: Any, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.sampler = sampler

    def __iter__(self) -> Iterator[int]:
        return iter(self.sampler) if isinstance(self.sampler, Iterable) else _items_of(self.sampler)

    def _length(self) -> int | None:
        return len(self.sampler) if isinstance(self.sampler, Sized) else None

    def _settings(self) -> object:
        return self._length(), _whole_numbers_of(self.sampler)


class _Foreign(IterSampler):
    """An iterable that was given as it is, and is read to its end. Checkpoints hold this name."""

    def _draw(self) -> list[Any]:
        return list(islice(iter(self), self.num_samples))

    def _length(self) -> int | None:
        with suppress(TypeError, NotImplementedError):  # Its ``__len__`` may only raise.
            return super()._length()
        return None


class BatchSampler(IterSampler):
    """An object that gives a list of row numbers for each batch."""

    def _choose(self, population: Population, key: int) -> Order:
        try:
            batches = [rows for rows in map(list, self._draw()) if rows]
        except TypeError as error:
            raise TypeError(f"batch_sampler must give lists of row numbers: {error}.") from error
        order = _checked_listing(_row_numbers(chain.from_iterable(batches)), population)
        return replace(order, batch_sizes=tuple(map(len, batches)))


def as_sampler(given: Any) -> BuiltinSampler:
    if isinstance(given, BuiltinSampler):
        return given
    if isinstance(given, Iterator):
        raise UsageError("A sampler is read in every epoch, so it cannot be an iterator.")
    if isinstance(given, list | tuple | range | np.ndarray | int):
        return SubsetSampler([given] if isinstance(given, int) else given)
    if (isinstance(given, Iterable) or _is_sequence(given)) and not isinstance(given, str):
        return _Foreign(given)
    raise TypeError(f"sampler must be a sampler or a list of row numbers, not {given!r}.")


def shuffle_mode(shuffle: Any) -> Shuffle:
    if isinstance(shuffle, bool):
        return Shuffle.GLOBAL if shuffle else Shuffle.FALSE
    if not isinstance(shuffle, Shuffle):
        raise TypeError(f"shuffle must be True, False or a member of Shuffle, not {shuffle!r}.")
    return Shuffle.GLOBAL if shuffle is Shuffle.ADAPTIVE else shuffle


def describe_order(mode: Shuffle, **facts: object) -> Description:
    if mode is Shuffle.FALSE:
        return describe("sequential", **facts)
    return describe("shuffle", mode=mode.value, **facts)


def _whole_numbers_of(holder: object) -> dict[str, Any]:
    attributes = dict(getattr(holder, "__dict__", {}))
    return {name: value for name, value in attributes.items() if isinstance(value, Integral)}


def _is_sequence(given: object) -> bool:
    return isinstance(given, Sized) and hasattr(given, "__getitem__")


def _items_of(sequence: Any) -> Iterator[int]:
    """Python's own iteration would wait for an IndexError, which may never come."""
    return map(sequence.__getitem__, range(len(sequence)))


def _row_numbers(indices: Iterable[int]) -> Ints:
    rows = np.asarray(indices if isinstance(indices, np.ndarray) else list(indices))
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError(f"A sampler gives a flat list of integers, not {rows.dtype}{rows.shape}.")
    return rows.astype(np.int64)


def _checked_listing(rows: Ints, population: Population) -> Order:
    if len(outside := rows[(rows < 0) | (rows >= population.size)]):
        raise UsageError(f"The sampler asks for row {outside[0]}, of {population.size} rows.")
    return Order.listing(rows)
