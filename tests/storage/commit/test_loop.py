"""The write loop, and the two sources that rest on stored shards."""

import os
import threading
from itertools import count

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from mindrecord.errors import DataError
from mindrecord.format.batch import objects
from mindrecord.sources.spool import random_access
from mindrecord.storage.commit.loop import write_source
from mindrecord.storage.opening import open_shards
from mindrecord.storage.scratch import scratch_folder
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import ignore
from tests.converters.samples import Numbers, Stream
from tests.helpers import make_rows, plain, write_shards
from tests.sources.contract import check_source, rows_of

ROWS = make_rows(30)


@pytest.fixture
def written(tmp_path):
    """Run the loop. Returns the rows of each shard, and the messages for what was left out."""
    numbers = count()

    def write(source, **options):
        done = write_source(source, lambda: tmp_path / f"{next(numbers)}.x", **options)
        return [rows_of(StoredSource(ShardSet([shard]))) for shard in done.shards], done.skipped

    return write


def numbers_in(shards):
    return [[row["n"] for row in rows] for rows in shards]


@pytest.mark.parametrize("chosen", [None, [0, 1, 9, 20, 29], [], [15]])
def test_a_stored_dataset_keeps_the_contract(tmp_path, chosen):
    shards = open_shards(write_shards(tmp_path / "d", ROWS, 3))
    source = StoredSource(shards, None if chosen is None else np.array(chosen, np.int64))
    expected = ROWS if chosen is None else [ROWS[n] for n in chosen]
    assert plain(check_source(source)) == plain(expected)


@pytest.mark.parametrize("case", ["twelve_shards", "old_v2", "many_blobs"])
def test_a_dataset_by_mindspore_keeps_the_contract_and_is_written_whole(corpus, written, case):
    source = StoredSource(open_shards(corpus / "mindrecord" / case))
    assert plain(written(source)) == plain(([check_source(source)], []))


def test_a_spool_keeps_the_contract_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with scratch_folder(tmp_path) as scratch:
        for folder in None, scratch:
            rows = check_source(random_access(Stream(25, bad=[7]), ignore, folder))
            assert numbers_in([rows]) == [[n for n in range(25) if n != 7]]
    assert not os.listdir(tmp_path)


def test_a_spool_can_skip_a_row_that_does_not_fit():
    class TextInRow3(Stream):
        def scan(self, partition, on_error):
            for batch in super().scan(partition, on_error):
                yield batch | {"data": objects(["text" if n == 3 else b"" for n in batch["n"]])}

    bad = []
    assert numbers_in([rows_of(random_access(TextInRow3(6), bad.append))]) == [[0, 1, 2, 4, 5]]
    assert [str(error)[:6] for error in bad] == ["row 3:"]


@pytest.mark.parametrize("threads", [0, 3])
def test_shards_get_their_rows_and_the_last_takes_the_rest(written, threads):
    source = Stream(24, bad=[2, 21], step=5)
    shards, skipped = written(source, shard_rows=[0, 3, 0, 9, 1], threads=threads, on_error=ignore)
    assert numbers_in(shards) == [[], [0, 1, 3], [], [*range(4, 13)], [*range(13, 21), 22, 23]]
    assert skipped == ["item 2 is bad.", "item 21 is bad."]


def test_without_threads_the_source_is_read_on_the_callers(written):
    class Watched(Numbers):
        def read(self, rows, names):
            readers.add(threading.current_thread())
            return super().read(rows, names)

    readers = set()
    written(Watched(5))
    assert readers == {threading.current_thread()}


def test_a_damaged_record_is_never_copied(tmp_path, written):
    path = write_shards(tmp_path / "d", ROWS, 1)
    path.write_bytes(path.read_bytes().replace(b"row 17", b"row 71"))
    source = StoredSource(open_shards(path))
    with pytest.raises(DataError, match="row 17: the checksum"):
        written(source)
    [rows], [message] = written(source, on_error=ignore)
    assert plain(rows) == plain(ROWS[:17] + ROWS[18:]) and "row 17" in message


@pytest.mark.parametrize("bad", ["text", np.zeros(2)])
def test_save_names_the_row_that_does_not_fit(tmp_path, bad):
    data = ds.GeneratorDataset(lambda: ((bad if n == 70 else n,) for n in range(99)), ["n"])
    with pytest.raises(mindrecord.RowError, match=f"{tmp_path}/d, row 70: "):
        data.save(tmp_path / "d")
    assert not os.listdir(tmp_path)
