"""Pickles of plain values and integer arrays, read without calling anything that they name.

Not even NumPy is called: its own unpickling trusts the state that it is given. Stand-ins take the
arguments, and the arrays are then built from checked parts.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code = _text(code)
        if not re.fullmatch("[iu][1248]", self.code):
            raise ValueError(f"it has an array of {self.code}, not of integers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if _text(state[1]) == ">" else "<") + self.code[-2:]


class _Array:
    def __init__(self, *_: object) -> None:
        self.value: Array = np.empty(0, np.uint8)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, shape, dtype, is_fortran, content = state
        self.value = _from_buffer(content, dtype, shape, "F" if is_fortran else "C").value


def _from_buffer(content: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> _Array:
    array = _Array()
    array.value = np.frombuffer(content, dtype.code).reshape(shape, order=order)
    return array


def _scalar(dtype: _Dtype, content: bytes) -> int:
    return int(np.frombuffer(content, dtype.code).item())


def _latin1(text: str, _encoding: str) -> bytes:
    """How Python 3 writes bytes for protocol 2."""
    return text.encode("latin-1")


_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _latin1,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _STAND_INS.get(f"{module}.{name}".replace("numpy._core", "numpy.core"))
        if found is None:
            raise ValueError(f"it would call {module}.{name}, and only NumPy arrays are allowed")
        # A new function each time: a pickle can set attributes on whatever it is given.
        return lambda *arguments: found(*arguments)


def load_dict(path: Path, content: bytes) -> dict[str, Any]:
    """The dict in a pickle of Python 2 or 3, with its keys as text. ``path`` is for messages."""
    try:
        # The unpickler would set memory aside for any length or memo number that it meets.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and int(argument or 0) > len(content):
                raise ValueError("its memo is larger than the file")
        loaded = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        if not isinstance(loaded, dict):
            raise ValueError("it holds no dict")
        return {_text(k): v.value if isinstance(v, _Array) else v for k, v in loaded.items()}
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise DataError(f"{path} is not a pickle of arrays: {error}.") from None


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode()
