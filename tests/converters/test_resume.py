import json
import os
import signal
import subprocess
import sys
import tarfile

import pytest

import mindrecord
from mindrecord.converters.tasks import Job
from mindrecord.storage.encryption import set_enc_key
from tests.converters.samples import image_folder
from tests.helpers import FIXTURES, plain, snapshot

KILLED_IN_THE_THIRD_TASK = """
import os, signal, sys
import mindrecord
from mindrecord.storage.commit.shard_writer import ShardWriter

finish, turns = ShardWriter.finish, iter([True, True, False])
ShardWriter.finish = lambda self: finish(self) if next(turns) else os.kill(os.getpid(), 9)
mindrecord.convert(*sys.argv[1:], shards=4, shuffle=1)
"""


@pytest.fixture
def raw(tmp_path):
    return image_folder(tmp_path / "raw")


@pytest.fixture
def interrupt(raw, tmp_path, monkeypatch):
    """Start a conversion into four shards, and press Ctrl-C after two. Returns the kept folder."""

    def start(**options):
        run = Job.run

        def run_two(self, task, progress):
            if task.number == 2:
                raise KeyboardInterrupt
            return run(self, task, progress)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Job, "run", run_two)
            mindrecord.convert(raw, tmp_path / "out", shards=4, **options)
        [kept] = (tmp_path / "out").glob(".*/*.resume")
        return kept

    return start


def press_ctrl_c(*_, **__):
    raise KeyboardInterrupt


def resume(run, raw, out, *flags):
    result = run("convert", raw, out, "--shards", 4, "--resume", "--json", *flags)
    return json.loads(result.stdout)["datasets"]["data"]


def test_after_kill_9_the_result_is_that_of_a_plain_run(raw, tmp_path, run):
    out = tmp_path / "out"
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_TASK, raw, out])
    assert killed.returncode == -signal.SIGKILL and snapshot(out) == {}
    assert resume(run, raw, out, "--shuffle", 1, "--workers", 3)["resumed_rows"] == 6
    mindrecord.convert(raw, tmp_path / "plain", shards=4, shuffle=1)
    assert snapshot(out) == snapshot(tmp_path / "plain")
    assert len(os.listdir(out)) == 8


@pytest.fixture(scope="module")
def begun_by_the_first_release(tmp_path_factory):
    root = tmp_path_factory.mktemp("interrupted")
    with tarfile.open(FIXTURES / "versions" / "c7f6298" / "interrupted.tar.gz") as archive:
        archive.extractall(root, filter="data")
    return root


@pytest.mark.filterwarnings("ignore:Bad items left out")
@pytest.mark.parametrize(
    "case", ["images", "recoded", "csv", "shuffled", "jsonl", "parquet", "tfrecord"]
)
def test_what_an_earlier_release_began_is_resumed(begun_by_the_first_release, monkeypatch, case):
    monkeypatch.chdir(folder := begun_by_the_first_release / case)
    options = json.loads((folder / "options.json").read_text())
    [note] = folder.glob("out/.*/*.resume/*.done")
    finished_rows = json.loads(note.read_text())["rows"]

    resumed = mindrecord.convert("raw", "out", resume=True, **options)
    unbroken = mindrecord.convert("raw", "plain", **options)
    assert sum(outcome.resumed for outcome in resumed.outcomes.values()) == finished_rows > 0
    assert resumed == unbroken and sorted(os.listdir("out")) == sorted(os.listdir("plain"))
    for split, outcome in resumed.outcomes.items():
        assert plain(mindrecord.open("out", split)) == plain(mindrecord.open("plain", split))
        assert outcome.skipped == unbroken.outcomes[split].skipped


@pytest.mark.parametrize(("option", "value"), [("shuffle", 3), ("columns", ["text"])])
def test_in_python_a_refusal_names_keywords(tmp_path, monkeypatch, option, value):
    (source := tmp_path / "a.csv").write_text("n,text\n1,a\n")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mindrecord.converters.writing.publish", press_ctrl_c)
        mindrecord.convert(source, tmp_path / "out")
    with pytest.raises(mindrecord.DataError, match=f"`{option}` has changed.*without resume=True"):
        mindrecord.convert(source, tmp_path / "out", resume=True, **{option: value})


