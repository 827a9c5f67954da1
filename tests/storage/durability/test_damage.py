"""Reading, verifying and repairing files that something has happened to."""

import json
import os
import pickle
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

import mindrecord
from mindrecord import DamageError, DataError, MindRecordWarning
from mindrecord.format.batch import to_rows
from mindrecord.format.decoding import Form
from mindrecord.format.header import PREFIX
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.salvage import open_intact
from mindrecord.storage.shards.shard import Shard
from tests.helpers import make_rows, plain, snapshot, write, write_shards
from tests.storage.durability.operations import strip_extras
from tests.storage.shards.test_corpus import CASES, load

ROWS = make_rows(60, size=3000)  # Three shards of two groups.


@pytest.fixture
def folder(tmp_path):
    return write_shards(tmp_path / "set" / "d", ROWS, 3).parent


@pytest.fixture(params=["ours", "theirs"])
def either(request, folder):
    for number in range(3 if request.param == "theirs" else 0):
        strip_extras(folder / f"d{number}")
    return folder


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def place(path, row, kind="blob"):
    return int(Shard(path).table[f"{kind}_offset"][row])


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(statement)


def read_with_one_warning(location, match):
    with pytest.warns(MindRecordWarning, match=match) as caught:
        rows = plain(mindrecord.open(location))
    assert len(caught) == 1
    return rows


def intact(location, match):
    with pytest.warns(MindRecordWarning, match=match):
        shards, rows = open_intact(location)
    shards = pickle.loads(pickle.dumps(shards))
    return plain(to_rows(shards.take(rows, form=Form.WIDE), len(rows)))


def without(*numbers):
    return plain([row for row in ROWS if row["label"] not in numbers])


def problems(run, path):
    (report,) = json.loads(run("verify", path, "--json", status=1).stdout)["splits"].values()
    return [(problem["file"], problem["rows"]) for problem in report["problems"]]


def check_mended(run, folder):
    run("repair", folder)
    assert "60 rows in 3 shards, all intact" in run("verify", folder).stdout
    assert plain(mindrecord.open(folder)) == plain(ROWS)


def _other_index(path):
    other = write_shards(path.parent.parent / "other" / "d", ROWS[:9], 3, overwrite=True)
    shutil.copy(other.with_name(path.name), path)


INDEX_ACCIDENTS = {
    "missing": (os.unlink, "is missing"),
    "empty": (lambda path: os.truncate(path, 0), "is damaged"),
    "cut": (lambda path: os.truncate(path, 5000), "is damaged"),
    "not SQLite": (lambda path: path.write_text("<html>" * 100), "is damaged"),
    "a pipe": (lambda path: (os.unlink(path), os.mkfifo(path)), "is damaged"),
    "stale": (_other_index, "is stale"),
}


@pytest.mark.parametrize(("accident", "notice"), INDEX_ACCIDENTS.values(), ids=INDEX_ACCIDENTS)
def test_a_bad_index_costs_one_warning(either, accident, notice, run):
    accident(either / "d1.db")
    accident(either / "d2.db")
    assert read_with_one_warning(either / "d0", f"d1.db {notice}") == plain(ROWS)
    assert problems(run, either / "d0") == [("d1.db", []), ("d2.db", [])]
    check_mended(run, either)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE INDEXES SET label_0 = 7 WHERE ROW_ID = 3",
        "UPDATE INDEXES SET PAGE_ID_RAW = 1 WHERE ROW_ID = 3",
        "DELETE FROM INDEXES WHERE ROW_ID = 3",
        "UPDATE SHARD_NAME SET NAME = 'other'",
        "ALTER TABLE INDEXES RENAME COLUMN name_0 TO other_0",
    ],
)
@pytest.mark.filterwarnings("ignore:.*stale or damaged")
def test_verify_sees_one_wrong_cell_in_an_index(either, statement, run):
    sql(either / "d1.db", statement)
    assert plain(mindrecord.open(either)) == plain(ROWS)
    assert problems(run, either) == [("d1.db", [])]
    check_mended(run, either)


