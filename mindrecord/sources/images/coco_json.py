"""A COCO file and its entries.

A file may have half a gigabyte. So its lists are only cut into the texts of their entries, which
are views of the file's bytes, and an entry is decoded when its turn comes.
"""

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from mindrecord.errors import DataError
from mindrecord.sources.images.image_files import read_file

T = TypeVar("T")
#: The format says numbers, but converters from other formats often write a file's name.
Id = int | str

MAX_JSON_BYTES = 2**32
#: What decoding an entry may raise. Text that is not UTF-8 is a ValueError.
FAULTS = (msgspec.DecodeError, ValueError, RecursionError)

LISTS = ("images", "annotations", "categories")
#: Keys that we read, or that say nothing about what an image shows.
PLAIN_IMAGE_KEYS = frozenset(
    ["id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "date_captured"]
)
#: A JSON string, as a regular expression. One that is cut off matches too, so scans stay linear.
STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"?'
_NO_NUMBER = re.compile(rb"%b|(NaN|-?Infinity)" % STRING)


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    #: LVIS has this in the place of a name.
    coco_url: Any = None
    width: int | None = None
    height: int | None = None

    def __post_init__(self) -> None:
        if not self.file_name and isinstance(self.coco_url, str):
            self.file_name = "/".join(self.coco_url.split("/")[-2:])
        if not self.file_name or "\0" in self.file_name:
            raise ValueError("it has no usable file_name")


class Category(msgspec.Struct, omit_defaults=True):
    id: int
    name: str | int
    supercategory: Any = None
    isthing: Any = None
    keypoints: Any = None
    skeleton: Any = None


class Annotation(msgspec.Struct, gc=False):
    """An object, a caption, or a panoptic image. Its segments are of this type too."""

    image_id: Id | None = None
    id: Id | None = None
    category_id: int | None = None
    bbox: list[float] | None = None
    iscrowd: int | bool | None = None
    segmentation: Raw = Raw()
    keypoints: list[float] | None = None
    caption: str | None = None
    segments_info: "list[Annotation] | None" = None
    #: Only ``CocoDataset`` needs these, so a strange one must not stop a conversion.
    area: Any = None
    num_keypoints: Any = None


class RunLengths(msgspec.Struct):
    """A mask, as runs down its columns. The first run is of zeros."""

    counts: list[int] | str
    #: Height, then width.
    size: tuple[int, int]


class _Owner(msgspec.Struct):
    image_id: Id


# Not strict, as home-made files have numbers in quotes, and ids such as 7.0.
read_annotation = msgspec.json.Decoder(Annotation, strict=False).decode
keys_of = msgspec.json.Decoder(dict[str, Raw]).decode
_read_image = msgspec.json.Decoder(Image, strict=False).decode
_read_owner = msgspec.json.Decoder(_Owner, strict=False).decode


class CocoFile:
    """It holds the whole file in memory, as does any ``Raw`` that comes from it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._parts = _top_level(path)
        if "images" not in self._parts:
            raise DataError(f'{path} is no COCO file, as it has no list "images".')
        self.categories = self._list("categories", Category)
        names: dict[int, str | int] = {}
        for each in self.categories:
            if (other := names.setdefault(each.id, each.name)) != each.name:
                both = f"{other!r} and {each.name!r}"
                raise DataError(f"{path}: the categories {both} have the same id, {each.id}.")

    @property
    def other_keys(self) -> set[str]:
        return self._parts.keys() - {*LISTS, "info", "licenses", "type"}

    def entries(self, name: str) -> list[Raw]:
        return self._list(name, Raw)

    def image(self, number: int, entry: Raw) -> Image:
        try:
            return _read_image(entry)
        except FAULTS as error:
            raise DataError(self.fault("images", number, error)) from None

    def fault(self, name: str, number: int, cause: object) -> str:
        """A message about an entry of the list ``name``. Lines would not help: there may be one."""
        return f"{self.path}, {name}[{number}]: {_plainly(cause)}."

    def _list(self, name: str, kind: type[T]) -> list[T]:
        form: Any = list[kind] | None  # type: ignore[valid-type]
        try:
            return msgspec.json.decode(self._parts.get(name, b"[]"), type=form, strict=False) or []
        except FAULTS as error:
            raise DataError(f'{self.path}, "{name}": {_plainly(error)}.') from None


def owner_of(entry: Raw) -> Id | None:
    """The image of an annotation that is faulty otherwise."""
    try:
        return _read_owner(entry).image_id
    except FAULTS:
        return None


def read_segmentation(text: Raw) -> list[list[float]] | RunLengths:
    form: Any = list[list[float]] | RunLengths | None
    return msgspec.json.decode(text or b"[]", type=form, strict=False) or []


def _top_level(path: Path) -> dict[str, Raw]:
    content = read_file(os.fsencode(path), MAX_JSON_BYTES)
    try:
        encoding = json.detect_encoding(content)
        if not encoding.startswith("utf-8"):
            content = content.decode(encoding).encode()
        text = memoryview(content)[len(codecs.BOM_UTF8) if encoding == "utf-8-sig" else 0 :]
        try:
            return keys_of(text)
        except msgspec.DecodeError:
            if b"NaN" not in content and b"Infinity" not in content:
                raise
            return keys_of(_with_quoted_constants(text))
    except msgspec.ValidationError:
        raise DataError(f'{path} is no COCO file, which is one object with "images".') from None
    except FAULTS as error:
        raise DataError(f"{path} is not sound JSON: {_plainly(error)}.") from None


def _with_quoted_constants(text: memoryview) -> bytearray:
    """Python writes NaN and Infinity, which JSON lacks. In quotes, they spoil only their entry."""
    mended, done = bytearray(), 0
    for found in _NO_NUMBER.finditer(text):
        if found.lastindex:
            mended += text[done : found.start()]
            mended += b'"%b"' % found[1]
            done = found.end()
    mended += text[done:]
    return mended


def _plainly(cause: object) -> str:
    if isinstance(cause, UnicodeError) or "UTF-8" in str(cause):
        return "its text is not UTF-8; save it as UTF-8"
    if isinstance(cause, RecursionError):
        return "it is nested too deeply"
    text = str(cause).replace("`$.", "`").replace(" - at `", " at `")
    return text if text.startswith("JSON") else text[:1].lower() + text[1:]
