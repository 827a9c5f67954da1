"""All-or-nothing changes to the files of one folder.

Files are written aside, in a hidden folder. A commit makes them durable, and then saves a plan of
the renames, header patches and removals that publish them. Saving the plan is the one atomic step:
before it the old files are untouched, and after it anyone can carry the plan out, any number of
times, to the same end.
"""

import fcntl
import os
import shutil
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

import msgspec

from mindrecord.errors import DamageError, DataError
from mindrecord.format.header import is_plain_name
from mindrecord.storage.system import sync, write_at

WORK_FOLDER = ".mindrecord-work"
_PLAN = "plan.json"
_PATIENCE = 2.0  # Seconds that a reader gives a fresh plan, whose writer is likely still at it.


class Plan(msgspec.Struct):
    version: int = 1
    #: Final name to staged name: files that are replaced, and files whose first bytes are.
    install: dict[str, str] = {}
    patch: dict[str, str] = {}
    remove: list[str] = []

    @property
    def final_names(self) -> set[str]:
        return {*self.install, *self.patch, *self.remove}


class Transaction:
    """Holds the write lock on each of ``names``, the datasets that it may change."""

    def __init__(self, folder: Path, names: Collection[str]) -> None:
        self.folder = folder.absolute()
        self.staging = self.folder / WORK_FOLDER / f"{min(names)}.staged"
        self._plan = Plan()
        self._numbers = count()
        with ExitStack() as stack:
            stack.enter_context(_folder_while_used(self.folder))
            for name in sorted(set(names)):
                stack.enter_context(_locked(self.folder, name))
            finish_interrupted(self.folder)
            stack.enter_context(_staging_folder(self.staging))
            self._close = weakref.finalize(self, _close_in_owner, stack.pop_all(), os.getpid())

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return self._close.alive

    def new_path(self) -> Path:
        return self.staging / f"{next(self._numbers)}.part"

    def install(self, staged: Path, name: str) -> None:
        """At commit, give ``staged`` its final name, and the permissions of what it replaces."""
        final = self.folder / name
        if final.is_dir():
            raise DataError(f"{final} is a folder.")
        with suppress(FileNotFoundError):
            shutil.copymode(final, staged)
        sync(staged)
        self._plan.install[name] = staged.name

    def patch(self, name: str, start: bytes) -> None:
        """At commit, replace the first bytes of a file that is already in place."""
        staged = self.new_path()
        staged.write_bytes(start)
        sync(staged)
        self._plan.patch[name] = staged.name

    def remove(self, name: str) -> None:
        """At commit, remove a file, unless another step keeps or replaces it."""
        self._plan.remove.append(name)

    def commit(self) -> None:
        plan = self._plan
        plan.remove = sorted(set(plan.remove) - {*plan.install, *plan.patch})
        with self, self.new_path().open("wb") as draft:
            fcntl.flock(draft, fcntl.LOCK_EX)  # Others who find the plan wait for us.
            draft.write(msgspec.json.encode(plan))
            draft.flush()
            for path in Path(draft.name), self.staging, self.staging.parent, self.folder:
                sync(path)
            os.replace(draft.name, self.staging / _PLAN)
            sync(self.staging)
            _carry_out(plan, self.staging)

    def close(self) -> None:
        """Release the locks, and drop whatever was not committed."""
        self._close()


def finish_interrupted(folder: Path) -> bool:
    """Carry out the plans that dead writers left in ``folder``. Return whether there were any."""
    found = False
    for path in _plans(folder):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                _carry_out(_read_plan(path), path.parent)
                found = True
    return found


def check_settled(folder: Path, names: Collection[str] | None = None) -> None:
    """Refuse to read files, or any in ``folder``, that a commit has changed only in part."""
    for path in _plans(folder):
        with suppress(FileNotFoundError):
            touched = _read_plan(path).final_names
            if names is None or any(file.startswith(tuple(names)) for file in touched):
                while 0 <= time.time() - path.stat().st_mtime < _PATIENCE:
                    time.sleep(0.01)
                raise DataError(
                    f"A write to {folder} stopped during its last step. Nothing is lost: "
                    f"`mindrecord repair {folder}` finishes it."
                )


def _plans(folder: Path) -> list[Path]:
    work = folder / WORK_FOLDER
    try:
        found = [] if work.is_symlink() else list(work.iterdir())
    except OSError:
        return []
    return [
        path / _PLAN for path in found if not path.is_symlink() and os.path.isfile(path / _PLAN)
    ]


def _read_plan(path: Path) -> Plan:
    try:
        plan = msgspec.json.decode(path.read_bytes(), type=Plan)
    except msgspec.DecodeError as error:
        raise DamageError(f"{path} is damaged: {error}.") from None
    names = [*plan.final_names, *plan.install.values(), *plan.patch.values()]
    if plan.version != Plan().version or not all(map(is_plain_name, names)):
        raise DamageError(f"{path} is not a plan that this release can carry out.")
    return plan


def _carry_out(plan: Plan, staging: Path) -> None:
    folder = staging.parent.parent
    for name, staged in plan.install.items():
        with suppress(FileNotFoundError):  # An earlier try got this far.
            os.replace(staging / staged, folder / name)
    for name, staged in plan.patch.items():
        descriptor = os.open(folder / name, os.O_WRONLY | os.O_NOFOLLOW)
        try:
            write_at(descriptor, (staging / staged).read_bytes(), 0)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    for name in plan.remove:
        (folder / name).unlink(missing_ok=True)
    sync(folder)
    (staging / _PLAN).unlink()
    sync(staging)


def _close_in_owner(stack: ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        stack.close()
    else:
        _inherited.append(stack)  # Collecting it would run the parent's clean-up in this child.


_inherited: list[ExitStack] = []


@contextmanager
def _folder_while_used(folder: Path) -> Iterator[None]:
    """Afterwards remove the work folder, and any folder made for it, if nothing is in them."""
    made = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
    folder.mkdir(parents=True, exist_ok=True)
    for path in made:
        sync(path.parent)
    try:
        yield
    finally:
        for path in folder / WORK_FOLDER, *made:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _locked(folder: Path, name: str) -> Iterator[None]:
    """The system frees the lock when its holder dies, so a leftover file blocks no one."""
    path = folder / WORK_FOLDER / f"{name}.lock"
    if path.parent.is_symlink():
        raise DataError(f"{path.parent} is a link, and would lead writes out of the folder.")
    while True:
        # A writer that is leaving may remove the folder or the file under us: then try again.
        with suppress(FileExistsError):
            path.parent.mkdir(parents=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except FileNotFoundError:
            continue
        with open(descriptor, "rb", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DataError(f"Another writer is at work on {folder / name}.") from None
            if os.fstat(descriptor).st_nlink:
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


@contextmanager
def _staging_folder(path: Path) -> Iterator[None]:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    try:
        yield
    finally:
        if not (path / _PLAN).exists():
            shutil.rmtree(path, ignore_errors=True)
