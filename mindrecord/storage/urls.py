"""Tells the URL of an object store from a local path."""

import os
import re

from mindrecord.errors import UsageError

# pathlib turns s3://bucket into s3:/bucket, which must not be taken for a local folder.
_URL = re.compile(r"(?:s3|obs):/|[a-z][a-z0-9]+://", re.IGNORECASE)


def is_url(location: object) -> bool:
    """Whether ``location``, or any item of a list, is a URL and not a local path."""
    if isinstance(location, str | os.PathLike):
        return bool(_URL.match(os.fspath(location)))
    return isinstance(location, list | tuple) and any(map(is_url, location))


def check_local(location: object) -> None:
    if is_url(location):
        raise UsageError(
            "This works on local files only. Of the writers, only convert takes a URL."
        )
