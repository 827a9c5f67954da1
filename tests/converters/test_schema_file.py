import json

import numpy as np
import pytest

import mindrecord
from mindrecord.converters.casting import with_schema
from mindrecord.converters.schema_file import load_schema
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.format.batch import objects
from mindrecord.format.schema import Schema
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.opening import open_shards
from tests.converters.samples import Numbers, column, image_folder
from tests.helpers import plain, snapshot
from tests.sources.contract import rows_of


def test_a_printed_schema_changes_nothing(tmp_path, run):
    raw, file = image_folder(tmp_path / "raw"), tmp_path / "schema.json"
    file.write_text(run("schema", raw).stdout, "utf-8-sig")
    run("convert", raw, tmp_path / "plain")
    run("convert", raw, tmp_path / "same", "--schema", file)
    assert snapshot(tmp_path / "plain") == snapshot(tmp_path / "same")
    assert run("schema", tmp_path / "plain").stdout == run("schema", raw).stdout


def test_an_edited_schema_chooses_columns_types_and_index(tmp_path, run):
    raw, file, out = image_folder(tmp_path / "raw"), tmp_path / "schema.json", tmp_path / "out"
    document = json.loads(run("schema", raw).stdout)
    assert document["version"] == 1 and document["index"] == ["label", "file_name"]
    del document["fields"]["file_name"]
    document["fields"]["label"]["type"] = "int64"
    file.write_text(json.dumps(document))
    assert "no field 'file_name'" in run("convert", raw, out, "--schema", file).stderr
    data = mindrecord.open(out)
    assert (data.schema, data.classes) == (document["fields"], ["ant", "bee"])
    assert plain(data.take([0, 11])["label"]) == plain(np.array([0, 1], np.int64))
    assert open_shards(out).blueprint.index_fields == ("label",)
    mindrecord.convert(raw, out, schema={**document, "index": []}, overwrite=True)
    assert open_shards(out).blueprint.index_fields == ()


def field(text):
    kind, _, shape = text.partition(" ")
    return {"type": kind, "shape": json.loads(shape)} if shape else {"type": kind}


def cast(value, old, new):
    cells = objects([value]) if "-1" in old or old in ("string", "bytes") else np.array([value])
    source = Mapped(Numbers(1), Schema({"x": field(old)}), lambda _: {"x": cells})
    return rows_of(with_schema(source, load_schema({"x": field(new)}), "data"))[0]["x"]


@pytest.mark.parametrize(
    ("value", "old", "new", "expected"),
    [
        (2**31 - 1, "int64", "int32", 2**31 - 1),
        (3.0, "float64", "int32", 3),
        (0.25, "float64", "float32", 0.25),
        (2**53, "int64", "float64", 2.0**53),
        (7, "int32", "string", "7"),
        (0.1, "float64", "string", "0.1"),
        ("-12", "string", "int64", -12),
        ("1.50", "string", "float64", 1.5),
        ("é", "string", "bytes", "é".encode()),
        ("é".encode(), "bytes", "string", "é"),
        (7, "int64", "int32 [-1]", np.array([7], np.int32)),
        (np.array([7]), "int64 [-1]", "int32", 7),
        (np.arange(4), "int64 [-1]", "float32 [2,2]", np.float32([[0, 1], [2, 3]])),
        (np.arange(0), "int64 [-1]", "int64 [-1,4]", np.zeros((0, 4), np.int64)),
    ],
)
def test_casts_that_lose_nothing(value, old, new, expected):
    assert plain(cast(value, old, new)) == plain(expected)


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [
        (2**31, "int64", "int32"),
        (2**53 + 1, "int64", "float64"),
        (0.1, "float64", "float32"),
        (1.5, "float64", "int64"),
        (np.nan, "float64", "int64"),
        ("007", "string", "int32"),
        ("1_0", "string", "int32"),
        ("9" * 30, "string", "int64"),
        ("0.12345678901234567890", "string", "float64"),
        ("", "string", "float64"),
        (b"\xff", "bytes", "string"),
        (np.arange(3), "int64 [-1]", "int64 [2]"),
        (np.arange(2), "int64 [-1]", "int64"),
    ],
)
def test_casts_that_would_lose_something(value, old, new):
    with pytest.raises(DataError, match=r"row 0: 'x' holds .* cannot hold exactly"):
        cast(value, old, new)


@pytest.mark.parametrize(("old", "new"), [("bytes", "int32"), ("int64 [-1]", "string")])
def test_casts_that_make_no_sense(old, new):
    with pytest.raises(UsageError, match="cannot become"):
        cast(None, old, new)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 2, "columns": []}', "version 2"),
        ('{"version": 1, "fields": {"label": {"type": "int4"}}}', "the types are"),
        ('{"version": 1, "fields": {"lable": {"type": "int32"}}}', "'lable', but the columns"),
        ('{"version": 1, "fields": {"label": {"type": "int32"}}, "index": "x"}', "a list"),
        ('{"version": 1, "fields": {"image": {"type": "bytes"}}, "index": ["image"]}', "index"),
        ('{"version": 1, "fields": {"label": {"type": "int32"}}, "indx": []}', "'indx'"),
        ('{"label": {"type": "int32"}, "label": {"type": "int64"}}', "twice"),
        ('{"version": 1,\n"fields": }', "line 2"),
        ("[]", "mindrecord schema"),
        ("[" * 10**5, "cannot be used"),
    ],
    ids=range(10),
)
def test_a_wrong_schema_file_is_explained(tmp_path, run, text, cause):
    (file := tmp_path / "schema.json").write_text(text)
    raw = image_folder(tmp_path / "raw", 2)
    assert cause in run("convert", raw, tmp_path / "out", "--schema", file, status=2).stderr


def test_a_table_takes_new_types_and_says_when_missing_values_lose_their_mark(tmp_path):
    (table := tmp_path / "table.csv").write_text("zip,age\n10500,3\n20100,\n")
    schema = {"zip": {"type": "string"}, "age": {"type": "int32"}}
    with pytest.warns(MindRecordWarning, match="age_missing"):
        mindrecord.convert(table, tmp_path / "out", schema=schema)
    assert column(tmp_path / "out", "zip") == ["10500", "20100"]
