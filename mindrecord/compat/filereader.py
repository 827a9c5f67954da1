"""MindSpore's ``FileReader`` and ``MindPage``."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.errors import (
    MRMDefineCategoryError,
    ParamTypeError,
    ParamValueError,
    UsageError,
)
from mindrecord.format.batch import Ints, to_rows
from mindrecord.format.decoding import Form
from mindrecord.format.missing import without_missing
from mindrecord.format.values import without_bfloat16
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.discovery import Location
from mindrecord.storage.shards.long_text import long_text_fields
from mindrecord.storage.shards.shardset import ShardSet

Row = dict[str, Any]


class FileReader:
    """Reads rows in stored order.

    Args:
        file_name: Any shard, which finds the others, or a list, which means just those.
        num_consumer: Accepted for MindSpore's sake; it has no effect.
        columns: The fields to read; by default all.
        operator: Reserved, as in MindSpore.
    """

    def __init__(
        self,
        file_name: Location,
        num_consumer: int = 4,
        columns: list[str] | None = None,
        operator: object = None,
    ) -> None:
        if not isinstance(columns, list | None):
            raise ParamTypeError(f"columns must be a list, not {type(columns).__name__}.")
        shards = _open(file_name, num_consumer)
        self._schema = shards.blueprint.schema
        self._length = len(shards)
        self._rows = _rows_in_order(shards, self._schema.select(columns or sorted(self._schema)))

    def get_next(self) -> Iterator[Row]:
        """Yield the rows that no earlier call has yielded."""
        while (row := next(self._rows, None)) is not None:
            yield row

    def len(self) -> int:
        """The number of rows in the dataset."""
        return self._length

    def schema(self) -> dict[str, dict[str, Any]]:
        """The definition of each field, by name."""
        return {name: self._schema.fields[name].definition for name in sorted(self._schema)}

    def close(self) -> None:
        """Let go of the files. ``get_next`` then gives no more rows."""
        self._rows = iter(())


class MindPage:
    """Reads the rows that share a value of an index field, a page at a time.

    Example:
        >>> pages = mindrecord.MindPage("out/train.mindrecord")
        >>> pages.category_field = "label"
        >>> [row["file_name"] for row in pages.read_at_page_by_name("3", page=0, num_row=2)]
        ['star/00.jpg', 'star/01.jpg']
    """

    def __init__(self, file_name: Location, num_consumer: int = 4) -> None:
        self._shards = _open(file_name, num_consumer)
        self._field: str | None = None
        self._categories: dict[str, Ints] = {}

    @property
    def candidate_fields(self) -> list[str]:
        """The fields that ``category_field`` may be set to."""
        return list(self._candidates)

    @cached_property
    def _candidates(self) -> dict[str, None]:
        """``create`` leaves long text out of the index, which is not read here anyway."""
        is_ours = bool(self._shards.shards[0].header.extras)
        unindexed = long_text_fields(self._shards) if is_ours else ()
        return dict.fromkeys([*self._shards.blueprint.visible_index_fields, *unindexed])

    @property
    def category_field(self) -> str | None:
        """The field whose values are the categories. Set it before reading."""
        return self._field

    @category_field.setter
    def category_field(self, category_field: str) -> None:
        if not category_field or not isinstance(category_field, str):
            raise ParamTypeError(f"category_field must be a name, not {category_field!r}.")
        if category_field not in self.candidate_fields:
            raise MRMDefineCategoryError(
                f"{category_field!r} is not one of the index fields {self.candidate_fields}."
            )
        values = self._shards.take(np.arange(len(self._shards)), [category_field], Form.WIDE)
        field = self._shards.blueprint.schema.fields[category_field]
        column, missing = without_missing(values[category_field], field)
        rows = np.flatnonzero(~missing)
        names, codes = np.unique(without_bfloat16(column[rows]), return_inverse=True)
        members = np.split(rows[codes.argsort(kind="stable")], np.bincount(codes).cumsum()[:-1])
        categories = dict(zip(map(str, names.tolist()), members, strict=False))
        self._categories = {name: categories[name] for name in sorted(categories)}
        self._field = category_field

    def read_category_info(self) -> str:
        """JSON text with each category's id, name and row count. Names sort as text."""
        categories = [
            {"count": len(rows), "id": number, "name": name}
            for number, (name, rows) in enumerate(self._chosen_categories().items())
        ]
        info = {"categories": categories, "key": f"{self._field}_0"}
        return json.dumps(info, separators=(",", ":"), ensure_ascii=False)

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[Row]:
        """A page of rows from the category with this id in ``read_category_info``."""
        _check_at_least("category_id", category_id, 0)
        names = list(self._chosen_categories())
        if category_id >= len(names):
            raise UsageError(f"No category {category_id}: there are {len(names)}.")
        return self.read_at_page_by_name(names[category_id], page, num_row)

    def read_at_page_by_name(self, category_name: str, page: int, num_row: int) -> list[Row]:
        """A page of ``num_row`` rows whose value, as text, is ``category_name``. The first is 0."""
        if not isinstance(category_name, str):
            raise ParamValueError(f"category_name must be a str, not {category_name!r}.")
        _check_at_least("page", page, 0)
        _check_at_least("num_row", num_row, 1)
        members = self._chosen_categories().get(category_name)
        if members is None:
            raise UsageError(f"No row has {self._field} {category_name!r}.")
        rows = members[page * num_row :][:num_row]
        if not len(rows):
            raise UsageError(f"Page {page} is past the {len(members)} rows of {category_name!r}.")
        columns = sorted(self._shards.blueprint.schema)
        return to_rows(self._shards.take(rows, columns, Form.WIDE), len(rows))

    def _chosen_categories(self) -> dict[str, Ints]:
        if self._field is None:
            raise UsageError("Set category_field first.")
        return self._categories


def _open(file_name: Location, num_consumer: int) -> ShardSet:
    _check_at_least("num_consumer", num_consumer, 1)
    names = file_name if isinstance(file_name, list | tuple) else [file_name]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise ParamValueError(f"file_name must be a path or a list of paths, not {file_name!r}.")
    return open_shards(file_name)


def _rows_in_order(shards: ShardSet, columns: tuple[str, ...]) -> Iterator[Row]:
    for rows in shards.runs():
        yield from to_rows(shards.read(rows, columns, Form.WIDE), len(rows))


def _check_at_least(name: str, value: int, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise ParamValueError(f"{name} must be an int of at least {least}, not {value!r}.")
