"""All-or-nothing changes to the files of one folder.

Files are written aside, in a hidden folder. A commit makes them durable, and then saves a plan of
the renames, header patches and removals that publish them. Saving the plan is the one atomic step:
before it the old files are untouched, and after it anyone can carry the plan out, any number of
times, to the same end.
"""

import fcntl
import os
import shlex
import shutil
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import IO

import msgspec

from mindrecord.errors import DamageError, DataError, UsageError, warn
from mindrecord.format.header import is_plain_name
from mindrecord.storage import encryption
from mindrecord.storage.remote import is_url
from mindrecord.storage.system import sync, write_at

WORK_FOLDER = ".mindrecord-work"
_PLAN = "plan.json"
_STAGED, _LOCK = ".staged", ".lock"
_PATIENCE = 60.0  # Seconds that we give a live writer to carry out its plan.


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


class Transaction:
    """Holds the write lock on each of ``names``, the datasets that it may change."""

    def __init__(self, folder: Path, names: Collection[str]) -> None:
        check_local(folder)
        for name in names:
            if name.encode(errors="ignore").decode() != name:  # A header could not hold it.
                raise DataError(f"The name of {folder / name} is not UTF-8. Rename it by hand.")
        self.folder = folder.absolute()
        self.staging = self.folder / WORK_FOLDER / f"{min(names)}{_STAGED}"
        #: As at the start: a key that is unset before the commit must not let plain text out.
        self.secrets = encryption.current()
        #: A file of the dataset that is being changed. Its new files get the same permissions.
        self.model: Path | None = None
        self._plan = Plan()
        # The workers of a killed writer may live on, and must not find our files by their names.
        self._prefix, self._numbers = os.urandom(4).hex(), count()
        with ExitStack() as stack:
            stack.enter_context(_folder_while_used(self.folder))
            for name in sorted(set(names)):
                stack.enter_context(_locked(self.folder, name))
            finish_interrupted(self.folder)
            for name in names:
                shutil.rmtree(self.staging.with_name(name + _STAGED), ignore_errors=True)
            stack.enter_context(_staging_folder(self.staging, private=bool(self.secrets.key)))
            self._close = weakref.finalize(self, _close_in_owner, stack.pop_all(), os.getpid())
        self._remind = weakref.finalize(self, _remind, self.folder / min(names), os.getpid())

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return self._close.alive

    def new_path(self) -> Path:
        return self.staging / f"{self._prefix}-{next(self._numbers)}.part"

    def install(self, staged: Path, name: str) -> None:
        """At commit, give ``staged`` its final name, and the permissions of what it replaces."""
        final = self.folder / name
        if final.is_dir():
            raise DataError(f"{final} is a folder.")
        succeeds = final.exists() and name not in self._plan.remove
        with suppress(FileNotFoundError):
            shutil.copymode(final if succeeds else self.model or final, staged)
        sync(staged)
        self._plan.install[name] = staged.name

    def patch(self, name: str, start: bytes) -> None:
        """At commit, replace the first bytes of the file that then bears ``name``."""
        installed = self._plan.install.get(name)
        target = self.staging / installed if installed else self.folder / name
        staged = self.new_path()
        staged.write_bytes(start)
        sync(staged)
        self._plan.patch[name] = Patch(staged.name, target.stat().st_size)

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
            try:
                _carry_out(plan, self.staging)
            except OSError as error:
                raise _unfinished(self.folder) from error

    def close(self) -> None:
        """Release the locks, and drop whatever was not committed."""
        self._remind.detach()
        self._close()


def check_local(location: object) -> None:
    if is_url(location):
        raise UsageError(
            "This works on local files only. Of the writers, only convert takes a URL."
        )


def finish_interrupted(folder: Path) -> bool:
    """Carry out the plans that dead writers left in ``folder``. Return whether there were any."""
    found = False
    for path in _plans(folder):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            if _is_abandoned(file, fcntl.LOCK_EX):
                _carry_out(_read_plan(path), path.parent)
                found = True
    return found


def remove_leftovers(folder: Path) -> bool:
    """Delete what dead writers had staged in ``folder``. Return whether there was any."""
    work, found = folder / WORK_FOLDER, False
    for name in {path.stem for path in _entries(work) if path.suffix in (_STAGED, _LOCK)}:
        with suppress(_Busy), Transaction(folder, [name]):
            found = True
    with suppress(OSError):
        work.rmdir()
    return found


def check_settled(folder: Path, names: Collection[str] | None = None) -> None:
    """Refuse to read files, or any in ``folder``, that a commit has changed only in part."""
    for path in _plans(folder):
        with suppress(FileNotFoundError), path.open("rb") as file:
            touched = _read_plan(path).final_names
            concerned = names is None or any(name.startswith(tuple(names)) for name in touched)
            if concerned and _is_abandoned(file, fcntl.LOCK_SH):
                raise _unfinished(folder)


class _Busy(DataError):
    pass


def _unfinished(folder: Path) -> DataError:
    return DataError(
        f"A write to {folder} stopped during its last step. Nothing is lost: "
        f"`mindrecord repair {shlex.quote(str(folder))}` finishes it."
    )


def _is_abandoned(plan: IO[bytes], lock: int) -> bool:
    """Wait until a plan is carried out or no one is at it. In that case, hold ``lock`` on it."""
    deadline = time.monotonic() + _PATIENCE
    while os.path.exists(plan.name):
        with suppress(BlockingIOError):
            fcntl.flock(plan, lock | fcntl.LOCK_NB)
            return os.path.samestat(os.fstat(plan.fileno()), os.stat(plan.name))
        if time.monotonic() > deadline:
            raise _Busy(f"Another writer is still publishing to {Path(plan.name).parents[2]}.")
        time.sleep(0.005)
    return False


def _entries(work: Path) -> list[Path]:
    try:
        return [] if work.is_symlink() else [p for p in work.iterdir() if not p.is_symlink()]
    except OSError:
        return []


def _plans(folder: Path) -> list[Path]:
    plans = (path / _PLAN for path in _entries(folder / WORK_FOLDER))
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


def _carry_out(plan: Plan, staging: Path) -> None:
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
    (staging / _PLAN).unlink()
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
            os.fsync(file.fileno())


def _remind(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        warn(f"The writer of {path} never reached commit(), so its rows were not saved.")


def _close_in_owner(stack: ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        stack.close()
    else:
        _inherited.append(stack)  # Collecting it would run the parent's clean-up in this child.


def _let_go_after_fork() -> None:
    """A child that outlived its parent would otherwise keep the locks, and block the next run."""
    for descriptor in _lock_descriptors:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _lock_descriptors.clear()


_inherited: list[ExitStack] = []
_lock_descriptors: set[int] = set()
os.register_at_fork(after_in_child=_let_go_after_fork)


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
    path = folder / WORK_FOLDER / f"{name}{_LOCK}"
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
                raise _Busy(f"Another writer is at work on {folder / name}.") from None
            if os.fstat(descriptor).st_nlink:
                _lock_descriptors.add(descriptor)
                try:
                    yield
                finally:
                    _lock_descriptors.discard(descriptor)
                    with suppress(OSError):
                        path.unlink()
                return


@contextmanager
def _staging_folder(path: Path, private: bool) -> Iterator[None]:
    # On NFS, a file that is still mapped somewhere keeps the last run's folder alive.
    path.mkdir(0o700 if private else 0o777, exist_ok=not path.is_symlink())
    try:
        yield
    finally:
        if not (path / _PLAN).exists():
            shutil.rmtree(path, ignore_errors=True)
