"""The account of a source's files: each is used, is litter, or is left out for a reason.

While a source is opened and a ``Ledger`` listens, its format calls ``claim`` and ``leave_out``. The
ledger then compares what it heard with the listing, so a file that no format thought of is reported
too. Without a ledger, as in the loader's dataset classes, ``leave_out`` only warns.
"""

import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.sources.folders import (
    a_few,
    is_companion,
    is_excluded,
    is_media,
    legible,
    listing,
    report_left_out,
)
from mindrecord.sources.patterns import matches
from mindrecord.sources.pointers import refuse_pointers

_EXAMPLES = 8
_current: ContextVar["Ledger | None"] = ContextVar("ledger", default=None)


class Reason(NamedTuple):
    #: It goes on from "Left out, ", and names no file, so that many files share it.
    text: str
    #: Whether the files are known to hold no rows that the user wants. Others get a warning.
    is_harmless: bool = False


_USED = Reason("used", True)
_LITTER = Reason("litter", True)
_COMPANION = Reason("as they are documentation, code or bookkeeping", True)
_EXCLUDED = Reason(Message("as ", keyword("exclude"), " names them"), True)
_LISTED_ALREADY = Reason("as they link to a folder that is accounted for, or lies above", True)
_UNLISTABLE = Reason("as these folders cannot be listed")


def claim(paths: Iterable[str | Path]) -> None:
    """Note files that were read, such as labels. ``Source.files`` are claimed without this."""
    if ledger := _current.get():
        ledger.note(paths, _USED)


def leave_out(paths: Iterable[str | Path], why: str, *, harmless: bool = False) -> None:
    """Give the reason for files or whole folders that are not read. A claim outranks it."""
    if ledger := _current.get():
        ledger.note(paths, Reason(why, harmless))
    elif not harmless:
        report_left_out(list(paths), why)


def only_chosen(found: dict[str, list[Path]], splits: Iterable[str]) -> dict[str, list[Path]]:
    """The files of ``splits``, for a format that is slow to open the others. If one of them is
    unknown, all files are kept, so that the refusal can list every split.
    """
    chosen = set(map(str.lower, splits))
    if not chosen or not chosen <= found.keys():
        return found
    leave_out_split(file for name in found.keys() - chosen for file in found[name])
    return {name: files for name, files in found.items() if name in chosen}


def leave_out_split(paths: Iterable[str | Path]) -> None:
    leave_out(paths, "as their split was not asked for", harmless=True)


@dataclass
class LeftOut:
    """The files that share a reason. Its size does not grow with their number."""

    reason: Reason
    files: int = 0
    suffixes: Counter[str] = field(default_factory=Counter)
    _first: list[str] = field(default_factory=list)
    _of_each_kind: dict[tuple[str, str], str] = field(default_factory=dict)

    def add(self, name: str) -> None:
        self.files += 1
        suffix = os.path.splitext(name)[1].lower()
        has_room = suffix in self.suffixes or len(self.suffixes) < _EXAMPLES
        self.suffixes[suffix if has_room else "other"] += 1
        if len(self._first) < _EXAMPLES:
            self._first.append(name)
        if len(self._of_each_kind) < _EXAMPLES:
            top_folder = name.partition("/")[0] if "/" in name else ""
            self._of_each_kind.setdefault((top_folder, suffix), name)

    @property
    def examples(self) -> list[str]:
        """Paths from the source: one of each folder and suffix, and all if they are few."""
        more = self._first if self.files <= _EXAMPLES else self._first[:3]
        return sorted(
            map(legible, [*dict.fromkeys([*self._of_each_kind.values(), *more])][:_EXAMPLES])
        )

    def __str__(self) -> str:
        return a_few(self.examples, of=self.files, most=_EXAMPLES)


@dataclass(frozen=True)
class Account:
    used: int
    #: A folder of litter, such as ``.git``, counts as one.
    litter: int
    left_out: Sequence[LeftOut]

    def warn(self, source: Path) -> None:
        for group in self.left_out:
            if not group.reason.is_harmless:
                warn(Message(f"Left out of {source}, ", group.reason.text, f": {group}."))