def test_an_endless_view_in_the_index_does_not_hang(folder):
    strip_extras(path := write_shards(folder / "e", ROWS, 1))
    sql(
        f"{path}.db",
        "DROP TABLE INDEXES; CREATE VIEW INDEXES AS WITH RECURSIVE n(ROW_ID) AS "
        "(SELECT 0 UNION ALL SELECT ROW_ID + 1 FROM n) SELECT * FROM n",
    )
    assert read_with_one_warning(path, "is damaged") == plain(ROWS)


@pytest.mark.parametrize("pattern", ["train{}", "d{}.old", "part-{}-of-3", "2024_d{}"])
def test_a_set_renamed_by_hand_reads(either, pattern, run):
    for number in range(3):
        for end in "", ".db":
            os.rename(either / f"d{number}{end}", either / f"{pattern.format(number)}{end}")
    for location in either, either / pattern.format(2):
        assert read_with_one_warning(location, "was renamed from d0") == plain(ROWS)
    check_mended(run, either)


def test_names_that_lead_nowhere_work_as_a_list(folder, run):
    paths = [(folder / f"d{n}").rename(folder / name) for n, name in enumerate("xyz")]
    with pytest.raises(DataError, match="Give the files as a list"):
        mindrecord.open(paths[0])
    assert read_with_one_warning(paths, "was renamed") == plain(ROWS)
    run("merge", "--just-these", *paths, folder / "joined")
    assert plain(mindrecord.open(folder / "joined")) == plain(ROWS)


def test_a_copy_never_reads_the_original(either):
    shutil.copy(either / "d0", either / "copy0")
    with pytest.raises(DataError, match="copy1 is missing"):
        mindrecord.open(either / "copy0")
    for number in 1, 2:
        shutil.copy(either / f"d{number}", either / f"copy{number}")
    elsewhere = shutil.copytree(either, either.with_name("elsewhere"))
    write_shards(either / "d", make_rows(60, start=100), 3, overwrite=True)
    assert read_with_one_warning(either / "copy1", "was renamed") == plain(ROWS)
    assert plain(mindrecord.open(elsewhere / "d0")) == plain(ROWS)


def test_a_failed_checksum_names_the_file_and_row(folder, run, each_kernel, tmp_path):
    for row, kind in (3, "blob"), (4, "blob"), (17, "raw"):
        overwrite(folder / "d1", place(folder / "d1", row, kind) + 16, b"\xff")
    data = mindrecord.open(folder)
    with pytest.raises(DamageError, match="d1, row 3: the checksum does not match"):
        data[23]
    assert plain(data[22]) == plain(ROWS[22])
    assert "d1, rows 3-4, 17: the checksum" in run("verify", folder, status=1).stdout
    assert intact(folder, "3 of 60 rows") == without(23, 24, 37)

    before = snapshot(folder)
    assert "--to" in run("repair", folder, status=1).stderr
    assert "57 rows saved" in run("repair", folder, "--to", tmp_path / "saved").stdout
    assert snapshot(folder) == before
    assert plain(mindrecord.open(tmp_path / "saved" / "d")) == without(23, 24, 37)
    run("repair", folder, "--to", tmp_path / "saved", status=1)
    run("repair", folder, "--to", tmp_path / "saved", "--overwrite")
    run("repair", folder, "--to", folder, "--overwrite", status=2)


def test_the_readers_can_skip_damaged_rows(folder):
    overwrite(folder / "d1", place(folder / "d1", 3) + 16, b"\xff")
    with pytest.warns(MindRecordWarning, match="1 of 60 rows"):
        data = mindrecord.open(folder, on_error="skip")
        epoch = mindrecord.dataset.MindDataset(folder, ["label"], shuffle=False, on_error="skip")
    assert plain(data) == without(23)
    assert [int(label) for (label,) in epoch] == [n for n in range(60) if n != 23]


def test_a_cut_file_names_the_first_row_that_is_gone(either, run):
    os.truncate(either / "d1", place(either / "d1", 15) + 100)
    with pytest.raises(DamageError, match="d1, row 15: the file is cut short"):
        mindrecord.open(either)
    assert problems(run, either) == [("d1", list(range(15, 20)))]
    assert intact(either, "5 of 60 rows") == without(*range(35, 40))


