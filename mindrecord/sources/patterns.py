"""A source that is given as a pattern: ``data/*.tar``, or ``train-{000..146}.tar``."""

import os
import re
from collections.abc import Iterable
from glob import glob, has_magic
from itertools import product
from math import prod
from pathlib import Path

from mindrecord.errors import DataError

MAX_PATHS = 1_000_000
_RANGE = re.compile(r"(\d{1,12})\.\.(\d{1,12})")
_BRACES = re.compile(r"\{(\d{1,12}\.\.\d{1,12}|[^{},]*,[^{}]*)\}")


def matches(pattern: Path) -> list[str]:
    """The paths that a pattern stands for, each once.

    ``::`` joins patterns, and braces hold a range or a list. These keep their order, and all that
    they name must exist. The matches of ``*``, ``?`` and ``[]`` are sorted.
    """
    if found := sorted(set(glob(str(pattern), recursive=True))):
        return found
    names = [name for part in str(pattern).split("::") for name in _expand(part)]
    for name in names if names != [str(pattern)] else ():
        some = [name] if os.path.exists(name) else sorted(glob(name, recursive=True))
        if not some:
            fault = "matches nothing" if has_magic(name) else "does not exist"
            raise DataError(f"{name} {fault}, but is part of {pattern}.")
        found += some
    return list(dict.fromkeys(found))


def _expand(pattern: str) -> Iterable[str]:
    pieces = _BRACES.split(pattern)  # Plain text, and the insides of braces, in turn.
    choices = [_choices(piece) if at % 2 else [piece] for at, piece in enumerate(pieces)]
    if prod(map(len, choices)) > MAX_PATHS:
        raise DataError(f"{pattern} stands for more than the limit of {MAX_PATHS:,} paths.")
    forms = "".join(_form(piece) if at % 2 else "{}" for at, piece in enumerate(pieces))
    return (forms.format(*chosen) for chosen in product(*choices))


def _choices(inside: str) -> list[str] | range:
    if not (ends := _RANGE.fullmatch(inside)):
        return inside.split(",")
    first, last = map(int, ends.groups())
    return range(first, last + 1) if first <= last else range(first, last - 1, -1)


def _form(inside: str) -> str:
    """As in a shell, a zero at the start of either end pads all the numbers."""
    ends = found.groups() if (found := _RANGE.fullmatch(inside)) else ()
    is_padded = any(len(end) > 1 and end.startswith("0") for end in ends)
    return f"{{:0{max(map(len, ends))}}}" if is_padded else "{}"
