"""``FileWriter``, ``FileReader`` and ``MindPage``: as in MindSpore, but for its faults."""

import copy
import json

import numpy as np
import pytest

import mindrecord as mr
from mindrecord.storage.opening import open_shards
from tests.helpers import SCHEMA, make_rows, plain, snapshot, write_shards

LABEL = {"label": {"type": "int32"}}


def writer_for(path, shards=1, schema=SCHEMA, **options):
    writer = mr.FileWriter(str(path), shards, **options)
    writer.set_header_size(2**14)
    writer.set_page_size(2**15)
    writer.add_schema(schema)
    return writer


def read(path, **options):
    return list(mr.FileReader(path, **options).get_next())


def labels(rows):
    return [row["label"] for row in rows]


def placement(path):
    return [labels(read([shard.path])) for shard in open_shards(path).shards]


@pytest.mark.parametrize(
    ("shards", "first", "last"), [(1, "n", "n"), (10, "n0", "n9"), (11, "n00", "n10")]
)
def test_file_names(tmp_path, shards, first, last):
    write_shards(tmp_path / "n", make_rows(3), shards)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert (names[0], names[-2], len(names)) == (first, last, 2 * shards)
    assert names[1::2] == [f"{name}.db" for name in names[::2]]
    assert labels(read(tmp_path / last)) == [0, 1, 2]


def test_default_sizes_and_an_empty_commit(tmp_path):
    writer = mr.FileWriter(tmp_path / "d")
    writer.add_schema(SCHEMA, "about it")
    assert writer.commit() is None
    blueprint = open_shards(tmp_path / "d").blueprint
    assert (blueprint.header_size, blueprint.page_size) == (2**24, 2**25)
    assert (read(tmp_path / "d"), mr.open(tmp_path / "d").description) == ([], "about it")


def test_each_call_is_cut_into_runs_the_same_way_every_time(tmp_path):
    for folder in "one", "two":
        writer = writer_for(tmp_path / folder / "d", 3)
        for start, count in (0, 4), (4, 1), (5, 5):
            writer.write_raw_data(make_rows(count, start))
        writer.commit()
    assert placement(tmp_path / "one" / "d0") == [[0, 1, 5, 6], [2, 4, 7], [3, 8, 9]]
    assert snapshot(tmp_path / "one") == snapshot(tmp_path / "two")


def test_parallel_writer_gives_one_dataset(tmp_path):
    writer = writer_for(tmp_path / "d", 2)
    for start in 0, 2, 4:
        writer.write_raw_data(make_rows(2, start), parallel_writer=True)
    writer.commit()
    assert placement(tmp_path / "d0") == [[0, 1, 4, 5], [2, 3]]


def test_append(tmp_path):
    write_shards(tmp_path / "d", make_rows(4), 2)
    writer = mr.FileWriter.open_for_append(tmp_path / "d1")
    writer.write_raw_data(make_rows(2, start=4))
    with pytest.raises(RuntimeError, match="append"):
        writer.set_page_size(2**16)
    writer.commit()
    assert placement(tmp_path / "d0") == [[0, 1, 4], [2, 3, 5]]


def test_an_existing_file_is_refused_at_the_first_write(tmp_path):
    write_shards(tmp_path / "d", make_rows(3), 3)
    writer = writer_for(tmp_path / "d", 3)
    with pytest.raises(RuntimeError, match="already exists"):
        writer.write_raw_data(make_rows(1))
    write_shards(tmp_path / "d", make_rows(2, start=7), 2, overwrite=True)
    assert placement(tmp_path / "d0") == [[7], [8]]
    assert not (tmp_path / "d2").exists()


