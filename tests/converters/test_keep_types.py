"""``convert`` with ``keep_types`` or a schema of such types, and exports for Hugging Face."""

import datetime
import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
from mindrecord.errors import RowError
from mindrecord.sources.opening import open_raw
from mindrecord.storage.opening import open_shards
from tests.helpers import FIXTURES, write
from tests.sources.contract import check_source
from tests.typed import exact

pytestmark = pytest.mark.filterwarnings("ignore:Some rows have empty arrays")

IMAGE = min((FIXTURES / "shapes").rglob("*.jpg")).read_bytes()
FILE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
#: For each column: its values, its field, and what the second row reads as.
COLUMNS = {
    "ok": (pa.array([None, True]), "nullable bool", True),
    "small": (pa.array([1, -2], pa.int8()), "int8", -2),
    "huge": (pa.array([0, 2**64 - 1], pa.uint64()), "uint64", 2**64 - 1),
    "half": (pa.array(np.float16([1, 0.5]), mask=np.array([0, 1], bool)), "nullable float16", None),
    "day": (pa.array([None, datetime.date(1970, 1, 3)]), "nullable int32", 2),
    "kind": (pa.array(["a", None]).dictionary_encode(), "nullable string", None),
    "ids": (pa.array([None, [7]], pa.list_(pa.uint16())), "nullable uint16[-1]", np.uint16([7])),
    "mask": (
        pa.array([[[1, 2]], [[3], [4]]], pa.list_(pa.list_(pa.uint8()))),
        "uint8[-1, -1]",
        np.uint8([[3], [4]]),
    ),
    "ragged": (pa.array([[[1]], [[2], [3, 4]]]), "json", [[2], [3, 4]]),
    "tags": (pa.array([None, ["a", "b"]]), "nullable json", ["a", "b"]),
    "meta": (
        pa.array([None, {"n": 1, "in": {"x": 0.5}}]),
        "nullable json",
        {"n": 1, "in": {"x": 0.5}},
    ),
    "odd": (pa.array([[None], [np.inf]]), "string", "[Infinity]"),
    "image": (pa.array([None, {"bytes": b"x", "path": None}], FILE), "nullable bytes", b"x"),
}


def converted(source, **options):
    mindrecord.convert(source, source.parent / "out", overwrite=True, **options)
    return mindrecord.open(source.parent / "out")


def test_a_table_keeps_its_types_and_is_restored(tmp_path):
    table = pa.table({name: column for name, (column, *_) in COLUMNS.items()})
    pq.write_table(table, tmp_path / "t.parquet")
    data = converted(tmp_path / "t.parquet", keep_types=True)
    fields = open_shards(tmp_path / "out").blueprint.schema.fields
    assert {name: str(field) for name, field in fields.items()} == {
        **{name: field for name, (_, field, _) in COLUMNS.items()},
        "image_path": "nullable string",
    }
    second = {name: value for name, (*_, value) in COLUMNS.items()}
    assert exact(data[1]) == exact(second | {"image_path": None})
    assert pa.table(data).equals(pq.read_table(tmp_path / "t.parquet"))
    with open_raw(tmp_path / "t.parquet", None, {"keep_types": True}) as raw:
        assert exact(check_source(raw.splits["data"])) == exact(list(data))
    shuffled = converted(tmp_path / "t.parquet", keep_types=True, shuffle=1)
    assert exact(shuffled.where(small=-2)[0]) == exact(data[1])


def test_a_struct_keeps_a_flag_if_no_member_tells_where_it_is_null(tmp_path):
    files = [None, {"bytes": None, "path": None}, {"bytes": b"x", "path": "x"}]
    pq.write_table(pa.table({"file": pa.array(files, FILE)}), tmp_path / "t.parquet")
    data = converted(tmp_path / "t.parquet", keep_types=True)
    assert data[1] == {"file": None, "file_path": None, "file_missing": 0}
    assert pa.table(data)["file"].to_pylist() == files


