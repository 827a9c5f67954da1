"""The field that keeps an Arrow column's own type, for ``keep_types``."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from mindrecord.format.schema import Field
from mindrecord.sources.tables.arrow_survey import ColumnPath, TableSurvey
from mindrecord.storage.shards.arrow_types import (
    ITEM_TYPES,
    JSON_TEXT,
    declared_fields,
    innermost,
    is_list,
    map_leaves,
    unwrapped,
)

_NUMBERS = {
    kind: name
    for name, kind in ITEM_TYPES.items()
    if Field("", name).is_number and name != "bfloat16"
}


class OwnTypes:
    """``labelled`` are the values that have class names."""

    def __init__(
        self, table: pa.Schema, survey: TableSurvey, labelled: Iterable[ColumnPath]
    ) -> None:
        self._survey, self._declared = survey, declared_fields(table)
        self._hold_labels = {route[:end] for route in labelled for end in range(len(route))}

    def is_json(self, route: ColumnPath, column: pa.Field) -> bool:
        """Whether a struct is one JSON value. If JSON would change a member, each gets a field."""
        is_finite = route[0] not in self._survey.not_finite
        return is_finite and route not in self._hold_labels and _suits_json(column)

    def field(
        self, route: ColumnPath, column: pa.Field, usual: Field, shape: tuple[int, ...] | None
    ) -> Field:
        """``usual`` is the field without ``keep_types``; ``shape`` that of its lists, if any."""
        survey = self._survey
        nullable = any(survey.is_incomplete(route[: end + 1]) for end in range(len(route)))
        declared = self._declared.get(route[0]) if len(route) == 1 else None
        if declared and route not in survey.irregular:
            return replace(declared, name=usual.name, nullable=nullable or declared.nullable)
        kind = map_leaves(column.type, lambda leaf: leaf)
        item, depth = innermost(kind)
        if item in _NUMBERS and (shape or not depth):
            return Field(usual.name, _NUMBERS[item], shape, nullable)
        if usual.is_number:  # Times, which are counts of their unit.
            return replace(usual, nullable=nullable)
        is_json = (pa.types.is_nested(kind) or is_json_text(column)) and route[
            0
        ] not in survey.not_finite
        return Field(usual.name, "json" if is_json else usual.type, None, nullable)


def is_json_text(column: pa.Field) -> bool:
    is_extension = getattr(column.type, "extension_name", "") == "arrow.json"
    return is_extension or column.metadata == JSON_TEXT


def _suits_json(column: pa.Field) -> bool:
    kind = unwrapped(column.type)
    if is_json_text(column):
        return False
    if pa.types.is_struct(kind) or is_list(kind):
        return all(_suits_json(kind.field(number)) for number in range(kind.num_fields))
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (*_NUMBERS, pa.null(), pa.string(), pa.large_string(), pa.string_view())
