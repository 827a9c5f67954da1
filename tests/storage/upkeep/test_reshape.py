"""``rename``, ``merge`` and ``reshard``."""

import json
import os
import shutil

import pytest

import mindrecord
from mindrecord.storage.opening import open_shards
from tests.helpers import make_rows, plain, snapshot, write, write_shards
from tests.storage.durability.test_damage import overwrite, place
from tests.storage.shards.test_corpus import CASES

ROWS = make_rows(25)


def shards_of(result):
    return json.loads(result.stdout)["shards"]


def test_rename_copies_no_data_and_keeps_the_permissions(tmp_path, run):
    path = write_shards(tmp_path / "a-long-name", ROWS, 2)
    for file in tmp_path.iterdir():
        file.chmod(0o600)
    write_shards(tmp_path / "b", ROWS, 3)
    inode = path.stat().st_ino
    assert shards_of(run("rename", path, "b", "--overwrite", "--json")) == {"b0": 13, "b1": 12}
    assert sorted(os.listdir(tmp_path)) == ["b0", "b0.db", "b1", "b1.db"]
    assert (tmp_path / "b0").stat().st_ino == inode
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    assert plain(mindrecord.open(tmp_path / "b1")) == plain(ROWS)


def test_rename_onto_its_own_file_names(tmp_path, run):
    write_shards(tmp_path / "d", ROWS, 11)
    run("rename", tmp_path, "d0")
    run("rename", tmp_path, "d")
    run("reshard", tmp_path, "--shards", 2)
    run("rename", tmp_path, "d1")
    assert sorted(os.listdir(tmp_path)) == ["d10", "d10.db", "d11", "d11.db"]
    assert plain(mindrecord.open(tmp_path)) == plain(ROWS)


def test_rename_without_hard_links(tmp_path, run, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    run("rename", write_shards(tmp_path / "d", ROWS, 2), "e")
    assert sorted(os.listdir(tmp_path)) == ["e0", "e0.db", "e1", "e1.db"]
    assert plain(mindrecord.open(tmp_path)) == plain(ROWS)


def test_rename_to_a_name_that_outgrows_the_header(tmp_path, run):
    run("rename", write_shards(tmp_path / "d", ROWS, 80), "n" * 220)
    assert plain(mindrecord.open(tmp_path)) == plain(ROWS)


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [("e", 1, "--overwrite"), ("a:b", 1, "cannot name"), ("../f", 2, "Give a name alone")],
)
def test_a_refused_rename_changes_nothing(tmp_path, run, name, status, message):
    write_shards(tmp_path / "e", ROWS, 3)
    path, before = write(tmp_path / "d", ROWS), snapshot(tmp_path)
    assert message in run("rename", path, name, status=status).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("case", CASES)
def test_their_files_keep_their_rows(corpus, case, tmp_path, run):
    rows = plain(mindrecord.open(corpus / "mindrecord" / case))
    (copy := shutil.copytree(corpus / "mindrecord" / case, tmp_path / case)).chmod(0o755)
    for command in ["rename", copy, "new.mindrecord"], ["reshard", copy, "--shards", 2]:
        run(*command)
        run("verify", copy, "--split", "new")
        assert plain(mindrecord.open(copy)) == rows


def test_merge_keeps_the_order_and_all_that_is_known(tmp_path, run):
    write(tmp_path / "a" / "train.mindrecord", ROWS[10:], description="late")
    write(tmp_path / "a" / "val.mindrecord", make_rows(2, start=90))
    first = write(tmp_path / "b", ROWS[:5], description="early")
    second = write(tmp_path / "c", ROWS[5:10], classes=["x", "y"], shard_size=200)
    arguments = first, second, tmp_path / "a", tmp_path / "all", "--split", "train"
    assert shards_of(run("merge", *arguments, "--shards", 2, "--json")) == {"all0": 13, "all1": 12}
    data = mindrecord.open(tmp_path / "all")
    assert (plain(data), data.classes, data.description) == (plain(ROWS), ["x", "y"], "early\nlate")
    assert "--overwrite" in run("merge", *arguments, status=1).stderr
    assert shards_of(run("merge", *arguments, "--overwrite", "--json")) == {"all": 25}


