"""NumPy arrays as Arrow columns, with every value kept."""

import math
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa

from mindrecord.format.batch import Array

_ARROW_UNITS = ("s", "ms", "us", "ns")
#: By kind of dtype, the unit in which Arrow can hold each of NumPy's.
_UNITS = {
    "M": {**dict.fromkeys("YMWD", "D"), **dict.fromkeys("hm", "s"), **{u: u for u in _ARROW_UNITS}},
    "m": {**dict.fromkeys("WDhm", "s"), **{unit: unit for unit in _ARROW_UNITS}},
}


def obstacle(dtype: np.dtype[Any]) -> str | None:
    """Why arrays of this type cannot be stored, if they cannot."""
    if dtype.hasobject:
        return "holds Python objects, and loading their pickle could run code"
    if dtype.itemsize and (names := dtype.base.names):
        return next(filter(None, (obstacle(dtype.base[name]) for name in names)), None)
    kind, size = dtype.base.kind, dtype.base.itemsize
    is_too_wide = (kind == "f" and size > 8) or (kind == "c" and size > 16)
    has_odd_unit = kind in _UNITS and np.datetime_data(dtype.base)[0] not in _UNITS[kind]
    if is_too_wide or has_odd_unit or not dtype.itemsize or dtype.base.names == ():
        return f"is of the type {dtype}, which no column holds exactly"
    return None


def to_arrow(values: Array, varying: Container[int] = ()) -> pa.Array:
    """A row for each item of the first axis. The ``varying`` axes have other sizes elsewhere.

    Raises ``ValueError`` for a value that Arrow cannot hold.
    """
    if values.dtype.kind == "c":
        parts = [to_arrow(part, varying) for part in (values.real, values.imag)]
        return pa.StructArray.from_arrays(parts, ["real", "imag"])
    if names := values.dtype.names:
        return pa.StructArray.from_arrays([to_arrow(values[n], varying) for n in names], names)
    column = _items(np.require(values, values.dtype.newbyteorder("="), ["C", "A"]).reshape(-1))
    axes = range(1, values.ndim)
    if len(axes) > 1 and values.dtype.kind in "biuf" and not any(axis in varying for axis in axes):
        # Lists in lists would do, but a tensor is stored without a look at each inner list.
        flat = pa.FixedSizeListArray.from_arrays(column, math.prod(values.shape[1:]))
        tensor = pa.fixed_shape_tensor(column.type, values.shape[1:])
        return pa.ExtensionArray.from_storage(tensor, flat)
    for axis in reversed(axes):
        if axis in varying:
            offsets = np.arange(math.prod(values.shape[:axis]) + 1) * values.shape[axis]
            column = pa.LargeListArray.from_arrays(offsets, column)
        else:
            column = pa.FixedSizeListArray.from_arrays(column, values.shape[axis])
    return column


def _items(values: Array) -> pa.Array:
    match values.dtype.kind:
        case "U":
            codes = values.view(np.uint32)
            if ((codes > 0x10FFFF) | ((codes >= 0xD800) & (codes < 0xE000))).any():
                raise ValueError("its text is not valid Unicode")
            return pa.array(values.tolist(), pa.string())  # Arrow by itself stops at an inner NUL.
        case "S" | "V":
            return pa.array(values.tolist(), pa.binary())
        case "M" | "m":
            return _times(values)
    return pa.array(values)


def _times(values: Array) -> pa.Array:
    kind, is_missing = values.dtype.kind, np.isnat(values)
    unit = _UNITS[kind][np.datetime_data(values.dtype)[0]]
    wanted = np.dtype(f"{kind}8[{unit}]")
    try:
        converted = values.astype(wanted)
        if (converted.astype(values.dtype) != values)[~is_missing].any():
            raise OverflowError  # Older versions of NumPy wrap around in silence.
    except OverflowError:
        raise ValueError(f"it is out of the range of {wanted}") from None
    counts = pa.array(converted.view(np.int64), mask=is_missing)
    if unit == "D":
        return counts.cast(pa.int32()).cast(pa.date32())
    return counts.cast(pa.timestamp(unit) if kind == "M" else pa.duration(unit))
