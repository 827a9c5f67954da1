"""Zip and tar archives, and how one is unpacked to stand in for the folder that it holds."""

import os
import posixpath
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO, NamedTuple

from mindrecord.errors import DataError, MindRecordException, standing_in
from mindrecord.sources.folders import MAX_DEPTH, entries, is_archive_name, legible
from mindrecord.sources.splits import TABLES
from mindrecord.storage.scratch import scratch_folder

#: An archive may unpack to so many times its size, or to ``MIN_ALLOWANCE`` if that is more.
MAX_RATIO = 100
MIN_ALLOWANCE = 2**30
#: What any member costs, so that the limit also bounds their number.
_MEMBER_BYTES = 4096
# zipfile raises RuntimeError for a password, and its subclass for an unknown method.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, LZMAError, zlib.error)
ARCHIVE_ERRORS = (*_DAMAGE, tarfile.TarError, zipfile.BadZipFile)
_UTF8_NAME = 0x800


class Entry(NamedTuple):
    """A member of an archive. A folder's name ends in a slash."""

    name: str
    size: int
    modified: float
    #: Only a plain file has it, and it must be called before the next entry is asked for.
    open: Callable[[], IO[bytes]] | None
    #: For a link, the name of its target in the archive.
    target: str = ""


def is_archive(path: Path) -> bool:
    return is_archive_name(path.name) and path.is_file()


def archive_entries(archive: Path) -> Iterator[Entry]:
    """Raises one of ``ARCHIVE_ERRORS`` at any damage."""
    return _zip_entries(archive) if archive.suffix.lower() == ".zip" else _tar_entries(archive)


@contextmanager
def damage_named(archive: Path) -> Iterator[None]:
    try:
        yield
    except MindRecordException:
        raise
    except ARCHIVE_ERRORS as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DataError(f"{archive} is damaged or is no archive ({cause}).") from None


@contextmanager
def unpacked(archive: Path, scratch: Path | None) -> Iterator[Path]:
    """The folder that ``archive`` holds, in a hidden folder of ``scratch`` or of ``TMPDIR``."""
    with scratch_folder(scratch) as folder:
        root = folder / archive.name
        with standing_in(root, archive):
            with damage_named(archive):
                _unpack(archive, root)
            folders, files = entries(root)
            # Most archives wrap their files in one folder, but a lone `train` names a split.
            is_wrapped = len(folders) == 1 and not files
            is_wrapped = is_wrapped and TABLES.first_in(folders[0]) != folders[0].lower()
            yield root / folders[0] if is_wrapped else root


def _unpack(archive: Path, root: Path) -> None:
    """No symbolic link is ever made, so no name can lead out of ``root``."""
    limit = max(MIN_ALLOWANCE, MAX_RATIO * archive.stat().st_size)
    root.mkdir()
    room, total = shutil.disk_usage(root).free, 0

    def charge(size: int) -> None:
        nonlocal total
        total += size + _MEMBER_BYTES
        if total > limit:
            raise DataError(
                f"{archive} unpacks to more than its limit of {limit:,} bytes. "
                "If you trust it, unpack it first."
            )
        if total > room:
            raise DataError(
                f"{archive} unpacks to more than the {room:,} bytes free in {root.parents[1]}."
            )

    links: dict[Path, str] = {}
    for entry in archive_entries(archive):
        charge(entry.size)
        if (path := _place(root, entry.name)) is None:
            raise DataError(
                f"{archive} has the member {legible(entry.name)!r}, which leads out of it or lies "
                f"more than {MAX_DEPTH} folders deep."
            )
        try:
            (path if entry.name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.open:
                with entry.open() as packed, path.open("xb") as file:
                    shutil.copyfileobj(packed, file, 2**20)
                # A source's fingerprint, by which a conversion resumes, includes the times.
                with suppress(OverflowError):
                    os.utime(path, (entry.modified, entry.modified))
            elif not entry.name.endswith("/"):
                links[path] = entry.target
        except (FileExistsError, NotADirectoryError):
            raise DataError(f"{archive} has two members called {legible(entry.name)}.") from None
    for path, name in links.items():
        target = None if name.startswith("/") else _place(root, posixpath.normpath(name))
        if not (target and target.is_file()):
            raise DataError(
                f"{path} is a device, or a link to something that is no file of the archive. "
                "Unpack the archive first."
            )
        charge(target.stat().st_size)
        shutil.copy2(target, path)


def _place(root: Path, name: str) -> Path | None:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return None if ".." in parts or len(parts) > MAX_DEPTH else root.joinpath(*parts)


def _zip_entries(archive: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            # As in `unzip`, a name keeps its bytes. macOS writes UTF-8 without saying so.
            name = info.filename
            name = name if info.flag_bits & _UTF8_NAME else os.fsdecode(name.encode("cp437"))
            name = name.replace("\\", "/")
            entry = Entry(name, info.file_size, time.mktime((*info.date_time, 0, 0, -1)), None)
            if stat.S_ISLNK(info.external_attr >> 16):
                with zipped.open(info) as link:
                    yield entry._replace(target=_from(name, os.fsdecode(link.read(4096))))
            else:
                yield (
                    entry if name.endswith("/") else entry._replace(open=partial(zipped.open, info))
                )


def _tar_entries(archive: Path) -> Iterator[Entry]:
    with tarfile.open(archive) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            entry = Entry(member.name + "/" * member.isdir(), member.size, member.mtime, None)
            if member.isfile() and (file := tar.extractfile(member)):
                yield entry._replace(open=lambda: file)
            else:
                name = member.linkname
                yield entry._replace(target=_from(member.name, name) if member.issym() else name)
        # tarfile takes a cut or a bad header for the end, which is nothing but zeros.
        assert tar.fileobj
        if tar.fileobj.tell() - tar.offset < tarfile.BLOCKSIZE:
            raise tarfile.ReadError("it stops before its end mark")
        if tar.fileobj.read(2**24).strip(b"\0"):
            raise tarfile.ReadError("a header is not sound")


def _from(link: str, target: str) -> str:
    return posixpath.join(posixpath.dirname(link), target)
