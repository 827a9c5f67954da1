"""Rows that have the same content: duplicates, conflicts and leaks, and which of them to keep."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, Ints, values_of
from mindrecord.inspection.audit.findings import FindingArrays, Numbering
from mindrecord.inspection.audit.scanning import as_bytes
from mindrecord.inspection.media import BOXES
from mindrecord.sources.splits import split_word
from mindrecord.storage.shards.labels import NO_LABEL, Labels, present_values
from mindrecord.storage.shards.source import StoredSource

_UNLABELLED = 0
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Groups:
    """The rows whose digest is also another's. ``digests`` has two words for each row."""

    def __init__(self, digests: Array) -> None:
        order = np.lexsort(digests.T)
        repeats = np.ones(len(order), bool)  # Whether a row equals the one before it.
        repeats[:1] = False
        for words in digests.T:
            words = words[order]
            repeats[1:] &= words[1:] == words[:-1]
        repeats &= np.asarray(digests.any(axis=1))[order]
        is_member = repeats | np.roll(repeats, -1)
        members, is_first = order[is_member], ~repeats[is_member]
        del order, words
        leaders = members[is_first][is_first.cumsum() - 1]
        #: Their numbers. Each group is ascending, and the groups go by their first rows.
        self.members: Ints = members[order := leaders.argsort(kind="stable")]
        self._is_first = is_first[order]

    def judge(
        self,
        splits: Mapping[str, StoredSource],
        numbering: Numbering,
        fields: Sequence[str],
        is_kept: Array,
    ) -> list[FindingArrays]:
        """The findings. It also clears ``is_kept`` for the rows that must go.

        A row that is cleared already is never the one that stays in place of another.
        """
        if not len(self.members):
            return []
        is_conflict, labels = self._compare_labels(splits, numbering, fields)
        is_kept[self.members[is_conflict]] = False
        ranks = _ranks(numbering.splits)[numbering.split_of(self.members)]
        is_duplicate = self._keep_firsts(labels, ranks, is_kept)
        del labels
        is_leak = self._group_max(ranks != self._group_max(ranks))
        best = self._group_max(np.where(is_kept[self.members], ranks, -1))
        is_kept[self.members[ranks < best]] = False
        return [
            self._found("duplicate", is_duplicate, "the same content, with the same label"),
            self._found("conflict", is_conflict, "the same content, with different labels"),
            self._found("leak", is_leak, "the same content, in different splits"),
        ]

    def _compare_labels(
        self, splits: Mapping[str, StoredSource], numbering: Numbering, fields: Sequence[str]
    ) -> tuple[Array, Array]:
        """Whether each member's labels conflict with another's, and a hash of them all."""
        is_conflict, every = np.zeros(len(self.members), bool), np.zeros(len(self.members), "u8")
        for field in fields:
            hashes = np.full(len(self.members), _UNLABELLED, "u8")
            # Splits may number their classes differently, so names count if all have them.
            holders = [source for source in splits.values() if field in source.schema]
            by_name = all(source.metadata.classes.get(field) for source in holders)
            order = self.members.argsort()
            cuts = self.members.searchsorted(numbering.starts, sorter=order)
            for number, source in enumerate(splits.values()):
                if field in source.schema:
                    own = order[cuts[number] : cuts[number + 1]]
                    rows = source.select(self.members[own] - numbering.starts[number])
                    _hash_labels(rows, field, by_name, hashes, own)
                    del rows
            del order, own
            is_labelled = hashes != _UNLABELLED
            differs = is_labelled & (hashes != self._group_max(hashes))
            is_conflict |= is_labelled & self._group_max(differs)
            every *= _MIXER
            every += hashes
        return is_conflict, every

    def _keep_firsts(self, labels: Array, ranks: Array, is_kept: Array) -> Array:
        """Whether each member has a twin: one with the same label, in the same split."""
        is_gone = ~is_kept[self.members]
        order = np.lexsort((is_gone, labels, ranks, self._is_first.cumsum()))
        repeats = ~self._is_first
        for key in labels, ranks:
            key = key[order]
            repeats[1:] &= key[1:] == key[:-1]
        is_kept[self.members[order[repeats]]] = False
        has_twin = np.empty(len(order), bool)
        has_twin[order] = repeats | np.roll(repeats, -1)
        return has_twin

    def _group_max(self, values: Array) -> Array:
        """For each member, the greatest value in its group."""
        starts = np.flatnonzero(self._is_first)
        greatest: Array = np.maximum.reduceat(values, starts)
        return greatest.repeat(np.diff(starts, append=len(values)))

    def _found(self, kind: str, is_involved: Array, cause: str) -> FindingArrays:
        counts = np.add.reduceat(is_involved, np.flatnonzero(self._is_first), dtype=np.int64)
        bounds = np.append(0, counts[counts > 0].cumsum())
        return FindingArrays(kind, self.members[is_involved], bounds, [cause])


def _ranks(splits: Sequence[str]) -> Array:
    """Of a leak, the split with the highest rank keeps its row."""

    def precedence(name: str) -> tuple[bool, str]:
        return not (split_word(name) or "").startswith("train"), name

    ranked = sorted(splits, key=precedence)
    return np.array([ranked.index(name) for name in splits], np.int32)


def _hash_labels(
    source: StoredSource, field: str, by_name: bool, hashes: Array, places: Ints
) -> None:
    """Put each row's hash at its place."""
    labels = Labels.of(source.blueprint, field) if by_name else Labels(source.schema.fields[field])
    has_order = BOXES in source.schema
    for rows, column in present_values(source, field):
        meanings = (_meaning(labels, value, has_order) for value in values_of(column))
        hashes[places[rows]] = [_UNLABELLED if each is None else _hash(each) for each in meanings]


def _meaning(labels: Labels, value: Any, has_order: bool) -> Any:
    """A label in the form that is compared, or None if it says that there is none."""
    if not isinstance(value, np.ndarray):
        if isinstance(value, float) and value.is_integer():  # As pandas writes a column with gaps.
            value = int(value)
        if value in ("", b"", NO_LABEL, str(NO_LABEL)) or value != value:
            return None
        return labels.name(value) if isinstance(value, int) else value
    if labels.is_flags:
        return value
    if (value == NO_LABEL).all():
        return None
    if value.ndim > 1 or not labels.field.is_integer:
        return value
    names = list(map(labels.name, value.tolist()))
    # Tags may come in any order. A label for each box, or for each token, may not.
    is_tags = not has_order and labels.field.shape == (-1,) and len(set(names)) == len(names)
    return sorted(names) if is_tags else names


def _hash(value: Any) -> int:
    """It is odd, and so is never that of an unlabelled row."""
    return int.from_bytes(blake2b(as_bytes(value), digest_size=8).digest(), "little") | 1
