"""Which faults of a store may pass, and how long to wait for that."""

import logging
import random
import re
import time

from mindrecord.errors import DataError
from mindrecord.storage.remote import settings

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# pyarrow raises a bare OSError, with the AWS SDK's name for the fault in its text.
_TRANSIENT = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE"
    r"|INTERNAL_FAILURE|\w+ \(HTTP status (408|429|5\d\d)\))"
)


class Retries:
    """The patience for one request. It runs out only while nothing gets through."""

    def __init__(self) -> None:
        self._limit = settings.retry_seconds()
        self._left, self._pause, self._furthest = self._limit, _FIRST_PAUSE, 0
        #: From when ``_left`` runs. None until a fault.
        self._since: float | None = None

    def progress(self, position: int) -> None:
        """The store has taken the bytes up to ``position``.

        An upload that fails starts over. Bytes that are sent again cost no patience, but neither do
        they restore it, or a fault at one place would be retried for ever.
        """
        if position > self._furthest:
            self._left, self._pause, self._furthest = self._limit, _FIRST_PAUSE, position
            self._since = None
        elif self._since is not None:
            self._since = time.monotonic()

    def wait(self, problem: str) -> None:
        """Return when it is time to try again, or raise."""
        if not _TRANSIENT.search(problem):
            raise DataError(problem) from None
        now, limit = time.monotonic(), self._limit
        if self._since is None:
            logging.getLogger("mindrecord").warning("%s Retrying for %g s.", problem, limit)
        else:
            self._left -= now - self._since
        if self._left <= 0:
            gave_up = f"Gave up after {limit:g} s (MINDRECORD_S3_RETRY_SECONDS)."
            raise DataError(f"{problem} {gave_up}") from None
        # The system's generator: ranks are seeded alike, and their streams are not ours to advance.
        time.sleep(self._pause * random.SystemRandom().uniform(0.5, 1))
        self._since = time.monotonic()
        self._left -= self._since - now
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
