"""The type of a column of CSV cells. It is a number only if no cell would lose by that."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from mindrecord.errors import Message, keyword
from mindrecord.sources.tables.text_numbers import MAX_WHOLE_FLOAT, SAFE_DIGITS, float_holds

# Neither allows a leading zero or a plus, which codes and phone numbers have.
_WHOLE = r"0|-?[1-9]\d*"
_NUMBER = r"-?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_NOT_FINITE = r"nan|NaN|-?(inf|Inf|Infinity)"
_MAYBE_THOUSANDS = r"-?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = r"-?[1-9]\d{0,2}([.,' \x{a0}\x{202f}]\d{3})+([.,]\d+)?"
_CODE = r"[0+]\d+"
_NO_VALUE = r"(?i)n/?a|null|none|[-?]|#[a-z/0]+[!?]?|\\n"


@dataclass
class CellFacts:
    """What the cells of a column seen so far say about its type."""

    has_values: bool = False
    may_be_bool: bool = True
    may_be_int: bool = True
    may_be_float: bool = True
    has_numbers: bool = False
    #: The decimal marks that were found, and whether any cannot be a separator of thousands.
    marks: frozenset[str] = frozenset()
    is_mark_sure: bool = False
    #: Why a column that its owner may take for numbers is text.
    _obstacle: str = ""
    _numbers: int = field(default=0, compare=False)

    @property
    def doubt(self) -> str:
        """What the user should hear about the type, if anything."""
        if self.may_be_float and self.marks and not self.is_mark_sure:
            doubt = f"stays text, as {min(self.marks)!r} may mark thousands. "
            return Message(doubt, keyword("decimal"), " settles it")
        return self._obstacle and Message("stays text because of ", self._obstacle)

    @property
    def type(self) -> pa.DataType:
        if not self.has_values:
            return pa.string()
        if self.may_be_bool or self.may_be_int:
            return pa.bool_() if self.may_be_bool else pa.int64()
        is_float = self.may_be_float and self.has_numbers and (self.is_mark_sure or not self.marks)
        return pa.float64() if is_float else pa.string()

    def add(self, values: pa.Array, marks: str) -> None:
        """Take trimmed cells that are not empty. Any of ``marks`` may be the decimal one."""
        if not len(values):
            return
        self.has_values = True
        self.may_be_bool = self.may_be_bool and _all_match(values, "(?i)true|false")
        if not (self.may_be_int or self.may_be_float):
            return
        is_whole = _matches(values, _WHOLE)
        self._add_whole(values.filter(is_whole))
        if is_whole.false_count:
            self.may_be_int = False
            others = values.filter(pc.invert(is_whole))
            if self.may_be_float and not self._add_real(others, marks):
                self.may_be_float = False
                self._note_obstacle(others)
        self.has_numbers = self._numbers > 0

    def _note_obstacle(self, values: pa.Array) -> None:
        odd = values.filter(pc.invert(_matches(values, _NUMBER.replace(r"\.", "[.,]"))))
        numbers = self._numbers + len(values) - len(odd)
        if not len(odd) or _all_match(odd, _CODE):
            return
        cell = reprlib.repr(odd[0].as_py())
        if numbers and _all_match(odd, _NO_VALUE):
            self._obstacle = Message(
                f"{cell}. If that means no value, give it to ", keyword("missing")
            )
        elif numbers >= 3 * len(odd) or _all_match(odd, _GROUPED):
            self._obstacle = cell

    def _add_whole(self, values: pa.Array) -> None:
        self._numbers += len(values)
        try:
            low, high = pc.min_max(values.cast(pa.int64())).as_py().values()
        except pa.ArrowInvalid:
            self.may_be_int = self.may_be_float = False
        else:
            self.may_be_float &= max(-(low or 0), high or 0) <= MAX_WHOLE_FLOAT

    def _add_real(self, values: pa.Array, marks: str) -> bool:
        self.marks |= {mark for mark in ".," if pc.match_substring(values, mark).true_count}
        if len(self.marks) > 1 or not self.marks <= set(marks):
            return False
        self.is_mark_sure |= len(marks) == 1 or not _all_match(values, _MAYBE_THOUSANDS)
        values = pc.replace_substring(values, ",", ".") if "," in self.marks else values
        is_number = _matches(values, _NUMBER)
        if not _all_match(values.filter(pc.invert(is_number)), _NOT_FINITE):
            return False
        self._numbers += is_number.true_count
        return _floats_hold(values.filter(is_number))


def values_of(cells: pa.Array) -> pa.Array:
    """The cells trimmed, and null where nothing is left."""
    return without(pc.ascii_trim_whitespace(cells), [""])


def without(cells: pa.Array, markers: Sequence[str]) -> pa.Array:
    """The cells, and null where one is in ``markers``."""
    if not markers:
        return cells
    is_absent = pc.is_in(pc.ascii_trim_whitespace(cells), pa.array(markers, pa.string()))
    return pc.if_else(is_absent, None, cells) if is_absent.true_count else cells


def parse(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """The cells as the type that ``CellFacts`` found for them."""
    if kind == pa.string():
        return cells
    values = values_of(cells)
    return (pc.replace_substring(values, ",", ".") if kind == pa.float64() else values).cast(kind)


def _floats_hold(numbers: pa.Array) -> bool:
    is_long = pc.greater(pc.binary_length(numbers), SAFE_DIGITS)
    doubtful = numbers.filter(pc.or_(is_long, pc.match_substring_regex(numbers, r"[eE].?\d\d\d")))
    again = doubtful.cast(pa.float64()).cast(pa.string())
    return all(map(float_holds, doubtful.filter(pc.not_equal(doubtful, again)).to_pylist()))


def _matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, f"^({pattern})$")


def _all_match(values: pa.Array, pattern: str) -> bool:
    return (
        not _matches(values[:1], pattern).false_count and not _matches(values, pattern).false_count
    )
