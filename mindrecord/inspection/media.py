"""Which fields hold masks, boxes or audio, going by their names and first bytes."""

import re

import numpy as np

from mindrecord.format.batch import Array
from mindrecord.storage.shards.labels import NO_LABEL

BOXES = "boxes"
MASK_NAME = re.compile(r"(?i)(?!(.*_)?(attention|attn)_)(.*_)?(mask|seg|segmentation|annotation)s?")
AUDIO_NAME = re.compile(r"(?i)audio|wav|waveform|flac|mp3|ogg|opus|m4a")

_AUDIO_START = re.compile(
    rb"(?P<wav>RIFF....WAVE)|(?P<flac>fLaC)|(?P<ogg>OggS)|(?P<mpeg>ID3[\2-\4])", re.DOTALL
)
#: Other files may start so too, so these count only in a field that is named for audio.
_LIKELY_AUDIO_START = re.compile(
    rb"(?P<aac>\xff[\xf0\xf1\xf8\xf9])|(?P<mpeg>\xff[\xe2-\xff])|(?P<mp4>....ftyp)"
    rb"|(?P<webm>\x1a\x45\xdf\xa3)",
    re.DOTALL,
)


def is_padding(boxes: Array) -> Array:
    """For each box, whether it is four -1, which only fills an array to a fixed length."""
    return np.asarray((boxes == NO_LABEL).all(axis=1))


def audio_type(content: bytes, name: str = "") -> str | None:
    """The media type of an audio file, such as ``audio/wav``. ``name`` is that of its field."""
    found = _AUDIO_START.match(content)
    if not found and AUDIO_NAME.fullmatch(name):
        found = _LIKELY_AUDIO_START.match(content)
    return f"audio/{found.lastgroup}" if found else None
