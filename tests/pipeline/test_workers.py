import gc
import multiprocessing
import os
import sys
import threading
import time
import traceback

import numpy as np
import pytest

import mindrecord.dataset as ds
from mindrecord.dataset import transforms
from tests.pipeline.numbered import Counted, ids, ordered, stream
from tests.pipeline.programs import PATIENCE

pytestmark = pytest.mark.usefixtures("nothing_is_left")
threads_and_processes = pytest.mark.parametrize("processes", [False, True])


def test_a_map_runs_on_several_threads_in_order():
    together = threading.Barrier(3, timeout=PATIENCE)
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


def test_dropping_an_iterator_does_not_wait_for_the_function():
    entered, released, events = threading.Event(), threading.Event(), []

    def slow(x):
        if x == 1:
            entered.set()
            released.wait(4)
            events.append("returned")
        return x

    iterator = iter(ordered(100).map(slow))
    next(iterator), entered.wait(PATIENCE)
    del iterator
    events.append("dropped")
    released.set()
    assert events[0] == "dropped"


def test_only_a_function_that_asks_for_it_runs_in_another_process():
    def pids(x):
        return np.append(x, os.getpid())

    source = ds.GeneratorDataset(Counted(300), "id", shuffle=False).map(pids)
    data = source.map(pids, python_multiprocessing=True).map(transforms.Compose([pids])).batch(300)
    _, before, inside, after = np.transpose(ids(data)[0])
    assert set(before) == set(after) == {os.getpid()}
    assert os.getpid() not in inside


def test_our_stages_go_along_to_the_processes(monkeypatch):
    monkeypatch.setattr(transforms.Fill, "_apply", lambda _, rows: rows * 0 + os.getpid())
    data = ordered(50).map(transforms.Fill(0)).map(lambda x: [x, 0], python_multiprocessing=True)
    assert os.getpid() not in np.ravel(ids(data))
    assert os.getpid() not in np.ravel(ids(data.batch(5).map(transforms.Fill(0))))


def test_one_worker_keeps_its_thread_and_order_between_processes():
    calls = []

    def note(x):
        calls.append((threading.get_ident(), int(x)))
        return x

    data = ordered(500).map(abs, python_multiprocessing=True).map(note, num_parallel_workers=1)
    assert ids(data.map(abs, python_multiprocessing=True).repeat(2)) == [*range(500)] * 2
    threads, rows = zip(*calls, strict=True)
    assert (len(set(threads)), list(rows)) == (1, [*range(500)] * 2)


def test_a_stage_has_no_more_workers_than_it_asks_for():
    def where(x):
        time.sleep(0.001)
        return f"{os.getpid()} {threading.get_ident()}"

    for processes in False, True:
        data = ordered(60).map(where, num_parallel_workers=2, python_multiprocessing=processes)
        assert len(set(ids(data.map(lambda x: x, num_parallel_workers=6)))) <= 2


def test_each_epochs_workers_see_what_the_script_has_changed():
    source, state = Counted(3), {"lock": threading.Lock(), "shift": 0}
    source.unpicklable = state["lock"]
    data = ds.GeneratorDataset(source, "id", num_parallel_workers=2, shuffle=False)
    data = data.map(lambda x: x + state["shift"], python_multiprocessing=True)
    assert [ids(data), state.update(shift=10), ids(data)] == [[0, 1, 2], None, [10, 11, 12]]


@threads_and_processes
def test_batches_are_writable_and_never_overwritten(processes):
    buffer = np.empty((2, 2**16), np.int64)

    def refill(xs, _):
        buffer[:] = np.reshape(xs, (2, 1))
        return buffer

    how = {"python_multiprocessing": processes, "num_parallel_workers": 1 + processes}
    data = ordered(60).batch(2, per_batch_map=refill, **how)
    descriptors = len(os.listdir("/dev/fd"))
    batches = [batch for _ in range(2) for (batch,) in data]
    for batch in batches:
        batch += 1
    assert [np.unique(b).tolist() for b in batches] == [[n, n + 1] for n in range(1, 60, 2)] * 2
    assert len(os.listdir("/dev/fd")) < descriptors + 30


def test_a_value_that_cannot_cross_is_an_error():
    data = ordered(3).map(lambda x: {"lock": threading.Lock()}, python_multiprocessing=True)
    with pytest.raises(RuntimeError, match="cannot go to another process"):
        list(data)


def test_an_error_in_a_process_keeps_its_cause():
    with pytest.raises(RuntimeError, match="row 0") as caught:
        list(ordered(3).map(lambda x: {}["key"], python_multiprocessing=True))
    assert isinstance(caught.value.__cause__, KeyError)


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


def test_more_workers_than_the_default_prefetch_size_all_work():
    everyone = threading.Barrier(20)

    def meet(x):
        everyone.wait(PATIENCE)
        return x

    assert ids(ordered(20).map(meet, num_parallel_workers=20)) == list(range(20))


def test_no_finalizer_can_swallow_ctrl_c_between_rows():
    """Python ignores an exception in a weak reference's callback, and that may be Ctrl-C."""
    rows, callbacks = iter(ordered(20_000).map(lambda n: n)), []

    def watch(frame, event, _):
        if event == "call" and "weakref" in frame.f_code.co_filename:
            callbacks.append(frame.f_code.co_name)

    next(rows)
    gc.collect()
    sys.setprofile(watch)
    try:
        last = [row for row, _ in zip(rows, range(15_000), strict=False)][-1]
    finally:
        sys.setprofile(None)
    assert last == [15_000]
    assert not {"remove", "_remove", "__call__"} & set(callbacks)
