"""Numbers from strings, read as C's ``strtoll`` and ``strtod`` read them."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mindrecord import _arguments as check
from mindrecord.dataset.text._strings import strings
from mindrecord.errors import DataError
from mindrecord.format.batch import Array
from mindrecord.pipeline.operators import Operator

_INTEGER = re.compile(r"\s*[+-]?\d+", re.ASCII)
_FLOAT = re.compile(
    r"""\s* [+-]? (?:
        (?P<hex> 0x (?: [\da-f]+ \.? [\da-f]* | \. [\da-f]+ ) ) (?: p [+-]? \d+ )?
        | (?P<decimal> \d+ \.? \d* | \. \d+ ) (?: e [+-]? \d+ )?
        | nan
    )""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


class ToNumber(Operator):
    """Read the number at the start of each string; whatever follows it is ignored."""

    def __init__(self, data_type: DTypeLike) -> None:
        self.data_type = check.element_type("data_type", data_type, "iuf")

    def __call__(self, value: Any) -> Array:
        array = strings(self, value)
        read = self._float if self.data_type.kind == "f" else self._integer
        numbers = []
        for text in array.ravel().tolist():
            try:
                numbers.append(read(text))
            except (ValueError, OverflowError):
                raise DataError(f"{text!r} is not a number that fits {self.data_type}.") from None
        return np.array(numbers, self.data_type).reshape(array.shape)

    def _integer(self, text: str) -> int:
        number, limits = int(_prefix(_INTEGER, text)[0]), np.iinfo(self.data_type)
        if not limits.min <= number <= limits.max:
            raise OverflowError
        return number

    def _float(self, text: str) -> float:
        found = _prefix(_FLOAT, text)
        number = float.fromhex(found[0]) if found["hex"] else float(found[0])
        with np.errstate(over="ignore", under="ignore"):
            stored = float(self.data_type.type(number))
        digits = (found["hex"] or found["decimal"] or "").strip("0.xX")
        if math.isinf(stored) or (digits and not stored):
            raise OverflowError
        return stored


def _prefix(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if found := pattern.match(text):
        return found
    raise ValueError
