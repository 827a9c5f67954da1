"""Writers beside other writers and readers, and what dead ones leave behind."""

import json
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import mindrecord
from mindrecord.storage.commit import transaction
from mindrecord.storage.commit_plan import WORK_FOLDER
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.upkeep.repair import repair
from mindrecord.storage.upkeep.reshape import merge, rename, reshard
from mindrecord.storage.upkeep.verify import verify
from tests.helpers import SCHEMA, make_rows, plain, snapshot, write, write_shards
from tests.storage.durability.operations import datasets_in

ROWS = make_rows(6)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def append(path, rows, **options):
    with mindrecord.append(path, **options) as out:
        for row in rows:
            out.write(row)


def stop_in_last_step(operation):
    with (
        mock.patch.object(transaction, "carry_out", side_effect=OSError),
        pytest.raises(mindrecord.DataError, match="finishes it"),
    ):
        operation()


@pytest.mark.parametrize(
    "second",
    [
        lambda path: write(path, ROWS, overwrite=True),
        lambda path: write_shards(path, ROWS, 2, overwrite=True),
        lambda path: mindrecord.append(f"{path}1"),
        lambda path: mindrecord.FileWriter.open_for_append(f"{path}0"),
        lambda path: rename(path, "other"),
        lambda path: rename(path.with_name("e"), "d", overwrite=True),
        lambda path: merge([path.with_name("e")], path, overwrite=True),
        lambda path: reshard(path, shards=3),
        repair,
    ],
)
def test_a_second_writer_is_refused(second, tmp_path):
    write_shards(tmp_path / "d", ROWS[:4], 2)
    write(tmp_path / "e", ROWS)
    with mindrecord.append(tmp_path / "d0") as first:
        first.write_batch({name: [ROWS[4][name]] for name in SCHEMA})
        with pytest.raises(mindrecord.DataError, match="Another writer is at work"):
            second(tmp_path / "d")
        assert len(mindrecord.open(tmp_path / "d")) == 4
        write(tmp_path / "beside", ROWS)
    assert datasets_in(tmp_path) == plain({"beside": ROWS, "d": ROWS[:5], "e": ROWS})


def test_a_killed_writer_blocks_no_one_even_if_its_child_lives(tmp_path):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def writer():
        with mindrecord.create(tmp_path / "d", SCHEMA):
            if not os.fork():
                theirs.send(os.getpid())
            signal.pause()

    process = context.Process(target=writer)
    process.start()
    theirs.close()  # Or a writer that fails would leave us waiting.
    orphan = ours.recv()
    try:
        with pytest.raises(mindrecord.DataError, match="Another writer"):
            write(tmp_path / "d", ROWS)
        process.kill()
        process.join()
        write(tmp_path / "d", ROWS)
    finally:
        process.kill()
        os.kill(orphan, signal.SIGKILL)
    assert sorted(os.listdir(tmp_path)) == ["d", "d.db"]


def test_a_reader_keeps_the_version_that_it_opened(tmp_path):
    path = write_shards(tmp_path / "d", ROWS, 3)
    data = mindrecord.open(path)
    append(path, make_rows(2, start=50))
    rename(path, "e")
    write(tmp_path / "e", make_rows(1, start=99), overwrite=True)
    assert plain(data) == plain(ROWS)


def test_a_reader_waits_for_a_live_commit(tmp_path):
    path = write_shards(tmp_path / "d", ROWS[:3], 3)
    seen, carry_out, waiting = [], transaction.carry_out, threading.Event()
    reader = threading.Thread(target=lambda: seen.extend(mindrecord.open(path)))

    def once_the_reader_waits(*arguments):
        reader.start()
        assert waiting.wait(60)
        carry_out(*arguments)

    with (
        mock.patch.object(transaction, "carry_out", once_the_reader_waits),
        mock.patch("time.sleep", lambda _: waiting.set()),
    ):
        write_shards(tmp_path / "d", ROWS, 2, overwrite=True)
    reader.join()
    assert plain(seen) == plain(ROWS)


