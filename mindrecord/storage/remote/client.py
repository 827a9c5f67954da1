"""The S3 client for a bucket, set up as its store needs."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from mindrecord.errors import UsageError
from mindrecord.storage.remote import settings

_OBS_HOST = re.compile(r"(?:\w+://)?obs\.([a-z0-9-]+)\.myhuaweicloud\.(?:com|eu|cn)\b", re.I)
_CHECKSUM_SETTINGS = ("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION")


class Address(NamedTuple):
    #: None is AWS.
    endpoint: str | None
    #: None is the bucket's own, which AWS can tell.
    region: str | None
    #: Whether the bucket goes in the host's name, and not in the path.
    is_virtual: bool


def address_of(scheme: str) -> Address:
    endpoint, region = settings.endpoint(), settings.region()
    if scheme == "obs" and not endpoint:
        if not region:
            raise UsageError(
                "An obs:// URL needs its region in AWS_REGION, such as cn-north-4, or its "
                "endpoint in AWS_ENDPOINT_URL."
            )
        endpoint = f"https://obs.{region}.myhuaweicloud.com"
    obs = _OBS_HOST.match(endpoint or "")
    region = region or (obs[1] if obs else "us-east-1" if endpoint else None)
    return Address(endpoint, region, settings.virtual_addressing(bool(obs) or scheme == "obs"))


def filesystem(scheme: str, bucket: str) -> Any:
    return _connect(bucket, address_of(scheme), os.getpid())


@cache
def _connect(bucket: str, address: Address, pid: int) -> Any:
    """A client for each ``pid``, as a forked child must not use its parent's connections."""
    from pyarrow import fs

    region = address.region or fs.resolve_s3_region(bucket)
    with _defaults(dict.fromkeys(_CHECKSUM_SETTINGS if address.endpoint else (), "when_required")):
        return fs.S3FileSystem(
            endpoint_override=address.endpoint,
            region=region,
            force_virtual_addressing=address.is_virtual,
            connect_timeout=10,
            request_timeout=30,
            background_writes=False,  # They would queue a whole shard in memory.
        )


@contextmanager
def _defaults(variables: dict[str, str]) -> Iterator[None]:
    """The AWS SDK sends checksums in a chunked body, which OBS and other stores reject.

    Only the environment turns that off. It is read when a client is made, so the user's own clients
    need not see the change.
    """
    with _locks.setdefault(os.getpid(), threading.Lock()):
        added = {name: value for name, value in variables.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]


_locks: dict[int, threading.Lock] = {}
