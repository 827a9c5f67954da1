import json
import pickle

import numpy as np
import pytest

from mindrecord import DamageError, DataError, dtype
from mindrecord.dataset import Schema, Shuffle, TFRecordDataset
from tests.helpers import plain
from tests.tfrecords import COMPRESSORS, example, floats, ints, numbered, strings, write_records


@pytest.fixture(params=COMPRESSORS)
def files(request, tmp_path):
    """The rows 0 to 5, 6 to 8, and 9."""
    parts = {"c": [9], "a": range(6), "b": range(6, 9)}
    return [write_records(tmp_path / n, numbered(r), request.param) for n, r in parts.items()]


@pytest.fixture
def read(tmp_path):
    def read(payloads, *column, **options):
        schema = Schema() if column else None
        if column:
            schema.add_column("x", *column)
        path = write_records(tmp_path / "x.tfrecord", payloads)
        return rows(TFRecordDataset(path, schema, shuffle=False, **options))

    return read


def rows(dataset):
    return list(dataset.create_dict_iterator(num_epochs=1))


def order(files, **options):
    dataset = TFRecordDataset(files, **{"shuffle": False, **options})
    found = [row["n"].item() for row in rows(dataset)]
    assert dataset.get_dataset_size() == len(found)
    return found


def xs(*features):
    return [example({"x": feature}) for feature in features]


def test_one_order(files, tmp_path):
    for given in files, str(tmp_path / "*"), tmp_path:
        assert order(given, num_parallel_workers=2) == list(range(10))
    assert order([files[0]] * 2) == [9, 9]


def test_ranks(files):
    def shares(ranks, **options):
        return [order(files, num_shards=ranks, shard_id=r, **options) for r in range(ranks)]

    assert shares(2) == [[0, 1, 2, 3, 4, 5, 9], [6, 7, 8]]
    assert list(map(sorted, shares(2, shuffle=True))) == shares(2)
    assert shares(2, num_samples=4) == [[0, 1, 2, 3], [6, 7, 8]]
    assert shares(3, shard_equal_rows=True) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 0, 1]]
    assert shares(5, shard_equal_rows=True)[4] == [8, 9]
    with pytest.raises(RuntimeError, match="3 files"):
        shares(4)


def test_shuffle_modes(files):
    def epochs(**options):
        iterator = TFRecordDataset(files, **options).create_tuple_iterator(num_epochs=30)
        return {tuple(row[0].item() for row in iterator) for _ in range(30)}

    by_file = epochs(shuffle=Shuffle.FILES)
    assert len(by_file) > 1
    assert all("012345" in "".join(map(str, each)) for each in by_file)
    within = epochs(shuffle=Shuffle.INFILE)
    assert len(within) > 1
    assert all((set(each[:6]), each[9]) == (set(range(6)), 9) for each in within)
    samples = epochs(num_samples=3)
    assert all(len(set(each)) == 3 for each in samples)
    assert max(map(max, samples)) > 5
    assert {len(each) for each in epochs(shuffle=Shuffle.FILES, num_samples=3)} == {3}


def test_num_rows_caps_each_rank(files, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps({"numRows": 2, "columns": {"n": {"type": "int8", "rank": 0}}}))
    assert order(files, schema=schema) == [0, 1]
    assert order(files, schema=Schema(schema), num_shards=2, shard_id=1) == [6, 7]
    assert order(files, schema=schema, num_samples=3) == [0, 1, 2]
    assert order(files, schema=schema, num_samples=99) == list(range(10))


def test_a_dataset_pickles_after_reading(files):
    dataset = TFRecordDataset(files, shuffle=False)
    assert plain(rows(dataset)) == plain(rows(pickle.loads(pickle.dumps(dataset))))


def test_columns_come_from_all_records(read):
    first = example({"jpeg": strings(b"\xff\0"), "tags": strings("a")}, {"s": [floats(1, 2)] * 3})
    second = example(
        {"jpeg": strings(b""), "late": floats(0.5), "tags": strings("b", "c ")},
        {"ragged": [ints(1), ints(2, 3)]},
    )
    one, two = read([first, second])
    assert list(one) == ["jpeg", "late", "ragged", "s", "tags"]
    assert plain(one["jpeg"]) == plain(np.array([255, 0], np.uint8))
    assert one["jpeg"].flags.writeable
    assert plain(one["late"]) == plain(np.array([], np.float32))
    assert (one["s"].tolist(), two["s"].shape) == ([[1, 2]] * 3, (0, 2))
    assert [step.tolist() for step in two["ragged"]] == [[1], [2, 3]]
    assert (one["tags"].tolist(), two["tags"].tolist()) == ([b"a"], [b"b", b"c "])
    assert list(read([first, second], columns_list=["tags", "late"])[0]) == ["tags", "late"]


def test_sizes_and_chosen_numbers_need_no_survey(files, tmp_path):
    """The last record has more features than a survey allows."""
    crowded = example({"n": ints(10)} | {f"f{n}": ints() for n in range(10_000)})
    files = [*files, write_records(tmp_path / "d", [crowded])]
    assert TFRecordDataset(files).get_dataset_size() == 11
    assert order(files, columns_list=["n"]) == list(range(11))
    with pytest.raises(DataError, match="feature names"):
        order(files)


