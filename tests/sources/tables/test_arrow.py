import datetime
import json
import pickle
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindrecord
from mindrecord.converters.export_tables import write_jsonl, write_parquet
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.format.header import Blueprint
from mindrecord.sources.tables.arrow_columns import TableLayout
from mindrecord.sources.tables.formats import open_arrow, open_parquet
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.arrow import ArrowView
from tests.helpers import make_rows, write
from tests.sources.contract import check_source
from tests.sources.tables.support import columns, converted, table_of, types

NOON = datetime.datetime(2024, 2, 29, 12, 0, 1)
POINT = pa.struct({"x": pa.int16(), "tag": pa.string()})
# An Arrow type, two values, the field that stores them, and the first value as stored.
TYPES = [
    (pa.bool_(), [True, False], "int32", 1),
    (pa.int8(), [-128, 127], "int32", -128),
    (pa.uint16(), [65535, 0], "int32", 65535),
    (pa.uint32(), [2**32 - 1, 0], "int64", 2**32 - 1),
    (pa.int64(), [2**63 - 1, -(2**63)], "int64", 2**63 - 1),
    (pa.uint64(), [2**63 - 1, 0], "int64", 2**63 - 1),
    (pa.uint64(), [2**64 - 1, 0], "string", str(2**64 - 1)),
    (pa.float16(), [np.float16(0.5), np.float16(65504)], "float32", 0.5),
    (pa.float32(), [0.25, 0.1], "float32", 0.25),
    (pa.float64(), [5e-324, float("inf")], "float64", 5e-324),
    (pa.string(), ["007\0", ""], "string", "007\0"),
    (pa.large_string(), ["好", "NA"], "string", "好"),
    (pa.string_view(), ["longer than twelve bytes", ""], "string", "longer than twelve bytes"),
    (pa.binary(), [b"\xff\0", b""], "bytes", b"\xff\0"),
    (pa.binary(2), [b"a\0", b"cd"], "bytes", b"a\0"),
    (pa.date32(), [NOON.date(), datetime.date.max], "int32", 19782),
    (pa.time32("ms"), [NOON.time(), datetime.time()], "int32", 43201000),
    (pa.timestamp("ns", "UTC"), [2**62 + 1, 0], "int64", 2**62 + 1),
    (pa.duration("us"), [5, -5], "int64", 5),
    (pa.decimal128(30, 2), [Decimal("1" * 22 + ".10"), Decimal(0)], "string", "1" * 22 + ".10"),
    (pa.dictionary(pa.int32(), pa.string()), ["b", "a"], "string", "b"),
    (pa.list_(pa.uint8()), [[1, 255], []], "int32[-1]", [1, 255]),
    (pa.large_list(pa.bool_()), [[True], [False]], "int32[-1]", [1]),
    (pa.list_(pa.timestamp("ms")), [[7], [8, 9]], "int64[-1]", [7]),
    (pa.list_(pa.float32(), 2), [[1, 2], [3, 4]], "float32[2]", [1, 2]),
    (pa.list_(pa.list_(pa.float64())), [[[1, 2]], []], "float64[-1, 2]", [[1, 2]]),
    (pa.list_(pa.list_(pa.int32())), [[[1], [2]], [[], []]], "int32[2, -1]", [[1], [2]]),
    (pa.list_(pa.list_(pa.int32())), [[[1], [2, 3]], []], "string", "[[1],[2,3]]"),
    (pa.list_(pa.list_(pa.int32())), [[[]], [[]]], "string", "[[]]"),
    (pa.list_(pa.int64()), [[1, None], [2]], "string", "[1,null]"),
    (pa.list_(pa.uint64()), [[2**63], []], "string", f"[{2**63}]"),
    (pa.list_(pa.string()), [["é", ""], []], "string", '["é",""]'),
    (pa.list_(pa.binary()), [[b"\xff"], [None]], "string", '["/w=="]'),
    (pa.list_(pa.decimal128(3, 1)), [[Decimal("0.5")], []], "string", '["0.5"]'),
    (pa.list_(POINT), [[{"x": 1, "tag": None}], [None]], "string", '[{"x":1,"tag":null}]'),
    (pa.map_(pa.string(), pa.date32()), [[("a", 1)], []], "string", '[["a",1]]'),
]


