import json
import multiprocessing
import os
import pickle

import pytest

import mindrecord
from mindrecord import DamageError, DataError, set_dec_mode, set_enc_key, set_enc_mode
from mindrecord.storage import encryption
from mindrecord.storage.shards.salvage import open_intact
from mindrecord.storage.upkeep.reshape import merge
from mindrecord.storage.upkeep.verify import verify
from tests.helpers import make_rows, plain, snapshot, write, write_shards
from tests.storage.durability.disk import each_step
from tests.storage.durability.test_damage import overwrite
from tests.storage.shards.test_corpus import load, recorded

KEY = "a key of sixteen"
ROWS = make_rows(8)


@pytest.fixture(autouse=True)
def no_secrets_outlive_a_test(monkeypatch):
    monkeypatch.setattr(encryption, "_secrets", encryption.Secrets())
    monkeypatch.delenv("MINDRECORD_KEY", raising=False)


@pytest.fixture
def sealed(tmp_path):
    set_enc_key(KEY)
    return write_shards(tmp_path / "sealed" / "d", ROWS, 2)


def check_sealed(folder):
    for name in os.listdir(folder):
        content = (folder / name).read_bytes()
        assert content.endswith(b"ENCRYPT") and b"row 1" not in content and b"label" not in content


def flip(source, size, target, key):
    target.write(bytes(byte ^ ord(key[0]) for byte in source.read(size)))


def unflip(source, size, target, key):
    flip(source, size - len(b"\0\0\0\0UDF-ENC"), target, key)


def test_the_corpus_case_reads_right(corpus):
    expected, path = load(corpus / "mindrecord" / "encrypted")
    set_enc_key(expected["key"])
    for rows in mindrecord.open(path.parent), mindrecord.FileReader(path).get_next():
        assert [{k: recorded(v) for k, v in row.items()} for row in rows] == expected["records"]
    assert not verify(path)["data"].problems


@pytest.mark.parametrize("key", [KEY, "k" * 24, "k" * 32, "密钥" * 8])
def test_rows_come_back_across_blocks(tmp_path, key):
    set_enc_key(key)
    rows = make_rows(5, size=500_000)
    write(tmp_path / "d", rows)
    check_sealed(tmp_path)
    assert plain(mindrecord.open(tmp_path)) == plain(rows)


def test_reading_writes_nothing_anywhere(sealed):
    steps = []
    with each_step(lambda: steps.append(None)):
        assert plain(mindrecord.open(sealed)) == plain(ROWS)
        assert len(open_intact(sealed)[1]) == 8
        assert not verify(sealed)["d"].problems
    assert not steps


@pytest.mark.parametrize(
    ("key", "message"), [(None, "is encrypted. Give the key"), ("x" * 16, "key is wrong")]
)
def test_a_missing_or_wrong_key_says_so(sealed, key, message):
    before = snapshot(sealed.parent)
    set_enc_key(key)
    for call in mindrecord.open, open_intact, verify, mindrecord.append:
        for location in sealed, sealed.parent:
            with pytest.raises(DataError, match=message) as caught:
                call(location)
            assert not isinstance(caught.value, DamageError)
    assert snapshot(sealed.parent) == before


def test_damage_is_not_taken_for_a_wrong_key(tmp_path):
    set_enc_key(KEY)
    path = write(tmp_path / "d", make_rows(5, size=500_000))
    overwrite(path, 2**21 + 500, b"??")
    with pytest.raises(DamageError, match="block at byte 2,097,256 is damaged"):
        mindrecord.open(path)
    assert verify(path)["d"].lost_shards == 1
    os.truncate(path, 2**20)
    with pytest.raises(DamageError, match="cut short"):
        mindrecord.open(path)


def test_the_other_shards_of_a_damaged_one_are_saved(sealed, run, tmp_path):
    overwrite(sealed, 100, b"??")
    assert "4 rows saved" in run("repair", sealed, "--to", tmp_path / "saved").stdout
    check_sealed(tmp_path / "saved")
    assert plain(mindrecord.open(tmp_path / "saved")) == plain(ROWS[4:])


def test_a_pickle_holds_neither_key_nor_rows(sealed):
    data = mindrecord.open(sealed)
    stored = pickle.dumps(data)
    assert KEY.encode() not in stored and b"row 1" not in stored
    assert plain(pickle.loads(stored)) == plain(ROWS)
    set_enc_key(None)
    assert plain(data) == plain(ROWS)
    with pytest.raises(DataError, match="is encrypted"):
        pickle.loads(stored)