def test_a_reader_that_a_commit_overtakes_gets_the_new_version(tmp_path, monkeypatch):
    def overtaken(shard, name):
        monkeypatch.undo()
        write_shards(tmp_path / "d", ROWS, 2, overwrite=True)
        return shard.sibling(name)

    path = write_shards(tmp_path / "d", ROWS[:3], 3)
    monkeypatch.setattr(Shard, "sibling", overtaken)
    assert plain(mindrecord.open(path)) == plain(ROWS)


def test_an_index_replaced_while_opening_is_no_cause_for_a_warning(tmp_path, monkeypatch):
    def overtaken(shard):
        monkeypatch.undo()
        write(shard.path, ROWS, overwrite=True)

    path = write(tmp_path / "d", ROWS[:3])
    monkeypatch.setattr(Shard, "check_length", overtaken)
    assert plain(mindrecord.open(path)) == plain(ROWS[:3])


def test_the_next_writer_finishes_an_interrupted_commit(tmp_path):
    path = write_shards(tmp_path / "d", ROWS[:2], 2)
    stop_in_last_step(lambda: append(path, ROWS[2:4]))
    append(path, ROWS[4:])
    assert plain(mindrecord.open(path)) == plain(ROWS)


def test_an_old_plan_spares_files_that_were_deleted_or_replaced(tmp_path):
    path = write_shards(tmp_path / "a" / "d", ROWS, 3)
    writer = mindrecord.FileWriter.open_for_append(path)
    writer.write_raw_data(ROWS[:1])
    stop_in_last_step(writer.commit)
    path.with_name("d2").unlink()
    path.with_name("d1").write_bytes(b"something else")
    write(tmp_path / "a" / "e", ROWS)
    assert path.with_name("d1").read_bytes() == b"something else"
    assert not list(tmp_path.glob("**/plan.json"))


@pytest.mark.parametrize(
    "plan",
    [
        {"remove": ["../outside"]},
        {"install": {"../outside": "x"}},
        {"install": {"inside": "../../../outside"}},
        {"patch": {"link": {"staged": "x", "file_size": 4}}},
        {"patch": {"d.db": {"staged": "link", "file_size": 12288}}},
        {"version": 2},
    ],
)
def test_a_plan_that_came_with_a_folder_cannot_leave_it(plan, tmp_path):
    (outside := tmp_path / "outside").write_text("mine")
    folder = write(tmp_path / "in" / "d", ROWS).parent
    (staging := folder / WORK_FOLDER / "d.staged").mkdir(parents=True)
    (staging / "x").write_text("lost")
    for place in folder, staging:
        (place / "link").symlink_to(outside)
    (staging / "plan.json").write_text(json.dumps(plan))
    before = snapshot(folder)
    with pytest.raises((mindrecord.DataError, OSError)):
        repair(folder)
    assert (outside.read_text(), snapshot(folder)) == ("mine", before)


@pytest.mark.parametrize("change", [lambda p: append(p, ROWS), lambda p: rename(p, "e")])
def test_a_backup_made_of_hard_links_stays_as_it_was(change, tmp_path):
    path = write_shards(tmp_path / "a" / "d", ROWS, 3)
    backup = shutil.copytree(path.parent, tmp_path / "backup", copy_function=os.link)
    before = snapshot(backup)
    change(path)
    assert snapshot(backup) == before


