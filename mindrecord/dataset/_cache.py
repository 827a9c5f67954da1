"""``DatasetCache``."""

from mindrecord import _arguments as check
from mindrecord.pipeline.cache import DEFAULT_MEGABYTES, RowCache


class DatasetCache:
    """Asks a stage to keep its rows: ``size`` megabytes in memory, and the rest on disk.

    There is no server, so the other arguments have no effect. A ``size`` of 0 means 1,024.
    """

    def __init__(
        self,
        session_id: int | None = None,
        size: int = 0,
        spilling: bool = False,
        hostname: str | None = None,
        port: int | None = None,
        num_connections: int | None = None,
        prefetch_size: int | None = None,
    ) -> None:
        self.size = check.integer("size", size) or DEFAULT_MEGABYTES


def cache_for(request: object) -> RowCache | None:
    """What a ``cache`` argument asks for."""
    if request is None or request is False:
        return None
    if request is not True and not isinstance(request, DatasetCache):
        raise TypeError(f"cache must be True or a DatasetCache, not {request!r}.")
    return RowCache(DEFAULT_MEGABYTES if request is True else request.size)