def test_a_checkpoint_holds_no_key(sealed):
    epoch = mindrecord.dataset.MindDataset(sealed, shuffle=False).create_dict_iterator(1)
    assert next(epoch)["label"] == 0
    assert KEY.encode() not in pickle.dumps(epoch.state_dict())


def test_a_spawned_worker_gets_the_key(sealed):
    # The worker checks every row as it turns the reader into a list.
    worker = multiprocessing.get_context("spawn").Process(
        target=list, args=[mindrecord.open(sealed)]
    )
    worker.start()
    worker.join()
    assert worker.exitcode == 0


def test_every_change_leaves_it_encrypted(sealed, run):
    folder = sealed.parent
    with mindrecord.append(sealed) as out:
        out.write(ROWS[0])
        assert (folder / ".mindrecord-work" / "d.staged").stat().st_mode & 0o077 == 0
        set_enc_key(None)
    set_enc_key(KEY)
    os.unlink(folder / "d1.db")
    for command in ["repair"], ["rename", "e"], ["reshard", "--shards", 3]:
        run(command[0], folder, *command[1:])
        check_sealed(folder)
        run("verify", folder)
        assert plain(mindrecord.open(folder)) == plain([*ROWS, ROWS[0]])


def test_what_is_derived_is_encrypted_too(sealed, tmp_path):
    data = mindrecord.open(sealed)
    mindrecord.convert(data, sealed, append=True)
    mindrecord.filter(sealed, tmp_path / "derived", columns=["name"])
    mindrecord.audit(sealed, content=["name"], clean=tmp_path / "derived" / "clean.mindrecord")
    assert plain(mindrecord.open(tmp_path / "derived", "clean")) == plain(ROWS)
    for folder in sealed.parent, tmp_path / "derived":
        check_sealed(folder)
    set_enc_key(None)
    with pytest.raises(mindrecord.DataError, match="is encrypted"):
        mindrecord.split(data, tmp_path / "parts", {"a": 1})


def test_a_plain_dataset_reads_under_a_key_but_is_not_changed(tmp_path, run):
    path = write(tmp_path / "plain" / "d", ROWS)
    set_enc_key(KEY)
    assert plain(mindrecord.open(path)) == plain(ROWS)
    with pytest.raises(DataError, match="not encrypted, but a key is set"):
        mindrecord.append(path)
    run("merge", path, tmp_path / "sealed" / "d")
    check_sealed(tmp_path / "sealed")


def test_the_key_in_the_environment_never_lets_plain_text_out(sealed, monkeypatch, tmp_path):
    set_enc_key(None)
    monkeypatch.setenv("MINDRECORD_KEY", KEY)
    assert plain(mindrecord.open(sealed)) == plain(ROWS)
    for change in mindrecord.append, lambda path: merge([path], tmp_path / "copy"):
        with pytest.raises(DataError, match="call set_enc_key"):
            change(sealed)


def test_a_cipher_of_ones_own(tmp_path):
    set_enc_key(KEY)
    set_enc_mode(flip)
    path = write_shards(tmp_path / "d", ROWS, 1)
    check_sealed(tmp_path)
    with pytest.raises(DataError, match="set_dec_mode"):
        mindrecord.open(path)
    set_dec_mode(unflip)
    assert plain(mindrecord.open(path)) == plain(ROWS)


def test_wrong_settings_are_value_errors():
    for function, value in (
        (set_enc_key, "short"),
        (set_enc_key, b"k" * 16),
        (set_enc_mode, "AES-CBC"),
        (set_enc_mode, None),
        (set_dec_mode, 3),
    ):
        with pytest.raises(ValueError):
            function(value)


@pytest.mark.parametrize("text", [KEY, KEY + " \n\n", "\ufeff" + KEY + "\r\n"])
def test_commands_take_the_key_from_a_file(sealed, run, tmp_path, text):
    set_enc_key(None)
    (file := tmp_path / "key").write_bytes(text.encode())
    assert run("count", sealed, "--key-file", file).stdout == "8\n"
    assert "--key-file" in run("count", sealed, status=1).stderr


def test_commands_take_the_key_from_the_environment(run, tmp_path, monkeypatch):
    path = write(tmp_path / "plain" / "d", ROWS)
    monkeypatch.setenv("MINDRECORD_KEY", KEY)
    run("merge", path, tmp_path / "sealed" / "d")
    check_sealed(tmp_path / "sealed")
    assert json.loads(run("verify", tmp_path / "sealed", "--json").stdout)["sound"]
    monkeypatch.setenv("MINDRECORD_KEY", "secret")
    assert "secret" not in run("verify", path, status=2).output