def test_a_header_grows_with_the_page_list(tmp_path):
    rows = make_rows(150, size=20_000)
    path = write_shards(tmp_path / "d", rows, 1)
    assert open_shards(path).blueprint.header_size > 2**14
    assert plain(read(path)) == plain(rows)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda row: row.pop("name"), "field 'name' is missing"),
        (lambda row: row.update(label=None), "field 'label' expects int32, got None"),
        (lambda row: row.update(label=2**31 + 5), "field 'label' expects int32, got int"),
        (lambda row: row.update(ids=5), r"field 'ids' expects int64\[-1\], got int 5"),
        (lambda row: row.update(data=bytes(2**15)), "it takes .* more than a page of 32,768"),
    ],
)
def test_a_bad_row_raises_and_is_not_dropped(tmp_path, change, cause):
    writer, rows = writer_for(tmp_path / "d", 2), make_rows(3, start=2)
    writer.write_raw_data(make_rows(2))
    change(rows[1])
    given = copy.deepcopy(rows)
    with pytest.raises(RuntimeError, match=rf"row 3 \(item 1 of this call\): {cause}"):
        writer.write_raw_data(rows)
    assert plain(rows) == plain(given)
    writer.write_raw_data(make_rows(2, start=8))
    writer.commit()
    assert placement(tmp_path / "d0") == [[0, 8], [1, 9]]


def test_rows_that_mindspore_drops_are_converted_and_left_unaltered(tmp_path):
    row = {"label": np.int64(1), "name": np.str_("a"), "data": bytearray(b"b"), "ids": [3]}
    rows = [dict(row)]
    path = write_shards(tmp_path / "d", rows, 1)
    assert all(rows[0][name] is value for name, value in row.items())
    assert plain(read(path)) == plain(
        [{"label": 1, "name": "a", "data": b"b", "ids": np.array([3])}]
    )


def test_a_key_outside_the_schema_warns_once(tmp_path):
    writer = writer_for(tmp_path / "d", schema=LABEL)
    with pytest.warns(mr.MindRecordWarning, match="'extra'"):
        writer.write_raw_data([{"label": 1, "extra": 2}])
    writer.write_raw_data([{"label": 3, "extra": 4}])
    writer.commit()
    assert read(tmp_path / "d") == [{"label": 1}, {"label": 3}]


def test_values_that_mindspore_changes_come_back_as_written(tmp_path, each_kernel):
    schema = {
        "x": {"type": "float64"},
        "text": {"type": "string"},
        "data": {"type": "bytes"},
        "none": {"type": "float32", "shape": [-1]},
    }
    rows = [
        {"x": x, "text": "a\0b\0", "data": b"c\0\0", "none": np.empty(0, np.float32)}
        for x in (3.0, 1e-320, 1e19, 1e30, -0.0, np.nan, np.inf)
    ]
    path = write_shards(tmp_path / "d", rows, 1, schema)
    assert "x" in mr.MindPage(path).candidate_fields
    assert plain(read(path)) == plain(rows)


@pytest.mark.parametrize(
    "arguments", [(3,), ("",), ("a*b",), ("d", 0), ("d", 1001), ("d", "2"), ("d", 1, 1)]
)
def test_refused_writers(arguments):
    with pytest.raises(mr.ParamValueError):
        mr.FileWriter(*arguments)


@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("add_schema", [LABEL], mr.MRMAddSchemaError),
        ("add_index", ["label"], mr.ParamTypeError),
        ("add_index", [[]], mr.ParamTypeError),
        ("add_index", [["data"]], mr.MRMDefineIndexError),
        ("add_index", [["lable"]], RuntimeError),
        ("set_header_size", [2**14 - 4], mr.MRMInvalidHeaderSizeError),
        ("set_header_size", [2**27 + 4], mr.MRMInvalidHeaderSizeError),
        ("set_page_size", [2**15 + 1], mr.MRMInvalidPageSizeError),
        ("set_page_size", [2**28 + 4], mr.MRMInvalidPageSizeError),
        ("write_raw_data", [[]], RuntimeError),
        ("write_raw_data", [make_rows(1)[0]], mr.ParamTypeError),
        ("write_raw_data", [[1]], mr.ParamTypeError),
        ("write_raw_data", [make_rows(1), 1], TypeError),
    ],
)
def test_refused_calls(tmp_path, method, arguments, error):
    with pytest.raises(error):
        getattr(writer_for(tmp_path / "d"), method)(*arguments)
    assert list(tmp_path.iterdir()) == []