def save(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path, **options)
    else:
        new = pa.ipc.new_stream if path.suffix == ".arrow" else pa.ipc.new_file
        with new(str(path), table.schema) as writer:
            writer.write_table(table, **options)
    return path


def table_of_every_type(has_nulls, skip=()):
    arrays = {
        f"c {n}": pa.array([*values, None] if has_nulls else values, kind)
        for n, (kind, values, *_) in enumerate(TYPES)
        if kind not in skip
    }
    return pa.table(arrays, metadata={"made by": "a test"})


def exported(folder, write=write_parquet):
    write(open_shards(folder, None, True), folder / "export")
    return folder / "export"


@pytest.mark.parametrize("has_nulls", [False, True])
@pytest.mark.parametrize("suffix", [".arrow", ".feather"])
def test_every_type_is_stored_and_comes_back(tmp_path, suffix, has_nulls):
    table = table_of_every_type(has_nulls)
    source = save(tmp_path / f"t{suffix}", table, max_chunksize=2)
    check_source(open_arrow(source)["data"])
    data = converted(source)
    values, stored = columns(data), types(data)
    for n, (*_, field, first) in enumerate(TYPES):
        assert (stored[f"c_{n}"], values[f"c_{n}"][0]) == (field, first)
        assert values.get(f"c_{n}_missing") == ([0, 0, 1] if has_nulls else None)
    assert table_of(tmp_path / "out").equals(table, check_metadata=True)


@pytest.mark.parametrize("has_nulls", [False, True])
def test_the_parquet_round_trip_is_exact(tmp_path, has_nulls):
    # Not every supported pyarrow can put these in Parquet.
    table = table_of_every_type(has_nulls, [pa.string_view(), pa.list_(pa.float32(), 2)])
    source = save(tmp_path / "t.parquet", table)
    check_source(open_parquet(source)["data"])
    converted(source)
    assert pq.read_table(exported(tmp_path / "out")).equals(pq.read_table(source), True)


def test_nan_stays_apart_from_null(tmp_path):
    converted(save(tmp_path / "t.parquet", pa.table({"x": [float("nan"), None, -0.0]})))
    assert repr(table_of(tmp_path / "out")["x"].to_pylist()) == "[nan, None, -0.0]"
    lines = exported(tmp_path / "out", write_jsonl).read_text()
    assert lines == '{"x":NaN}\n{"x":null}\n{"x":-0.0}\n'


def test_structs_become_columns(tmp_path):
    rows = [{"at": {"x": 1, "tag": "a"}, "n": 1}, {"at": None, "n": 2}, None]
    rows.append({"at": {"x": None, "tag": "b"}, "n": 3})
    table = pa.table({"s": rows, "s_n": [5, 6, 7, 8], "none": pa.nulls(4)})
    assert columns(converted(save(tmp_path / "t.parquet", table, row_group_size=1))) == {
        "s_at_x": [1, 0, 0, 0],
        "s_at_x_missing": [0, 1, 1, 1],
        "s_at_tag": ["a", "", "", "b"],
        "s_at_missing": [0, 1, 1, 0],
        "s_n_2": [1, 2, 0, 3],
        "s_missing": [0, 0, 1, 0],
        "s_n": [5, 6, 7, 8],
        "none": [""] * 4,
        "none_missing": [1] * 4,
    }
    assert table_of(tmp_path / "out").equals(table)


def test_categories_keep_their_order_and_tensors_their_shape(tmp_path):
    sizes = pa.DictionaryArray.from_arrays(pa.array([2, 0], "int8"), ["S", "M", "L"], ordered=True)
    pixels = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    table = pa.table({"size": sizes, "t": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)})
    assert columns(converted(save(tmp_path / "t.arrow", table))) == {
        "size": ["L", "S"],
        "t": pixels.tolist(),
    }
    assert table_of(tmp_path / "out").equals(table)


_LEAVES = [
    (pa.int16(), st.integers(-9, 9)),
    (pa.float64(), st.floats(allow_nan=False)),
    (pa.string(), st.text("aé", max_size=2)),
    (pa.binary(), st.binary(max_size=2)),
]


