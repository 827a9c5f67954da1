"""A dataset as a WebDataset tar file. One that came from WebDataset gets its own members back."""

import gzip
import io
import json
import posixpath
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.converters.png import encode_png
from mindrecord.errors import warn
from mindrecord.format.batch import Array, Batch, Ints
from mindrecord.format.header import Blueprint
from mindrecord.format.missing import without_missing
from mindrecord.format.schema import Field
from mindrecord.format.stored import to_json
from mindrecord.format.values import without_bfloat16
from mindrecord.sources.images.signatures import image_suffix, is_surely_an_image
from mindrecord.sources.missing import flags_of
from mindrecord.sources.names import legal_names
from mindrecord.sources.webdataset.columns import KEY, ORIGIN, type_of
from mindrecord.sources.webdataset.samples import is_readable
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Progress

_GZIP_LEVEL = 6
# Control characters, and what leads out of the folder that the file is unpacked in, on any system.
_UNSAFE_KEY = re.compile(r"[\x00-\x1f\x7f\\]|^/|^[A-Za-z]:|(?:^|/)\.\./")
_SAFE_SUFFIX = re.compile(r"[^\x00-\x1f\x7f\\/]*")
_MAX_KEY_CHARACTERS = 1000
_KEPT_CHARACTERS = 40  # Of a key that is replaced.
_AUDIO_STARTS = {"wav": rb"RIFF....WAVE", "flac": rb"fLaC", "ogg": rb"OggS", "mp3": rb"ID3[\2-\4]"}

#: A suffix and the content.
Member = tuple[str, bytes]


def write_webdataset(source: StoredSource, path: Path, progress: Progress | None = None) -> None:
    """Write a sample for each row, with gzip if ``path`` ends in .gz or .tgz."""
    blueprint = source.blueprint
    keys = _Keys(source)
    columns, key_suffix = _columns(blueprint, keys.field)
    if keys.replaced:
        warn(
            f"Keys that repeat, or cannot safely name a sample: {keys.replaced:,}. They are "
            f"replaced by names that end in ~ROW, and kept in the member {key_suffix}."
        )
    if labels := [name for name, classes in blueprint.metadata.classes.items() if classes]:
        warn(f"WebDataset has no place for the class names of {', '.join(labels)}, only numbers.")

    is_zipped = path.suffix.lower() in (".gz", ".tgz")
    with gzip.GzipFile(path, "wb", _GZIP_LEVEL, mtime=0) if is_zipped else path.open("wb") as file:
        for rows in source.runs():
            batch = source.read(rows, tuple(blueprint.schema))
            by_column = [column.members(batch) for column in columns]
            for (key, original), *cells in zip(keys.of(rows, batch), *by_column, strict=True):
                members = list(filter(None, cells))
                if key != original or not members:  # Without a member, the row would vanish.
                    members.append((key_suffix, original.encode()))
                file.write(b"".join(_packed(f"{key}.{end}", content) for end, content in members))
            if progress:
                progress(len(rows))
        file.write(bytes(2 * tarfile.BLOCKSIZE))


def _packed(name: str, content: bytes) -> bytes:
    header = tarfile.TarInfo(name)
    header.size = len(content)
    return header.tobuf(encoding="utf-8") + content + bytes(-len(content) % tarfile.BLOCKSIZE)


class _Keys:
    """A safe key for each row, and no two alike: its own if it has one, or else its number."""

    def __init__(self, source: StoredSource) -> None:
        schema = source.blueprint.schema
        incomplete = flags_of(schema, source.blueprint.metadata)
        texts = {n for n in schema if schema[n] == {"type": "string"} and n not in incomplete}
        self.field = next((name for name in ("__key__", KEY) if name in texts), None)
        self._digits = len(str(len(source)))
        # Hashes stand in for the keys, which may not fit in memory.
        hashes, self._is_kept = np.zeros(len(source), np.int64), np.ones(len(source), bool)
        if self.field:
            for rows in source.runs():
                keys = source.read(rows, [self.field])[self.field]
                hashes[rows] = list(map(_hash, keys))
                self._is_kept[rows] = list(map(_is_safe, keys))
            safe = np.flatnonzero(self._is_kept)
            self._taken, firsts = np.unique(hashes[safe], return_index=True)
            self._is_kept[np.delete(safe, firsts)] = False
        self.replaced = int(np.count_nonzero(~self._is_kept))

    def of(self, rows: Ints, batch: Batch) -> Iterator[tuple[str, str]]:
        """Each row's key, and the one that it should have had."""
        for position, row in enumerate(rows.tolist()):
            key = batch[self.field][position] if self.field else f"{row:0{self._digits}}"
            yield key if self._is_kept[row] else self._replacement(key, row), key

    def _replacement(self, key: str, row: int) -> str:
        name = re.sub(r"[^\w-]", "_", key[-_KEPT_CHARACTERS:]) + f"~{row}"
        while self._is_taken(_hash(name)):
            name += "~"
        return name

    def _is_taken(self, hashed: int) -> bool:
        at = self._taken.searchsorted(hashed)
        return hashed in self._taken[at : at + 1]


