"""Which images belong together."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from mindrecord.sources.images.pairs.names import (
    CLASS_OR_ROLE_WORDS,
    IMAGE_WORDS,
    MASK_WORDS,
    ROLE_WORDS,
    Place,
    is_named_as_mask,
    place_of,
    tokens_of,
    words_of,
)

#: Cityscapes' other files for an image. `_labelIds.png` has the classes.
OTHER_MASKS = re.compile(r"_gt(?:Fine|Coarse)_(?:instance\w*|color|labelTrainIds|polygons)\.\w+$")
MAX_ROLES = 8
_MAX_DEPTH = 3
_TELLING = (ROLE_WORDS - IMAGE_WORDS - set(MASK_WORDS)) | CLASS_OR_ROLE_WORDS


class Image(NamedTuple):
    path: str
    place: Place
    stem: str


@dataclass
class Pairing:
    #: By role, and then by a key that those of a pair share. The first role leads.
    roles: dict[str, dict[Hashable, list[Image]]]
    #: The roles that become the columns ``image`` and ``mask``, if there are such.
    image: str | None = None
    mask: str | None = None

    def paired(self, role: str) -> int:
        """How many of its keys the leading role has too."""
        return len(self.roles[role].keys() & next(iter(self.roles.values())).keys())

    @property
    def pairs(self) -> int:
        return sum(map(self.paired, list(self.roles)[1:]))

    @property
    def share(self) -> float:
        """Of all keys, those that have a partner in the worst-matched role."""
        lead, *others = self.roles
        sizes = {role: max(len(self.roles[role]), len(self.roles[lead])) for role in others}
        return min(self.paired(role) / sizes[role] for role in others)

    @property
    def is_sure(self) -> bool:
        """Whether the folders' names rule out that they are classes."""
        if self.mask is not None:
            return self.image != "" or self.share >= 0.5
        words = [words_of(role) for role in self.roles]
        # `with_mask` and `without_mask`, or `cat_images` and `dog_images`, are classes.
        kinds = {found & ROLE_WORDS for found in words}
        known = ROLE_WORDS | CLASS_OR_ROLE_WORDS | {"a", "b"}
        is_told_apart = len(kinds) > 1 and all(found & known for found in words)
        return is_told_apart and self.share >= 0.5

    @property
    def is_likely(self) -> bool:
        """Whether nearly all files pair up, in folders whose names suit pairs and classes alike."""
        is_named_so = all(words_of(role) and words_of(role) <= _TELLING for role in self.roles)
        return is_named_so and self.share >= 0.9


def find_pairs(paths: Iterable[str]) -> Pairing | None:
    """By the words in the folders' names if they tell the roles, or else by the best level."""
    paths = [path for path in paths if not OTHER_MASKS.search(path)]
    by_words = _pair(paths, None)
    if by_words and by_words.is_sure:
        return by_words
    found = filter(None, (_pair(paths, depth) for depth in range(_MAX_DEPTH)))
    return max(found, key=lambda each: (each.is_sure, each.is_likely, each.pairs), default=by_words)


def has_images_and_masks(paths: Iterable[str]) -> bool:
    """Whether folders are named so, whatever the names of their files."""
    return all(_image_and_mask({place_of(os.path.dirname(path)).role for path in paths}))


def _pair(paths: Sequence[str], depth: int | None) -> Pairing | None:
    groups: dict[str, list[Image]] = defaultdict(list)
    for path in paths:
        folder, name = os.path.split(path)
        image = Image(path, place_of(folder, depth), os.path.splitext(name)[0])
        is_beside = depth is None and not image.place.role and is_named_as_mask(image.stem)
        groups["mask" if is_beside else image.place.role].append(image)
    image_role, mask_role = _image_and_mask(groups)
    if image_role != "" and (bare := groups.pop("", None)) and image_role:
        # A test split often has its images straight in its folder.
        groups[image_role] += [i for i in bare if i.place.split and len(i.place.shared) == 1]
    if not 1 < len(groups) <= MAX_ROLES:
        return None

    first = (
        image_role if image_role is not None else max(sorted(groups), key=lambda r: len(groups[r]))
    )
    order = sorted(groups, key=lambda role: (role != first, role != mask_role, role))
    keyed = max(
        ({role: _by_key(groups[role], way) for role in order} for way in _WAYS),
        key=lambda roles: Pairing(roles).pairs,
    )
    whole = Pairing(keyed)
    roles = {role: keyed[role] for role in order if role == first or whole.paired(role)}
    if len(roles) < 2:
        return None
    has_both = image_role is not None and mask_role in roles
    return Pairing(roles, image_role, mask_role) if has_both else Pairing(roles)


def _image_and_mask(groups: Collection[str]) -> tuple[str | None, str | None]:
    masks = [role for word in MASK_WORDS for role in groups if word in words_of(role)]
    images = [role for role in groups if words_of(role) & IMAGE_WORDS and role not in masks]
    if not masks or len(images) > 1:
        return None, None
    is_bare = "" in groups and all(role in ("", *masks) for role in groups)
    return images[0] if images else "" if is_bare else None, masks[0]


def _by_key(
    images: Sequence[Image], way: Callable[[Sequence[str]], Sequence[Hashable]]
) -> dict[Hashable, list[Image]]:
    # A fixed word may differ from split to split, as in `21_training` and `01_test`.
    splits: dict[str, list[Image]] = defaultdict(list)
    for image in images:
        splits[image.place.split].append(image)
    found: dict[Hashable, list[Image]] = defaultdict(list)
    for some in splits.values():
        for image, key in zip(some, way([image.stem for image in some]), strict=True):
            found[image.place.shared, key].append(image)
    return dict(found)


def _less_role_words(stems: Sequence[str]) -> list[tuple[str, ...]]:
    return list(map(tokens_of, stems))


def _less_common_end(stems: Sequence[str]) -> list[tuple[str, ...]]:
    """Less what all of them end in, such as ``_L`` or ``x2``."""
    return [key[::-1] for key in _trimmed([key[::-1] for key in _less_role_words(stems)])]


def _less_common_ends(stems: Sequence[str]) -> list[tuple[str, ...]]:
    return _trimmed(_less_common_end(stems))


def _trimmed(keys: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    columns = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*keys, strict=False))
    common = min(sum(1 for _ in columns), min(map(len, keys)) - 1)
    return [key[max(common, 0) :] for key in keys]


#: How names become keys. The first way that gives the most pairs is taken.
_WAYS = (list, _less_role_words, _less_common_end, _less_common_ends)
