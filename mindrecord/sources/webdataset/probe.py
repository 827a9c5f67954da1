"""Whether a tar file holds samples or an archived folder, judged by its first members."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

from mindrecord.errors import DataError
from mindrecord.sources.folders import is_companion, is_image
from mindrecord.sources.splits import TARS
from mindrecord.sources.webdataset.samples import Sample, samples
from mindrecord.sources.webdataset.tar import Damage, members

_MOST_SAMPLES = 64
_MOST_UNPACKED_BYTES = 2**26
_LABEL_BYTES = 2**16
# Files that hold many rows each.
_CONTAINER = re.compile(r"(?:^|\.)(?:tfrecord|mindrecord|(?:parquet|arrow|tar|tgz|zip)$)")
# What is left of `cat.17.jpg`.
_NUMBERED = re.compile(r"\d+\.\w+")
_YOLO_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+(?:[ \t]+[-+.\de]+){4,}\s*?(?:\n|$)")
_VOC_ROOT = re.compile(rb"<annotation[\s>]")
_SETTINGS = re.compile(
    r"(?:^|/)(?:[^/.][^/]*\.(?:names|ya?ml)|obj\.data|classes\.txt|_darknet\.labels)$", re.I
)


class Probe:
    """The first samples of a tar file. It never raises."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.samples: list[Sample] = []
        with suppress(Damage, DataError):
            for sample in samples(path, _LABEL_BYTES, _MOST_UNPACKED_BYTES):
                if not all(is_companion(f"{sample.key}.{suffix}") for suffix in sample.members):
                    self.samples.append(sample)
                if len(self.samples) == _MOST_SAMPLES:
                    break
        self.suffixes = Counter(suffix for sample in self.samples for suffix in sample.members)

    def holds_containers(self) -> bool:
        return any(map(_CONTAINER.search, self.suffixes))

    def has_several_members_each(self) -> bool:
        """For most samples, and not just because the names of a folder's files have dots."""
        whole = [sample for sample in self.samples if _has_several_members(sample)]
        if 2 * len(whole) <= len(self.samples) or self.holds_containers():
            return False
        # Files such as `2024.05.01.jpg` all have one key. No second sample confirms the suffixes.
        if len(whole) == 1 and 2 * sum(map(_has_number, whole[0].members)) > len(whole[0].members):
            return False
        return 2 * max(self.suffixes.values()) > len(whole)

    def box_format(self) -> str | None:
        """The format of the labels, if the samples are just images and their boxes."""
        labels = self._labels()
        kinds = labels.keys()
        contents = [content for some in labels.values() for content in some if content.strip()]
        if kinds == {"txt"} and contents and all(map(_YOLO_LINES.match, contents)):
            return "yolo"
        return "voc" if kinds == {"xml"} and any(map(_VOC_ROOT.search, contents)) else None

    def is_labelled_folder(self) -> bool:
        """Whether a file of class names or of settings lies beside images and their labels."""
        if list(self._labels()) not in (["txt"], ["xml"]):
            return False
        # Such a file may come last, but only boxes make it worth reading all the headers.
        most = None if self.box_format() else 2 * len(self.samples) + 8
        with suppress(Damage):
            return any(_SETTINGS.search(member.name) for member in islice(members(self.path), most))
        return False

    def _labels(self) -> dict[str, list[bytes]]:
        """The members that go with an image, by the last part of their suffixes."""
        labels = defaultdict(list)
        for sample in self.samples:
            others = [suffix for suffix in sample.members if not is_image(f".{suffix}")]
            for suffix in others if len(others) < len(sample.members) else ():
                labels[suffix.rpartition(".")[2]].append(sample.members[suffix])
        return labels


def _has_several_members(sample: Sample) -> bool:
    name = sample.key.rpartition("/")[2].lower()
    is_numbered_files = name.isalpha() and all(map(_NUMBERED.fullmatch, sample.members))
    is_split = TARS.first_in(name) == name  # As in `train.en` and `train.de`.
    return len(sample.members) > 1 and not is_numbered_files and not is_split


def _has_number(suffix: str) -> bool:
    return any(map(str.isdigit, suffix.rpartition(".")[0]))
