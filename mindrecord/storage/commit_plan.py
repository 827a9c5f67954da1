"""The saved plan of a commit: the renames, header patches and removals that publish files.

Anyone can carry a plan out, any number of times, to the same end. Writers finish the plans that
dead writers left, and readers refuse the files that such a plan has changed only in part.
"""

import fcntl
import os
import shlex
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from mindrecord.errors import DamageError, DataError
from mindrecord.format.header import is_plain_name
from mindrecord.storage.system import lock_file, sync, sync_open_file, write_at

WORK_FOLDER = ".mindrecord-work"
PLAN_FILE = "plan.json"
_WAIT_SECONDS = 60.0  # How long we give a live writer to carry out its plan.


class Patch(msgspec.Struct):
    """New first bytes for a file. Its size tells it from one that was put in its place since."""

    staged: str
    file_size: int


class Plan(msgspec.Struct):
    """By final name, and carried out in this order."""

    version: int = 1
    install: dict[str, str] = {}
    patch: dict[str, Patch] = {}
    remove: list[str] = []

    @property
    def final_names(self) -> set[str]:
        return {*self.install, *self.patch, *self.remove}


def finish_interrupted(folder: Path) -> bool:
    """Carry out the plans that dead writers left in ``folder``. Return whether there were any."""
    found = False
    for path in _plans(folder):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            if _is_abandoned(file, fcntl.LOCK_EX):
                carry_out(_read_plan(path), path.parent)
                found = True
    return found


def check_settled(folder: Path, names: Collection[str] | None = None) -> None:
    """Refuse to read files, or any in ``folder``, that a commit has changed only in part."""
    for path in _plans(folder):
        with suppress(FileNotFoundError), path.open("rb") as file:
            touched = _read_plan(path).final_names
            concerned = names is None or any(name.startswith(tuple(names)) for name in touched)
            if concerned and _is_abandoned(file, fcntl.LOCK_SH):
                raise unfinished_write(folder)


class WriterBusy(DataError):
    """A live writer holds the dataset."""


def unfinished_write(folder: Path) -> DataError:
    return DataError(
        f"A write to {folder} stopped during its last step. Nothing is lost: "
        f"`mindrecord repair {shlex.quote(str(folder))}` finishes it."
    )


def _is_abandoned(plan: IO[bytes], lock: int) -> bool:
    """Wait until a plan is carried out or no one is at it. In that case, hold ``lock`` on it."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while os.path.exists(plan.name):
        with suppress(BlockingIOError):
            # Without locks no writer can work through this mount, nor be waited for.
            if not lock_file(plan, lock | fcntl.LOCK_NB):
                raise unfinished_write(Path(plan.name).parents[2])
            return os.path.samestat(os.fstat(plan.fileno()), os.stat(plan.name))
        if time.monotonic() > deadline:
            raise WriterBusy(f"Another writer is still publishing to {Path(plan.name).parents[2]}.")
        time.sleep(0.005)
    return False


def work_entries(work: Path) -> list[Path]:
    try:
        return [] if work.is_symlink() else [p for p in work.iterdir() if not p.is_symlink()]
    except OSError:
        return []


def _plans(folder: Path) -> list[Path]:
    plans = (path / PLAN_FILE for path in work_entries(folder / WORK_FOLDER))
    return list(filter(os.path.isfile, plans))


def _read_plan(path: Path) -> Plan:
    try:
        plan = msgspec.json.decode(path.read_bytes(), type=Plan)
    except msgspec.DecodeError as error:
        raise DamageError(f"{path} is damaged: {error}.") from None
    names = [*plan.final_names, *plan.install.values(), *(p.staged for p in plan.patch.values())]
    if plan.version != Plan().version or not all(map(is_plain_name, names)):
        raise DamageError(f"{path} is not a plan that this release can carry out.")
    return plan


def carry_out(plan: Plan, staging: Path) -> None:
    folder = staging.parent.parent
    sync(staging)  # The plan must be on the disk before any of its effects.
    for name, staged in plan.install.items():
        with suppress(FileNotFoundError):  # An earlier try got this far.
            os.replace(staging / staged, folder / name)
    for name, patch in plan.patch.items():
        with suppress(FileNotFoundError):  # Someone has deleted the dataset in the meantime.
            _apply(patch, staging, folder / name)
    for name in plan.remove:
        (folder / name).unlink(missing_ok=True)
    sync(folder)
    (staging / PLAN_FILE).unlink()
    sync(staging)


def _apply(patch: Patch, staging: Path, target: Path) -> None:
    # A downloaded folder may bring a plan along, so neither end may lead out of it.
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    with (
        open(os.open(staging / patch.staged, os.O_RDONLY | flags), "rb") as source,
        open(os.open(target, os.O_WRONLY | flags), "wb", buffering=0) as file,
    ):
        start, size = source.read(), os.fstat(file.fileno()).st_size
        if patch.file_size <= size <= max(patch.file_size, len(start)):
            write_at(file.fileno(), start, 0)
            sync_open_file(file.fileno())