def test_overwriting_takes_damaged_shards_and_spares_other_datasets(tmp_path):
    write_shards(tmp_path / "d", ROWS, 3)
    write(tmp_path / "d7", ROWS[:1])
    (tmp_path / "d2").write_bytes(b"")
    (tmp_path / "d.db-journal").write_bytes(b"SQLite would play this back")
    write(tmp_path / "d", ROWS[:2], overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["d", "d.db", "d7", "d7.db"]


@pytest.mark.parametrize("url", ["s3://bucket/d", "gs://bucket/d"])
def test_a_url_is_not_taken_for_a_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writers = mindrecord.FileWriter, lambda url: write(url, ROWS), lambda url: merge(["d"], url)
    for call in *writers, mindrecord.append, repair, reshard, lambda url: rename(url, "e"):
        with pytest.raises(mindrecord.UsageError, match="local files only"):
            call(url)
    assert not os.listdir(tmp_path)


names = st.sampled_from(["a", "b", "c"])
picks = st.integers(0, 5)


class Folder(RuleBasedStateMachine):
    """Whatever is done to a folder, it holds what a dict of lists would."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.model, self.readers, self.next_row = {}, [], 0
        self.quick_sync = mock.patch("os.fsync")
        self.quick_sync.start()

    def teardown(self):
        self.quick_sync.stop()
        shutil.rmtree(self.folder)

    def fresh(self, count):
        self.next_row += count
        return make_rows(count, self.next_row - count)

    def path(self, name):
        return self.folder / f"{name}.mindrecord"

    def some(self, pick):
        return sorted(self.model)[pick % len(self.model)]

    @rule(name=names, count=st.integers(0, 5), shards=st.sampled_from([0, 1, 2, 3]))
    def write(self, name, count, shards):
        rows = self.model[name] = self.fresh(count)
        if shards:
            write_shards(self.path(name), rows, shards, overwrite=True)
        else:
            write(self.path(name), rows, overwrite=True, shard_size=200)

    @precondition(lambda self: self.model)
    @rule(
        pick=picks, count=st.integers(0, 3), size=st.sampled_from([100, 10**6]), stop=st.booleans()
    )
    def append(self, pick, count, size, stop):
        path, rows = self.path(self.some(pick)), self.fresh(count)
        self.model[self.some(pick)] = self.model[self.some(pick)] + rows
        if stop:
            stop_in_last_step(lambda: append(path, rows, shard_size=size))
            assert repair(self.folder).finished_write
        else:
            append(path, rows, shard_size=size)

    @precondition(lambda self: self.model)
    @rule(pick=picks)
    def abort(self, pick):
        writer = mindrecord.append(self.path(self.some(pick)))
        writer.write_batch({name: [ROWS[0][name]] for name in SCHEMA})
        writer.abort()

    @precondition(lambda self: self.model)
    @rule(pick=picks, name=names, overwrite=st.booleans())
    def rename(self, pick, name, overwrite):
        old = self.some(pick)
        if name in self.model and name != old and not overwrite:
            with pytest.raises(mindrecord.DataError, match="already exists"):
                rename(self.path(old), self.path(name))
        else:
            rename(self.path(old), self.path(name), overwrite=overwrite)
            self.model[name] = self.model.pop(old)

    @precondition(lambda self: self.model)
    @rule(picked=st.lists(picks, min_size=1, max_size=3), name=names)
    def merge(self, picked, name):
        sources = dict.fromkeys(map(self.some, picked))
        merge(map(self.path, sources), self.path(name), overwrite=True)
        self.model[name] = [row for source in sources for row in self.model[source]]

    @precondition(lambda self: self.model)
    @rule(pick=picks, shards=st.integers(1, 3))
    def reshard(self, pick, shards):
        assert len(reshard(self.folder, self.some(pick), shards=shards)) == shards

    @precondition(lambda self: self.model)
    @rule(pick=picks)
    def reopen(self, pick):
        name = self.some(pick)
        self.readers.append((mindrecord.open(self.path(name)), plain(self.model[name])))

    @invariant()
    def holds_the_model(self):
        for data, rows in self.readers:
            assert plain(data) == rows
        reports = verify(self.folder) if self.model else {}
        assert {name: plain(mindrecord.open(self.folder, name)) for name in reports} == plain(
            self.model
        )
        assert not any(report.problems for report in reports.values())
        assert len(os.listdir(self.folder)) == 2 * sum(r.shards for r in reports.values())


TestFolder = Folder.TestCase
TestFolder.settings = settings(max_examples=8, stateful_step_count=14)
