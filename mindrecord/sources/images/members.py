"""Files found by name in a folder or in its archive, which is unpacked to nameless files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from mindrecord.errors import DataError
from mindrecord.sources.account import claim
from mindrecord.sources.archives import ARCHIVE_ERRORS, archive_entries, damage_named, is_archive
from mindrecord.sources.folders import files_below, is_litter, sample_files
from mindrecord.sources.images.content import CHUNK_BYTES, Content, temporary

#: For what is unpacked. The largest of MNIST's kin, EMNIST ByClass, is a quarter of it.
MAX_UNPACKED_BYTES = 2**31
MAX_MEMBERS = 10_000
_DEPTH = 3

Wanted = Callable[[str], object]


@dataclass(frozen=True)
class Member:
    #: For a file in an archive, the path goes on through the archive's name.
    path: Path
    unpacked: Content | None = None

    def content(self) -> Content:
        if self.unpacked is not None:
            return self.unpacked
        claim([self.path])
        try:
            if not self.path.stat().st_size:
                raise DataError(f"{self.path}: the file is empty.")
            return Content(self.path.open("rb", buffering=0))
        except OSError as error:
            raise DataError(f"{self.path}: {error.strerror}.") from None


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


def sample_members(path: Path) -> list[Path]:
    """Some of the files that ``find_members`` would look at. It never raises."""
    if not is_archive(path):
        return list(sample_files(path, _DEPTH)) if path.is_dir() else [path]
    found = [path]
    try:
        for entry in islice((entry for entry in archive_entries(path) if entry.open), 12):
            found.append(path / entry.name)
            if entry.size > 2**20:  # Passing it would mean decompressing it.
                break
    except ARCHIVE_ERRORS:
        pass
    return found


def ambiguous(path: Path, candidates: list[Path]) -> DataError:
    listed = "".join(f"\n  {candidate}" for candidate in sorted(set(candidates)))
    return DataError(f"{path} holds several datasets. Give one of these as the source:{listed}")


def _unpack(archive: Path, wanted: Wanted) -> list[Member]:
    claim([archive])
    members, total = [], 0
    with damage_named(archive):
        for number, entry in enumerate(archive_entries(archive)):
            total += entry.size
            if total > MAX_UNPACKED_BYTES or number == MAX_MEMBERS:
                raise DataError(
                    f"{archive} holds more than {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} "
                    "files. Unpack it first."
                )
            parts = [part for part in PurePosixPath(entry.name).parts if part not in ("/", "..")]
            if entry.open and parts and wanted(parts[-1]) and not any(map(is_litter, parts)):
                with entry.open() as stream:
                    content = temporary(iter(partial(stream.read, CHUNK_BYTES), b""))
                members.append(Member(archive.joinpath(*parts), content))
    return members
