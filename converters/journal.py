"""Finished tasks, kept beside the destination so that an interrupted conversion can go on."""

import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from mindrecord.converters.tasks import FinishedTask
from mindrecord.errors import DataError, Message, keyword
from mindrecord.format.header import is_plain_name
from mindrecord.sources.formats import declared_options, mention
from mindrecord.storage import encryption
from mindrecord.storage.scratch import remove_folder
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.system import sync

VERSION = 1
_STATE = "state.json"


class _Versioned(msgspec.Struct):
    version: int


class _State(_Versioned):
    #: Everything that decides the shards, by the name that a refusal gives it.
    facts: dict[str, str]


class Journal:
    """A folder of shards, with a note for each finished task. The caller holds the write lock."""

    def __init__(
        self, folder: Path, facts: Mapping[str, str], resume: bool, origin: Path | None
    ) -> None:
        self.folder = folder
        self.finished: dict[tuple[str, int], FinishedTask] = {}
        if folder.is_symlink():
            raise DataError(f"{folder} is a link, and would lead writes out of the folder.")
        if resume and (folder / _STATE).exists():
            self._check(facts)
            # A source's fingerprint is cheap, and may miss an edit that keeps a file's size.
            if edited := origin and next(self._edited_since_start(origin), None):
                raise self._refusal(f"{edited} has changed")
            self._recover()
        else:
            self.discard()
            folder.mkdir(0o700 if encryption.current().key else 0o777)
            self._save(_STATE, _State(VERSION, dict(facts)))
        #: What the interrupted run had finished.
        self.recovered = tuple(self.finished.values())

    def record(self, written: FinishedTask) -> None:
        self._save(f"{written.files[0]}.done", written)
        self.finished[written.dataset, written.number] = written

    def discard(self) -> None:
        remove_folder(self.folder)

    def _save(self, name: str, value: msgspec.Struct) -> None:
        draft = self.folder / f"{name}.draft"
        draft.write_bytes(msgspec.json.encode(value))
        sync(draft)
        os.replace(draft, self.folder / name)

    def _check(self, facts: Mapping[str, str]) -> None:
        text = (self.folder / _STATE).read_bytes()
        try:
            if msgspec.json.decode(text, type=_Versioned).version != VERSION:
                raise self._refusal("another release of mindrecord started it")
            before = msgspec.json.decode(text, type=_State).facts
        except msgspec.DecodeError:
            raise self._refusal(f"{self.folder / _STATE} is damaged") from None
        for name in [*facts, *before]:
            if facts.get(name) != before.get(name):
                raise self._refusal(Message(_fact_in_words(name), " has changed"))

    def _edited_since_start(self, origin: Path) -> Iterator[Path]:
        start, now = (self.folder / _STATE).stat().st_mtime, time.time()
        for path in [origin] if origin.is_file() else _visible_files(origin):
            if start < path.lstat().st_mtime <= now:
                yield path

    def _refusal(self, cause: str) -> DataError:
        return DataError(
            Message(
                f"Cannot resume the conversion to {self.folder.parent.parent}: ",
                cause,
                ". Run it without ",
                keyword("resume", True),
                " to start afresh.",
            )
        )

    def _recover(self) -> None:
        """Keep the tasks whose shards are whole, and remove all else."""
        kept = {_STATE}
        for note in self.folder.glob("*.done"):
            try:
                written = msgspec.json.decode(note.read_bytes(), type=FinishedTask)
                if not all(map(self._is_own_file, written.files)):
                    continue
                for name in written.files:
                    Shard(self.folder / name).check_length()
            except (msgspec.DecodeError, DataError):
                continue
            self.finished[written.dataset, written.number] = written
            kept |= {note.name, *written.files}
        for name in set(os.listdir(self.folder)) - kept:
            (self.folder / name).unlink()

    def _is_own_file(self, name: str) -> bool:
        return is_plain_name(name) and not (self.folder / name).is_symlink()


def _fact_in_words(name: str) -> str:
    """An option is stored under its flag, and a Python caller knows it by its keyword."""
    if not name.startswith("--"):
        return name
    declared = map(mention, declared_options())
    plain = keyword(name[2:].replace("-", "_"))
    return next((option for option in declared if option.on_command_line == name), plain)


def _visible_files(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names if not name.startswith("."))