def test_merge_refuses_what_would_give_wrong_rows(tmp_path, run):
    write_shards(tmp_path / "d", ROWS, 2)
    write(tmp_path / "other", [{"x": 1}], {"x": {"type": "int32"}})
    write(tmp_path / "cats", ROWS, classes=["cat"])
    write(tmp_path / "dogs", ROWS, classes=["dog"])
    overwrite(write(tmp_path / "bad", ROWS), place(tmp_path / "bad", 2) + 20, b"??")
    before = snapshot(tmp_path)
    for sources, status, message in [
        (["d0", "d1"], 2, "merged twice"),
        (["d", "other"], 1, "different schemas"),
        (["cats", "dogs"], 1, "'label' is 1, which is none of its classes"),
        (["d", "bad"], 1, "bad, row 2: the checksum"),
    ]:
        paths = [tmp_path / name for name in sources]
        assert message in run("merge", *paths, tmp_path / "all", status=status).stderr
    assert snapshot(tmp_path) == before


def test_reshard_by_count_and_by_size(tmp_path, run):
    path = write(tmp_path / "d", ROWS, classes=["x"], index=["name"])
    assert list(shards_of(run("reshard", path, "--shards", 4, "--json")).values()) == [7, 6, 6, 6]
    assert len(shards_of(run("reshard", path, "--shards", 30, "--json"))) == 30
    run("reshard", path, "--shard-size", "1kB")
    shards = open_shards(path)
    assert all(850 < shard.header.stored_bytes <= 1000 for shard in shards.shards[:-1])
    assert len(os.listdir(tmp_path)) == 2 * len(shards.shards) > 2
    assert (shards.blueprint.index_fields, mindrecord.open(path).classes) == (("name",), ["x"])
    assert plain(mindrecord.open(path)) == plain(ROWS)
    for wrong in [], ["--shards", 0], ["--shards", 1001], ["--shards", 2, "--shard-size", 9]:
        run("reshard", path, *wrong, status=2)


def test_reshard_sets_the_page_size_and_keeps_each_shards_rows(tmp_path, run):
    write_shards(tmp_path / "d", ROWS, 2)
    assert shards_of(run("reshard", tmp_path, "--page-size", "32MiB", "--json")) == {
        "d0": 13,
        "d1": 12,
    }
    assert open_shards(tmp_path).blueprint.page_size == 2**25
    run("reshard", tmp_path, "--page-size", "1MiB", "--shards", 1)
    assert open_shards(tmp_path).blueprint.page_size == 2**20
    assert plain(mindrecord.open(tmp_path)) == plain(ROWS)


def test_a_chosen_page_size_and_the_names_last_through_appends(tmp_path, run):
    def append(row):
        with mindrecord.append(tmp_path, shard_size=1) as out:
            out.write(row)

    write(tmp_path / "d", ROWS[:1])
    append(ROWS[1])
    assert shards_of(run("reshard", tmp_path, "--page-size", "1MiB", "--json")) == {"d": 1, "d1": 1}
    append(large := make_rows(1, size=5000)[0])
    assert open_shards(tmp_path).blueprint.page_size == 2**20
    assert plain(mindrecord.open(tmp_path / "d")) == plain([*ROWS[:2], large])


def test_a_shard_size_that_cannot_be_kept_gets_one_warning(tmp_path, run, monkeypatch):
    monkeypatch.setattr("mindrecord.storage.commit.draft.MAX_SHARDS", 3)
    write(tmp_path / "d", ROWS)
    result = run("reshard", tmp_path, "--shard-size", 1, "--json")
    assert shards_of(result) == {"d0": 1, "d1": 1, "d2": 23}
    assert result.stderr.count("at most 3 shards, so the last one grows past --shard-size") == 1


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ("100001", "is a multiple of 4 bytes, from 32,768"),
        ("32KiB", "must hold the largest row"),
    ],
)
def test_reshard_refuses_a_page_size(tmp_path, run, size, cause):
    write(tmp_path / "d", make_rows(1, size=50_000))
    before = snapshot(tmp_path)
    assert f"--page-size {cause}" in run("reshard", tmp_path, "--page-size", size, status=2).stderr
    assert snapshot(tmp_path) == before
