"""What a path says of an image: its split, its role in a pair, and which pair it is in."""

import re
from functools import lru_cache
from typing import NamedTuple

from mindrecord.sources.splits import SplitWords, split_word

_IMAGES = "image images img imgs jpegimages leftimg8bit sat"
_MASKS = """mask masks gtfine label labels annot annotation annotations ann anno gt gts groundtruth
    truth seg segs segmentation segmentations segmentationclass trimap trimaps manual gtcoarse"""
_OTHERS = """hr lr hq lq input inputs output outputs source target targets rgb depth depths
    disparity degraded"""
_EITHER = """noisy noise clean blur blurred blurry sharp hazy haze clear low high left right before
    after rain rainy norain original compressed photo photos sketch sketches ir infrared thermal
    visible gray grey color colour raw frames"""
IMAGE_WORDS = frozenset(_IMAGES.split())
#: The likeliest first.
MASK_WORDS = tuple(_MASKS.split())
#: Two folders with such names, and the same file names, are not classes.
ROLE_WORDS = frozenset({*IMAGE_WORDS, *MASK_WORDS, *_OTHERS.split()})
CLASS_OR_ROLE_WORDS = frozenset(_EITHER.split())
_WORD = re.compile(r"leftimg8bit|[a-z]+")
# As in `PNGImages` and `PedMasks`.
_JOINED_ROLE = re.compile(r"(?<=[A-Za-z])(?<!JPEG)(?=(?:Images|Masks|Labels)(?![a-z]))")
_TOKEN = re.compile(r"leftimg8bit|[^\W\d_]+|\d+")
_FILLERS = frozenset(["prepped", "png", "jpg", "jpeg", "tif", "dir", "set", "ground"])
_STEM_WORDS = frozenset({*ROLE_WORDS, "labelids"})
_SCALE = re.compile(r"x\d", re.IGNORECASE)
_SPLITS = SplitWords(["trainval"], ["set", "annot", "masks?", "labels?", "images?", "imgs?", "gt"])


class Place(NamedTuple):
    """What the folders of a path say."""

    #: Empty if they name none.
    split: str
    #: The folder that tells its role, less the split's name. Empty if there is none.
    role: str
    #: The other folders, which the images of a pair have in common, after the split's short form.
    shared: tuple[str, ...]


@lru_cache(1024)
def place_of(folder: str, depth: int | None = None) -> Place:
    """The role is the last folder with a role's word or, if given, the one at ``depth``.

    Folders that only name a split do not count for ``depth``.
    """
    split = word = role = ""
    shared: list[str] = []
    level = 0
    for part in filter(None, folder.split("/")):
        rest = part
        if not split and (word := _SPLITS.first_in(part) or ""):
            rest = _SPLITS.removed_from(part)
            split = word if words_of(rest) & ROLE_WORDS else part.lower()
            if not words_of(rest):
                continue
        if (level == depth) if depth is not None else (words_of(rest) & ROLE_WORDS):
            role = rest
            split = word if rest != part else split
        elif role and _SCALE.fullmatch(rest):  # As in `LR_bicubic/X2`.
            role += f"_{rest}"
        else:
            shared.append(rest)
        level += 1
    return Place(split, role, (split_word(word) or "", *shared))


def words_of(name: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_JOINED_ROLE.sub("_", name).lower())) - _FILLERS


def tokens_of(stem: str) -> tuple[str, ...]:
    """The words and numbers of a file's name, less those that tell its role."""
    tokens = _TOKEN.findall(stem.lower())
    return tuple(token for token in tokens if token not in _STEM_WORDS) or tuple(tokens)


def is_named_as_mask(stem: str) -> bool:
    """For masks in the folder of their images, such as ``1_mask``."""
    tokens = _TOKEN.findall(stem.lower())
    return len(tokens) > 1 and tokens[-1] in ("mask", "seg", "segmentation", "gt")
