"""Which fields are a dataset's images, its content and its labels, going by names and samples."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.errors import Message, UsageError, keyword, warn
from mindrecord.format.header import stored_names_among
from mindrecord.format.label_names import Use, label_names
from mindrecord.format.missing import flags_of
from mindrecord.format.schema import Field
from mindrecord.format.stored import to_json
from mindrecord.inspection.cells import read_rows
from mindrecord.inspection.media import AUDIO_NAME, BOXES, MASK_NAME, audio_type
from mindrecord.sources.images.signatures import is_surely_an_image, is_surely_no_image
from mindrecord.storage.shards.source import StoredSource

_SAMPLE_ROWS = 64
_SAMPLE_BYTES = 256
_IMAGE_NAME = re.compile(r"(?i)(.*_)?(image|img|photo|picture|mask|jpe?g|png)s?(_.*)?")
_ID_NAME = re.compile(r"(?i)(.*_)?(id|idx|index|uid|uuid|key|path|url|file|file_?name)_*")
_BOX_NAME = re.compile(r"(?i)(.*_)?b?box(es|s)?")
_TEXT_NAME = re.compile(
    r"(?i)(text|sentence|content|body|document|article|review|summary|context|passage|query"
    r"|question|answer|premise|hypothesis|prompt|response|completion|instruction|input|output"
    r"|chosen|rejected|message|conversation)s?(_?\d|_[ab]|_pair)?"
)
_CAPTION_NAMES = ("text", "txt", "caption", "sentence", "transcript", "transcription")


@dataclass(frozen=True)
class Roles:
    """Fields by name. A split may lack some of them."""

    #: Those of bytes that hold image files, which are decoded.
    image_files: tuple[str, ...]
    #: The image that boxes lie on, as a file or as pixels.
    picture: str | None
    content: tuple[str, ...]
    labels: tuple[str, ...]
    #: A row is empty if all of these are.
    texts: tuple[str, ...]


def find_roles(
    splits: Mapping[str, StoredSource], content: Iterable[str] | None, labels: Iterable[str] | None
) -> Roles:
    """``content`` and ``labels`` are the user's choices, if any."""
    fields = _Fields(list(splits.values()))
    files = tuple(filter(fields.holds_image_files, fields))
    images = [name for name in fields if name in files or fields.holds_pixels(name)]
    masks = [name for name in images if MASK_NAME.fullmatch(name) and len(images) > 1]
    chosen, judged = fields.named(content), fields.named(labels)
    if judged is None:
        usual = [*filter(fields.is_label, fields), *masks]
        usual += [name for name in fields if name in (BOXES, "mask") and name not in images]
        judged = [name for name in dict.fromkeys(usual) if name not in (chosen or ())]
    if chosen is None:
        guessed = fields.content([name for name in fields if name not in judged], images)
        chosen = list(filter(fields.is_in_every_split, guessed)) or guessed
        if labels is None:  # What a test split withholds, such as an answer, is a label.
            judged += [name for name in guessed if name not in chosen]
    if both := set(chosen) & set(judged):
        raise UsageError(f"{min(both)!r} cannot be both the content and a label.")
    for split, source in splits.items():
        _check_comparable(split, source, chosen, is_given=content is not None)
    _warn_of_unchecked(fields, images)
    texts = list(filter(fields.is_text, chosen))
    captions = [name for name in fields if name.lower() in _CAPTION_NAMES and fields.is_text(name)]
    picture = min(set(images) - set(masks), key=lambda name: (name != "image", name), default=None)
    return Roles(files, picture, tuple(chosen), tuple(judged), tuple(texts or captions))


def are_boxes(field: Field) -> bool:
    return field.name == BOXES and (field.shape or ())[-1:] == (4,)


def _check_comparable(
    split: str, source: StoredSource, content: Sequence[str], is_given: bool
) -> None:
    lacking = [name for name in content if name not in source.schema]
    if lacking and is_given:
        raise UsageError(f"{split} has no column {lacking[0]!r}, only: {', '.join(source.schema)}.")
    if len(lacking) == len(content):
        fault = f"{split} has no image, audio or text, so its rows are not compared. "
        warn(Message(fault, "Name the columns to compare with ", keyword("content"), "."))


