"""What a JSON file is: lines, an array of records, records under a key, or no table at all."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mindrecord._parallel import Mapper
from mindrecord.errors import DataError, Message, warn
from mindrecord.sources.account import leave_out
from mindrecord.sources.splits import TABLES
from mindrecord.sources.tables.finding import suffix_of
from mindrecord.sources.tables.json_arrays import JsonArrayFile
from mindrecord.sources.tables.json_kinds import (
    has_keys_of_a_row,
    holds_records,
    is_empty,
    keys_with_records,
    known_kind,
    likeness,
    listed,
    may_be_row,
    plain_key,
)
from mindrecord.sources.tables.json_lines import JsonLinesFile, parse_row
from mindrecord.sources.tables.json_outline import MAX_MEMBERS, Malformed, Outline, Outliner, Value
from mindrecord.sources.tables.options import RECORDS_KEY
from mindrecord.sources.tables.source import TableFile
from mindrecord.sources.tables.text_files import HEAD_BYTES

WHOLE = "."
_SPARK = re.compile(r"part-\d{5}-[0-9a-f]{8}")
# Within one document, only a comma, a colon or a bracket comes before an object.
_SECOND_ROW = re.compile(rb"[^\s,:\[][ \t]*[\r\n]+\{")


class _NoRecords(DataError):
    """A document is no table. Beside files that are, it is left out."""


class _JsonFile(JsonLinesFile):
    """A file of JSON Lines, until its ``outline`` shows that it is one document."""

    def outline(self, is_name_believed: bool) -> Outline | None:
        offset = self._start[0]
        head = self._head(HEAD_BYTES)[offset:].lstrip()
        if not head.startswith((b"[", b"{")):
            return None
        # A name that says JSON Lines, as Spark's do, is believed if the first line can be a row.
        is_named = suffix_of(self.path.name) != ".json" or _SPARK.match(self.path.name)
        is_row = is_name_believed and is_named and not re.match(rb"\{\s*[\r\n]", head)
        if head.startswith(b"{") and (is_row or _SECOND_ROW.search(head)):
            return None
        with self._open_at(offset) as stream:
            found = Outliner(
                lambda size: self._read(stream, size, 1), offset, self._newline, self._block_bytes
            )
            try:
                outline = found.outline()
            except Malformed as fault:
                raise self.bad_line(fault.line, fault.cause) from None
        if outline.next_line and not outline.is_one_line:
            raise self.bad_line(outline.next_line, "more follows the end of the JSON document")
        return None if outline.next_line else outline

    def first_keys(self) -> Collection[str]:
        with self.named_in_errors(), suppress(ValueError, RecursionError):
            for _, _, pieces in self._read_pieces(*self._start):
                return parse_row(pieces[0][0].lstrip().partition(self._newline)[0].decode())
        return ()


def _outline(file: _JsonFile, is_name_believed: bool) -> Outline | None:
    with file.named_in_errors():
        return file.outline(is_name_believed)


def json_files(
    paths: Sequence[Path], encoding: str | None, key: str | None, mapper: Mapper = map
) -> dict[Path, TableFile]:
    """A reader for each file that holds rows. ``key`` is the user's choice of where they are."""
    files = {path: _JsonFile(path, encoding) for path in paths}
    outlines = mapper(partial(_outline, is_name_believed=key is None), files.values())
    documents = {path: outline for path, outline in zip(files, outlines, strict=True) if outline}
    if key is None:
        for path in _single_rows(files, documents):
            del documents[path]
    elif key != WHOLE and not any(outline.members for outline in documents.values()):
        refusal = f" means nothing for {paths[0]}, which is not one JSON object with keys."
        raise DataError(Message(RECORDS_KEY.keyword(), refusal))

    plain_keys = {plain_key(outline) for outline in documents.values()}
    found: dict[Path, TableFile] = {}
    refused: dict[Path, _NoRecords] = {}
    unstored: dict[str, Path] = {}
    for path, file in files.items():
        if (outline := documents.get(path)) is None:
            found[path] = file
        elif key == WHOLE and outline.members and len(outline.members) <= MAX_MEMBERS:
            found[path] = JsonArrayFile(path, encoding, outline.bounds)
        else:
            try:
                records = _records(path, outline, key, plain_keys)
            except _NoRecords as error:
                refused[path] = error
            else:
                found[path] = JsonArrayFile(path, encoding, records.cuts)
                others = [name for name, value in outline.members.items() if value is not records]
                unstored = dict.fromkeys(others, path) | unstored
    if not found:
        raise DataError(Message(next(iter(refused.values()))))
    leave_out(refused, "as these JSON documents hold no records")
    if unstored:
        names = listed(list(unstored))
        warn(f"{min(unstored.values())}: only the records are stored, and not the keys {names}.")
    return found


