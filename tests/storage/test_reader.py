"""``open`` and ``take``."""

import multiprocessing
import os
import pickle
import resource
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mindrecord
from mindrecord import DamageError, DataError, UsageError
from mindrecord.storage.opening import open_shards
from tests.helpers import make_rows, plain, snapshot, write, write_shards

ROWS = make_rows(30, size=5000)
NOBODY = 65534


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """The first of three shards, each of several pages."""
    return write_shards(tmp_path_factory.mktemp("reader") / "d", ROWS, 3)


def labels(data):
    return [row["label"] for row in data]


def in_forked_child(function):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(function()))
    child.start()
    theirs.close()
    try:
        return ours.recv()
    finally:
        child.join()


def test_it_is_a_sequence(path):
    data = mindrecord.open(path)
    assert plain([data[7], data[-1], data[np.int32(12)]]) == plain([ROWS[7], ROWS[29], ROWS[12]])
    assert plain(data[25:3:-7]) == plain(ROWS[25:3:-7])
    assert data[40:] == []
    assert "30 rows; label: int32" in repr(data)


def test_take_keeps_order_and_repeats(path, each_kernel):
    picks = [29, 0, 11, 0, -2]
    batch = mindrecord.open(path).take(picks, ["ids", "label", "data"])
    assert {name: (column.dtype, column.shape) for name, column in batch.items()} == {
        "ids": (object, (5,)),
        "label": (np.int32, (5,)),
        "data": (object, (5,)),
    }
    assert list(batch) == ["ids", "label", "data"]
    for name, column in batch.items():
        assert plain(column.tolist()) == plain([ROWS[pick][name] for pick in picks])


def test_the_schema_alone_decides_a_columns_form(tmp_path):
    schema = {
        "fixed": {"type": "float32", "shape": [1, 2]},
        "free": {"type": "int32", "shape": [-1]},
        "data": {"type": "bytes"},
    }
    rows = [{"fixed": [[n, 0]], "free": [n], "data": b"x\0"} for n in range(2)]
    data = mindrecord.open(write(tmp_path / "d", rows, schema))
    batch = data.take([0, 1])
    assert plain(batch["fixed"]) == plain(np.array([[[0, 0]], [[1, 0]]], np.float32))
    assert (batch["free"].dtype, batch["data"].tolist()) == (object, [b"x\0"] * 2)
    assert [column.shape for column in data.take([]).values()] == [(0, 1, 2), (0,), (0,)]
    batch["fixed"][:] = 9  # A batch is the caller's own copy.
    assert data[1]["fixed"].tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (([30],), IndexError),
        (([-31],), IndexError),
        ((np.array([2**64 - 1], np.uint64),), IndexError),
        (([1.0],), TypeError),
        (([True, False],), TypeError),
        (([[1]],), TypeError),
        (([0], "label"), TypeError),
        (([0], ["lable"]), UsageError),
        (([0], ["label", "label"]), UsageError),
    ],
)
def test_take_refuses(path, arguments, error):
    with pytest.raises(error):
        mindrecord.open(path).take(*arguments)


def test_a_shard_finds_the_rest_and_a_list_means_just_those(path):
    one, two = path.with_name("d1"), path.with_name("d2")
    for location in str(two), path.with_name("d"), path.parent:
        assert labels(mindrecord.open(location)) == list(range(30))
    listed = labels(mindrecord.open([two, one, two]))
    assert listed == [*range(20, 30), *range(10, 20), *range(20, 30)]


def test_separate_files_mix_if_they_are_alike(tmp_path):
    one, two = write(tmp_path / "a", make_rows(1)), write(tmp_path / "b", make_rows(1, start=5))
    assert labels(mindrecord.open([two, one])) == [5, 0]
    other = write(tmp_path / "c", [], {"label": {"type": "int64"}})
    with pytest.raises(RuntimeError, match="different schemas"):
        mindrecord.open([one, other])
    named = [write(tmp_path / name, [], classes=[name]) for name in ("cat", "dog")]
    with pytest.raises(RuntimeError, match="different class names"):
        mindrecord.open(named)


def test_splits(tmp_path):
    write(tmp_path / "train.mindrecord", make_rows(3), shard_size=1)
    assert labels(mindrecord.open(tmp_path)) == [0, 1, 2]
    write(tmp_path / "val.mindrecord", make_rows(1, start=9))
    assert labels(mindrecord.open(tmp_path, split="val")) == [9]
    for split in None, "test":
        with pytest.raises(UsageError, match="train, val"):
            mindrecord.open(tmp_path, split)


