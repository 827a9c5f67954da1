"""Any value of any declared type comes back as it was written, whichever way it goes."""

import json
import tarfile
import warnings

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings

import mindrecord
import mindrecord.dataset as ds
from mindrecord.format.batch import to_rows
from mindrecord.format.schema import NUMERIC_TYPES
from mindrecord.storage.upkeep.reshape import merge
from tests.helpers import write
from tests.typed import FOLDER, ROWS, SCHEMA, datasets, exact, loaded

few = settings(max_examples=20)


def assert_holds(path, schema, rows):
    data = mindrecord.open(path)
    assert data.schema == schema
    assert exact(list(data)) == exact(rows)


@few
@given(datasets())
def test_write_append_and_merge(tmp_path_factory, dataset):
    (schema, rows), folder = dataset, tmp_path_factory.mktemp("typed")
    write(folder / "one", rows, schema)
    batch = mindrecord.open(folder / "one").take(range(len(rows)))
    for name, field in schema.items():
        is_masked = field.get("nullable", False) and field["type"] in NUMERIC_TYPES
        assert np.ma.isMaskedArray(batch[name]) == is_masked
    with mindrecord.append(folder / "one") as out:
        out.write_batch(batch)
    merge([folder / "one", write(folder / "two", rows, schema)], folder / "all")
    assert_holds(folder / "all", schema, rows * 3)


@few
@given(datasets())
def test_the_loader_and_save(tmp_path_factory, dataset):
    (schema, rows), folder = dataset, tmp_path_factory.mktemp("typed")
    data = ds.MindDataset(write(folder / "one", rows, schema), shuffle=False)
    assert exact(loaded(data, schema)) == exact(rows)
    data.save(folder / "two", keep_types=True)
    assert_holds(folder / "two", schema, rows)


@few
@given(datasets())
def test_parquet(tmp_path_factory, dataset):
    (schema, rows), folder = dataset, tmp_path_factory.mktemp("typed")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        mindrecord.export(write(folder / "one", rows, schema), folder / "one.parquet")
        assume(not any("lose their sizes" in str(each.message) for each in heard))
        mindrecord.convert(folder / "one.parquet", folder / "two", keep_types=True)
    assert_holds(folder / "two", schema, rows)


def test_parquet_says_when_an_empty_array_loses_a_size(tmp_path):
    schema = {"x": {"type": "uint8", "shape": [-1, -1]}}
    write(tmp_path / "d", [{"x": np.zeros((0, 5), np.uint8)}], schema)
    with pytest.warns(mindrecord.MindRecordWarning, match="'x' has empty arrays"):
        mindrecord.export(tmp_path / "d", tmp_path / "d.parquet")


def test_the_fixture_opens_whole(each_kernel):
    assert_holds(FOLDER, SCHEMA, ROWS)
    assert exact(to_rows(mindrecord.open(FOLDER).take([0, 1, 2]), 3)) == exact(ROWS)
    assert exact(list(mindrecord.FileReader(FOLDER).get_next())) == exact(ROWS)


@pytest.mark.filterwarnings("ignore:Some rows have empty arrays")
def test_the_fixture_goes_through_parquet_and_save(tmp_path):
    mindrecord.export(FOLDER, tmp_path / "d.parquet")
    mindrecord.convert(tmp_path / "d.parquet", tmp_path / "back", keep_types=True)
    ds.MindDataset(tmp_path / "back", shuffle=False).save(tmp_path / "saved", keep_types=True)
    assert_holds(tmp_path / "saved", SCHEMA, ROWS)


def test_upkeep_keeps_them_and_no_command_shows_a_hidden_field(tmp_path, run):
    path = write(tmp_path / "d" / "data.mindrecord", ROWS, SCHEMA).parent
    run("reshard", path, "--shards", 2)
    (path / "data.mindrecord0.db").unlink()
    for command in "repair", "verify", "inspect", "head", "stats", "schema":
        for flags in [], ["--json"]:
            output = run(command, path, *flags).output
            assert "__shape" not in output
            assert "__missing" not in output
    assert_holds(path, SCHEMA, ROWS)
    assert json.loads(run("schema", path).output)["fields"] == SCHEMA
    run("view", path, "--output", tmp_path / "page.html")
    assert "nullable float32[-1, 2, -1]" in (tmp_path / "page.html").read_text()


