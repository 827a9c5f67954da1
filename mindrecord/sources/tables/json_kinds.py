"""What the outline of a JSON document says about its kind."""

import re
from collections.abc import Sequence

from mindrecord.sources.folders import a_few
from mindrecord.sources.tables.json_outline import MAX_MEMBERS, Outline, Value

_RECORDS = re.compile(rb"\[\s*(null\s*,\s*)*\{")
_USUAL_KEY = re.compile(
    r"(?i)data(set)?|rows|records|items|entries|examples|samples|instances|results|doc(ument)?s"
)
_ABOUT_THE_DATA = re.compile(
    r"(?i)(.*[_ ])?(version|info|meta(data)?|licen[cs]e|description|source|url|date|created(_at)?"
    r"|count|total|split|name|title|status|schema)"
)
_KEY_OF_A_ROW = re.compile(
    r"(?i)id|text|label|sentence|content|question|answer|prompt|instruction|input|output"
)
#: Documents that are known by their keys. Some hold a list of objects, which is not their point.
_KNOWN = {
    "a Jupyter notebook": {"cells", "nbformat"},
    "GeoJSON": {"type", "features"},
    "TopoJSON": {"type", "arcs", "objects"},
    "a tokenizer": {"added_tokens", "model"},
    "a LabelMe annotation": {"shapes", "imagePath"},
    'a table that pandas wrote with orient="split"; orient="records" is read': {"columns", "data"},
}


def plain_key(outline: Outline) -> str | None:
    """The key of the records, if they are beyond doubt what the document is for."""
    keys = keys_with_records(outline)
    if len(keys) != 1 or known_kind(outline):
        return None
    (key,) = keys
    records = outline.members[key]
    is_bulk = records.size >= 0.9 * outline.whole.size and not has_keys_of_a_row(outline)
    is_described = all(_ABOUT_THE_DATA.fullmatch(name) for name in outline.members if name != key)
    return key if _USUAL_KEY.fullmatch(key) or is_described or is_bulk else None


def may_be_row(outline: Outline, is_whole_split: bool, is_alone: bool) -> bool:
    """Whether an object may be one row, and is not plainly something else.

    In a file such as train.json, which is a whole split, lists are more likely rows or columns.
    """
    members, keys = outline.members, keys_with_records(outline)
    is_indexed = all(re.match(rb'\{\s*"\d+"', value.start) for value in members.values())
    if is_indexed or len(members) > MAX_MEMBERS or known_kind(outline) or _is_label_map(outline):
        return False
    if is_whole_split:
        return not keys and not _starts(outline) <= set("[{")
    is_wrapper = any(map(_USUAL_KEY.fullmatch, keys))
    return not is_wrapper or (has_keys_of_a_row(outline) and not is_alone)


def has_keys_of_a_row(outline: Outline) -> bool:
    scalars = (key for key, value in outline.members.items() if value.start[:1] not in b"[{")
    return any(map(_KEY_OF_A_ROW.fullmatch, scalars))


def keys_with_records(outline: Outline) -> list[str]:
    return [key for key, value in outline.members.items() if holds_records(value)]


def holds_records(value: Value) -> bool:
    return _RECORDS.match(value.start) is not None


def is_empty(value: Value) -> bool:
    return re.match(rb"\[\s*\]", value.start) is not None


def known_kind(outline: Outline) -> str | None:
    members = outline.members
    if "data" in members and holds_records(members["data"]):
        return None
    return next((kind for kind, keys in _KNOWN.items() if keys <= members.keys()), None)


def _is_label_map(outline: Outline) -> bool:
    """From numbers to names, or from names to the numbers 0, 1, 2..."""
    members = outline.members
    if all(map(str.isdigit, members)):
        return _starts(outline) <= set('"[')
    values = {value.start for value in members.values()}
    counts = [{b"%d" % (first + n) for n in range(len(members))} for first in (0, 1)]
    return len(members) > 1 and values in counts and "id" not in members


def _starts(outline: Outline) -> set[str]:
    """The first characters of the values, which tell their types."""
    return {value.start[:1].decode("latin-1") for value in outline.members.values()}


def likeness(outline: Outline) -> str:
    members, starts = outline.members, _starts(outline)
    if outline.whole.start.startswith(b"["):
        if re.match(rb"\[\s*\[", outline.whole.start):
            return 'an array of arrays, as pandas writes with orient="values"; a row needs keys'
        return "a list of plain values, such as class names"
    if not members:
        return "an empty object"
    if kind := known_kind(outline):
        return kind
    if starts == {"{"}:
        return 'an object of objects, as pandas writes unless it is given orient="records"'
    if _is_label_map(outline):
        return "a map of labels or words"
    if starts == {"["} and not keys_with_records(outline):
        return f"an object of lists, such as columns: {listed(list(members))}"
    what = "a map" if len(members) > MAX_MEMBERS else "settings, or a single record"
    return f"{what}, with the keys {listed(list(members))}"


def listed(keys: Sequence[str]) -> str:
    return a_few([repr(key[:40]) for key in keys], most=6)
