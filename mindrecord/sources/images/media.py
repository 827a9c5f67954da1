"""The kinds of file that a row can be made of."""

from pathlib import Path
from typing import NamedTuple

from mindrecord.sources.folders import AUDIO_SUFFIXES, IMAGE_SUFFIXES, entries, files_below


class Medium(NamedTuple):
    column: str
    #: For messages.
    plural: str
    suffixes: tuple[str, ...]

    def has(self, name: str) -> bool:
        return name.lower().endswith(self.suffixes)

    def loose_in(self, folder: Path) -> list[str]:
        return list(filter(self.has, entries(folder)[1]))

    def is_below(self, folder: Path) -> bool:
        return any(map(self.has, files_below(folder)))


IMAGES = Medium("image", "images", IMAGE_SUFFIXES)
AUDIO = Medium("audio", "audio files", AUDIO_SUFFIXES)