def test_head_and_stats(run):
    shown = run("head", FOLDER, "--columns", "ok,meta,count,vector", "--where", "ok=true").output
    assert " ".join(shown.split()).endswith(
        '0 True {"a":[1,2.5,null],"é":{}} (missing) [0, 1] 2 True [true,100000000000000000000] -7 '
        "[4, 5]"
    )
    fields = json.loads(run("stats", FOLDER, "--json").output)["splits"]["data"]["fields"]
    assert fields["count"]["values"] == {"min": -7, "mean": -3.5, "max": 0}
    assert [fields[name]["missing"] for name in ("count", "grid", "note", "meta")] == [1, 1, 1, 0]
    assert (fields["u64"]["values"]["max"], fields["mask"]["values"]["min"]) == (2**64 - 1, 250)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"ok": False}, [1]),
        ({"u64": [2**63, 0]}, [0, 2]),
        ({"brain": 1.5}, [0]),
        ({"count": 0}, [1]),
        ({"count": -7}, [2]),
        ({"count": [None, -7]}, [0, 2]),
        ({"score": np.nan}, [2]),
        ({"note": ""}, [0]),
        ({"note": None}, [1]),
        ({"ids": 65535}, [1]),
    ],
)
def test_where(conditions, expected):
    found = mindrecord.open(FOLDER).where(**conditions)
    assert exact(list(found)) == exact([ROWS[row] for row in expected])


def test_pages_leave_out_rows_without_a_value():
    pages = mindrecord.MindPage(FOLDER)
    pages.category_field = "count"
    assert [c["name"] for c in json.loads(pages.read_category_info())["categories"]] == ["-7", "0"]
    assert exact(pages.read_at_page_by_name("0", 0, 5)) == exact([ROWS[1]])


def test_a_reader_is_an_arrow_stream():
    table = pa.table(mindrecord.open(FOLDER).where(ok=True))
    assert table.column_names == list(SCHEMA)
    assert [str(table[name].type) for name in ("ok", "u64", "half", "mask")] == [
        "bool", "uint64", "halffloat", "list<item: list<item: uint8>>",
    ]  # fmt: skip
    assert table.select(["u64", "count", "data", "point"]).to_pydict() == {
        "u64": [0, 2**63],
        "count": [None, -7],
        "data": [b"\0", None],
        "point": [None, [0, 0]],
    }


def test_json_lines(tmp_path):
    mindrecord.export(FOLDER, tmp_path / "d.jsonl")
    row = json.loads((tmp_path / "d.jsonl").read_text().splitlines()[1])
    written = {n: v.tolist() if isinstance(v, np.ndarray) else v for n, v in ROWS[1].items()}
    assert exact(row) == exact(written | {"data": "eHk="})


def test_webdataset(tmp_path):
    mindrecord.export(FOLDER, tmp_path / "d.tar")
    with tarfile.open(tmp_path / "d.tar") as tar:
        found = {m.name[2:]: tar.extractfile(m).read() for m in tar if m.name.startswith("1.")}
    present = [name for name, value in ROWS[1].items() if value is not None]
    assert [member.partition(".")[0] for member in found] == present
    assert (found["ok.json"], found["meta.json"]) == (b"false", b'"text"')
    assert found["u64.json"] == b"%d" % (2**64 - 1)
    assert found["mask.npy"].endswith(ROWS[1]["mask"].tobytes())


@pytest.mark.filterwarnings("ignore:Some rows have empty arrays")
def test_tfrecord_has_absent_features_for_missing_values(tmp_path):
    mindrecord.export(FOLDER, tmp_path / "d.tfrecord")
    mindrecord.convert(tmp_path / "d.tfrecord", tmp_path / "back", keep_types=True)
    data = mindrecord.open(tmp_path / "back")
    assert set(data.schema) == {*SCHEMA, "mask__shape", "grid__shape"}
    assert [(row["count"], row["u32"]) for row in data] == [(None, 0), (0, 2**32 - 1), (-7, 4)]
