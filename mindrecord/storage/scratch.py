"""Hidden folders for temporary files, on any file system that a dataset may be on."""

import fcntl
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mindrecord.storage.system import let_go_of_files, lock_file

_PREFIX = ".mindrecord-scratch-"
_CLOSING_SECONDS = 2
_ABANDONED_SECONDS = 7 * 24 * 3600


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A new folder in ``parent`` or ``TMPDIR``.

    It is locked while it is in use, so that the next run can clear what a killed one left. On many
    mounts a lock holds on one machine only, so another machine's folder must also be a week old.
    """
    host = os.fsencode(socket.gethostname())
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    for stale in parent.glob(f"{_PREFIX}*/lock"):
        with suppress(OSError):
            with stale.open("r+b") as lock:
                is_unused = lock_file(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = lock.read() == host
            if is_unused and (is_ours or time.time() - stale.stat().st_mtime > _ABANDONED_SECONDS):
                shutil.rmtree(stale.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        (folder / "new").write_bytes(host)  # Other machines see it once the file is closed.
        with (folder / "new").open("r+b") as lock:
            lock_file(lock, fcntl.LOCK_EX)
            (folder / "new").rename(folder / "lock")
            yield folder
    finally:
        remove_folder(folder)


def remove_folder(folder: Path) -> None:
    """Delete a folder whose files are no longer needed, even if some are still mapped."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder):
        let_go_of_files(folder)
        wait_until_deleted(folder)
        shutil.rmtree(folder, ignore_errors=True)


def wait_until_deleted(folder: Path) -> None:
    """NFS and FUSE keep a deleted file, under a hidden name, until shortly after it is closed."""
    deadline = time.monotonic() + _CLOSING_SECONDS
    with suppress(OSError):
        while any(name.startswith((".nfs", ".fuse_hidden")) for name in os.listdir(folder)):
            if time.monotonic() > deadline:
                return
            time.sleep(0.005)
