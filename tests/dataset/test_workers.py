import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import pytest

import mindrecord.dataset as ds
from tests.dataset.numbered import Counted, ids, ordered, stream

threads_and_processes = pytest.mark.parametrize("processes", [False, True])


@pytest.fixture(autouse=True)
def nothing_is_left():
    before = set(threading.enumerate()), set(multiprocessing.active_children())
    yield
    assert set(threading.enumerate()) <= before[0]
    assert set(multiprocessing.active_children()) <= before[1]


def test_a_map_runs_on_several_threads_in_order():
    together = threading.Barrier(3, timeout=30)
    data = ordered(3).map(lambda x: together.wait() * 0 + x, num_parallel_workers=3)
    assert ids(data) == [0, 1, 2]


def test_one_worker_means_calls_in_order_whatever_follows():
    source, seen = Counted(300), []
    data = ds.GeneratorDataset(source, "id", shuffle=False).map(abs, num_parallel_workers=4)
    data = data.map(lambda x: seen.append(int(x)) or x, num_parallel_workers=1).batch(7)
    assert len(ids(data)) == 43
    assert source.reads == seen == list(range(300))


def test_processes_are_used_and_have_their_own_randomness():
    def stamp(x):
        return [os.getpid(), np.random.randint(2**62)]

    data = ordered(20).map(stamp, python_multiprocessing=True)
    pids, draws = zip(*ids(data), *ids(data), strict=True)
    assert os.getpid() not in pids
    assert len(set(draws)) == 40

    class Pids(Counted):
        def __getitem__(self, index):
            return os.getpid()

    assert os.getpid() not in ids(ds.GeneratorDataset(Pids(5), "id", num_parallel_workers=2))


def test_reading_ahead_is_bounded():
    ds.config.set_prefetch_size(2)
    source = Counted(100_000)
    iterator = iter(ds.GeneratorDataset(source, "id").map(abs))
    next(iterator)
    time.sleep(0.05)
    iterator.stop()
    assert len(source.reads) <= 3


@threads_and_processes
@pytest.mark.parametrize("source", [ordered, stream])
def test_an_error_comes_after_the_rows_before_it(source, processes):
    def picky(x):
        if x == 77:
            raise KeyError("not this one")
        return x

    seen = []
    with pytest.raises(RuntimeError, match=r"picky failed on row 77: KeyError") as caught:
        seen.extend(int(x) for (x,) in source(200).map(picky, python_multiprocessing=processes))
    assert seen == list(range(77))
    assert 'raise KeyError("not this one")' in "".join(traceback.format_exception(caught.value))


def test_stop_iteration_in_a_function_does_not_end_the_epoch():
    with pytest.raises(RuntimeError, match="StopIteration"):
        ids(ordered().map(lambda x: next(iter(()))))


def test_a_dead_worker_is_an_error():
    data = ordered(50).map(lambda x: os._exit(3) if x == 20 else x, python_multiprocessing=True)
    with pytest.raises(RuntimeError, match="worker process died"):
        ids(data)


@threads_and_processes
def test_an_abandoned_iterator_ends_its_workers(processes):
    data = ordered(10**6).map(lambda x: np.full(10**5, x), python_multiprocessing=processes)
    for _ in range(3):
        assert next(iter(data.batch(4)))[0][3, 0] == 3


SLOW = """
import os, signal, time, mindrecord.dataset as ds
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
def slow(x):
    time.sleep(0.01 if x < 3 or not {0} else 600)
    return os.getpid()
data = ds.NumpySlicesDataset(list(range(10**4)), shuffle=False)
for (pid,) in data.map(slow, python_multiprocessing={0}):
    print(pid, flush=True)
"""


@pytest.mark.parametrize(
    ("processes", "blow"), [(False, signal.SIGINT), (True, signal.SIGINT), (True, signal.SIGKILL)]
)
def test_a_signal_leaves_no_process(processes, blow):
    command = [sys.executable, "-c", SLOW.format(processes)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        child.stdout.readline()
        child.send_signal(blow)
        try:
            child.communicate(timeout=60)  # Ends only when no worker holds the pipe.
        finally:
            child.kill()
    assert child.returncode == -blow


def test_the_workers_of_finished_inputs_leave():
    def inner(_):
        return ordered(2).map(abs, num_parallel_workers=1)

    assert max(threading.active_count() for _ in ordered(200).flat_map(inner).map(abs)) < 100
    forked = [ds.GeneratorDataset([1], "x", num_parallel_workers=2) for _ in range(15)]
    assert max(len(multiprocessing.active_children()) for _ in forked[0] + forked[1:]) <= 16


def test_large_batches_share_no_memory_while_any_part_is_held():
    data = ordered(24).map(lambda x: np.full(2**24, x, np.uint8)).batch(2)
    kept = [batch[1, :1] for number, (batch,) in enumerate(data) if number % 3 == 0]
    assert np.concatenate(kept).tolist() == [1, 7, 13, 19]