def _warn_of_unchecked(fields: "_Fields", images: Sequence[str]) -> None:
    for name, field in fields.items():
        if field.type == "bytes" and name not in images and (sample := fields.sample(name)):
            if any(map(is_surely_an_image, sample)):
                warn(f"{name!r} holds images among other files, so it is not decoded.")
            elif _IMAGE_NAME.fullmatch(name):
                warn(f"{name!r} holds no image files of a known format, so it is not decoded.")
        elif _BOX_NAME.fullmatch(name) and not are_boxes(field):
            warn(f"{name!r} is not checked. Only {BOXES!r} is known to hold four corners a box.")


class _Fields(dict[str, Field]):
    """The fields of all splits, and a few of their values."""

    def __init__(self, sources: Sequence[StoredSource]) -> None:
        self._sources = sources
        flags = {flag for s in sources for flag in flags_of(s.schema, s.metadata).values()}
        for source in sources:
            for name, field in source.schema.fields.items():
                if name not in flags:
                    self.setdefault(name, field)

    def named(self, columns: Iterable[str] | None) -> list[str] | None:
        if columns is None:
            return None
        blueprints = (source.blueprint for source in self._sources)
        return stored_names_among(blueprints, [columns] if isinstance(columns, str) else columns)

    def sample(self, name: str) -> list[Any]:
        return [row[name] for row in self._samples if row.get(name) not in (None, b"", "")]

    def is_in_every_split(self, name: str) -> bool:
        return all(name in source.schema for source in self._sources)

    def is_label(self, name: str) -> bool:
        has_classes = any(name in source.metadata.classes for source in self._sources)
        return has_classes or self._original(name).lower() in label_names(Use.AUDIT)

    def holds_image_files(self, name: str) -> bool:
        """Under a telling name one image will do, as most of the others may be broken."""
        if self[name].type != "bytes" or self.holds_pixels(name):
            return False
        sample = self.sample(name)
        images = sum(map(is_surely_an_image, sample))
        others = len(sample) - images - sum(map(is_surely_no_image, sample))
        return images > (0 if _IMAGE_NAME.fullmatch(name) else others)

    def holds_pixels(self, name: str) -> bool:
        if any(name in source.metadata.pixels for source in self._sources):
            return True
        return len(self[name].shape or ()) > 1 and bool(_IMAGE_NAME.fullmatch(name))

    def is_text(self, name: str) -> bool:
        return self[name].type in ("string", "json") or name in self._tokens

    def content(self, names: Sequence[str], images: Sequence[str]) -> list[str]:
        """The images, or else the audio, or else the text, or else the arrays and bytes."""
        names = [name for name in names if not _ID_NAME.fullmatch(name)]
        blobs = [name for name in names if self[name].is_blob]
        files = [name for name in blobs if self[name].type == "bytes"]
        texts = list(filter(self.is_text, names))
        return (
            [name for name in names if name in images]
            or list(filter(self._holds_audio, blobs))
            or list(filter(_IMAGE_NAME.fullmatch, files))
            or [name for name in texts if name in self._tokens or _TEXT_NAME.fullmatch(name)]
            # A column that only repeats a few values is a feature, which rows may rightly share.
            or list(filter(self._varies, texts))
            or blobs
        )

    def _holds_audio(self, name: str) -> bool:
        starts = self.sample(name) if self[name].type == "bytes" else ()
        return any(map(audio_type, starts)) or bool(AUDIO_NAME.fullmatch(name))

    def _original(self, name: str) -> str:
        originals = (source.metadata.original_names.get(name) for source in self._sources)
        return next(filter(None, originals), name)

    def _varies(self, name: str) -> bool:
        sample = self.sample(name)
        return 2 * len(set(sample)) > len(sample)

    @cached_property
    def _tokens(self) -> set[str]:
        return {by.field for source in self._sources if (by := source.metadata.tokenizer)}

    @cached_property
    def _samples(self) -> list[dict[str, Any]]:
        """Text and the starts of bytes, from rows spread over each split."""
        samples = []
        for source in self._sources:
            fields = source.blueprint.value_fields
            names = [name for name, field in fields.items() if not field.is_number]
            rows = np.unique(np.linspace(0, len(source), _SAMPLE_ROWS, endpoint=False, dtype=int))
            for _, row in read_rows(source.shards, source.stored(rows[: len(source)]), names):
                samples.append({name: _brief(value) for name, value in row.items()})
        return samples


def _brief(value: Any) -> bytes | str | None:
    if isinstance(value, bytes):
        return value[:_SAMPLE_BYTES]
    return value if isinstance(value, str | None) else to_json(value)