def test_json_lines_come_back_as_they_are_written(tmp_path, run):
    rows = [
        {"ok": True, "n": None, "meta": {"a": 1}, "turns": [{"x": 1}], "mixed": 1},
        {"ok": False, "n": 2, "meta": {"a": 0.5, "b": [None]}, "turns": [{"y": ""}], "mixed": "1"},
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run("convert", tmp_path / "t.jsonl", tmp_path / "out", "--keep-types")
    assert exact(list(mindrecord.open(tmp_path / "out"))) == exact(rows)
    run("export", tmp_path / "out", tmp_path / "back.jsonl")
    back = (tmp_path / "back.jsonl").read_text().splitlines()
    assert exact(list(map(json.loads, back))) == exact(rows)


def test_csv(tmp_path):
    (tmp_path / "t.csv").write_text("ok,n,text\ntrue,,a\nfalse,2,b\n")
    assert exact(list(converted(tmp_path / "t.csv", keep_types=True))) == exact(
        [{"ok": True, "n": None, "text": "a"}, {"ok": False, "n": 2, "text": "b"}]
    )
    assert converted(tmp_path / "t.csv")[0] == {"ok": 1, "n": 0, "n_missing": 1, "text": "a"}


def test_the_flags_of_any_format_become_nullable_fields(tmp_path):
    with tarfile.open(tmp_path / "t.tar", "w") as tar:
        for name, content in ("a.txt", b"one"), ("a.cls", b"3"), ("b.txt", b"two"):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    with open_raw(tmp_path / "t.tar", "webdataset", {"keep_types": True}) as raw:
        assert check_source(raw.splits["data"]) == [
            {"key": "a", "txt": "one", "cls": 3},
            {"key": "b", "txt": "two", "cls": None},
        ]


def test_a_table_that_describes_images(tmp_path):
    rows = [
        {"file_name": "a.jpg", "ok": True, "meta": {"a": 1}, "ids": None},
        {"file_name": "b.jpg", "ok": None, "meta": {"b": 2}, "ids": [3]},
    ]
    (folder := tmp_path / "images").mkdir()
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for row in rows:
        (folder / row["file_name"]).write_bytes(IMAGE)
    rows[1]["ids"] = np.int64([3])
    expected = exact([row | {"image": IMAGE} for row in rows])
    assert exact(list(converted(folder, keep_types=True))) == expected
    with open_raw(folder, None, {"keep_types": True}) as raw:
        assert exact(check_source(raw.splits["data"])) == expected


def test_a_source_without_such_types_is_stored_as_ever(tmp_path):
    for name, keep_types in ("a", True), ("b", False):
        mindrecord.convert(FIXTURES / "shapes", tmp_path / name, keep_types=keep_types)
    for file in (tmp_path / "a").glob("*.mindrecord"):
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()


def test_a_schema_may_name_the_types(tmp_path):
    (tmp_path / "t.csv").write_text('ok,n,x,meta\ntrue,,0.5,"[1]"\nfalse,255,2,{}\n')
    schema = {
        "ok": {"type": "bool"},
        "n": {"type": "uint8", "nullable": True},
        "x": {"type": "bfloat16"},
        "meta": {"type": "json"},
    }
    rows = [
        {"ok": True, "n": None, "x": 0.5, "meta": [1]},
        {"ok": False, "n": 255, "x": 2.0, "meta": {}},
    ]
    for keep_types in False, True:
        data = converted(tmp_path / "t.csv", schema=schema, keep_types=keep_types)
        assert (data.schema, exact(list(data))) == (schema, exact(rows))
    with pytest.raises(RowError, match=r"row 1: 'n' holds 255, which nullable int8 cannot"):
        converted(tmp_path / "t.csv", schema={"n": {"type": "int8", "nullable": True}})
    with pytest.raises(RowError, match=r"row 0: 'n' is missing, and uint8 is not nullable"):
        converted(tmp_path / "t.csv", schema={"n": {"type": "uint8"}}, keep_types=True)


@pytest.mark.parametrize("keep_types", [False, True])
def test_parquet_marks_images_and_labels_and_converts_back(tmp_path, keep_types):
    schema = {
        "image": {"type": "bytes"},
        "other": {"type": "bytes"},
        "label": {"type": "int32"},
        "labels": {"type": "int32", "shape": [-1]},
    }
    rows = [{"image": IMAGE, "other": b"x", "label": 2, "labels": np.int32([0, 1])}]
    classes = {"label": ["crane", "cat", "crane"], "labels": ["a", "b"]}
    mindrecord.export(write(tmp_path / "d", rows, schema, classes=classes), tmp_path / "d.parquet")
    table = pq.read_table(tmp_path / "d.parquet")
    assert table["image"].to_pylist() == [{"bytes": IMAGE, "path": None}]
    assert table.schema.types[1:] == [pa.binary(), pa.int64(), pa.list_(pa.int64())]
    assert json.loads(table.schema.metadata[b"huggingface"])["info"]["features"] == {
        "image": {"_type": "Image"},
        "label": {"_type": "ClassLabel", "names": ["crane (0)", "cat", "crane (2)"]},
        "labels": {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": ["a", "b"]}},
    }
    back = converted(tmp_path / "d.parquet", keep_types=keep_types)
    assert (back.schema, exact(list(back))) == (schema, exact(rows))
    assert open_shards(tmp_path / "out").blueprint.metadata.classes == classes
    mindrecord.export(tmp_path / "out", tmp_path / "again.parquet")
    assert pq.read_table(tmp_path / "again.parquet").equals(table)
