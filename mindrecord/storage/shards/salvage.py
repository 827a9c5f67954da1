"""Finds out which rows of a damaged dataset are intact, and reads those."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from mindrecord import kernel
from mindrecord.errors import DamageError, warn
from mindrecord.format.batch import Array, Ints
from mindrecord.format.decoding import Decoder, Form, Mapped
from mindrecord.format.header import PREFIX, digest
from mindrecord.format.index import index_fault, index_path, read_sizes
from mindrecord.format.rowtable import PLACES, page_runs, table_dtype
from mindrecord.kernel.fault import BadRecord
from mindrecord.storage.encryption import WrongKey
from mindrecord.storage.shards.discovery import Location, Lost, Members, find_members, whole
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.source import Progress, around_bad_rows

_MAX_CUT_ROWS = 2**22  # A header may count this many rows more than its file has bytes.


def open_intact(location: Location, split: str | None = None) -> tuple[ShardSet, Ints]:
    """What is left of a dataset, and the numbers of its intact rows. This reads every record.

    A shard that is lost with its header is not in the set, so its rows have no numbers.
    """
    members = salvaged(find_members(location, split))
    shards, rows = intact_part(members)
    losses = [str(member.error) for member in members if isinstance(member, Lost)]
    if skipped := len(shards) - len(rows):
        losses.insert(0, f"{skipped:,} of {len(shards):,} rows of {shards.shards[0].path}.")
    if losses:
        warn(f"Skipping what is damaged: {' '.join(losses[:3])} `mindrecord verify` lists it all.")
    return shards, rows


def salvaged(members: Members) -> Members:
    """Make each shard a ``SalvagedShard``. An obstacle other than damage is raised."""
    key_works = any(isinstance(member, Shard) and member.secrets for member in members)
    damage = (DamageError, WrongKey) if key_works else (DamageError,)
    found: Members = []
    for member in members:
        try:
            found.append(SalvagedShard.of(*whole([member])))
        except damage as error:
            found.append(Lost(member.name, error))
    return found


def intact_part(members: Members) -> tuple[ShardSet, Ints]:
    present = [member for member in members if isinstance(member, SalvagedShard)]
    shards = ShardSet(present or whole(members))
    intact = np.ones(len(shards), bool)
    for start, shard in zip(shards.starts, present, strict=False):
        for rows in shard.damaged_rows().values():
            intact[start + rows] = False
    return shards, np.flatnonzero(intact)


class SalvagedShard(Shard):
    """Opens however it is cut. A row whose place is unknown has the size 0, and fails to read."""

    _damaged: dict[str, Ints] | None = None

    @classmethod
    def of(cls, shard: Shard) -> "SalvagedShard":
        if len(shard) > shard.size + _MAX_CUT_ROWS:
            raise shard.damage(None, f"the file is far too short for its {len(shard):,} rows")
        same = cls.__new__(cls)
        vars(same).update(vars(shard))  # To open it again would decrypt it again.
        vars(same).pop("table", None)
        return same

    def check_length(self) -> None:
        pass

    @cached_property
    def table(self) -> Array:
        if self.has_sound_table:
            return self._stored_table()
        places = self._walk()
        if not self.header.extras or self.is_cut_among_rows:
            return places  # The checksums, if there were any, went with the end of the file.
        try:
            # If the records give the table whose digest the header holds, all of them are intact.
            if self._matches_digest(table := self._with_checksums(places)):
                return table
        except BadRecord:
            pass
        return self._stored_table()

    @cached_property
    def has_sound_table(self) -> bool:
        try:
            super().check_length()
        except DamageError:
            return False
        return bool(self.header.extras) and self._matches_digest(self._stored_table())

    @property
    def is_cut_among_rows(self) -> bool:
        return self.size < self.header.pages_end

    def damaged_rows(self, progress: Progress | None = None) -> dict[str, Ints]:
        """The rows that cannot be read, by cause."""
        if self._damaged is None:
            lost = np.zeros(len(self), bool)
            has_blobs = self.header.blueprint.stored_schema.blob_fields
            for kind in ("raw", "blob") if has_blobs else ("raw",):
                offsets, sizes = self.table[f"{kind}_offset"], self.table[f"{kind}_size"]
                lost |= (sizes < PREFIX) | (offsets + sizes > self.size)
            found = defaultdict(list)
            for rows in self.runs():
                for fault in self._faults(rows[~lost[rows]]):
                    found[fault.cause].append(fault.position)
                if progress:
                    progress(len(rows))
            self._damaged = {cause: np.array(rows, np.int64) for cause, rows in found.items()}
            if lost.any():
                cause = "the file is cut short" if self.is_cut_among_rows else "its place is lost"
                self._damaged[cause] = np.flatnonzero(lost)
        return self._damaged

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.header.blueprint, verify=True)

    def _faults(self, rows: Ints) -> list[BadRecord]:
        """A fault for each of ``rows`` that cannot be read. Its position is the row's id."""
        blueprint, mapped = self.header.blueprint, self._mapped(self.table)

        def read(part: slice) -> None:
            try:
                self._decoder.columns(mapped, rows[part], list(blueprint.schema), Form.STACKED)
                if not blueprint.stored_schema.raw_fields:
                    self._decoder.records(mapped, rows[part])  # A copy takes the placeholder along.
            except BadRecord as fault:
                raise BadRecord(int(rows[part.start]), fault.cause) from None

        faults: list[BadRecord] = []
        list(around_bad_rows(read, slice(0, len(rows)), faults.append, BadRecord))
        return faults

    def _mapped(self, table: Array) -> Mapped:
        starts = np.array([0, len(table)], np.int64)
        return Mapped((self.file.view,), (table.view(np.uint8).data,), starts)

    def _matches_digest(self, table: Array) -> bool:
        extras = self.header.extras
        return extras is not None and digest(table.view(np.uint8).data) == extras.table_digest

    def _stored_table(self) -> Array:
        """With zeros for any part that was cut off."""
        dtype, extras = table_dtype(self.header.blueprint.stored_schema), self.header.extras
        stored = self.file.view[extras.table_offset if extras else self.size :]
        table = np.frombuffer(stored, dtype, min(len(self), len(stored) // dtype.itemsize))
        if len(table) < len(self):
            table = np.concatenate([table, np.zeros(len(self) - len(table), dtype)])
        return table

    def _with_checksums(self, places: Array) -> Array:
        table = np.zeros(len(self), table_dtype(self.header.blueprint.stored_schema))
        table[list(PLACES.fields or ())] = places
        for group in self.header.groups:
            rows = np.arange(group.first_row, group.first_row + group.rows)
            records = self._decoder.records(self._mapped(places), rows)
            checksums = np.empty((len(rows), 1 + len(records.blobs)), np.uint32)
            kernel.active.frame((records.raw, *records.blobs), checksums)
            table["checksums"][rows] = checksums
        return table

    def _walk(self) -> Array:
        """As ``find_places``, but damage costs only the rows that it hides."""
        table = np.zeros(len(self), PLACES)
        indexed: dict[str, Ints | None] = {}
        for kind, rows, start, size in page_runs(self.header):
            page = self.file.view[start : start + size]
            sizes = np.zeros(rows.stop - rows.start, np.int64)
            count = kernel.active.walk(page, sizes)
            if len(page) == size and (count < len(sizes) or sizes.sum() != size):
                if kind not in indexed:
                    indexed[kind] = _indexed_sizes(self, kind)
                if (known := indexed[kind]) is not None and known[rows].sum() == size:
                    sizes = known[rows]
                else:
                    # Zeros read as empty entries, and the damage may begin in the entry before.
                    suspect = np.append(sizes <= PREFIX, True).argmax()
                    sizes[max(suspect - 1, 0) :] = 0
            table[f"{kind}_offset"][rows] = min(start, self.size) + sizes.cumsum() - sizes
            table[f"{kind}_size"][rows] = sizes
        return table


def _indexed_sizes(shard: Shard, kind: str) -> Ints | None:
    index = index_path(shard.path)
    sizes = None if index_fault(index, shard.header) else read_sizes(index, shard.header, kind)
    return sizes if shard.is_unchanged() else None
