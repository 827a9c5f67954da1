"""Files found by name in a folder or in its archive, which is unpacked to nameless files."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO

from mindrecord.errors import DataError, UsageError
from mindrecord.sources.content import CHUNK_BYTES, Content, temporary
from mindrecord.sources.folders import files_below, glance, is_litter

#: For what is unpacked. The largest of MNIST's kin, EMNIST ByClass, is a quarter of it.
MAX_UNPACKED_BYTES = 2**31
MAX_MEMBERS = 10_000
_DEPTH = 3
_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
# zipfile raises RuntimeError for a password, and its subclass for an unknown method.
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, LZMAError, zlib.error)
_ERRORS = (*_DAMAGE, tarfile.TarError, zipfile.BadZipFile)

Wanted = Callable[[str], object]


@dataclass(frozen=True)
class Member:
    #: For a file in an archive, the path goes on through the archive's name.
    path: Path
    unpacked: Content | None = None

    def content(self) -> Content:
        if self.unpacked is not None:
            return self.unpacked
        try:
            if not self.path.stat().st_size:
                raise DataError(f"{self.path}: the file is empty.")
            return Content(self.path.open("rb", buffering=0))
        except OSError as error:
            raise DataError(f"{self.path}: {error.strerror}.") from None


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def find_members(path: Path, wanted: Wanted, archive_name: Wanted) -> list[Member]:
    """The files with a wanted name. A folder that has none may have their archive."""
    if is_archive(path):
        return _unpack(path, wanted)
    files = [path / name for name in files_below(path, _DEPTH)] if path.is_dir() else [path]
    if found := [Member(file) for file in files if wanted(file.name)]:
        return found
    archives = [file for file in files if archive_name(file.name) and is_archive(file)]
    if len(archives) > 1:
        raise ambiguous(path, archives)
    return _unpack(archives[0], wanted) if archives else []


def glance_at(path: Path) -> list[Path]:
    """Some of the files that ``find_members`` would look at. It never raises."""
    if not is_archive(path):
        return list(glance(path, _DEPTH)) if path.is_dir() else [path]
    found = [path]
    try:
        for name, size, _ in islice(_members(path), 12):
            found.append(path / name)
            if size > 2**20:  # Passing it would mean decompressing it.
                break
    except _ERRORS:
        pass
    return found


def ambiguous(path: Path, candidates: list[Path]) -> DataError:
    listed = "".join(f"\n  {candidate}" for candidate in sorted(set(candidates)))
    return DataError(f"{path} holds several datasets. Give one of these as the source:{listed}")


def _unpack(archive: Path, wanted: Wanted) -> list[Member]:
    members, total = [], 0
    try:
        for number, (name, size, file) in enumerate(_members(archive)):
            total += size
            if total > MAX_UNPACKED_BYTES or number == MAX_MEMBERS:
                break
            parts = [part for part in PurePosixPath(name).parts if part not in ("/", "..")]
            if parts and wanted(parts[-1]) and not any(map(is_litter, parts)):
                with file() as stream:
                    content = temporary(iter(partial(stream.read, CHUNK_BYTES), b""))
                members.append(Member(archive.joinpath(*parts), content))
        else:
            return members
    except UsageError:
        raise
    except _ERRORS as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DataError(f"{archive} is damaged or is no archive ({cause}).") from None
    raise DataError(
        f"{archive} holds more than {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} files. "
        "Unpack it first."
    )


def _members(archive: Path) -> Iterator[tuple[str, int, Callable[[], IO[bytes]]]]:
    """Each name and size, and a function that opens the member before the next one is asked for."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, partial(zipped.open, info)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield member.name, member.size, lambda: file
        # tarfile takes a bad header for the end. Only gzip's checksum, after it, shows damage.
        assert tar.fileobj
        tar.fileobj.read(2**24)
