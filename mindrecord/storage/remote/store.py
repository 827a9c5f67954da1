"""Every request to an object store, with passing faults retried."""

import logging
import os
import random
import re
import shutil
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path, PosixPath
from typing import Any, NamedTuple, TypeVar

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DataError, UsageError
from mindrecord.storage.remote import settings

T = TypeVar("T")

#: Requests in flight at once. They wait on the network, so the cores do not matter.
CONNECTIONS = 8
_PIECE_BYTES = 2**23
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# pyarrow raises a bare OSError, with the AWS SDK's name for the fault in its text.
_PASSING = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE"
    r"|INTERNAL_FAILURE|\w+ \(HTTP status (408|429|5\d\d)\))"
)


class Url(PosixPath):
    """``s3://bucket/key``. It is a Path for the sake of ``name``, ``parent`` and ``/`` alone."""

    def __str__(self) -> str:
        return f"s3://{self.key}"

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
    if scheme.lower() != "s3:":
        raise UsageError(
            "An object store is named as s3://bucket/key, whoever runs it, with its address in "
            "AWS_ENDPOINT_URL. A list holds either such URLs or local paths."
        )
    if not re.fullmatch(r"[\w.-]+", bucket) or "?" in os.fspath(location):
        raise UsageError(
            "A URL is s3://bucket/key and no more. The rest goes in AWS_ENDPOINT_URL, AWS_REGION, "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return Url(location)


def find_object(url: Url) -> Listed | None:
    """None for a prefix, as for nothing at all."""
    info = _request(url, lambda fs: fs.get_file_info(url.key))
    return Listed(info.size, info.mtime_ns) if info.is_file else None


def list_objects(folder: Url, recursive: bool = False) -> dict[str, Listed]:
    """The objects under ``folder``, by the rest of their keys."""
    from pyarrow.fs import FileSelector

    selector = FileSelector(folder.key, allow_not_found=True, recursive=recursive)
    return {
        info.path.removeprefix(f"{folder.key}/"): Listed(info.size, info.mtime_ns)
        for info in _request(folder, lambda fs: fs.get_file_info(selector))
        if info.is_file
    }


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


def upload(path: Path, url: Url) -> None:
    """Copy a file to the store. After a failure, the object may be there and be cut short."""

    def attempt(fs: Any) -> None:
        # By default, pyarrow would compress an object whose name ends like an archive's.
        with path.open("rb") as file, fs.open_output_stream(url.key, compression=None) as stream:
            shutil.copyfileobj(file, stream, _PIECE_BYTES)

    _request(url, attempt)


def delete(url: Url) -> None:
    with suppress(Missing):
        _request(url, lambda fs: fs.delete_file(url.key))


def _request(url: Url, attempt: Callable[[Any], T]) -> T:
    patience, pause, deadline = settings.retry_seconds(), _FIRST_PAUSE, None
    while True:
        try:
            return attempt(_filesystem(url.parts[1]))
        except FileNotFoundError:
            raise Missing(f"{url}: No such object.") from None
        except (OSError, ValueError) as error:
            problem = f"{url}: {str(error).rstrip('. ')}."
            if not _PASSING.search(problem):
                raise DataError(problem) from None
        if deadline is None:
            deadline = time.monotonic() + patience
            logging.getLogger("mindrecord").warning("%s Retrying for %g s.", problem, patience)
        if time.monotonic() >= deadline:
            raise DataError(
                f"{problem} Gave up after {patience:g} s (MINDRECORD_S3_RETRY_SECONDS)."
            )
        # The system's generator: ranks are seeded alike, and their streams are not ours to advance.
        time.sleep(pause * random.SystemRandom().uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _filesystem(bucket: str) -> Any:
    return _connect(
        bucket, settings.endpoint(), settings.region(), settings.virtual_addressing(), os.getpid()
    )


@cache
def _connect(bucket: str, endpoint: str | None, region: str | None, virtual: bool, pid: int) -> Any:
    """A client for each ``pid``, as a forked child must not use its parent's connections."""
    from pyarrow import fs

    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        force_virtual_addressing=virtual,
        connect_timeout=10,
        request_timeout=30,
        background_writes=False,  # They would queue a whole shard in memory.
    )
