"""How many rows go into a chunk."""

from mindrecord.pipeline.chunks import CHUNK_BYTES

_SECONDS = 0.02
_MOST_ROWS = 2**10


class ChunkSizer:
    """Many rows spread the cost of a task, and few fit in the cache. It starts from one."""

    def __init__(self) -> None:
        self.rows = 1

    def record(self, rows: int, size: int, seconds: float, most: int = CHUNK_BYTES) -> None:
        """Learn from a chunk of so many rows, bytes and seconds, and aim at ``most`` bytes."""
        load = max(seconds / _SECONDS, size / most, 1e-9)
        self.rows = max(1, int(min(rows / load, 2 * self.rows, _MOST_ROWS)))
