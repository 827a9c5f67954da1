"""Fits cards into the size of the page: first by less detail, and only then by leaving some out."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mindrecord.inspection.audit.findings import RowId
from mindrecord.inspection.cells import read_rows
from mindrecord.inspection.page.cards import DETAILS, Card, Draft, SplitContext
from mindrecord.inspection.page.sounds import sound_of
from mindrecord.inspection.pictures import data_url
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.shards.summary import byte_size, plural
from mindrecord.storage.source import Progress

#: A few clips that are long enough to judge are worth more than a moment of each.
_CLIP_BYTES = 320_000
#: The least that is kept for the audio of a row, so that a class's example can be heard.
_SHORT_CLIP_BYTES = 8000
#: For the keys around a clip, and for the note that takes its place.
_SOUND_OVERHEAD = 200
#: For the count and the colour of a class, besides its name.
CLASS_OVERHEAD = 32


def encode(data: Any) -> bytes:
    """JSON for the page. With no ``<``, nothing can end the element that holds it."""
    text = json.dumps(data, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c").encode("utf-8", "backslashreplace")


@dataclass
class Deck:
    """The cards of all splits, in no more than ``room`` bytes."""

    splits: Mapping[str, StoredSource]
    contexts: Mapping[str, SplitContext]
    room: int
    cards: dict[RowId, Card] = field(default_factory=dict)
    _sounds: dict[RowId, dict[str, int]] = field(default_factory=dict)
    _class_names: set[tuple[str, str]] = field(default_factory=set)
    _losses: Counter[str] = field(default_factory=Counter)

    def fill(
        self, needed: Sequence[RowId], others: Sequence[RowId], progress: Progress | None
    ) -> None:
        """Each row gets an equal share of the room that is left. The ``needed`` ones go first."""
        waiting, level = len(needed) + len(others), 0
        for rows in needed, others:
            for id, row in self._read(rows):
                level = self._add(id, row, self.room // waiting, max(level - 1, 0))
                waiting -= 1
                if progress:
                    progress(1)
        self._add_sounds([id for id in (*needed, *others) if id in self._sounds], len(needed))

    @property
    def losses(self) -> list[str]:
        """What was given up for the size, as parts of a sentence."""
        phrases = {
            "reduced": "pictures are smaller or long text is cut in {}",
            "cut": "audio is cut short in {}",
            "silent": "audio is left out of {}",
            "dropped": "there was no room for {}",
        }
        counts = self._losses
        return [text.format(plural(counts[k], "row")) for k, text in phrases.items() if counts[k]]

    def _read(self, ids: Sequence[RowId]) -> Iterator[tuple[RowId, dict[str, Any]]]:
        """In stored order, so that each shard is visited once."""
        for split, source in self.splits.items():
            rows = np.array(sorted(id.row for id in ids if id.split == split), np.int64)
            for number, row in read_rows(source.shards, rows, list(self.contexts[split].fields)):
                yield RowId(split, number), row

    def _add(self, id: RowId, row: dict[str, Any], share: int, first_level: int) -> int:
        """Rows are much alike, so the search starts near the last one's level, which it returns."""
        draft = Draft(self.contexts[id.split], row, DETAILS[first_level].side)
        reserved = _SOUND_OVERHEAD * len(draft.sounds)
        for level in range(first_level, len(DETAILS)):
            card = {"row": id.row, **draft.card(DETAILS[level])}
            size = len(encode(card)) + reserved + len(f",{id.row},")
            # A class name that no earlier card had also takes room in the page's lists.
            names = [
                *(r[0] for r in card.get("regions", ())),
                *(b["name"] for b in card.get("boxes", ())),
            ]
            new = {(id.split, name) for name in names} - self._class_names
            size += sum(2 * len(encode(name)) + CLASS_OVERHEAD for _, name in new)
            if size <= (share // 2 if draft.sounds else share):
                break
        if size > self.room:
            self._losses["dropped"] += 1
            return level
        self.room -= size
        self._class_names |= new
        self.cards[id] = card
        self._losses["reduced"] += draft.loses_by(DETAILS[level])
        if draft.sounds:
            self._sounds[id] = draft.sounds
        return level

    def _add_sounds(self, ids: Sequence[RowId], needed: int) -> None:
        """Short clips come first, so that what they leave of their share goes to long ones."""
        allowed: dict[RowId, int] = {}
        room = self.room * 3 // 4 - 4 * len(ids)  # Base64 takes four bytes for three.
        sizes = {id: sum(self._sounds[id].values()) for id in ids}
        for group, least in (ids[:needed], _SHORT_CLIP_BYTES), (ids[needed:], _CLIP_BYTES):
            is_tight = sum(min(sizes[id], least) for id in group) > room
            for done, id in enumerate(group if is_tight else sorted(group, key=sizes.__getitem__)):
                share = room // (len(group) - done)
                fair = max(room // (len(ids) - len(allowed)), min(share, _CLIP_BYTES), least)
                wanted = min(sizes[id], fair)
                allowed[id] = wanted if wanted <= room else 0
                room -= allowed[id]
        for id, row in self._read([id for id in ids if allowed[id]]):
            self._embed(id, row, allowed[id] / sizes[id])
        for id in (id for id in ids if not allowed[id]):
            self._embed(id, {}, 0)

    def _embed(self, id: RowId, row: dict[str, Any], part: float) -> None:
        values, names = self.cards[id]["values"], list(self.contexts[id.split].fields)
        losses = set()
        for name, size in self._sounds[id].items():
            value = values[names.index(name)] = {"text": values[names.index(name)]}
            sound = sound_of(name, row) if part else None
            if sound is None or (part < 1 and not sound.can_be_cut):
                value["note"] = "No room for this audio on the page."
                losses.add("silent")
                continue
            start = sound.start(int(size * part))
            value["audio"] = data_url(sound.media_type, start)
            if part < 1:
                value["note"] = f"Only the first {byte_size(len(start))} is on the page."
                losses.add("cut")
        self._losses.update(losses)
