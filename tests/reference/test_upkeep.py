"""MindSpore reads what we encrypt, repair, rename, merge, reshard and derive."""

import os
import shutil

import pytest

import mindrecord
from mindrecord.storage import encryption
from mindrecord.storage.opening import open_shards
from tests.helpers import SCHEMA, make_rows, plain, write, write_shards
from tests.reference.test_storage import their_append, their_epoch, their_rows, their_write
from tests.storage.durability.test_damage import overwrite, place
from tests.storage.durability.test_encryption import flip, unflip

pytestmark = pytest.mark.compat
ROWS = make_rows(40, size=2000)


def their_secrets(key, own_cipher=False):
    from mindspore import mindrecord

    def flip(source, size, target, key):
        target.write(bytes(byte ^ ord(key[0]) for byte in source.read(size)))

    mindrecord.set_enc_key(key)
    mindrecord.set_enc_mode(flip if own_cipher else "AES-GCM")
    mindrecord.set_dec_mode((lambda s, n, t, k: flip(s, n - 11, t, k)) if own_cipher else None)


@pytest.fixture
def share_key(mindspore, monkeypatch):
    def share(key, own_cipher=False):
        ciphers = (flip, unflip) if own_cipher else ()
        monkeypatch.setattr(encryption, "_secrets", encryption.Secrets(key, *ciphers))
        mindspore(their_secrets, key, own_cipher)

    yield share
    mindspore(their_secrets, None)


@pytest.fixture(params=["ours", "theirs"])
def folder(request, tmp_path, mindspore):
    (folder := tmp_path / "set").mkdir()
    if request.param == "ours":
        write_shards(folder / "d", ROWS, 2)
    else:
        mindspore(their_write, folder / "d", SCHEMA, [ROWS], 2)
    return folder


def check_they_read(mindspore, location, rows):
    assert plain(mindspore(their_rows, location)) == plain(rows)
    for shuffle in False, True:  # One uses the index row by row, the other all at once.
        labels = [int(row["label"]) for row in mindspore(their_epoch, location, shuffle)]
        wanted = [row["label"] for row in rows]
        assert sorted(labels) == sorted(wanted) if shuffle else labels == wanted


@pytest.mark.parametrize(
    ("key", "own_cipher"),
    [("k" * 16, False), ("k" * 24, False), ("密钥" * 16, False), ("k" * 16, True)],
)
def test_encryption_in_both_directions(mindspore, tmp_path, share_key, key, own_cipher):
    share_key(key, own_cipher)
    rows = ROWS if own_cipher else make_rows(6, size=400_000)  # Several of our blocks.
    check_they_read(mindspore, write(tmp_path / "ours", rows), rows)
    mindspore(their_write, tmp_path / "theirs", SCHEMA, [ROWS], 1)
    assert plain(mindrecord.open(tmp_path / "theirs")) == plain(ROWS)

    with mindrecord.append(tmp_path / "theirs") as out:
        out.write(*make_rows(1, start=40, size=2000))
    check_they_read(mindspore, tmp_path / "theirs", make_rows(41, size=2000))


def test_they_read_several_encrypted_shards_as_a_list(mindspore, tmp_path, share_key):
    share_key("k" * 16)
    write_shards(tmp_path / "d", ROWS, 2)
    check_they_read(mindspore, [tmp_path / "d0", tmp_path / "d1"], ROWS)


def test_rename(mindspore, folder, run):
    run("rename", folder, "e")
    check_they_read(mindspore, folder / "e1", ROWS)
    mindspore(their_append, folder / "e0", make_rows(2, start=40))
    assert len(mindspore(their_rows, folder / "e0")) == 42


def test_repair(mindspore, folder, run):
    os.unlink(folder / "d1.db")
    for number in range(2):
        os.rename(folder / f"d{number}", folder / f"e{number}")
    run("repair", folder / "e0")
    check_they_read(mindspore, folder / "e0", ROWS)

    overwrite(folder / "e1", place(folder / "e1", 0) + 50, b"??")
    run("repair", folder / "e0", "--to", folder / "saved")
    check_they_read(mindspore, folder / "saved" / "e", ROWS[:20] + ROWS[21:])


def test_merge_and_reshard(mindspore, folder, run):
    more = make_rows(5, start=40)
    run("merge", folder / "d0", write(folder / "more", more), folder / "all")
    check_they_read(mindspore, folder / "all", ROWS + more)
    run("reshard", folder / "all", "--shards", 11)
    check_they_read(mindspore, folder / "all07", ROWS + more)


def test_derived_and_appended_datasets(mindspore, folder, tmp_path):
    mindrecord.filter(folder, tmp_path / "some.mindrecord", where_not={"label": range(5, 40)})
    check_they_read(mindspore, tmp_path / "some.mindrecord", ROWS[:5])
    mindrecord.split(folder, tmp_path / "parts", {"a": 0.8, "b": 0.2}, shards=2)
    wanted = mindrecord.open(folder).split({"a": 0.8, "b": 0.2})["b"]
    check_they_read(mindspore, tmp_path / "parts" / "b.mindrecord0", list(wanted))
    mindrecord.convert(wanted, folder, append=True)
    check_they_read(mindspore, folder / "d0", [*ROWS, *wanted])


def test_repair_after_their_append_brings_the_checksums_back(mindspore, tmp_path, run):
    path = write_shards(tmp_path / "d", ROWS[:30], 1)
    mindspore(their_append, path, ROWS[30:])
    assert "no checksums" in run("verify", path).stdout
    run("repair", path)
    assert open_shards(path).shards[0].header.extras
    check_they_read(mindspore, path, ROWS)


@pytest.mark.parametrize("case", ["multi_page", "old_v2", "old_graph", "uneven_shards"])
def test_the_corpus_after_rename_and_repair(mindspore, corpus, case, tmp_path, run):
    (folder := shutil.copytree(corpus / "mindrecord" / case, tmp_path / case)).chmod(0o755)
    rows = plain(mindspore(their_rows, open_shards(folder).shards[0].path))
    for command in ["rename", folder, "e"], ["repair", folder]:
        run(*command)
        assert plain(mindspore(their_rows, open_shards(folder).shards[0].path)) == rows