def _nested(inner):
    def as_list(pair):
        return pa.list_(pair[0]), st.lists(st.one_of(pair[1], pair[1], st.none()), max_size=2)

    def as_dense_list(pair):
        return pa.list_(pair[0]), st.lists(pair[1], max_size=2)

    def as_struct(pairs):
        members = dict(zip(["a", "a b"], pairs, strict=False))
        values = {name: st.none() | pair[1] for name, pair in members.items()}
        return pa.struct({n: pair[0] for n, pair in members.items()}), st.fixed_dictionaries(values)

    structs = st.lists(inner, min_size=1, max_size=2).map(as_struct)
    return inner.map(as_list) | inner.map(as_dense_list) | structs


@given(st.recursive(st.sampled_from(_LEAVES), _nested, max_leaves=4), st.data())
def test_any_nesting_comes_back(typed, data):
    kind, values = typed
    table = pa.table({"x": pa.array(data.draw(st.lists(st.none() | values, max_size=5)), kind)})
    batches = table.to_batches(2)
    layout = pickle.loads(pickle.dumps(TableLayout.of(table.schema, batches)))
    view = ArrowView(Blueprint(layout.schema, (), layout.metadata))
    again = [view.restore(layout.store(batch)) for batch in batches if len(batch)]
    assert pa.Table.from_batches(again, view.schema).equals(table)


@pytest.mark.parametrize("later", [[None], [[[1, 2, 3]]], [[[1, None]]]])
def test_a_batch_that_was_not_surveyed_is_refused_rather_than_altered(later):
    first = pa.record_batch({"x": [[[1, 2]]]})
    with pytest.raises(DataError, match="'x' cannot be stored"):
        TableLayout.of(first.schema, [first]).store(pa.record_batch([later], schema=first.schema))


@pytest.mark.parametrize(
    "array",
    [
        pa.array([(1, 2, 3)], pa.month_day_nano_interval()),
        pa.UnionArray.from_sparse(pa.array([0], "int8"), [pa.array([1])]),
        pa.RunEndEncodedArray.from_arrays([1], [1]),
        pa.array([[1]], pa.list_view(pa.int8())),
    ],
    ids=lambda array: str(array.type)[:12],
)
def test_other_types_are_refused_by_name(tmp_path, array):
    source = save(tmp_path / "t.arrow", pa.table({"odd": array, "n": [4]}))
    with pytest.raises(DataError, match=r"t.arrow: The column 'odd' .* `columns`") as refusal:
        converted(source)
    assert str(array.type) in str(refusal.value)
    assert columns(converted(source, columns=["n"])) == {"n": [4]}


def hugging_face(rows, names=("cat", "dog")):
    label = {"names": names, "_type": "ClassLabel"}
    objects = {"feature": {"category": label}, "_type": "Sequence"}
    features = {"image": {"_type": "Image"}, "label": label, "objects": objects}
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    arrays = {
        "image": pa.array([{"bytes": row[0], "path": row[1]} for row in rows], kind),
        "label": [row[2] for row in rows],
        "objects": [{"category": [1]}] * len(rows),
    }
    return pa.table(arrays, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def test_a_hugging_face_repository(tmp_path):
    raw = tmp_path / "raw"
    train = hugging_face([(b"one", "1.png", 0), (b"two", None, 1)])
    save(raw / "data/train-00000-of-00002-ab12.parquet", train[:1])
    save(raw / "data/train-00001-of-00002-cd34.parquet", train[1:])
    save(raw / "data/test_other-00000-of-00001.parquet", hugging_face([(b"3", "3.png", -1)]))
    (raw / "README.md").write_text("# Pets")
    assert mindrecord.convert(raw, tmp_path / "out") == {"train": 2, "test_other": 1}
    data = mindrecord.open(tmp_path / "out", "train")
    assert columns(data) == {
        "image": [b"one", b"two"],
        "image_path": ["1.png", ""],
        "image_path_missing": [0, 1],
        "label": [0, 1],
        "objects_category": [[1], [1]],
    }
    assert data.schema == mindrecord.open(tmp_path / "out", "test_other").schema
    classes = open_parquet(raw)["train"].metadata.classes
    assert classes == {"label": ["cat", "dog"], "objects_category": ["cat", "dog"]}
    assert table_of(tmp_path / "out", "train").equals(train)

    save(raw / "data/dev.parquet", hugging_face([(b"4", None, 0)], ["dog", "cat"]))
    with pytest.raises(DataError, match="number the classes of 'label' differently"):
        mindrecord.convert(raw, tmp_path / "other")


def test_images_that_are_only_named_are_pointed_out(tmp_path):
    source = save(tmp_path / "t.arrow", hugging_face([(None, "/far/1.png", 0)]))
    with pytest.warns(MindRecordWarning, match="'image' names files that it does not hold"):
        assert converted(source)[0]["image_missing"] == 1


def test_files_of_a_split_may_differ_in_order_and_width_of_type(tmp_path):
    save(tmp_path / "raw/a.parquet", pa.table({"n": pa.array([1], "int8"), "s": pa.nulls(1)}))
    save(tmp_path / "raw/b.parquet", pa.table({"s": ["x"], "n": [2**40]}))
    converted(tmp_path / "raw")
    assert table_of(tmp_path / "out").to_pydict() == {"n": [1, 2**40], "s": [None, "x"]}
    save(tmp_path / "raw/c.parquet", pa.table({"s": ["x"], "n": ["y"]}))
    with pytest.raises(DataError, match=r"c\.parquet differ in type"):
        converted(tmp_path / "raw")


@pytest.mark.parametrize("late", [datetime.datetime(9999, 12, 31), None])
def test_sparks_timestamps_neither_wrap_nor_round(tmp_path, late):
    times = pa.array([late], pa.timestamp("us")) if late else pa.array([1], pa.timestamp("ns"))
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    converted(save(tmp_path / "t.parquet", pa.table({"at": times}), **options))
    assert table_of(tmp_path / "out")["at"].chunk(0).equals(times)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".feather"])
