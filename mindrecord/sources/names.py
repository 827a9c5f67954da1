"""Field names for columns whose own names the format forbids."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import count

from mindrecord.format.schema import LEGAL_NAME


def legal_names(originals: Iterable[str]) -> list[str]:
    """A different legal name for each column. A name that is legal already is kept.

    ``Price (EUR)`` becomes ``Price_EUR`` and ``année`` becomes ``annee``. A name of which nothing
    would be left is ``column_N``, by its position from 1. A repeat ends in ``_2``, ``_3``...
    """
    originals = list(originals)
    unclaimed = set(filter(LEGAL_NAME.fullmatch, originals))
    taken = set(unclaimed)
    endings: dict[str, count[int]] = {}
    names = []
    for position, original in enumerate(originals, start=1):
        if original in unclaimed:
            unclaimed.remove(original)
            names.append(original)
            continue
        name = stem = _simplify(original) or f"column_{position}"
        while name in taken:
            name = f"{stem}_{next(endings.setdefault(stem, count(2)))}"
        taken.add(name)
        names.append(name)
    return names


def distinct_names(originals: Sequence[str]) -> list[str]:
    """The names as they are, but for repeats, which take their legal names."""
    firsts = {name: position for position, name in reversed(list(enumerate(originals)))}
    pairs = enumerate(zip(originals, legal_names(originals), strict=True))
    return [name if firsts[name] == position else legal for position, (name, legal) in pairs]


def renamed(names: Iterable[str], originals: Iterable[str]) -> dict[str, str]:
    """The pairs that differ, as ``Metadata.original_names`` takes them."""
    return {name: old for name, old in zip(names, originals, strict=True) if name != old}


def _simplify(name: str) -> str:
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    words = re.findall(r"\w+", letters, re.ASCII)
    return "_".join(words) if "".join(words).strip("_") else ""