@pytest.mark.parametrize(
    ("feature", "column", "expected"),
    [
        (ints(1, 2, 3, 4), (dtype.int16, [-1, 2]), np.array([[1, 2], [3, 4]], np.int16)),
        (ints(255), ("uint8", []), np.array(255, np.uint8)),
        (ints(0, 1), (dtype.bool_,), np.array([False, True])),
        (ints(), (np.float64,), np.array([], np.float64)),
        (ints(-3), ("float32", []), np.array(-3, np.float32)),
        (floats(2.0), ("int32", [1]), np.array([2], np.int32)),
        (strings("猫"), (dtype.string, []), np.array("猫")),
        (strings("a", "bc"), ("string",), np.array(["a", "bc"])),
        (strings("a\0"), ("string",), np.array(["a\0"], object)),
        (strings("abcd"), ("uint8", [2, 2]), np.array([[97, 98], [99, 100]], np.uint8)),
        (strings("ab", "cd"), ("uint8", [-1, 2]), np.array([[97, 98], [99, 100]], np.uint8)),
        (strings(b"\xff", b""), ("bytes", [2]), np.array([b"\xff", b""], object)),
    ],
)
def test_a_schema_casts_and_reshapes(read, feature, column, expected):
    assert plain(read(xs(feature, feature), *column)) == plain([{"x": expected}] * 2)


@pytest.mark.parametrize("shape", [[], [1], None])
def test_a_schema_takes_both_kinds_of_number(read, shape):
    found = read(xs(ints(1), floats(2.5)), "float32", shape)
    assert [(row["x"].dtype, row["x"].item()) for row in found] == [("f4", 1), ("f4", 2.5)]


def test_rank_0_in_a_file_allows_a_list(tmp_path):
    schema, path = tmp_path / "schema.json", tmp_path / "x"
    schema.write_text('{"columns": {"x": {"type": "uint8", "rank": 0}}}')
    write_records(path, xs(ints(1), ints(2, 3), strings("a")))
    found = rows(TFRecordDataset(path, schema, shuffle=False))
    assert [row["x"].tolist() for row in found] == [1, [2, 3], [97]]


def test_a_schema_reads_a_feature_list(read):
    (row,) = read([example({}, {"x": [ints(1, 2), ints(3, 4)]})], "int32", [-1, 2])
    assert row["x"].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("good", "bad", "column", "message"),
    [
        (ints(1), ints(2**33 + 300), ("int32",), "holds 8589934892, which int32 cannot"),
        (ints(1), ints(-1), ("uint64",), "holds -1"),
        (ints(1), ints(2**24 + 1), ("float32",), "holds 16777217"),
        (floats(1), floats(1.5), ("int64",), "holds 1.5"),
        (ints(1), ints(1, 2), ("int64", []), "2 values"),
        (ints(1, 2), ints(1, 2, 3), ("int64", [-1, 2]), "3 values"),
        (ints(1), b"", ("int64",), "no feature 'x'"),
        (ints(1), strings("1"), ("int64",), "byte strings"),
        (strings("a"), strings("a", "b"), ("uint8",), "would run together"),
        (strings("a"), strings(b"\xff"), ("string",), "not UTF-8"),
    ],
)
def test_a_schema_never_changes_a_value(read, good, bad, column, message):
    with pytest.raises(RuntimeError, match=f"x.tfrecord, record 2: .*{message}"):
        read(xs(good, good, bad, good), *column)


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_altered_bytes_are_refused(tmp_path, compression):
    content = write_records(tmp_path / "x", xs(strings("one"), strings("two"))).read_bytes()
    (tmp_path / "x").write_bytes(COMPRESSORS[compression](content.replace(b"two", b"tao")))
    with pytest.raises(DamageError, match="record 1: the checksum"):
        rows(TFRecordDataset(tmp_path / "x"))


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"compression_type": "gzip"}, ValueError),
        ({"dataset_files": "absent-*"}, ValueError),
        ({"dataset_files": []}, ValueError),
        ({"dataset_files": 3}, TypeError),
        ({"columns_list": "n"}, TypeError),
        ({"columns_list": ["m"]}, RuntimeError),
        ({"shard_equal_rows": 1}, TypeError),
        ({"schema": "absent.json"}, ValueError),
        ({"schema": Schema()}, RuntimeError),
    ],
)
def test_refused_arguments(tmp_path, options, kind):
    path = write_records(tmp_path / "x", numbered([0]))
    with pytest.raises(kind):
        rows(TFRecordDataset(**{"dataset_files": path, **options}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schema_survives_its_file(tmp_path, encoding):
    schema = Schema()
    schema.add_column("猫", "int64", [2, -1])
    schema.add_column("a", dtype.string, [])
    schema.add_column("b", dtype.uint8)
    (tmp_path / "s.json").write_text(str(schema), encoding)
    assert json.loads(Schema(tmp_path / "s.json").to_json())["columns"] == [
        {"name": "猫", "type": "int64", "rank": 2, "shape": [2, -1]},
        {"name": "a", "type": "string", "rank": 0, "shape": []},
        {"name": "b", "type": "uint8", "rank": 1},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "line 1"),
        ("[]", "'columns'"),
        ('{"columns": {"a": {"rank": 1}}}', "no 'type'"),
        ('{"columns": {"a": "int64"}}', "malformed"),
        ('{"columns": {"a": {"type": "int65"}}}', "int65"),
        ('{"columns": {"a": {"type": "int64", "shape": [-1, -1]}}}', "one is -1"),
        ('{"columns": {"a": {"type": "int64"}}, "numRows": -1}', "numRows"),
        ('{"columns": {"a": {"type": "int64"}}, "numrows": 1}', "not numrows"),
    ],
)
def test_bad_schema_files(tmp_path, text, message):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(RuntimeError, match=f"s.json: .*{message}"):
        Schema(tmp_path / "s.json")
