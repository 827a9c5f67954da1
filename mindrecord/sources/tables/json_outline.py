"""The outline of a JSON document of any size: its keys, and where its arrays can be cut.

Nothing is parsed below the top level. Only quotes, brackets and commas are followed, many at once.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mindrecord.format.batch import Ints
from mindrecord.sources.tables.text_files import MAX_RECORD_BYTES

#: An object with more keys is a map, and is not read to its end.
MAX_MEMBERS = 2**12
_FIRST_WINDOW = 2**12
_START_BYTES = 2**8
_BLANK = re.compile(rb"[ \t\r\n]*")
_SCALAR = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*(?:"|\\?\Z)|[^\s,:\[\]{}"]*', re.DOTALL)
_IS_MARK = bytes(code in b'"[]{},\n' for code in range(256))
_STEPS = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)
_CUT_SHORT = "the JSON document ends early; it is cut short, or lacks a quote or a bracket"
_TOO_LONG = f"a JSON value has not ended after the limit of {MAX_RECORD_BYTES:,} bytes"


class Malformed(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line, self.cause = line, cause


class Cut(NamedTuple):
    """A place in an array, just after a bracket or a comma of its own."""

    offset: int
    line: int
    #: The number of the item that starts here, from 1.
    record: int


@dataclass(frozen=True)
class Value:
    #: Its first bytes.
    start: bytes
    size: int
    #: For an array: after its first bracket, about every block, and after its last bracket.
    cuts: Sequence[Cut] = ()


@dataclass(frozen=True)
class Outline:
    whole: Value
    #: Around the document, as if it were the one item of an array.
    bounds: tuple[Cut, Cut]
    members: dict[str, Value] = field(default_factory=dict)
    #: The line on which more text follows the document, if any does.
    next_line: int | None = None

    @property
    def is_one_line(self) -> bool:
        return self.bounds[0].line == self.bounds[1].line


class Outliner:
    """Reads a document once. ``read`` gives the next bytes, the first of them at ``offset``."""

    def __init__(
        self, read: Callable[[int], bytes], offset: int, newline: bytes, block_bytes: int
    ) -> None:
        self._read, self._newline, self._block_bytes = read, newline, block_bytes
        self._data, self._at = b"", 0
        self._offset, self._line = offset, 1

    def outline(self) -> Outline:
        is_object = self._next() == b"{"
        first, start = Cut(self._offset, self._line, 1), self._ahead(_START_BYTES)
        if is_object:
            members = self._members()
            whole = Value(start, self._offset - first.offset)
        else:
            members, whole = {}, self._value()
        bounds = first, Cut(self._offset + 1, self._line, 2)
        is_followed = len(members) <= MAX_MEMBERS and self._next()
        return Outline(whole, bounds, members, self._line if is_followed else None)

    def _members(self) -> dict[str, Value]:
        members: dict[str, Value] = {}
        self._expect(b"{")
        mark = self._expect(b"}") if self._next() == b"}" else b","
        while mark == b"," and len(members) <= MAX_MEMBERS:
            key = self._key()
            if key in members:
                raise Malformed(self._line, f"the document has the key {key!r} twice")
            self._expect(b":")
            members[key] = self._value()
            mark = self._expect(b",}")
        return members

    def _key(self) -> str:
        if self._next() != b'"':
            self._expect(b'"')
        try:
            return str(json.loads(self._scalar().decode(errors="replace")))
        except ValueError:
            raise Malformed(self._line, "a key is not valid JSON text") from None

    def _value(self) -> Value:
        mark = self._next()
        offset, start, cuts = self._offset, self._ahead(_START_BYTES), []
        if mark in (b"[", b"{"):
            cuts = self._container(is_array=mark == b"[")
        elif not self._scalar():
            raise Malformed(self._line, "a value is missing" if mark else _CUT_SHORT)
        return Value(start[: self._offset - offset], self._offset - offset, cuts)

    def _scalar(self) -> bytes:
        size = _START_BYTES
        while len(text := _prefix(_SCALAR, self._ahead(size))) == size:
            if size >= MAX_RECORD_BYTES:
                raise Malformed(self._line, _TOO_LONG)
            size *= 4
        self._advance(len(text))
        return text

    def _container(self, is_array: bool) -> list[Cut]:
        self._advance(1)
        cuts, commas = [Cut(self._offset, self._line, 1)], 0
        scanner, window = Scanner(), _FIRST_WINDOW
        while data := self._ahead(max(2, min(window, self._block_bytes))):
            found = scanner.scan(data)
            if found.broken_text is not None:
                self._advance(found.broken_text)
                raise Malformed(self._line, "a quoted text is not closed on its line")
            if not found.size:
                break
            commas, end = commas + len(found.commas), self._offset + found.size
            if is_array and len(found.commas) and end - cuts[-1].offset > self._block_bytes // 2:
                self._advance(int(found.commas[-1]) + 1)
                cuts.append(Cut(self._offset, self._line, commas + 1))
            self._advance(end - self._offset)
            if is_array and end - cuts[-1].offset > MAX_RECORD_BYTES:
                raise Malformed(cuts[-1].line, _TOO_LONG)
            if found.is_closed:
                return [*cuts, Cut(end, self._line, commas + 2)] if is_array else []
            window = min(4 * window, self._block_bytes)
        raise Malformed(self._line, _CUT_SHORT)

    def _expect(self, marks: bytes) -> bytes:
        mark = self._next()
        if not mark or mark not in marks:
            wanted = " or ".join(map(repr, marks.decode()))
            cause = f"it is not JSON ({wanted} is expected at byte {self._offset:,})"
            raise Malformed(self._line, cause if mark else _CUT_SHORT)
        self._advance(1)
        return mark

    def _next(self) -> bytes:
        """Pass over blanks, and look at the byte after them."""
        while blanks := len(_prefix(_BLANK, self._ahead(_FIRST_WINDOW))):
            self._advance(blanks)
        return self._ahead(1)

    def _ahead(self, size: int) -> bytes:
        if (lacking := self._at + size - len(self._data)) > 0:
            self._data = self._data[self._at :] + self._read(max(lacking, _FIRST_WINDOW))
            self._at = 0
        return self._data[self._at : self._at + size]

    def _advance(self, size: int) -> None:
        self._line += self._data.count(self._newline, self._at, self._at + size)
        self._at, self._offset = self._at + size, self._offset + size


class Scanned(NamedTuple):
    #: How many bytes were taken: up to the closing bracket, or all but a last backslash.
    size: int
    is_closed: bool
    #: The places of the commas between items.
    commas: Ints
    #: The place of a line end inside quotes. From there on, nothing can be told apart.
    broken_text: int | None


class Scanner:
    """Follows the inside of an array or an object, a piece at a time."""

    def __init__(self) -> None:
        self._depth = 0
        self._is_in_text = False

    def scan(self, data: bytes) -> Scanned:
        if b"\\" in data:
            data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__").removesuffix(b"\\")
        places = np.flatnonzero(np.frombuffer(data.translate(_IS_MARK), np.bool_))
        marks = np.frombuffer(data, np.uint8)[places]
        quotes = (marks == ord('"')).view(np.uint8)  # NumPy 1.24 accumulates booleans wrongly.
        is_text = np.bitwise_xor.accumulate(quotes).view(np.bool_) ^ self._is_in_text
        depths = (_STEPS.take(marks) * ~is_text).cumsum(dtype=np.int64) + self._depth
        if len(places):
            self._depth, self._is_in_text = int(depths[-1]), bool(is_text[-1])
        is_closed = bool(len(places) and depths.min() < 0)
        size = int(places[(depths < 0).argmax()]) + 1 if is_closed else len(data)
        commas = places[(marks == ord(",")) & ~is_text & (depths == 0)]
        breaks = places[(marks == ord("\n")) & is_text]
        broken_text = int(breaks[0]) if len(breaks) and breaks[0] < size else None
        return Scanned(size, is_closed, commas[commas < size], broken_text)


def _prefix(pattern: re.Pattern[bytes], data: bytes) -> bytes:
    match = pattern.match(data)
    assert match, "the pattern also matches nothing"
    return match[0]