def test_a_large_group_is_read_in_batches(tmp_path, suffix):
    cells = [np.random.default_rng(n).bytes(100_000) for n in range(100)]
    path = save(tmp_path / f"t{suffix}", pa.table({"data": cells}))
    source = (open_parquet if suffix == ".parquet" else open_arrow)(path)["data"]
    batches = [batch["data"] for part in source.partitions() for batch in source.scan(part)]
    assert max(map(len, batches)) <= 25
    assert np.concatenate(batches).tolist() == cells


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".feather"])
def test_a_cut_file_is_named(tmp_path, suffix):
    source = save(tmp_path / f"t{suffix}", pa.table({"n": range(1000)}))
    source.write_bytes(source.read_bytes()[:-500])
    with pytest.raises(DataError, match=f"t{suffix}"):
        converted(source)


def test_a_damaged_row_group_stops_the_run_or_is_skipped(tmp_path):
    table = pa.table({"s": ["first", "second", "third"]})
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    source = save(tmp_path / "t.parquet", table, row_group_size=1, **options)
    source.write_bytes(source.read_bytes().replace(b"second", b"sec0nd"))
    with pytest.raises(DataError, match=r"t\.parquet, row group 1 "):
        converted(source)
    with pytest.warns(MindRecordWarning, match="left out: 1"):
        assert columns(converted(source, on_error="skip")) == {"s": ["first", "third"]}


def test_a_table_with_no_rows(tmp_path):
    table = table_of_every_type(False)[:0]
    with pytest.warns(MindRecordWarning, match="no rows"):
        assert len(converted(save(tmp_path / "t.feather", table))) == 0
    assert table_of(tmp_path / "out").schema.equals(table.schema)


def test_choosing_columns_and_rows(tmp_path):
    converted(save(tmp_path / "t.parquet", pa.table({"a b": [1, None, 3], "s": [{"x": 7}] * 3})))
    out = tmp_path / "out"
    assert table_of(out, columns=["s", "a b"], rows=[2, 1, 2]).to_pydict() == {
        "s": [{"x": 7}] * 3,
        "a b": [3, None, 3],
    }
    chosen = table_of(out, columns=["a_b", "s_x", "a_b_missing"], rows=[-2])
    assert chosen.to_pylist() == [{"a b": None, "s.x": 7, "a_b_missing": 1}]
    assert len(table_of(out, rows=[])) == 0
    for names in ["nope"], ["a b", "a_b"]:
        with pytest.raises(UsageError, match=names[-1]):
            table_of(out, columns=names)


