"""All-or-nothing changes to the files of one folder.

Files are written aside, in a hidden folder. A commit makes them durable, and then saves the plan
that publishes them (see ``storage.commit_plan``). Saving the plan is the one atomic step: before it
the old files are untouched, and after it the change will be finished even if this process dies.
"""

import errno
import fcntl
import os
import shutil
import stat
import weakref
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

import msgspec

from mindrecord.errors import DataError, warn
from mindrecord.storage import encryption
from mindrecord.storage.commit_plan import (
    PLAN_FILE,
    WORK_FOLDER,
    Patch,
    Plan,
    WriterBusy,
    carry_out,
    finish_interrupted,
    unfinished_write,
    work_entries,
)
from mindrecord.storage.scratch import remove_folder, wait_until_deleted
from mindrecord.storage.system import UNSUPPORTED, lock_file, no_locks, sync
from mindrecord.storage.urls import check_local

_STAGED, _LOCK = ".staged", ".lock"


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
        self.permissions_from: Path | None = None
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
        self._warn_uncommitted = weakref.finalize(
            self, _warn_uncommitted, self.folder / min(names), os.getpid()
        )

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
            _copy_permissions(final if succeeds else self.permissions_from or final, staged)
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
            os.replace(draft.name, self.staging / PLAN_FILE)
            try:
                carry_out(plan, self.staging)
            except OSError as error:
                raise unfinished_write(self.folder) from error

    def close(self) -> None:
        """Release the locks, and drop whatever was not committed."""
        self._warn_uncommitted.detach()
        self._close()


def remove_leftovers(folder: Path) -> bool:
    """Delete what dead writers had staged in ``folder``. Return whether there was any."""
    work, found = folder / WORK_FOLDER, False
    for name in {path.stem for path in work_entries(work) if path.suffix in (_STAGED, _LOCK)}:
        with suppress(WriterBusy), Transaction(folder, [name]):
            found = True
    with suppress(OSError):
        work.rmdir()
    return found


def _copy_permissions(model: Path, staged: Path) -> None:
    wanted, has = (stat.S_IMODE(path.stat().st_mode) for path in (model, staged))
    try:
        if wanted != has:
            staged.chmod(wanted)
    except OSError as error:
        if error.errno not in {*UNSUPPORTED, errno.EPERM}:
            raise
        if has & ~wanted & 0o077:  # It would let in others whom the old file keeps out.
            raise DataError(
                f"The file system of {model} cannot change permissions (chmod), so the new file "
                f"would have {has:o} in place of {wanted:o}. Set a stricter umask, or write to "
                "another folder."
            ) from None


def _warn_uncommitted(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        warn(f"The writer of {path} never reached commit(), so its rows were not saved.")


def _close_in_owner(stack: ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        stack.close()
    else:
        _inherited.append(stack)  # Collecting it would run the parent's clean-up in this child.


def _release_locks_in_child() -> None:
    """A child that outlived its parent would otherwise keep the locks, and block the next run."""
    for descriptor in _lock_descriptors:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _lock_descriptors.clear()


_inherited: list[ExitStack] = []
_lock_descriptors: set[int] = set()
os.register_at_fork(after_in_child=_release_locks_in_child)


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
        wait_until_deleted(folder / WORK_FOLDER)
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
                is_locked = lock_file(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise WriterBusy(f"Another writer is at work on {folder / name}.") from None
            if _is_named(descriptor, path):
                _lock_descriptors.add(descriptor)
                try:
                    if not is_locked:
                        remedy = "write to another disk and copy the files here"
                        raise no_locks(folder, "two writers could spoil each other's work", remedy)
                    yield
                finally:
                    _lock_descriptors.discard(descriptor)
                    with suppress(OSError):
                        path.unlink()
                return


def _is_named(descriptor: int, path: Path) -> bool:
    """Its count of links would not tell: NFS and FUSE only rename an open file that is deleted."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def _staging_folder(path: Path, private: bool) -> Iterator[None]:
    # On NFS, a file that is still mapped somewhere keeps the last run's folder alive.
    path.mkdir(0o700 if private else 0o777, exist_ok=not path.is_symlink())
    try:
        yield
    finally:
        if not (path / PLAN_FILE).exists():
            remove_folder(path)