def _hash(key: str) -> int:
    """``a`` and ``./a`` would be unpacked to one place."""
    return hash(posixpath.normpath(key))


def _is_safe(key: str) -> bool:
    return len(key) <= _MAX_KEY_CHARACTERS and not _UNSAFE_KEY.search(key) and is_readable(key)


@dataclass(frozen=True)
class _Column:
    field: Field
    flag: str | None
    #: The suffix that its members had, if it came from WebDataset.
    suffix: str | None
    #: Otherwise what starts the suffix. Its end says what a member holds.
    stem: str
    is_pixels: bool

    def members(self, batch: Batch) -> Iterator[Member | None]:
        cells, absent = without_missing(batch[self.field.name], self.field)
        absent = batch[self.flag] if self.flag else absent
        cells = without_bfloat16(cells)
        for cell, is_absent in zip(cells, absent.tolist(), strict=True):
            yield None if is_absent else self._member(cell)

    def _member(self, cell: Any) -> Member:
        if self.field.type == "json":
            end, content = "json", to_json(cell).encode()
        elif self.is_pixels and _fits_png(cell):
            end, content = "png", encode_png(cell[np.newaxis])[0]
        else:
            end, content = _encoded(cell)
        if self.suffix is not None:
            return self.suffix, content
        return end if end == self.stem else f"{self.stem}.{end}", content


def _columns(blueprint: Blueprint, key_field: str | None) -> tuple[list[_Column], str]:
    """The columns that become members, and a suffix for keys. No two can give the same suffix."""
    flags = flags_of(blueprint.schema, blueprint.metadata)
    others = {key_field, *flags.values()}
    fields = [field for name, field in blueprint.value_fields.items() if name not in others]
    own, pixels = _own_suffixes(blueprint), blueprint.metadata.pixels
    taken = {suffix.partition(".")[0] for suffix in own.values()}
    # Readers lower a suffix, and do not decode one that starts with two underscores.
    wanted = [re.sub("^__+", "_", field.name.lower()) for field in fields]
    *stems, key_stem = legal_names([*sorted(taken), *wanted, KEY])[len(taken) :]
    columns = [
        _Column(field, flags.get(field.name), own.get(field.name), stem, field.name in pixels)
        for field, stem in zip(fields, stems, strict=True)
    ]
    return columns, f"{key_stem}.txt"


def _own_suffixes(blueprint: Blueprint) -> dict[str, str]:
    """Those that still apply: a schema may have changed a type, or images may now be pixels."""
    recorded, fields = blueprint.metadata.origin.get(ORIGIN), blueprint.value_fields
    names = {}
    for name, suffix in recorded.items() if isinstance(recorded, dict) else ():
        if name in fields and isinstance(suffix, str) and _SAFE_SUFFIX.fullmatch(suffix):
            field = fields[name]
            is_integer = field.is_integer and type_of(suffix) != "bytes"
            if field.shape is None and (is_integer or field.type in ("string", "bytes")):
                names[suffix.lower()] = name
    return {name: suffix for suffix, name in names.items()}


def _encoded(cell: Any) -> Member:
    """A value in a form that the ``webdataset`` package decodes exactly."""
    if isinstance(cell, bytes):
        return _file_suffix(cell), cell
    if isinstance(cell, str):
        return "txt", cell.encode()
    if isinstance(cell, np.ndarray):
        np.save(file := io.BytesIO(), without_bfloat16(cell))
        return "npy", file.getvalue()
    if isinstance(cell, np.integer) and cell.dtype != np.uint64:  # A `cls` is read as int64.
        return "cls", b"%d" % int(cell)
    return "json", json.dumps(cell.item()).encode()


def _fits_png(pixels: Array) -> bool:
    return pixels.size > 0 and pixels.ndim > 1 and pixels.shape[2:] in ((), (1,), (2,), (3,), (4,))


def _file_suffix(content: bytes) -> str:
    if is_surely_an_image(content) and (suffix := image_suffix(content)):
        return suffix.removeprefix(".")
    audio = (end for end, start in _AUDIO_STARTS.items() if re.match(start, content, re.DOTALL))
    return next(audio, "bin")