class Ledger:
    """What a format says of its files. It keeps 8 bytes for each: a hash of the file's place."""

    def __init__(self) -> None:
        self._hashes = {_USED: array("q")}
        # A file may be claimed by another way than the listing takes: a link, or `..`.
        self._real = cache(os.path.realpath)
        self._folders: set[str] = set()

    @contextmanager
    def listening(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def note(self, paths: Iterable[str | Path], reason: Reason) -> None:
        hashes = self._hashes.setdefault(reason, array("q"))
        for folder, name in map(os.path.split, paths):
            self._folders.add(real := self._real(folder))
            hashes.append(hash((real, name)))

    def settle(self, source: Path, otherwise: str) -> Account:
        """Compare the notes with the listing. ``otherwise`` is the reason for files without one."""
        for hashes in self._hashes.values():
            np.frombuffer(hashes, np.int64).sort()
        used = litter = 0
        groups: dict[Reason, LeftOut] = {}
        for path, name, reason in self._walk(source):
            if reason is _LITTER:
                litter += 1
            elif reason is _USED:
                used += 1
                if not is_media(name):  # One in an image's place is a bad item, when it is read.
                    refuse_pointers([path])
            else:
                reason = reason or (_COMPANION if is_companion(name) else Reason(otherwise))
                if reason not in groups:
                    groups[reason] = LeftOut(reason)
                groups[reason].add(name)
        return Account(used, litter, sorted(groups.values(), key=lambda g: g.reason.is_harmless))

    def _walk(self, source: Path) -> Iterator["_Entry"]:
        """The files of a folder or of a pattern's matches, or those that a file leads to, once."""
        if source.is_dir():
            yield from self._below(str(source), "", set())
        elif source.exists():
            yield from self._entries(str(source.parent), "", [source.name], None)
            yield from self._led_to(source)
        else:
            seen: set[str] = set()
            for match in matches(source):
                folder, name = os.path.split(match)
                if os.path.isdir(match):
                    yield from self._below(match, os.path.join(match, ""), seen)
                elif self._real(folder) not in seen:
                    yield from self._entries(folder, os.path.join(folder, ""), [name], None)

    def _led_to(self, source: Path) -> Iterator["_Entry"]:
        """The other files that the format spoke of. Their neighbours are no part of the source."""
        if sum(map(len, self._hashes.values())) < 2:
            return
        home = self._real(str(source.parent))
        for folder in sorted(self._folders):
            with suppress(DataError):  # A list may name a folder that is not there.
                names = [n for n in listing(Path(folder))[1] if (folder, n) != (home, source.name)]
                prefix = "" if folder == home else os.path.join(os.path.relpath(folder, home), "")
                found = self._entries(folder, prefix, names, None)
                yield from (entry for entry in found if entry.reason)

    def _below(self, top: str, prefix: str, seen: set[str]) -> Iterator["_Entry"]:
        above = set(map(str, Path(self._real(top)).parents))
        pending = [_Entry(top, prefix, None)]
        while pending:
            folder, prefix, inherited = pending.pop()
            if (real := self._real(folder)) in seen or real in above:
                if os.path.islink(folder):
                    yield _Entry(folder, prefix, _LISTED_ALREADY)
                continue
            seen.add(real)
            try:
                folders, files, litter = listing(Path(folder))
            except DataError:
                yield _Entry(folder, prefix, _UNLISTABLE)
                continue
            yield from [_Entry(folder, prefix, _LITTER)] * litter
            yield from self._entries(folder, prefix, files, inherited)
            inner = self._entries(folder, prefix, folders[::-1], inherited)
            pending += (entry._replace(name=f"{entry.name}/") for entry in inner)

    def _entries(
        self, folder: str, prefix: str, names: Sequence[str], inherited: Reason | None
    ) -> Iterator["_Entry"]:
        """Each name with its claim, or else the first reason that it was given, or its folder's."""
        real = self._real(folder)
        hashes = np.array([hash((real, name)) for name in names], np.int64)
        reasons = [inherited] * len(names)
        for why, noted in reversed(self._hashes.items()):
            if noted and names:
                known = np.frombuffer(noted, np.int64)
                nearest = known[np.minimum(known.searchsorted(hashes), len(known) - 1)]
                for at in np.flatnonzero(nearest == hashes).tolist():
                    reasons[at] = why
        for name, reason in zip(names, reasons, strict=True):
            path = os.path.join(folder, name)
            if reason is not _USED and is_excluded(path):
                reason = _EXCLUDED
            yield _Entry(path, prefix + name, reason)


class _Entry(NamedTuple):
    path: str
    #: The path from the source, as the account shows it.
    name: str
    reason: Reason | None
