import multiprocessing
import threading

import pytest

from tests.pipeline.programs import PATIENCE


@pytest.fixture
def nothing_is_left():
    threads, children = set(threading.enumerate()), set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= children
    # A thread leaves when its function returns, which nobody waits for.
    for thread in set(threading.enumerate()) - threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()