def test_an_interruption_while_publishing_loses_no_task(raw, tmp_path, run, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("mindrecord.storage.commit.publish.write_index", full_disk)
        run("convert", raw, tmp_path / "out", "--shards", 4, status=1)
    assert resume(run, raw, tmp_path / "out")["resumed_rows"] == 12
    mindrecord.convert(raw, tmp_path / "plain", shards=4)
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "plain")


def test_items_skipped_before_the_interruption_are_reported(raw, tmp_path, run, interrupt):
    for name in "ant/001.png", "bee/011.png":
        (raw / name).write_bytes(b"")
    interrupt(on_error="skip")
    assert resume(run, raw, tmp_path / "out", "--on-error", "skip")["skipped"] == 2


def test_a_damaged_shard_is_written_again(raw, tmp_path, run, interrupt):
    os.truncate(next(interrupt().glob("*.part")), 1000)
    assert resume(run, raw, tmp_path / "out")["resumed_rows"] == 3
    assert len(list(mindrecord.open(tmp_path / "out"))) == 12


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--shards", 3], "the division into shards"),
        (["--shuffle", 0], "--shuffle"),
        (["--encode", "jpeg"], "--encode"),
        (["--on-error", "skip"], "--on-error"),
    ],
)
def test_other_options_are_refused_and_the_work_stays(raw, tmp_path, run, interrupt, flags, cause):
    interrupt()
    result = run("convert", raw, tmp_path / "out", "--shards", 4, "--resume", *flags, status=1)
    assert f"{cause} has changed" in result.stderr
    assert resume(run, raw, tmp_path / "out")["resumed_rows"] == 6


@pytest.mark.parametrize("change", ["remove", "edit in place"])
def test_a_changed_source_is_refused(raw, tmp_path, run, interrupt, change):
    state, image = interrupt() / "state.json", raw / "ant/000.png"
    if change == "remove":
        image.unlink()
    else:
        image.write_bytes(image.read_bytes()[:-1] + b"!")
        os.utime(image, ns=(0, state.stat().st_mtime_ns + 10**6))  # The clock may be coarse.
    result = run("convert", raw, tmp_path / "out", "--shards", 4, "--resume", status=1)
    assert "has changed" in result.stderr


def test_state_of_another_version_is_refused(raw, tmp_path, run, interrupt):
    (interrupt() / "state.json").write_text('{"version": 2}')
    result = run("convert", raw, tmp_path / "out", "--shards", 4, "--resume", status=1)
    assert "another release" in result.stderr


def test_without_the_flag_or_without_kept_work_it_starts_afresh(raw, tmp_path, run, interrupt):
    assert resume(run, raw, tmp_path / "new")["resumed_rows"] == 0
    interrupt()
    mindrecord.convert(raw, tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["data.mindrecord", "data.mindrecord.db"]


def test_a_new_split_is_a_change_too(tmp_path, run, interrupt, raw):
    (raw.parent / "all").mkdir()
    raw.rename(raw.parent / "all" / "train")
    (raw.parent / "all").rename(raw)
    interrupt()
    image_folder(raw, splits=["test"])
    result = run("convert", raw, tmp_path / "out", "--shards", 4, "--resume", status=1)
    assert "--split has changed" in result.stderr


def test_with_a_key_nothing_plain_is_kept(raw, tmp_path, monkeypatch):
    monkeypatch.setattr("mindrecord.converters.writing.publish", press_ctrl_c)
    set_enc_key("0123456789abcdef")
    try:
        with pytest.raises(KeyboardInterrupt):
            mindrecord.convert(raw, tmp_path / "out", shards=4)
    finally:
        set_enc_key(None)
    assert not (tmp_path / "out").exists()