def _single_rows(files: dict[Path, _JsonFile], documents: dict[Path, Outline]) -> list[Path]:
    """The objects on one line that are JSON Lines of one row, by their keys or their company."""
    lone = {path: o for path, o in documents.items() if o.is_one_line and o.members}
    if not lone:
        return []
    of_lines = {key for p, file in files.items() if p not in documents for key in file.first_keys()}
    if of_lines:
        return [path for path, outline in lone.items() if of_lines & outline.members.keys()]
    if len(lone) < len(documents):
        return []
    possible = {
        path: outline
        for path, outline in lone.items()
        if may_be_row(outline, bool(TABLES.first_in(path.name)), is_alone=len(lone) == 1)
    }
    uses = Counter(key for outline in possible.values() for key in outline.members)
    of_rows = {
        key
        for outline in possible.values()
        if has_keys_of_a_row(outline) or any(uses[key] > 1 for key in outline.members)
        for key in outline.members
    }
    # Among them, one that resembles something else by chance is a row too.
    rows = [path for path, outline in lone.items() if outline.members.keys() <= of_rows]
    for path in rows:
        if keys := keys_with_records(lone[path]):
            remedy = f"For a row of each item in {keys[0]!r}, give ", RECORDS_KEY.keyword(keys[0])
            warn(Message(f"{path} is read as JSON Lines of one row. ", *remedy, "."))
            break
    return rows


def _records(
    path: Path, outline: Outline, key: str | None, plain_keys: Collection[str | None]
) -> Value:
    """The array that holds the rows."""
    members, keys = outline.members, keys_with_records(outline)
    if holds_records(outline.whole) or is_empty(outline.whole):
        return outline.whole
    if len(members) <= MAX_MEMBERS:
        if key in members and (key in keys or is_empty(members[key])):
            return members[key]
        if key is not None and keys:
            raise DataError(f"{path} has no records under {key!r}, but under {listed(keys)}.")
        if len(keys) > 1 and not known_kind(outline):
            several = f"{path} has records under several keys: {listed(keys)}. Choose one, as in "
            largest = max(keys, key=lambda name: members[name].size)
            raise DataError(Message(several, RECORDS_KEY.keyword(largest), "."))
        # A small split may be too small to be plain by itself, or even empty.
        for name in filter(plain_keys.__contains__, members):
            if keys == [name] or (not keys and is_empty(members[name])):
                return members[name]
    looks = f"{path} is no table of records. It looks like {likeness(outline)}."
    raise _NoRecords(Message(looks, *_remedy(outline, keys)))


def _remedy(outline: Outline, keys: Sequence[str]) -> list[str]:
    if not 0 < len(outline.members) <= MAX_MEMBERS:
        return []
    remedy = [" Give ", RECORDS_KEY.keyword(WHOLE), " to store it as one row"]
    if keys:
        remedy += [", or ", RECORDS_KEY.keyword(keys[0]), " for a row of each item there"]
    return [*remedy, "."]