def test_what_is_no_dataset_says_so(tmp_path, path):
    (tmp_path / "notes.txt").write_text("Some words, and no header.")
    for location, message in [
        (tmp_path / "absent", "absent"),
        (tmp_path / "notes.txt", "not a MindRecord file"),
        (tmp_path, "no MindRecord files"),
        (f"{path}.db", "is an index"),
    ]:
        with pytest.raises(DataError, match=message):
            mindrecord.open(location)
    with pytest.raises(UsageError, match="empty"):
        mindrecord.open([])


def test_a_copy_under_another_name_reads_itself(tmp_path):
    shutil.copy(write(tmp_path / "d", make_rows(2)), tmp_path / "backup")
    write(tmp_path / "d", make_rows(5, start=50), overwrite=True)
    with pytest.warns(mindrecord.MindRecordWarning, match="renamed"):
        assert labels(mindrecord.open(tmp_path / "backup")) == [0, 1]


def test_only_the_columns_asked_for_are_read_and_checked(tmp_path, each_kernel):
    path = write(tmp_path / "d", ROWS[:2])
    path.write_bytes(path.read_bytes().replace(ROWS[1]["data"], bytes(len(ROWS[1]["data"]))))
    assert mindrecord.open(path).take([1], ["label", "ids"])["label"].tolist() == [1]
    with pytest.raises(DamageError, match="row 1: the checksum"):
        mindrecord.open(path).take([1], ["data"])
    assert set(mindrecord.open(path, verify=False)[1]["data"]) == {0}


def test_count_and_inspect_read_no_records(run, tmp_path):
    path = write(tmp_path / "d.mindrecord", ROWS)
    before = [run(command, path).stdout for command in ("count", "inspect")]
    start = open_shards(path).blueprint.header_size
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * (path.stat().st_size - start))
    assert [run(command, path).stdout for command in ("count", "inspect")] == before
    assert before[0] == "30\n"
    run("head", path, status=1)


def test_an_open_reader_outlives_an_overwrite_but_its_pickle_does_not(tmp_path):
    data = mindrecord.open(write(tmp_path / "d", ROWS))
    pickled = pickle.dumps(data)
    assert len(pickled) < 2000 and plain(pickle.loads(pickled)) == plain(ROWS)
    write(tmp_path / "d", ROWS[::-1], overwrite=True)
    assert plain(data) == plain(ROWS)
    with pytest.raises(DataError, match="has changed"):
        pickle.loads(pickled)


def test_a_relative_path_survives_a_change_of_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(path.parent)
    data = mindrecord.open(path.name)
    monkeypatch.chdir(tmp_path)
    assert labels(pickle.loads(pickle.dumps(data))) == list(range(30))


def test_fork_and_threads(path):
    data = mindrecord.open(path)
    assert plain(data[0]) == plain(ROWS[0])
    assert plain(in_forked_child(lambda: list(data))) == plain(ROWS)
    with ThreadPoolExecutor(4) as threads:
        assert plain(threads.map(data.__getitem__, [*range(30)] * 5)) == plain(ROWS * 5)


def test_a_read_only_folder(path):
    def read():
        return labels(mindrecord.open(folder)), len([*mindrecord.FileReader(folder).get_next()])

    def read_without_privilege():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        assert not os.access(folder, os.W_OK)
        return read()

    with tempfile.TemporaryDirectory() as name:
        folder = shutil.copytree(path.parent, Path(name), dirs_exist_ok=True)
        before = snapshot(folder), folder.stat().st_mtime_ns
        read()  # Also loads every module, which the other user may not be able to.
        for entry in [*folder.iterdir(), folder]:
            entry.chmod(0o555)
        assert in_forked_child(read_without_privilege) == (list(range(30)), 30)
        assert (snapshot(folder), folder.stat().st_mtime_ns) == before


def test_a_thousand_shards_with_256_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # Thousands of them would take long.
    schema, rows = {"label": {"type": "int32"}}, [{"label": n} for n in range(2000)]

    def write_and_read():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        data = mindrecord.open(write_shards(tmp_path / "d", rows, 1000, schema))
        return data.take(range(1999, -1, -1))["label"].tolist()

    assert in_forked_child(write_and_read) == list(range(1999, -1, -1))
    assert len(list(tmp_path.glob("d???"))) == 1000
    shutil.rmtree(tmp_path)
