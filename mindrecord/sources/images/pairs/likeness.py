"""Folders with the same file names, which may be classes or may be pairs."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.format.batch import Array
from mindrecord.sources.folders import files_below, is_audio, is_image, sample_files
from mindrecord.sources.images.image_files import read_file
from mindrecord.sources.images.label_files import CLASSES_FILE
from mindrecord.sources.images.pairs.pairing import Pairing, find_pairs, has_images_and_masks
from mindrecord.sources.images.signatures import open_with_pillow

_FEWEST, _MOST = 3, 6
_SIDE = 16


def sampled_pairs(root: Path) -> Pairing | None:
    """The pairs among a few files. An export's folders are classes, whatever their names."""
    files = list(sample_files(root))
    if any(file.name == CLASSES_FILE for file in files):
        return None
    images = [file.relative_to(root).as_posix() for file in files if is_image(file.name)]
    pairing = find_pairs(images)
    if not (pairing and pairing.is_sure) and has_images_and_masks(images):
        # Where only some images have a mask, the first few of each folder have no name in common.
        with suppress(DataError):
            whole = find_pairs(filter(is_image, files_below(root)))
            if whole and whole.mask and whole.paired(whole.mask) > len(whole.roles[whole.mask]) / 2:
                return whole
    return pairing


def check_audio_classes(root: Path) -> None:
    """No format pairs sounds, so there is no choice to offer."""
    files = (file for file in sample_files(root) if is_audio(file.name))
    pairing = find_pairs(file.relative_to(root).as_posix() for file in files)
    if pairing and (pairing.is_sure or pairing.is_likely):
        warn(
            f"In {root}, the folders {' and '.join(pairing.roles)} have the same file names, and "
            "each file is a row of its own. To store pairs, list them in a metadata.csv with "
            "columns such as `file_name` and `clean_file_name`."
        )


def check_classes(root: Path) -> None:
    """Refuse folders whose names suit pairs as well, and warn of those whose pictures do."""
    pairing = sampled_pairs(root)
    if not pairing or pairing.share < 0.9:
        return
    names = " and ".join(pairing.roles)
    same = f"In {root}, the folders {names} have the same file names"
    choose = Message(
        "Give ", keyword("format", "pairs"), " if they are pairs, or ",
        keyword("format", "imagefolder"), " if they are classes.",
    )  # fmt: skip
    if pairing.is_likely:
        raise DataError(Message(f"{same}. ", choose))
    if _look_alike(root, pairing):
        warn(Message(f"{same} and pictures alike, and are taken as classes. ", choose))


def _look_alike(root: Path, pairing: Pairing) -> bool:
    """Whether each of a few pictures is most like its namesake in the other folder."""
    one, other, *_ = pairing.roles.values()
    keys = [key for key in one if key in other][:_MOST]
    if len(keys) < _FEWEST:
        return False
    from PIL import Image

    with suppress(DataError, OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        files = [
            [read_file(os.fsencode(root / side[k][0].path)) for k in keys] for side in (one, other)
        ]
        if files[0] != files[1]:
            ours, theirs = (np.array(list(map(_outline, side))) for side in files)
            likeness = np.abs(ours @ theirs.T)
            rivals = (likeness - np.diag(likeness.diagonal())).max(axis=1)
            return bool((likeness.diagonal() > np.maximum(0.7, rivals + 0.05)).all())
    return False


def _outline(content: bytes) -> Array:
    """A tiny grey picture, with no mean and a length of 1, so that products are correlations."""
    image = open_with_pillow(content)
    image.draft("L", (_SIDE, _SIDE))
    pixels = np.asarray(image.convert("F").resize((_SIDE, _SIDE)), np.float64).ravel()
    pixels -= pixels.mean()
    return pixels / (np.linalg.norm(pixels) or 1.0)
