"""MNIST and its look-alikes: for each split, an IDX file of images and one of labels."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array
from mindrecord.sources.account import leave_out
from mindrecord.sources.archives import is_archive
from mindrecord.sources.format import Format
from mindrecord.sources.images.content import CHUNK_BYTES, Content, temporary
from mindrecord.sources.images.members import (
    MAX_UNPACKED_BYTES,
    Member,
    ambiguous,
    find_members,
    sample_members,
)
from mindrecord.sources.images.pixels import Pixels, StoredImages

_NAME = re.compile(
    r"(?P<family>.*?)(?P<split>train|t10k|test)[-_. ]?(?P<kind>image|label)s?"
    r"(?:[-_. ]?idx\d?(?:[-_. ]?(?:ubyte|int))?|[-_. ]ubyte|(?=\.gz))(?:\.gz|\.bin)?",
    re.IGNORECASE,
)
_ARCHIVE_NAME = re.compile("mnist", re.IGNORECASE)
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4"}
_LONGEST_HEADER = 4 + 4 * 4


class _Name(NamedTuple):
    #: What comes first in the name, such as ``emnist-letters-``.
    family: str
    split: str
    kind: str


def open_mnist(path: Path) -> dict[str, Pixels]:
    """``path`` is a folder, an archive, or one IDX file, which stands for those named like it."""
    return open_splits(path, ("train", "test"))


def open_splits(path: Path, only: Collection[str]) -> dict[str, Pixels]:
    files = _find(path)
    splits = {}
    for split in only:
        images, labels = files.get((split, "image")), files.get((split, "label"))
        if images and labels:
            splits[split] = _pair(images, labels)
        elif found := images or labels:
            raise DataError(f"{found.path} has no file of {'labels' if images else 'images'}.")
    if not splits:
        example = "train" if "train" in only else "t10k"
        raise DataError(f"{path} has no IDX files named like {example}-images-idx3-ubyte.")
    return splits


def _parse(name: str) -> _Name | None:
    if not (match := _NAME.fullmatch(name.lower())):
        return None
    split = match["split"].replace("t10k", "test")
    return _Name(match["family"], split, match["kind"])


def _find(path: Path) -> dict[tuple[str, str], Member]:
    chosen = _parse(path.name) if path.is_file() and not is_archive(path) else None
    members = find_members(path.parent if chosen else path, _parse, _ARCHIVE_NAME.search)
    named = [(name, member) for member in members if (name := _parse(member.path.name))]
    named = [(name, m) for name, m in named if not chosen or name.family == chosen.family]

    # Some archivers give each file a folder of its own name.
    def home(member: Member) -> Path:
        return member.path.parent.parent if _parse(member.path.parent.name) else member.path.parent

    depth = min((len(home(member).parts) for _, member in named), default=0)
    # torchvision keeps each file both plain and compressed. The plain one comes last, and stays.
    named.sort(key=lambda pair: pair[1].path.suffix.lower() != ".gz")
    files: dict[tuple[str, str], Member] = {}
    sets: dict[tuple[Path, str], Path] = {}
    clash = False
    for name, member in named:
        if len(home(member).parts) == depth:
            other = files.get((name.split, name.kind), member)
            if other is not member:
                leave_out([other.path], "as they are there unpacked too", harmless=True)
            clash |= home(other) != home(member)
            files[name.split, name.kind] = member
            sets.setdefault((home(member), name.family), member.path)
    if clash or len({family for _, family in sets}) > 1:
        raise ambiguous(path, list(sets.values()))
    return files


@dataclass(frozen=True)
class _Idx:
    path: Path
    content: Content
    start: int
    #: The whole items that are there, up to the number that the header gives. They are mapped.
    items: Array
    promised: int
    #: How many bytes the file has beyond what its header promises. Negative if it lacks some.
    excess: int

    def misfit(self) -> str:
        fault = "is cut short" if self.excess < 0 else "is too long"
        return f"{self.path} {fault} for the {self.promised:,} items that its header promises"


def _pair(image_file: Member, label_file: Member) -> Pixels:
    image_idx, label_idx = _read_idx(image_file), _read_idx(label_file)
    images, labels = image_idx.items, label_idx.items
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)):
        raise DataError(f"{image_file.path} holds {images.dtype}{list(images.shape)}, not images.")
    if labels.ndim > 2:
        raise DataError(f"{label_file.path} holds {labels.dtype}{list(labels.shape)}, not labels.")
    _check_counts(image_idx, label_idx)
    stored = StoredImages(image_idx.content, (*images.shape, 1)[:4], header=image_idx.start)
    # QMNIST follows each label with facts about its writer.
    labels = labels[:, 0] if labels.ndim == 2 else labels
    return Pixels([stored], {"label": labels[: len(images)]})


def _check_counts(images: _Idx, labels: _Idx) -> None:
    """Refuse files that do not match their headers, unless both were cut from larger files."""
    if images.promised != labels.promised:
        raise DataError(
            f"{images.path} has {images.promised:,} images, "
            f"but {labels.path.name} has {labels.promised:,} labels."
        )
    ends_between_images = images.excess % math.prod(images.items.shape[1:]) == 0
    if images.excess > 0 or (images.excess and not (ends_between_images and labels.excess)):
        raise DataError(f"{images.misfit()}.")
    if len(labels.items) < len(images.items):
        raise DataError(f"{labels.misfit()}.")
    if labels.excess:
        faults = "; ".join(idx.misfit() for idx in (images, labels) if idx.excess)
        warn(f"{faults}. Its first {len(images.items):,} labels go with the images that are there.")


def _read_idx(member: Member) -> _Idx:
    path, content = member.path, member.content()
    if content.read(0, 2) == b"\x1f\x8b":
        content = temporary(_inflate(path, content))
    dtype, (promised, *shape), start = _header(path, content.read(0, _LONGEST_HEADER))
    item_bytes = math.prod(shape) * dtype.itemsize
    count = min(promised, (len(content) - start) // item_bytes)
    items = np.frombuffer(content.mapped(), dtype, count * math.prod(shape), start)
    excess = len(content) - start - promised * item_bytes
    return _Idx(path, content, start, items.reshape(count, *shape), promised, excess)


def _header(path: Path, head: bytes) -> tuple[np.dtype[np.generic], tuple[int, ...], int]:
    rank = head[3] if len(head) > 3 else 0
    start = 4 + 4 * rank
    if not rank or len(head) < start or head[:2] != b"\0\0" or head[2] not in _TYPES:
        raise DataError(f"{path} is not an IDX file of integers: it starts with {head!r}.")
    shape = struct.unpack_from(f">{rank}I", head, 4)
    if not 0 < math.prod(shape[1:]) <= MAX_UNPACKED_BYTES:
        raise DataError(f"{path} is damaged: its header gives the shape {list(shape)}.")
    return np.dtype(_TYPES[head[2]]), shape, start


def _inflate(path: Path, content: Content) -> Iterator[bytes]:
    """No more than the header promises, and one byte to show whether more follows."""
    try:
        with content.stream() as packed, gzip.open(packed) as file:
            dtype, shape, start = _header(path, file.read(_LONGEST_HEADER))
            size = start + math.prod(shape) * dtype.itemsize
            if size > MAX_UNPACKED_BYTES:
                raise DataError(
                    f"{path} would unpack to more than {MAX_UNPACKED_BYTES:,} bytes. "
                    "Unpack it first."
                )
            file.seek(0)
            while chunk := file.read(min(CHUNK_BYTES, size + 1 - file.tell())):
                yield chunk
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} is damaged: {error}.") from None


def _detect(path: Path) -> bool:
    return any(_parse(file.name) for file in sample_members(path))


FORMATS = (
    Format("mnist", "MNIST's IDX files, such as train-images-idx3-ubyte.gz", _detect, open_mnist),
)