@pytest.mark.parametrize(
    "accident",
    [
        lambda path, table: os.truncate(path, table - 1),
        lambda path, table: os.truncate(path, table + 50),
        lambda path, table: overwrite(path, table + 30, bytes(200)),
    ],
)
def test_a_lost_row_table_is_rebuilt_and_proven_right(folder, accident, run):
    before = snapshot(folder)
    accident(folder / "d1", Shard(folder / "d1").header.extras.table_offset)
    with pytest.raises(DamageError, match="d1"):
        list(mindrecord.open(folder))
    assert len(open_intact(folder)[1]) == 60
    check_mended(run, folder)
    assert snapshot(folder) == before


def test_a_rebuilt_row_table_never_blesses_a_damaged_row(folder):
    path = folder / "d1"
    overwrite(path, place(path, 3) + 100, b"??")
    os.truncate(path, path.stat().st_size - 1 - 36)
    assert intact(folder, "3 of 60") == without(23, 38, 39)


def test_a_broken_length_in_their_file_costs_one_row_with_the_index(tmp_path):
    strip_extras(path := write_shards(tmp_path / "d", ROWS, 1))
    overwrite(path, place(path, 5, "raw"), b"\xff\xff")
    with pytest.raises(DamageError, match="d, row 5"):
        list(mindrecord.open(path))
    assert intact(path, "1 of 60") == without(5)
    os.unlink(f"{path}.db")
    assert intact(path, "6 of 60") == without(*range(4, 10))


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize(
    ("accident", "message"),
    [
        (os.unlink, "is missing"),
        (lambda path: overwrite(path, 0, bytes(512)), "is not a MindRecord file, or is damaged"),
        (lambda path: overwrite(path, 23, b"2"), "does not match its digest"),
        (
            lambda path: shutil.copy(
                write_shards(path.parent.with_name("b") / "d", ROWS[::-1], 3).with_name(path.name),
                path,
            ),
            "come from different runs",
        ),
    ],
)
def test_a_lost_shard_is_an_error_and_can_be_skipped(folder, lost, accident, message, run):
    accident(folder / f"d{lost}")
    for location in folder, folder / "d", folder / "d0", folder / "d2":
        with pytest.raises(DamageError, match=f"d{lost}.* {message}"):
            mindrecord.open(location)
        assert intact(location, message) == without(*range(20 * lost, 20 * lost + 20))
        assert problems(run, location) == [(f"d{lost}", [])]
    with pytest.raises(DataError):
        mindrecord.open([folder / f"d{number}" for number in range(3)])


def test_a_damaged_split_leaves_the_others_readable(tmp_path, run):
    write(tmp_path / "train.mindrecord", ROWS)
    write(tmp_path / "val.mindrecord", ROWS).write_bytes(b"")
    assert len(mindrecord.open(tmp_path, "train")) == 60
    run("verify", tmp_path, "--split", "train")
    assert "val: 0 rows in 1 shard, 1 lost shard" in run("verify", tmp_path, status=1).stdout
    with pytest.raises(DamageError, match=r"val\.mindrecord"):
        open_intact(tmp_path, "val")


def test_a_gap_in_unlinked_files_is_an_error(tmp_path):
    for number in 0, 2:
        write(tmp_path / f"d.mindrecord{number}", ROWS)
    with pytest.raises(DamageError, match=r"d\.mindrecord1 is missing"):
        mindrecord.open(tmp_path)


def test_a_wrong_path_is_not_damage(tmp_path, run):
    for command in "verify", "repair":
        assert "No such file" in run(command, tmp_path / "no" / "d", status=1).stderr
    assert not os.listdir(tmp_path)


def _desc(**metadata):
    return lambda header: header["schema"][0].update(desc=json.dumps({"mindrecord": 1, **metadata}))


def _page(number, **changes):
    return lambda header: header["page"][number].update(changes)


def _top(**changes):
    return lambda header: header.update(changes)


def _endless(header):
    header.update(page_size=2**32 - 1)
    header["page"][0].update(page_size=2**32 - 1)
    header["page"][1].update(page_size=2**32 - 1, end_row_id=2**29 - 1)