def test_a_column_that_a_schema_took_apart_goes_out_as_it_is_stored(tmp_path):
    table = pa.table({"tags": [["a"], None], "s": [{"x": 1, "y": 2}, None], "ok": [True, None]})
    kept = {"tags": "string", "s_x": "int64", "s_missing": "int32"}
    kept |= {"ok": "int32", "ok_missing": "int32"}
    schema = {name: {"type": kind} for name, kind in kept.items()}
    with pytest.warns(MindRecordWarning, match="leaves out 'tags_missing'"):
        converted(save(tmp_path / "t.parquet", table), schema=schema)
    found = table_of(tmp_path / "out")
    assert found.to_pydict() == {"tags": ['["a"]', ""], "s.x": [1, None], "ok": [True, None]}
    assert found["ok"].type == pa.bool_()


def test_a_value_that_the_original_type_cannot_hold_is_refused(tmp_path):
    converted(save(tmp_path / "t.parquet", pa.table({"n": pa.array([1], "int8")})))
    writer = mindrecord.FileWriter.open_for_append(str(tmp_path / "out/data.mindrecord"))
    writer.write_raw_data([{"n": 300}])
    writer.commit()
    with pytest.raises(DataError, match="'n' holds a value that its original type, int8, cannot"):
        table_of(tmp_path / "out")


def test_a_dataset_from_elsewhere_makes_the_round_trip(tmp_path):
    schema = {
        "label": {"type": "int32"},
        "name": {"type": "string"},
        "data": {"type": "bytes"},
        "ids": {"type": "int64", "shape": [-1]},
        "boxes": {"type": "float32", "shape": [-1, 4]},
        "bands": {"type": "float64", "shape": [2, -1]},
        "grid": {"type": "int32", "shape": [2, 3]},
    }
    rows = [
        row | {"boxes": np.ones((n, 4)), "bands": np.full((2, n), 0.1), "grid": np.eye(2, 3) * n}
        for n, row in enumerate(make_rows(3))
    ]
    (tmp_path / "mine").mkdir()
    first = mindrecord.open(write(tmp_path / "mine/a.mindrecord", rows, schema))
    assert table_of(tmp_path / "mine").to_pydict() == columns(first)
    again = converted(exported(tmp_path / "mine"))
    assert (again.schema, columns(again)) == (schema, columns(first))


def test_class_names_go_out_to_parquet_and_come_back(tmp_path):
    for name in "ant", "bee":
        (tmp_path / "raw" / name).mkdir(parents=True)
        (tmp_path / "raw" / name / "1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + name.encode())
    converted(tmp_path / "raw")
    assert converted(exported(tmp_path / "out")).classes == ["ant", "bee"]


def test_json_lines_of_every_type(tmp_path):
    converted(save(tmp_path / "t.arrow", table_of_every_type(True)))
    first, _, last = map(
        json.loads, exported(tmp_path / "out", write_jsonl).read_text().splitlines()
    )
    found = {kind: first[f"c {n}"] for n, (kind, *_) in enumerate(TYPES)}
    assert found[pa.bool_()] is True
    assert found[pa.uint64()] == 2**64 - 1
    assert found[pa.binary()] == "/wA="
    assert found[pa.date32()] == "2024-02-29"
    assert found[pa.timestamp("ns", "UTC")] == "2116-02-20 23:53:38.427387905Z"
    assert found[pa.list_(POINT)] == [{"x": 1, "tag": None}]
    assert set(last.values()) == {None}


def test_nulls_with_no_type_at_any_depth(tmp_path):
    item = pa.struct({"n": pa.int64(), "none": pa.null()})
    items = [{"n": 1, "none": None}] * 3
    arrays = {
        "list": pa.array([items, None], pa.list_(item)),
        "large": pa.array([items, []], pa.large_list(item)),
        "fixed": pa.array([None, items], pa.list_(item, 3)),
        "inner": pa.array([[{"s": "x", "all": [None] * 4}], []]),
        "map": pa.array([[("a", None), ("b", None), ("c", None)], []], pa.map_("str", pa.null())),
    }
    table = pa.table(arrays)
    converted(save(tmp_path / "t.arrow", table))
    assert table_of(tmp_path / "out").equals(table)
    first = exported(tmp_path / "out", write_jsonl).read_text().splitlines()[0]
    assert json.loads(first)["large"] == items


def test_a_tensor_is_stored_with_its_axes_in_the_order_of_its_permutation(tmp_path):
    memory = np.arange(48).reshape(2, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=[2, 0, 1])
    flat = memory.reshape(2, -1).tolist()
    tensors = pa.ExtensionArray.from_storage(kind, pa.array([None, *flat], kind.storage_type))
    lists = pa.ListArray.from_arrays([0, 0, 1, 2], tensors[1:])
    table = pa.table({"t": tensors, "s": pa.StructArray.from_arrays([tensors], ["t"]), "l": lists})
    found = columns(converted(save(tmp_path / "t.arrow", table)))
    expected = memory.transpose(0, 3, 1, 2)
    assert found["t"][1:] == found["s_t"][1:] == expected.tolist()
    assert found["l"][2] == [expected[1].ravel().tolist()]
    assert table_of(tmp_path / "out").equals(table)


def save_int96(path, **columns):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    return save(path, pa.table(columns), row_group_size=1, **options)


@pytest.mark.parametrize("far", [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)])
def test_nested_int96_does_not_wrap_and_other_columns_keep_their_unit(tmp_path, far):
    nested = {"s": [{"at": NOON}, {"at": far}], "l": [None, [far, None]]}
    edge = pa.array([2**63 - 1, -1], pa.timestamp("ns"))
    data = converted(save_int96(tmp_path / "t.parquet", edge=edge, near=[NOON] * 2, **nested))
    assert table_of(tmp_path / "out").select(list(nested)).to_pydict() == nested
    assert columns(data)["edge"] == [2**63 - 1, -1]
    assert data[0]["near"] == 1709208001 * 10**9


