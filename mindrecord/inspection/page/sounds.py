"""Audio as files that a browser plays, cut to a size."""

import io
import re
import wave
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mindrecord.inspection.media import AUDIO_NAME, audio_type

_RATE_NAME = re.compile(r"(?i)(.*_)?(sampl(e|ing)_?rate|sr)")
_RATES = range(3000, 768_001)  # What browsers play


class Sound(NamedTuple):
    media_type: str
    content: bytes

    @property
    def can_be_cut(self) -> bool:
        """An MP4 file may have its index at the end. The others play as far as they go."""
        return self.media_type != "audio/mp4"

    def start(self, size: int) -> bytes:
        """At most ``size`` bytes. A plain WAV file gets a header with its new length."""
        if len(self.content) <= size:
            return self.content
        try:
            with wave.open(io.BytesIO(self.content)) as file:
                channels, width, rate = file.getparams()[:3]
                frames = file.readframes(max(size - 44, 0) // (channels * width))
            return _wav(frames, channels, width, rate)
        except (wave.Error, EOFError, RuntimeError):
            return self.content[:size]


def sound_of(name: str, row: Mapping[str, Any]) -> Sound | None:
    """An audio file, or the samples of one channel in a row that also has their rate."""
    value = row[name]
    if isinstance(value, bytes):
        kind = audio_type(value, name)
        return Sound(kind, value) if kind else None
    if not is_waveform(name, value):
        return None
    rate = next((row[key] for key in row if _RATE_NAME.fullmatch(key)), None)
    if not isinstance(rate, int) or rate not in _RATES:
        return None
    samples = np.nan_to_num(value.astype(np.float64)) * (2**15 if value.dtype.kind == "f" else 1)
    samples *= (2**15 - 1) / max(np.abs(samples).max(), 2**15)
    return Sound("audio/wav", _wav(samples.round().astype(np.int16).tobytes(), 1, 2, rate))


def is_waveform(name: str, value: Any) -> bool:
    is_samples = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "if"
    return is_samples and value.size > 0 and bool(AUDIO_NAME.fullmatch(name.removesuffix("_array")))


def _wav(frames: bytes, channels: int, width: int, rate: int) -> bytes:
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(frames)
    return buffer.getvalue()
