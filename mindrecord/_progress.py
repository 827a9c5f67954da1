"""The progress bar of long writes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mindrecord.errors import DataError


@contextmanager
def progress_bar(shown: bool, total: Callable[[], int | None]) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each number of rows done. It draws only on a terminal.

    ``total`` may be slow, so it is called only if the bar is drawn. None means that it is unknown.
    """
    if not shown:  # Even a hidden bar takes a lock that forks share, and a kill can leave it held.
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        if not bar.disable:
            with suppress(DataError):  # The scan reports it, or skips it.
                bar.reset(total())
        yield bar.update