def save_as_arrow_18_did(path, *times, store_schema=False):
    """A time before 1970 has the day after its own, and a negative time of day."""
    table = pa.table({"at": [datetime.datetime(2000, 1, n + 1, 1) for n in range(len(times))]})
    plain = {"compression": "none", "use_dictionary": False, "store_schema": store_schema}
    data = save(path, table, use_deprecated_int96_timestamps=True, **plain).read_bytes()

    def int96(time):
        since = time - datetime.datetime(1970, 1, 1)
        days = int(since / datetime.timedelta(days=1))
        micros = (since - datetime.timedelta(days)) // datetime.timedelta(microseconds=1)
        return struct.pack("<qi", micros * 1000, days + 2_440_588)

    for old, new in zip(table["at"].to_pylist(), times, strict=True):
        assert data.count(int96(old)) == 1
        data = data.replace(int96(old), int96(new))
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_before_1970_from_an_older_arrow(tmp_path, store_schema):
    born = datetime.datetime(1960, 5, 5, 12, 0, 0, 1)
    converted(save_as_arrow_18_did(tmp_path / "t.parquet", born, NOON, store_schema=store_schema))
    assert table_of(tmp_path / "out")["at"].to_pylist() == [born, NOON]


@pytest.mark.parametrize(
    ("years", "store_schema"), [([1960, 9999], False), ([1], False), ([1500], True)]
)
def test_int96_from_an_older_arrow_that_no_unit_reads_right(tmp_path, years, store_schema):
    times = [datetime.datetime(year, 6, 1, 12) for year in years]
    with pytest.raises(DataError, match=r"t\.parquet: 'at' has times before 1970"):
        converted(save_as_arrow_18_did(tmp_path / "t.parquet", *times, store_schema=store_schema))


def test_all_files_share_the_unit_of_an_int96_column(tmp_path):
    far = datetime.datetime(9999, 12, 31)
    save_int96(tmp_path / "raw/test.parquet", at=pa.array([1001], pa.timestamp("ns")))
    save_int96(tmp_path / "raw/train_0.parquet", at=[NOON])
    save_int96(tmp_path / "raw/train_1.parquet", at=[far])
    with pytest.warns(MindRecordWarning, match=r"test\.parquet: the times in 'at' lose"):
        mindrecord.convert(tmp_path / "raw", tmp_path / "out")
    assert table_of(tmp_path / "out", "train")["at"].to_pylist() == [NOON, far]
    assert mindrecord.open(tmp_path / "out", "test")[0] == {"at": 1}


def test_int96_with_a_stored_schema_and_a_shared_name(tmp_path):
    far = pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp("us"))
    by_key = pa.MapArray.from_arrays([0, 1], ["k"], far)
    table = pa.table([pa.array([7]), far, by_key], ["a.t", "a.t", "m"])
    converted(save(tmp_path / "t.parquet", table, use_deprecated_int96_timestamps=True))
    found = table_of(tmp_path / "out")
    assert found.column(1).chunk(0).equals(far)
    assert found["m"].chunk(0).items.equals(far)
