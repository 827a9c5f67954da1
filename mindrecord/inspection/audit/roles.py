"""Which fields are a dataset's images, its content and its labels, going by names and samples."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.errors import Message, UsageError, keyword, warn
from mindrecord.format.label_names import Use, label_names
from mindrecord.format.missing import flags_of
from mindrecord.format.schema import Field, check_columns
from mindrecord.format.stored import to_json
from mindrecord.inspection.cells import read_rows
from mindrecord.sources.images.signatures import is_surely_an_image
from mindrecord.storage.shards.source import StoredSource

BOXES = "boxes"
_SAMPLE_ROWS = 64
_SAMPLE_BYTES = 256
_IMAGE_NAME = re.compile(r"(?i)(.*_)?(image|img|photo|picture|mask|jpe?g|png)s?(_.*)?")
_MASK_NAME = re.compile(r"(?i)(.*_)?(mask|seg|segmentation|annotation)s?")
_AUDIO_NAME = re.compile(r"(?i)audio|wav|waveform|flac|mp3|ogg|opus|m4a")
_AUDIO_START = re.compile(rb"RIFF....WAVE|fLaC|OggS|ID3[\2-\4]", re.DOTALL)
_ID_NAME = re.compile(r"(?i)(.*_)?(id|idx|index|uid|uuid|key|path|url|file|file_?name)_*")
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
    survey = _Survey(list(splits.values()))
    files = tuple(filter(survey.holds_image_files, survey.fields))
    images = [name for name in survey.fields if name in files or survey.holds_pixels(name)]
    masks = [name for name in images if _MASK_NAME.fullmatch(name) and len(images) > 1]
    chosen, judged = survey.named(content), survey.named(labels)
    if judged is None:
        usual = [*survey.class_fields(), *masks]
        usual += [name for name in survey.fields if name in (BOXES, "mask") and name not in images]
        judged = [name for name in dict.fromkeys(usual) if name not in (chosen or ())]
    if chosen is None:
        chosen = survey.content([name for name in survey.fields if name not in judged], images)
    if both := set(chosen) & set(judged):
        raise UsageError(f"{min(both)!r} cannot be both the content and a label.")
    for split, source in splits.items():
        _check_comparable(split, source, chosen, is_given=content is not None)
    for name in survey.fields.keys() - images:
        if (
            _IMAGE_NAME.fullmatch(name)
            and survey.fields[name].type == "bytes"
            and survey.sample(name)
        ):
            warn(f"{name!r} holds no image files of a known format, so it is not decoded.")
    texts = [name for name in chosen if survey.is_text(name)]
    captions = [n for n in survey.fields if n.lower() in _CAPTION_NAMES and survey.is_text(n)]
    picture = min(set(images) - set(masks), key=lambda name: (name != "image", name), default=None)
    return Roles(files, picture, tuple(chosen), tuple(judged), tuple(texts or captions))


def _check_comparable(
    split: str, source: StoredSource, content: Sequence[str], is_given: bool
) -> None:
    lacking = [name for name in content if name not in source.schema]
    if lacking and is_given:
        raise UsageError(f"{split} has no column {lacking[0]!r}, only: {', '.join(source.schema)}.")
    if len(lacking) == len(content):
        fault = f"{split} has no image, audio or text, so its rows are not compared. "
        warn(
            Message(
                fault, "Name the columns that make a row's content with ", keyword("content"), "."
            )
        )


class _Survey:
    """The fields of all splits, and a few of their values."""

    def __init__(self, sources: Sequence[StoredSource]) -> None:
        self._sources = sources
        flags = {flag for s in sources for flag in flags_of(s.schema, s.metadata).values()}
        self.fields: dict[str, Field] = {}
        for source in sources:
            for name, field in source.schema.fields.items():
                if name not in flags:
                    self.fields.setdefault(name, field)

    def named(self, columns: Iterable[str] | None) -> list[str] | None:
        if columns is None:
            return None
        known = {n: s for source in self._sources for n, s in source.blueprint.known_names.items()}
        columns = [columns] if isinstance(columns, str) else list(columns)
        check_columns(columns, known)
        return list(dict.fromkeys(known[column] for column in columns))

    def sample(self, name: str) -> list[Any]:
        return [row[name] for row in self._samples if row.get(name) not in (None, b"", "")]

    def class_fields(self) -> list[str]:
        usual = label_names(Use.AUDIT)
        named = {name for source in self._sources for name in source.metadata.classes}
        return [name for name in self.fields if name in named or name.lower() in usual]

    def holds_image_files(self, name: str) -> bool:
        """Under a telling name one image will do, as most of the others may be broken."""
        if self.fields[name].type != "bytes" or self.holds_pixels(name):
            return False
        sample = self.sample(name)
        images = sum(is_surely_an_image(value) for value in sample)
        return images > (0 if _IMAGE_NAME.fullmatch(name) else len(sample) // 2)

    def holds_pixels(self, name: str) -> bool:
        if any(name in source.metadata.pixels for source in self._sources):
            return True
        return len(self.fields[name].shape or ()) > 1 and bool(_IMAGE_NAME.fullmatch(name))

    def is_text(self, name: str) -> bool:
        return self.fields[name].type == "string" or name in self._tokens

    def content(self, names: Sequence[str], images: Sequence[str]) -> list[str]:
        """The images, or else the audio, or else the text, or else the arrays and bytes."""
        names = [name for name in names if not _ID_NAME.fullmatch(name)]
        blobs = [name for name in names if self.fields[name].is_blob]
        strings = [name for name in names if self.fields[name].type in ("string", "json")]
        return (
            [name for name in names if name in images]
            or [name for name in blobs if self._holds_audio(name)]
            or [
                name
                for name in blobs
                if _IMAGE_NAME.fullmatch(name) and self.fields[name].type == "bytes"
            ]
            or [name for name in names if name in self._tokens or name.lower() == "text"]
            # Columns that only repeat a few values are features, which rows may rightly share.
            or (strings if any(map(self._varies, strings)) else blobs)
        )

    def _holds_audio(self, name: str) -> bool:
        is_file = self.fields[name].type == "bytes" and any(
            map(_AUDIO_START.match, self.sample(name))
        )
        return is_file or bool(_AUDIO_NAME.fullmatch(name))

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
