"""Everyday slips of the hand: wrong destinations, deleted files and odd names."""

import os
import subprocess
import sys

import pytest

import mindrecord
from tests.helpers import make_rows, plain, snapshot, write, write_shards

ROWS = make_rows(24)


@pytest.mark.parametrize(("name", "shards"), [("d03", 1), ("d03.db", 1), ("d1", 2)])
def test_an_overwrite_spares_a_dataset_of_another_name(tmp_path, name, shards):
    write_shards(tmp_path / "d", ROWS, 12)
    before = snapshot(tmp_path)
    with pytest.raises(mindrecord.DataError, match="would break that dataset"):
        write_shards(tmp_path / name, ROWS[:2], shards, overwrite=True)
    assert snapshot(tmp_path) == before


def test_a_merge_without_its_destination_spares_the_last_shard(tmp_path, run):
    write_shards(tmp_path / "d", ROWS, 3)
    run("merge", "--just-these", "--overwrite", *sorted(tmp_path.glob("d?")), status=1)
    assert plain(mindrecord.open(tmp_path)) == plain(ROWS)


def test_an_overwrite_needs_no_key_to_what_it_replaces(tmp_path):
    mindrecord.set_enc_key("0123456789abcdef")
    try:
        write(tmp_path / "d", ROWS)
    finally:
        mindrecord.set_enc_key(None)
    write(tmp_path / "d", ROWS[:2], overwrite=True)
    assert plain(mindrecord.open(tmp_path)) == plain(ROWS[:2])


def test_a_last_slash_means_a_folder(tmp_path, run):
    with pytest.raises(mindrecord.UsageError, match="is a folder"):
        write(f"{tmp_path}/new/", ROWS)
    run("merge", write(tmp_path / "d", ROWS), f"{tmp_path}/new/", status=2)
    assert sorted(os.listdir(tmp_path)) == ["d", "d.db"]


@pytest.mark.parametrize("gone", ["d.mindrecord0", "d.mindrecord2"])
def test_the_index_tells_of_a_deleted_file_that_no_header_lists(tmp_path, run, gone):
    for number in range(3):
        write(tmp_path / f"d.mindrecord{number}", ROWS)
    write(tmp_path / "other.mindrecord", ROWS)
    (tmp_path / gone).unlink()
    with pytest.warns(mindrecord.MindRecordWarning, match=f"{gone} is missing"):
        assert len(mindrecord.open(tmp_path, "d")) == 2 * len(ROWS)
    assert f"{gone} is missing" in run("verify", tmp_path, status=1).stdout
    assert run("verify", tmp_path, "--split", "other").stderr == ""


@pytest.mark.parametrize("command", [["repair"], ["rename", "e"], ["reshard", "--shards", 2]])
def test_a_name_that_is_not_utf_8(tmp_path, run, command):
    write(tmp_path / "d", ROWS).rename(tmp_path / os.fsdecode(b"caf\xe9.mindrecord"))
    assert "is not UTF-8" in run(command[0], tmp_path, *command[1:], status=1).stderr


def test_verify_promises_no_rows_of_another_kind_of_file(tmp_path, run):
    (path := tmp_path / "notes.txt").write_text("Not a dataset.")
    assert run("verify", path, status=1).stderr == "Error: No intact row was found.\n"


@pytest.mark.parametrize("names", [{"cat": 1, "dog": 0}, {0: "dog"}, {"cat", "dog"}, "cat"])
def test_class_names_need_an_order(tmp_path, names):
    with pytest.raises(TypeError, match="Class names are a list"):
        write(tmp_path / "d", ROWS, classes={"label": names})
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("end", ["pass", "del out", "out.commit()", "out.abort()"])
def test_a_forgotten_commit_is_told(tmp_path, end):
    script = "import mindrecord; out = mindrecord.create('d', {'n': {'type': 'int32'}})"
    command = [sys.executable, "-c", f"{script}; out.write({{'n': 1}}); {end}"]
    told = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert ("its rows were not saved" in told) == ("()" not in end)
    assert sorted(os.listdir(tmp_path)) == (["d", "d.db"] if "commit" in end else [])


def test_verify_fails_if_only_the_index_of_a_lone_shard_is_left(tmp_path, run):
    for split in "train", "test":
        write(tmp_path / f"{split}.mindrecord", make_rows(3))
    (tmp_path / "test.mindrecord").unlink()
    assert "test.mindrecord is missing" in run("verify", tmp_path, status=1).output
    run("verify", tmp_path, "--split", "train")
    (tmp_path / "train.mindrecord").unlink()
    assert "train.mindrecord is missing" in run("verify", tmp_path, status=1).output


def test_an_overwrite_replaces_all_of_a_set_that_was_renamed_by_hand(tmp_path):
    write_shards(tmp_path / "old", make_rows(9), 3)
    for path in list(tmp_path.iterdir()):
        path.rename(tmp_path / path.name.replace("old", "new"))
    with pytest.raises(mindrecord.DataError, match="already exists"):
        write(tmp_path / "new", make_rows(2))
    write(tmp_path / "new", make_rows(2), overwrite=True)
    assert sorted(snapshot(tmp_path)) == ["new", "new.db"]


def test_an_overwrite_takes_the_index_of_a_deleted_shard(tmp_path):
    write_shards(tmp_path / "d.mindrecord", make_rows(9), 3).unlink()
    write(tmp_path / "d.mindrecord", make_rows(2), overwrite=True)
    assert sorted(snapshot(tmp_path)) == ["d.mindrecord", "d.mindrecord.db"]
