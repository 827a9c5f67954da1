"""The object that is in a store while a dataset's files there may be incomplete.

A first upload writes the files under their own names, and readers refuse them meanwhile. An
overwrite writes them under hidden names, and then saves a ``Replacement`` in its markers. That is
the one atomic step: before it readers get the old files, and after it the hidden ones.
"""

import re
from typing import Literal

import msgspec

from mindrecord.format.header import is_plain_name
from mindrecord.storage.naming import report_name

INCOMPLETE = b'{"version":1}'
MAX_BYTES = 2**24
_MARKER = re.compile(r"\.(.+)\.uploading")
_HIDDEN = re.compile(r"\.(.+)\.new")


class Replacement(msgspec.Struct, frozen=True):
    version: Literal[2]
    datasets: tuple[str, ...]
    #: The new files. Each is whole under its hidden name for as long as a marker is there.
    install: tuple[str, ...]
    #: The old files that no new one replaces.
    remove: tuple[str, ...]

    def __post_init__(self) -> None:
        for file in *self.datasets, *self.install, *self.remove:
            if not (is_plain_name(file) and any(goes_with(file, name) for name in self.datasets)):
                raise ValueError(f"{file} is no file of these datasets")


def replacement_in(text: bytes) -> Replacement | None:
    try:
        return msgspec.json.decode(text, type=Replacement)
    except msgspec.DecodeError:
        return None


def is_cut_short(text: bytes) -> bool:
    """Markers are written before any file is touched, so such a one means nothing."""
    return not text.endswith(b"}")


def marker_name(dataset: str) -> str:
    return f".{dataset}.uploading"


def marked_dataset(name: str) -> str | None:
    return match[1] if (match := _MARKER.fullmatch(name)) else None


def hidden_name(file: str) -> str:
    return f".{file}.new"


def hidden_file(name: str) -> str | None:
    return match[1] if (match := _HIDDEN.fullmatch(name)) else None


def may_belong(file: str, dataset: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(dataset)}\d*(\.db)?", file))


def goes_with(file: str, dataset: str) -> bool:
    return may_belong(file, dataset) or file == report_name(dataset)
