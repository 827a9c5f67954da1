"""Threads may share a writer, and a forked child may not."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import pytest

import mindrecord

SCHEMA = {"n": {"type": "int64"}, "data": {"type": "bytes"}}
THREADS = 4
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def row(n):
    return {"n": n, "data": str(n).encode() * 9}


def by_row(path):
    writer = mindrecord.create(path, SCHEMA)
    return writer, lambda rows: list(map(writer.write, rows))


def by_batch(path):
    writer = mindrecord.create(path, SCHEMA)
    return writer, lambda rows: writer.write_batch({k: [r[k] for r in rows] for k in SCHEMA})


def by_file_writer(path):
    writer = mindrecord.FileWriter(str(path), 2)
    writer.add_schema(SCHEMA)
    return writer, writer.write_raw_data


each_writer = pytest.mark.parametrize("start", [by_row, by_batch, by_file_writer])


def stored(path):
    return sorted(mindrecord.open(path), key=lambda row: row["n"])


def in_a_child(function):
    """The message of the ``UsageError`` that ``function`` raises in a forked child."""

    def run():
        try:
            function()
        except mindrecord.UsageError as error:
            sender.send(str(error))

    receiver, sender = get_context("fork").Pipe(duplex=False)
    child = get_context("fork").Process(target=run)
    child.start()
    child.join(60)
    child.kill()
    return receiver.recv() if receiver.poll() else "no refusal"


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


@each_writer
def test_threads_write_every_row_once_from_the_first_write_on(tmp_path, start, restless_threads):
    writer, write = start(tmp_path / "d")
    rows, together = [row(n) for n in range(28_000)], threading.Barrier(THREADS)

    def work(number):
        together.wait()
        for first in range(number * 500, len(rows), THREADS * 500):
            write(rows[first : first + 500])

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
    writer.commit()
    assert stored(tmp_path / "d") == rows


class StalledRow(dict):
    """Keeps its thread inside the writer until it is released."""

    def __init__(self, n):
        super().__init__(row(n))
        self.entered, self.release = threading.Event(), threading.Event()

    def stall(self):
        self.entered.set()
        self.release.wait()

    def items(self):
        self.stall()
        return super().items()

    def __getitem__(self, name):
        self.stall()
        return super().__getitem__(name)


@pytest.mark.parametrize("start", [by_row, by_file_writer])
def test_a_child_forked_during_a_write_is_refused_and_does_not_hang(tmp_path, start):
    (writer, write), stalled = start(tmp_path / "d"), StalledRow(0)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write, [stalled])
        try:
            assert stalled.entered.wait(60)
            assert "forked child" in in_a_child(lambda: write([row(1)]))
        finally:
            stalled.release.set()
        writing.result()
    writer.commit()
    assert stored(tmp_path / "d") == [row(0)]


@pytest.mark.parametrize(("start", "before"), [(by_row, 0), (by_row, 1), (by_file_writer, 1)])
def test_a_forked_child_can_neither_write_nor_commit(tmp_path, start, before):
    writer, write = start(tmp_path / "d")
    for n in range(before):
        write([row(n)])
    assert "forked child" in in_a_child(lambda: write([row(99)]))
    assert "forked child" in in_a_child(writer.commit)
    write([row(before)])
    writer.commit()
    assert stored(tmp_path / "d") == [row(n) for n in range(before + 1)]


def test_a_file_writer_belongs_to_the_process_that_writes_first(tmp_path):
    writer, write = by_file_writer(tmp_path / "d")
    in_a_child(lambda: (write([row(7)]), writer.commit()))
    with pytest.raises(mindrecord.UsageError, match="started in another process"):
        writer.commit()
    assert stored(tmp_path / "d") == [row(7)]


CHILDREN_THAT_LEAVE = """
import gc, os, sys, mindrecord

schema = {"n": {"type": "int64"}}
old = mindrecord.FileWriter("old")
old.add_schema(schema)
old.write_raw_data([{"n": 0}])
new = mindrecord.create("new", schema)
new.write_batch({"n": [0]})
new.write({"n": 1})
for way in "exit", "collect", "abort", "exit inside with":
    if os.fork():
        assert os.wait()[1] == 0, way
        continue
    if way == "collect":
        del old, new
        gc.collect()
    elif way == "abort":
        new.abort()
    elif way == "exit inside with":
        with new:
            sys.exit()
    sys.exit()
old.write_raw_data([{"n": 1}])
old.commit()
new.commit()
"""


def test_a_child_that_exits_or_drops_the_writer_leaves_the_rows_alone(tmp_path):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", CHILDREN_THAT_LEAVE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert stored(tmp_path / "old") == stored(tmp_path / "new") == [{"n": 0}, {"n": 1}]


def test_a_file_writer_pickles_before_its_first_write(tmp_path):
    copy = pickle.loads(pickle.dumps(by_file_writer(tmp_path / "d")[0]))
    copy.write_raw_data([row(0)])
    copy.commit()
    assert stored(tmp_path / "d") == [row(0)]


def test_a_first_write_that_fails_can_be_tried_again(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    writer, write = by_file_writer(tmp_path / "d")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space") as kept:
        patch.setattr("pathlib.Path.write_bytes", full_disk)
        write([row(0)])
    assert kept.traceback and not os.listdir(tmp_path)
    write([row(0)])
    writer.commit()
    assert stored(tmp_path / "d") == [row(0)]
