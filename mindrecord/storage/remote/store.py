"""Every request to an object store, with transient faults retried."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path, PosixPath
from typing import Any, NamedTuple, TypeVar

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DataError, UsageError
from mindrecord.storage.remote import client
from mindrecord.storage.remote.forks import safe_after_fork
from mindrecord.storage.remote.retries import Retries

T = TypeVar("T")

#: Requests in flight at once. They wait on the network, so the cores do not matter.
CONNECTIONS = 8
#: An upload has at most 10,000 parts, and pyarrow's have 10 MiB.
MAX_OBJECT_BYTES = 10_000 * 10 * 2**20
#: The most that S3 and OBS copy in one request.
_MAX_COPY_BYTES = 5 * 10**9
_PIECE_BYTES = 2**23


class Url(PosixPath):
    """``s3://bucket/key``. It is a Path for the sake of ``name``, ``parent`` and ``/`` alone."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    @property
    def scheme(self) -> str:
        return self.parts[0].lower().rstrip(":")

    @property
    def key(self) -> str:
        return "/".join(self.parts[1:])


class Listed(NamedTuple):
    size: int
    modified_ns: int


class Version(NamedTuple):
    """Tells an object from one that took its place."""

    size: int
    etag: bytes


class Missing(DataError):
    """There is no such object."""


def parse_url(location: str | os.PathLike[str]) -> Url:
    # The messages leave the location out, as it may hold a secret.
    scheme, bucket, *_ = (*PosixPath(location).parts, "", "")
    if scheme.lower() not in ("s3:", "obs:"):
        raise UsageError(
            "An object store is named as s3://bucket/key, or on OBS as obs://bucket/key, with its "
            "address in AWS_ENDPOINT_URL. A list holds either such URLs or local paths."
        )
    if not re.fullmatch(r"[\w.-]+", bucket) or "?" in os.fspath(location):
        raise UsageError(
            "A URL is s3://bucket/key and no more. The rest goes in AWS_ENDPOINT_URL, AWS_REGION, "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return Url(location)


@safe_after_fork
def find_object(url: Url) -> Listed | None:
    """None for a prefix, as for nothing at all."""
    info = _request(url, lambda fs: fs.get_file_info(url.key))
    return Listed(info.size, info.mtime_ns) if info.is_file else None


@safe_after_fork
def list_objects(folder: Url, recursive: bool = False) -> dict[str, Listed]:
    """The objects under ``folder``, by the rest of their keys."""
    from pyarrow.fs import FileSelector

    selector = FileSelector(folder.key, allow_not_found=True, recursive=recursive)
    return {
        info.path.removeprefix(f"{folder.key}/"): Listed(info.size, info.mtime_ns)
        for info in _request(folder, lambda fs: fs.get_file_info(selector))
        if info.is_file
    }


@safe_after_fork
def read(url: Url, offset: int, size: int, known: Version | None = None) -> tuple[bytes, Version]:
    """Up to ``size`` bytes of an object, which must still be the ``known`` version."""

    def attempt(fs: Any) -> tuple[bytes, Version]:
        with fs.open_input_file(url.key) as file:
            version = Version(file.size(), file.metadata().get("ETag", b""))
            if known not in (None, version):
                raise DataError(f"{url} has changed since it was opened. Open it again.")
            wanted = min(size, version.size - offset)
            return file.read_at(wanted, offset) if wanted > 0 else b"", version

    return _request(url, attempt)


@safe_after_fork
def download(url: Url, path: Path, known: Version | None = None) -> None:
    """Copy one version of an object, in pieces, so that a fault costs only a piece."""
    first, version = read(url, 0, _PIECE_BYTES, known)
    offsets = range(_PIECE_BYTES, version.size, _PIECE_BYTES)
    pieces = map_on_threads(
        lambda offset: read(url, offset, _PIECE_BYTES, version)[0], offsets, CONNECTIONS
    )
    with path.open("wb") as file, closing(pieces):
        file.write(first)
        file.writelines(pieces)
        read(url, 0, 0, version)  # It may have been replaced during the last piece.
        if file.tell() != version.size:
            raise DataError(f"{url}: the store sent {file.tell():,} of {version.size:,} bytes.")


@safe_after_fork
def write(url: Url, data: bytes) -> None:
    _put(url, lambda: [data])


@safe_after_fork
def upload(path: Path, url: Url) -> None:
    """Copy a file to the store. After a failure, the object may be there and be cut short."""
    with path.open("rb") as file:

        def pieces() -> Iterable[bytes]:
            file.seek(0)
            return iter(lambda: file.read(_PIECE_BYTES), b"")

        _put(url, pieces)


@safe_after_fork
def copy(source: Url, dest: Url) -> None:
    """Within one bucket. An object that is too large for the store to copy passes through here."""
    version = read(source, 0, 0)[1]
    if version.size <= _MAX_COPY_BYTES:
        _request(dest, lambda fs: fs.copy_file(source.key, dest.key))
    else:
        offsets = range(0, version.size, _PIECE_BYTES)
        _put(dest, lambda: (read(source, at, _PIECE_BYTES, version)[0] for at in offsets))


@safe_after_fork
def delete(url: Url) -> None:
    with suppress(Missing):
        _request(url, lambda fs: fs.delete_file(url.key))


def for_each(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Make the requests side by side."""
    for _ in map_on_threads(action, items, CONNECTIONS):
        pass


def _put(url: Url, pieces: Callable[[], Iterable[bytes]]) -> None:
    retries = Retries()

    def attempt(fs: Any) -> None:
        sent = 0
        # By default, pyarrow would compress an object whose name ends like an archive's.
        with fs.open_output_stream(url.key, compression=None) as stream:
            for piece in pieces():
                sent += stream.write(piece)
                retries.progress(sent)

    _request(url, attempt, retries)


def _request(url: Url, attempt: Callable[[Any], T], retries: Retries | None = None) -> T:
    retries = retries or Retries()
    while True:
        try:
            return attempt(client.filesystem(url.scheme, url.parts[1]))
        except FileNotFoundError:
            raise Missing(f"{url}: No such object.") from None
        except UsageError:  # It is a ValueError too.
            raise
        except (OSError, ValueError) as error:
            retries.wait(f"{url}: {str(error).rstrip('. ')}.")
