"""Datasets in object stores. Importing this package alone loads no pyarrow."""

import os
import re

# pathlib turns s3://bucket into s3:/bucket, which must not be taken for a local folder.
_URL = re.compile(r"s3:/|[a-z][a-z0-9]+://", re.IGNORECASE)


def is_url(location: object) -> bool:
    """Whether ``location``, or any item of a list, is a URL and not a local path."""
    if isinstance(location, str | os.PathLike):
        return bool(_URL.match(os.fspath(location)))
    return isinstance(location, list | tuple) and any(map(is_url, location))
