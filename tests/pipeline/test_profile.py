"""``profile`` finds the stage that takes the time, and says what would help."""

import threading

import numpy as np
import pytest

import mindrecord.dataset as ds
from mindrecord.dataset import vision
from mindrecord.pipeline import profiling, timing
from tests.pipeline.numbered import ids, mind, ordered

pytestmark = pytest.mark.usefixtures("nothing_is_left")


class Clock:
    """Time passes only where a test says so, whatever else the machine is doing."""

    wall = processor = 0.0

    def perf_counter(self):
        self.wall += 1e-9
        return self.wall

    def thread_time(self):
        return self.processor


class ThreadClock(Clock, threading.local):
    pass


@pytest.fixture(autouse=True)
def taking(monkeypatch):
    """Makes functions that take so many seconds, with so many cores."""
    monkeypatch.setattr(profiling, "core_count", lambda: 4)
    monkeypatch.setattr(profiling, "time", Clock())
    monkeypatch.setattr(timing, "time", ThreadClock())
    ds.config.set_num_parallel_workers(1)

    def make(name, seconds, cores=1):
        def function(x, *_):
            for clock in profiling.time, timing.time:
                clock.wall += seconds
                clock.processor += seconds * cores
            return x

        function.__name__ = name
        return function

    return make


def one_chunk_at_a_time(data, batches=None):
    """So no function is at work while the clock is read."""
    ds.config.set_prefetch_size(1)
    return data.profile(batches)


def test_shares_and_rate(taking):
    data = ordered(99).map(taking("quick", 0.001)).map(taking("slow", 0.003)).batch(5)
    found = one_chunk_at_a_time(data, 1)
    assert (found.rows, found.rows_per_second) == (5, pytest.approx(250, rel=1e-3))
    assert [name for name, _ in found.shares[:4]] == ["source", "map(quick)", "map(slow)", "batch"]
    assert str(found).splitlines()[0] == "250 rows/s (5 in 0.02 s)"
    assert dict(found.shares)["map(quick)"] == pytest.approx(0.25, abs=0.01)
    assert "  75%  map(slow)" in str(found)


@pytest.mark.parametrize(
    ("cores", "workers", "advice"),
    [
        (1, 2, "Processes would help: give it python_multiprocessing=True."),
        (1, 1, "python_multiprocessing=True and more than one worker."),
        (0, 2, "mostly waits. More than num_parallel_workers=2 would help."),
        (2, 2, "It has num_parallel_workers=2, and 4 cores to use."),
        (4, 4, "already has a worker for every core."),
    ],
)
def test_advice(taking, cores, workers, advice):
    data = ordered(9).map(taking("work", 0.01, cores), num_parallel_workers=workers)
    found = one_chunk_at_a_time(data).advice
    assert found.startswith("The limit is map(work)")
    assert found.endswith(advice)


def test_time_in_a_worker_process_counts(taking):
    data = ordered(9).map(taking("work", 1), python_multiprocessing=True)
    found = one_chunk_at_a_time(data)
    assert dict(found.shares)["map(work)"] > 0.99
    assert "Processes would help" not in found.advice


def test_work_on_the_thread_that_iterates_counts(taking):
    slow = taking("slow", 0.01)

    def rows():
        return (slow(np.arange(2)) for _ in range(9))

    assert "the generator rows, which runs on one" in str(ds.GeneratorDataset(rows, "id").profile())
    buckets = ordered(9).bucket_batch_by_length("id", [5], [2, 2], slow)
    nested = ordered(9).flat_map(lambda row: slow(ordered(1)))
    nested.get_col_names()  # It takes a call to find them.
    for data, name in (buckets, "buckets"), (nested, "flat_map(<lambda>)"):
        found = one_chunk_at_a_time(data)
        assert (found.rows, found.advice) == (9, None)
        assert dict(found.shares)[name] > 0.99


@pytest.mark.parametrize("batch", [None, 2])
def test_fused_operators_are_one_line(batch):
    data = ds.NumpySlicesDataset(np.zeros((4, 5, 5, 3), np.uint8)).map(vision.HWC2CHW())
    assert "image operators, fused" in dict((data.batch(batch) if batch else data).profile().shares)


def test_by_default_an_endless_pipeline_stops_after_two_seconds(taking):
    found = one_chunk_at_a_time(ordered(1).repeat().map(taking("work", 0.3)))
    assert (found.rows, found.seconds) == (7, pytest.approx(2.1))


def test_the_epoch_stays():
    ds.config.set_seed(3)
    data = mind(30, shuffle=True)
    assert data.profile().rows == 30
    assert ids(data) == ids(mind(30, shuffle=True))
    with pytest.raises(ValueError, match="batches"):
        data.profile(0)
