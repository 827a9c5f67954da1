"""Checks users' values against a field, and converts them only where nothing is lost."""

import math
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, is_masked_array
from mindrecord.format.schema import INTEGER_TYPES, Field

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # From here on, rounding gives infinity.
#: For each type, its least value and one more than its greatest.
_INT_RANGES = {"bool": (0, 2)} | {
    kind: (int(np.iinfo(kind).min), int(np.iinfo(kind).max) + 1) for kind in INTEGER_TYPES
}
#: The Python types that need no conversion.
_PYTHON_TYPES: dict[str, type] = {
    **dict.fromkeys(INTEGER_TYPES, int),
    "bool": bool,
    "string": str,
    "bytes": bytes,
    "float32": float,
    "float64": float,
}
_WIDEST = Field("", "float64")
_JSON_INT_BITS = 14_000  # Python converts 4,300 digits at most.
MAX_JSON_DEPTH = 100  # Python can then parse, copy and pickle a value from deep in any stack.


class Misfit(Exception):
    """The row at ``position`` in a call cannot be stored. The caller knows its number."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position = position
        self.cause = cause


class _Refused(Exception):
    """One value does not fit. The argument, if any, adds to the message."""


def check_column(field: Field, values: Any) -> Sequence[Any]:
    """Return ``values`` as numbers, str, bytes, JSON values, or arrays of the field's dtype.

    Those that are missing are None.
    """
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufUO":
        values = values.tolist()
    elif isinstance(values, np.ndarray) and values.dtype.kind == "S":
        values = [values[row : row + 1] for row in range(len(values))]
        _refuse_padding(field, values)
    if _already_fit(field.type, values) if field.shape is None else _are_vectors(field, values):
        return values  # type: ignore[no-any-return]
    convert = _converter(field)
    checked = []
    for position, value in enumerate(values):
        try:
            checked.append(None if field.nullable and is_missing(value) else convert(field, value))
        except _Refused as refusal:
            cause = f"field {field.name!r} expects {field}, got {_describe(value)}"
            raise Misfit(position, "; ".join([cause, *refusal.args])) from None
    return checked


def is_missing(value: Any) -> bool:
    """None, or an array that is masked in whole."""
    return value is None or (is_masked_array(value) and value.size > 0 and value.mask.all())


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_bfloat16(dtype)


def without_bfloat16(array: Array) -> Array:
    """For code that knows only NumPy's own types. float32 holds each bfloat16 exactly."""
    return array.astype(np.float32) if is_bfloat16(array.dtype) else array


def cast_exactly(array: Array, dtype: Any) -> Array | None:
    """``array`` as ``dtype``, or None if a value would change."""
    if array.dtype == dtype:
        return array
    if not is_numeric(array.dtype):
        return None
    array = without_bfloat16(array)
    with np.errstate(all="ignore"):
        if is_bfloat16(np.dtype(dtype)):  # It is the upper half of a float32.
            wide = cast_exactly(array, np.float32)
            is_exact = wide is not None and not (wide.view(np.uint32) % 2**16)[wide == wide].any()
            return array.astype(dtype) if is_exact else None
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
    if set(map(type, values)) != {_PYTHON_TYPES.get(kind)}:
        return False
    if limits := _INT_RANGES.get(kind):
        return bool(limits[0] <= min(values) and max(values) < limits[1])
    return kind != "float32" or max(map(abs, values)) < _FLOAT32_OVERFLOW


def _are_vectors(field: Field, values: Sequence[Any]) -> bool:
    """The usual case for arrays of any length, such as tokens, judged without a Python loop."""
    return (
        field.shape == (-1,)
        and set(map(type, values)) == {np.ndarray}
        and set(map(attrgetter("dtype", "ndim"), values)) == {(field.dtype, 1)}
    )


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
    if field.type == "json":
        return _to_json
    return {"string": _to_str, "bytes": _to_bytes}.get(field.type, _to_number)


def _plain(value: Any) -> Any:
    is_scalar = isinstance(value, np.generic | np.ndarray) and value.ndim == 0
    if is_scalar and (value.dtype.kind == "U" or is_numeric(value.dtype)):
        return value if is_missing(value) else without_bfloat16(value).item()
    return value


def _to_number(field: Field, value: Any) -> int | float:
    value = _plain(value)
    if not isinstance(value, int | float):
        raise _Refused
    if limits := _INT_RANGES.get(field.type):
        if not limits[0] <= value < limits[1]:
            raise _Refused(f"its range is {limits[0]} to {limits[1] - 1}")
        if value != int(value):
            raise _Refused
        return int(value)
    if field.type in ("float16", "bfloat16"):
        if cast_exactly(np.array(_to_number(_WIDEST, value)), field.dtype) is None:
            raise _Refused(
                f"it would be rounded; if that is fine, convert it to {field.type} first"
            )
        return float(value)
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


def _to_json(field: Field, value: Any, depth: int = 0) -> Any:
    """Only what reads back equal. Python's own encoder would change keys and tuples in silence."""
    if depth > MAX_JSON_DEPTH:
        raise _Refused(f"it is nested more than {MAX_JSON_DEPTH} levels deep")
    if isinstance(value, list):
        return [_to_json(field, item, depth + 1) for item in value]
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise _Refused(f"the keys of JSON are strings, unlike {_describe(key)}")
        return {key: _to_json(field, item, depth + 1) for key, item in value.items()}
    value = _plain(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise _Refused(f"JSON has no {value}")
    if isinstance(value, int) and value.bit_length() > _JSON_INT_BITS:
        raise _Refused(f"Python reads no {_describe(value).removeprefix('an ')} from text")
    if not isinstance(value, str | int | float | None):
        raise _Refused(f"JSON cannot hold {_describe(value)}")
    return value


def _to_array(field: Field, value: Any) -> Array:
    assert field.shape is not None
    array = value if type(value) is np.ndarray else _as_array(value)
    if array.shape != field.shape and not fits_shape(array.shape, field.shape):
        raise _Refused
    cast = cast_exactly(array, field.dtype)
    if cast is None:
        raise _Refused(f"values would change; if that is fine, use .astype({field.type!r})")
    return cast


def _as_array(value: Any) -> Array:
    if np.ma.is_masked(value):
        raise _Refused("only a whole value can be missing, and only if its field is nullable")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        raise _Refused from None
    if not is_numeric(array.dtype):
        raise _Refused
    # Given floats and large ints together, NumPy rounds the ints.
    large = np.abs(array) >= 2**53 if array.dtype == "f8" else None
    if large is not None and large.any() and (np.array(value, object) != array)[large].any():
        if all(isinstance(n, int) and n >= 0 for n in np.array(value, object).flat):
            return np.array(value, np.uint64)  # It makes floats of ints on both sides of 2**63.
        raise _Refused("an integer would be rounded")
    return array


def fits_shape(actual: tuple[int, ...], declared: tuple[int, ...]) -> bool:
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
    with suppress(ValueError):  # It may hold an int that is too long to print.
        return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"
    return type(value).__name__