def test_calls_out_of_order(tmp_path):
    writer = mr.FileWriter(tmp_path / "d")
    with pytest.raises(mr.MRMGetMetaError):
        writer.add_index(["label"])
    with pytest.raises(RuntimeError, match="add_schema first"):
        writer.write_raw_data([{"label": 1}])
    writer = writer_for(tmp_path / "d", schema=LABEL)
    writer.write_raw_data([{"label": 1}])
    with pytest.raises(RuntimeError, match="before the first write"):
        writer.add_index(["label"])
    writer.commit()
    with pytest.raises(RuntimeError, match="has committed"):
        writer.write_raw_data([{"label": 2}])


def test_mindspores_classes_are_neither_value_nor_type_errors():
    theirs = [getattr(mr, name) for name in mr.__all__ if name.startswith(("MRM", "Param"))]
    assert len(theirs) > 20
    for error in theirs:
        assert issubclass(error, mr.MindRecordException)
        assert not issubclass(error, ValueError | TypeError)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Twelve rows in two shards, with the labels 1, 2 and 10 in turn."""
    rows = [{**row, "label": (1, 2, 10)[n % 3]} for n, row in enumerate(make_rows(12))]
    return write_shards(tmp_path_factory.mktemp("api") / "d", rows, 2)


def test_file_reader(path):
    reader = mr.FileReader(str(path), columns=["name", "label"])
    assert (reader.len(), reader.schema()) == (12, SCHEMA)
    assert next(reader.get_next()) == {"name": "row 0", "label": 1}
    assert [row["name"] for row in reader.get_next()] == [f"row {n}" for n in range(1, 12)]
    assert list(reader.get_next()) == []
    assert list(read(path)[0]) == list(read(path, columns=[])[0]) == sorted(SCHEMA)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"columns": "label"}, mr.ParamTypeError),
        ({"columns": ["lable"]}, RuntimeError),
        ({"num_consumer": 0}, mr.ParamValueError),
        ({"file_name": 3}, mr.ParamValueError),
        ({"file_name": "absent"}, RuntimeError),
    ],
)
def test_refused_readers(path, options, error):
    with pytest.raises(error):
        mr.FileReader(**{"file_name": path, **options})


def test_candidate_fields_keep_the_order_of_add_index(tmp_path, path):
    writer = writer_for(tmp_path / "d")
    writer.add_index(["name"])
    writer.add_index(["label"])
    writer.commit()
    pages = mr.MindPage(tmp_path / "d")
    assert pages.candidate_fields == ["name", "label"]
    assert mr.MindPage(path).candidate_fields == ["label", "name"]
    pages.category_field = "label"
    assert json.loads(pages.read_category_info())["categories"] == []


def test_categories_sort_as_text_and_pages_span_shards(path):
    pages = mr.MindPage(path)
    pages.category_field = "label"
    assert pages.read_category_info() == (
        '{"categories":[{"count":4,"id":0,"name":"1"},{"count":4,"id":1,"name":"10"},'
        '{"count":4,"id":2,"name":"2"}],"key":"label_0"}'
    )
    assert [row["name"] for row in pages.read_at_page_by_id(1, 0, 3)] == ["row 2", "row 5", "row 8"]
    assert plain(pages.read_at_page_by_name("10", 1, 3)) == plain([read(path)[11]])


@pytest.mark.parametrize(
    ("by", "arguments", "error"),
    [
        ("id", (3, 0, 1), RuntimeError),
        ("id", (0, 2, 2), RuntimeError),
        ("name", ("3", 0, 1), RuntimeError),
        ("id", (-1, 0, 1), mr.ParamValueError),
        ("id", (0, -1, 1), mr.ParamValueError),
        ("id", (0, 0, 0), mr.ParamValueError),
        ("name", (1, 0, 1), mr.ParamValueError),
    ],
)
def test_refused_pages(path, by, arguments, error):
    pages = mr.MindPage(path)
    pages.category_field = "label"
    with pytest.raises(error):
        getattr(pages, f"read_at_page_by_{by}")(*arguments)


def test_the_category_must_be_an_index_field(path):
    pages = mr.MindPage(path)
    with pytest.raises(mr.MRMDefineCategoryError):
        pages.category_field = "data"
    with pytest.raises(RuntimeError, match="category_field"):
        pages.read_category_info()
