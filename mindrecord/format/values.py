"""Checks users' values against a field, and converts them only where nothing is lost."""

import math
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mindrecord.format.batch import Array
from mindrecord.format.schema import Field

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # From here on, rounding gives infinity.
_INT_LIMITS = {"int32": 2**31, "int64": 2**63}
_PYTHON_TYPES = {"string": str, "bytes": bytes, "float32": float, "float64": float}


class Misfit(Exception):
    """The row at ``position`` in a call cannot be stored. The caller knows its number."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position = position
        self.cause = cause


class _Refused(Exception):
    """One value does not fit. The argument, if any, adds to the message."""


def check_column(field: Field, values: Any) -> Sequence[Any]:
    """Return ``values`` as ints, floats, str, bytes, or arrays of the field's dtype."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufUO":
        values = values.tolist()
    elif isinstance(values, np.ndarray) and values.dtype.kind == "S":
        values = [values[row : row + 1] for row in range(len(values))]
        _refuse_padding(field, values)
    if field.shape is None and _already_fit(field.type, values):
        return values  # type: ignore[no-any-return]
    convert = _converter(field)
    checked = []
    for position, value in enumerate(values):
        try:
            checked.append(convert(field, value))
        except _Refused as refusal:
            cause = f"field {field.name!r} expects {field}, got {_describe(value)}"
            raise Misfit(position, "; ".join([cause, *refusal.args])) from None
    return checked


def cast_exactly(array: Array, dtype: Any) -> Array | None:
    """``array`` as ``dtype``, or None if a value would change."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":
        return None
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        if array.dtype.kind in "iu" and cast.dtype.kind == "f":
            is_exact = _are_equal(array, cast)
        elif array.dtype.kind == "f" and cast.dtype.kind in "iu":
            is_exact = _are_equal(cast, array)
        else:
            is_exact = np.array_equal(array, cast, equal_nan=True)
    return cast if is_exact else None


def _are_equal(integers: Array, floats: Array) -> bool:
    """NumPy compares them in float64, which hides a rounding. We compare them as integers too.

    The largest integer rounds to a float that is too large, and may be cast back to it.
    """
    fits = floats < np.float64(int(np.iinfo(integers.dtype).max) + 1)
    return bool((fits & (floats == integers) & (floats.astype(integers.dtype) == integers)).all())


def _already_fit(kind: str, values: Sequence[Any]) -> bool:
    """The usual case, judged without a Python loop."""
    if set(map(type, values)) != {_PYTHON_TYPES.get(kind, int)}:
        return False
    if limit := _INT_LIMITS.get(kind):
        return bool(-limit <= min(values) and max(values) < limit)
    return kind != "float32" or max(map(abs, values)) < _FLOAT32_OVERFLOW


def _refuse_padding(field: Field, cells: list[Array]) -> None:
    for position, cell in enumerate(cells):
        if cell.tobytes().endswith(b"\0"):
            raise Misfit(
                position,
                f"field {field.name!r} is a NumPy {cell.dtype} column, in which final zero bytes "
                "may be data or padding; pass a list of bytes",
            )


def _converter(field: Field) -> Callable[[Field, Any], Any]:
    if field.shape is not None:
        return _to_array
    return {"string": _to_str, "bytes": _to_bytes}.get(field.type, _to_number)


def _plain(value: Any) -> Any:
    is_scalar = isinstance(value, np.generic | np.ndarray) and value.ndim == 0
    if is_scalar and value.dtype.kind in "biufU" and value is not np.ma.masked:
        return value.item()
    return value


def _to_number(field: Field, value: Any) -> int | float:
    value = _plain(value)
    if not isinstance(value, int | float):
        raise _Refused
    if limit := _INT_LIMITS.get(field.type):
        if not -limit <= value < limit or value != int(value):
            raise _Refused
        return int(value)
    if isinstance(value, float):
        # As MindSpore does, a float32 field keeps all of a Python float's digits.
        if field.type == "float32" and _FLOAT32_OVERFLOW <= abs(value) < math.inf:
            raise _Refused
        return float(value)
    if abs(value) >= _FLOAT32_OVERFLOW or float(np.dtype(field.type).type(value)) != value:
        raise _Refused("it would be rounded")
    return float(value)


def _to_str(_: Field, value: Any) -> str:
    if not isinstance(value, str):
        value = _plain(value)
    if not isinstance(value, str):
        raise _Refused
    return str.__str__(value)  # Unlike str(), this gives an enum's value and not its name.


def _to_bytes(_: Field, value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(memoryview(value))
    if isinstance(value, np.ndarray) and (
        (value.dtype.kind == "S" and value.size == 1) or (value.dtype == "u1" and value.ndim == 1)
    ):
        return value.tobytes()
    raise _Refused


def _to_array(field: Field, value: Any) -> Array:
    assert field.shape is not None
    array = value if type(value) is np.ndarray else _as_array(value)
    if array.shape != field.shape and not _fits(array.shape, field.shape):
        raise _Refused
    cast = cast_exactly(array, field.type)
    if cast is None:
        raise _Refused(f"values would change; if that is fine, use .astype({field.type!r})")
    return cast


def _as_array(value: Any) -> Array:
    if np.ma.is_masked(value):
        raise _Refused("the format has no missing values")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        raise _Refused from None
    if array.dtype.kind not in "biuf":
        raise _Refused
    # Given floats and large ints together, NumPy rounds the ints.
    large = np.abs(array) >= 2**53 if array.dtype == "f8" else None
    if large is not None and large.any() and (np.array(value, object) != array)[large].any():
        raise _Refused("an integer would be rounded")
    return array


def _fits(actual: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    if actual == (0,):
        return declared.count(-1) == 1
    return len(actual) == len(declared) and all(
        size in (-1, given) for given, size in zip(actual, declared, strict=True)
    )


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of {value.dtype}{list(value.shape)}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an int of {value.bit_length()} bits"
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"
