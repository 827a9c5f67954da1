"""MindSpore's names for element types. Each is a NumPy dtype, and works wherever one does."""

import numpy as _np

bool = bool_ = _np.dtype("bool")
int8 = byte = _np.dtype("int8")
int16 = short = _np.dtype("int16")
int32 = intc = int = _np.dtype("int32")
int64 = long = intp = _np.dtype("int64")
uint8 = ubyte = _np.dtype("uint8")
uint16 = ushort = _np.dtype("uint16")
uint32 = uintc = _np.dtype("uint32")
uint64 = uintp = _np.dtype("uint64")
float16 = half = _np.dtype("float16")
float32 = single = float = _np.dtype("float32")
float64 = double = _np.dtype("float64")
string = _np.dtype("str")

# `bool`, `int` and `float` are public too, but a star import must not hide the built-ins.
__all__ = [
    "bool_", "byte", "double", "float16", "float32", "float64", "half", "int8", "int16", "int32",
    "int64", "intc", "intp", "long", "short", "single", "string", "ubyte", "uint8", "uint16",
    "uint32", "uint64", "uintc", "uintp", "ushort",
]  # fmt: skip