HOSTILE = {
    "address above": _top(shard_addresses=["d", "../outside"]),
    "address absolute": _top(shard_addresses=["d", "/outside"]),
    "address with NUL": _top(shard_addresses=["d", "e\0"]),
    "address too long": _top(shard_addresses=["d", "e" * 5000]),
    "address twice": _top(shard_addresses=["d", "d"]),
    "no address": _top(shard_addresses=[]),
    "shard id": _top(shard_id=2**40),
    "header size": _top(header_size=2**62),
    "page size": _top(page_size=2**62),
    "page size zero": _top(page_size=0),
    "index field": _top(index_fields=[{"index_field": "label) --"}]),
    "rows": _page(1, end_row_id=2**40),
    "rows negative": _page(1, end_row_id=-1),
    "rows beyond the file": _endless,
    "page id": _page(1, page_id=2**50),
    "group offset": _page(0, row_group_ids=[{"id": 0, "offset": 2**40}]),
    "shape": lambda header: header["schema"][0]["schema"]["ids"].update(shape=[2**40, 2**40]),
    "pixels empty": _desc(pixels={"data": [0, -1]}),
    "pixels huge": _desc(pixels={"data": [2**62, 4]}),
    "pixels of a number": _desc(pixels={"label": [2]}),
    "classes of no field": _desc(classes={"other": ["a"]}),
}


@pytest.mark.parametrize("change", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_header_is_refused_when_opening(change, tmp_path, run):
    write_shards(tmp_path / "outside", make_rows(3), 1)
    strip_extras(path := write_shards(tmp_path / "in" / "d", make_rows(3), 1))
    stored = path.read_bytes()
    change(header := json.loads(stored[PREFIX:][: int.from_bytes(stored[:PREFIX], "little")]))
    text = json.dumps(header).encode()
    overwrite(path, 0, len(text).to_bytes(PREFIX, "little") + text)
    with pytest.raises(DataError):
        mindrecord.open(path)
    run("verify", path, status=1)


@pytest.mark.parametrize(
    "start", [b"\xff" * 8, (2**26).to_bytes(8, "little"), b"\0\x30" + bytes(6) + b"[" * 12288]
)
def test_a_hostile_header_length_or_depth_is_refused(folder, start):
    overwrite(folder / "d0", 0, start)
    with pytest.raises(DamageError, match="not a MindRecord file"):
        mindrecord.open(folder / "d0")


def test_a_header_cannot_send_us_after_countless_shards(folder):
    header = replace(Shard(folder / "d0").header, addresses=tuple(map(str, range(10_001))))
    (folder / "0").write_bytes(header.encode())
    with pytest.raises(DamageError, match="more than 10,000 shards"):
        mindrecord.open(folder / "0")


@pytest.mark.parametrize("field", ["entry", "first field", "item count"])
def test_a_hostile_length_in_a_record_allocates_nothing(tmp_path, field, each_kernel):
    strip_extras(path := write_shards(tmp_path / "d", make_rows(3), 1))
    offsets = {"entry": 0, "first field": 8, "item count": 8 + 8 + 21 + 8}
    overwrite(path, place(path, 1) + offsets[field], b"\x7f\xff\xff\xff")
    with pytest.raises(DamageError, match=r"d, row 1: .* length"):
        list(mindrecord.open(path))


@pytest.mark.parametrize("case", CASES)
def test_repair_adds_checksums_to_their_files_and_changes_no_record(corpus, case, tmp_path, run):
    original = corpus / "mindrecord" / case
    assert "no checksums" in run("verify", original).stdout
    (copy := shutil.copytree(original, tmp_path / case)).chmod(0o755)
    run("repair", copy)
    assert "all intact" in run("verify", copy).stdout
    assert snapshot(copy).keys() == snapshot(original).keys()
    old, new = open_shards(load(original)[1]), open_shards(load(copy)[1])
    assert [new.records(rows) for rows in old.runs()] == [old.records(rows) for rows in old.runs()]
    assert [s.header.addresses for s in new.shards] == [s.header.addresses for s in old.shards]

    mended = snapshot(copy)
    assert "nothing to mend" in run("repair", copy).stdout
    assert snapshot(copy) == mended
