"""What comes out of sources: names, dtypes, shapes and exact values."""

import pickle

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from tests.helpers import make_rows, plain, write, write_shards
from tests.pipeline.numbered import files, ids, ordered, table


def column(tmp_path, kind, values, **options):
    path = write(tmp_path / "data", [{"x": value} for value in values], {"x": kind})
    return ds.MindDataset(path, shuffle=False, **options)


def test_columns_dtypes_and_shapes(tmp_path, each_kernel):
    rows = make_rows(3)
    data = ds.MindDataset(dataset_file=write(tmp_path / "data", rows), shuffle=False)
    assert data.get_col_names() == ["data", "ids", "label", "name"]
    assert data.output_shapes() == [[1], [1], [], []]
    assert data.output_shapes(estimate=True) == [[1], [None], [], []]
    assert data.output_types() == ["S20", np.int64, np.int32, np.str_]
    expected = [
        [np.array([r["data"]]), r["ids"], np.array(r["label"], np.int32), np.array(r["name"])]
        for r in rows
    ]
    assert plain(list(data)) == plain(expected)
    assert plain(data[-1]) == plain(expected[-1])
    assert plain(list(pickle.loads(pickle.dumps(data)))) == plain(expected)
    assert ids(data.create_tuple_iterator(["label"])) == [0, 1, 2]
    with pytest.raises(IndexError):
        data[3]


def test_which_files_are_read(tmp_path):
    first = write_shards(tmp_path / "train.mindrecord", make_rows(6), 3)
    names = [f"{tmp_path}/train.mindrecord{number}" for number in (2, 0, 2)]
    assert ids(ds.MindDataset(names[0], ["label"], shuffle=False)) == [0, 1, 2, 3, 4, 5]
    assert ids(ds.MindDataset(names, ["label"], shuffle=False)) == [4, 5, 0, 1, 4, 5]
    assert len(ds.MindDataset(first.parent, [], split="train").get_col_names()) == 4
    with pytest.raises(ValueError, match=r"train\.\*"):
        ds.MindDataset(f"{tmp_path}/train.*")
    with pytest.raises(RuntimeError, match="empty"):
        ds.MindDataset([])


def test_bytes_are_exact(tmp_path):
    values = [b"a\0", b"\0\0", b"", b"", b"abc", b"d"]
    data = column(tmp_path, {"type": "bytes"}, values)
    assert [row[0].tobytes() for row in data] == values
    (equal,), (empty,), (unequal,) = data.batch(2)
    assert (equal.dtype, equal.shape, equal.tobytes()) == ("S2", (2, 1), b"a\0\0\0")
    assert plain([empty, unequal]) == [
        ("object", (2, 1), [[a], [b]]) for a, b in (values[2:4], values[4:])
    ]
    assert plain(list(data.map(lambda x: x).batch(2))) == plain(list(data.batch(2)))


def test_text_keeps_its_nuls(tmp_path):
    values = ["a\0b", "中", "end\0", ""]
    data = column(tmp_path, {"type": "string"}, values)
    assert ids(data) == values
    assert ids(data.batch(2)) == ids(data.map(lambda x: x).batch(2)) == [values[:2], values[2:]]
    assert [batch.dtype for (batch,) in data.batch(2)] == ["<U3", object]


def test_an_empty_array_stays_one(tmp_path):
    data = column(tmp_path, {"type": "float32", "shape": [-1]}, [np.zeros(0, np.float32)])
    assert plain(list(data)) == [[("float32", (0,), b"")]]


def test_padded_values_take_the_columns_dtype(tmp_path):
    sample = {"label": -1, "name": "pad", "data": b"\0", "ids": [7, 7]}
    path = write(tmp_path / "data", make_rows(1))
    data = ds.MindDataset(path, list(sample), shuffle=False, padded_sample=sample, num_padded=1)
    expected = [np.int32(-1), np.array("pad"), np.array([b"\0"]), np.array([7, 7])]
    assert plain(list(data)[1]) == plain(expected)


def test_damage_is_an_error_or_is_skipped(tmp_path):
    rows = make_rows(40)
    path = write(tmp_path / "data", rows)
    path.write_bytes(path.read_bytes().replace(rows[30]["data"], bytes(len(rows[30]["data"]))))
    iterator, seen = iter(ds.MindDataset(path, ["label", "data"], shuffle=False)), []
    with pytest.raises(mindrecord.DamageError, match="row 30"):
        seen.extend(int(label) for label, _ in iterator)
    assert seen == list(range(30))
    assert len(ids(ds.MindDataset(path, verify=False))) == 40
    others = [n for n in range(40) if n != 30]
    with pytest.warns(mindrecord.MindRecordWarning, match="1 of 40"):
        assert sorted(ids(ds.MindDataset(path, ["label", "data"], on_error="skip"))) == others
    with pytest.warns(mindrecord.MindRecordWarning, match="1 of 40"):
        reader = mindrecord.open(path, on_error="skip")
    assert ([row["label"] for row in reader], reader.skipped) == (others, 1)
    assert reader.where(label=[29, 31]).take([1])["label"].tolist() == [31]


def test_classes(tmp_path):
    data = ds.MindDataset(write(tmp_path / "data", make_rows(2), classes=["cat", "dog"])).batch(2)
    assert (data.num_classes(), data.get_class_indexing()) == (2, {"cat": 0, "dog": 1})
    assert ds.MindDataset(files()).num_classes() is None


def test_classes_may_share_a_name(tmp_path):
    names = ["crane", "cat", "crane"]
    data = ds.MindDataset(write(tmp_path / "data", make_rows(3), classes=names), ["label"])
    assert data.num_classes() == 3
    data.save(tmp_path / "copy")
    assert mindrecord.open(tmp_path / "copy").classes == names


def test_python_values():
    row = (1, 0.5, True, "ab", b"c", [1, 2], {"k": 1})
    (found,) = ds.GeneratorDataset([row], list("abcdefg"))
    assert plain(found) == plain([*map(np.array, row[:-1]), {"k": 1}])
    (batch,) = ds.GeneratorDataset([({"k": 1},), ({"k": 2},)], "d", shuffle=False).batch(2)
    assert plain(batch) == plain([{"k": np.array([1, 2])}])


class Rewinding:
    def __iter__(self):
        self.left = 3
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return 2 - self.left


@pytest.mark.parametrize(
    "make", [lambda: lambda: iter(range(3)), lambda: (n for n in range(3)), Rewinding]
)
def test_every_pass_over_a_generator_is_whole(make):
    data = ds.GeneratorDataset(make(), "id", shuffle=True)
    assert data[0][0] == 0
    assert [ids(data), ids(data)] == [[0, 1, 2]] * 2
    assert ids(ds.GeneratorDataset(make(), "id", num_samples=2)) == [0, 1]


def test_a_generator_may_reuse_its_buffer():
    def fill():
        buffer = np.zeros(1)
        for buffer[0] in range(20):
            yield buffer

    assert ids(ds.GeneratorDataset(fill, "x")) == [[n] for n in range(20)]


def test_a_failed_generator_object_never_looks_complete():
    data = ds.GeneratorDataset((1 // (2 - n) for n in range(5)), "x")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="row 2: ZeroDivisionError"):
            ids(data)


def test_an_indexable_source_shuffles_and_shards():
    source = list(range(50))
    assert source != (order := ids(ds.GeneratorDataset(source, "id")))
    assert sorted(order) == source
    assert ids(ds.GeneratorDataset(source, "id", shuffle=False, num_shards=20, shard_id=1)) == [
        1,
        21,
        41,
    ]


@pytest.mark.parametrize(
    ("error", "source", "options"),
    [
        (RuntimeError, [[1, 2]], {}),
        (RuntimeError, [None], {}),
        (RuntimeError, [1], {"column_types": [mindrecord.dtype.int32]}),
        (ValueError, [1], {"sampler": ds.PKSampler(1)}),
        (ValueError, [1], {"sampler": [0], "shuffle": True}),
        (ValueError, [1], {"batch_sampler": [[0]], "sampler": [0]}),
        (ValueError, lambda: iter([1]), {"num_shards": 2, "shard_id": 0}),
        (TypeError, 5, {}),
    ],
)
def test_generator_refusals(error, source, options):
    with pytest.raises(error):
        ids(ds.GeneratorDataset(source, "x", **options))


def test_numpy_slices():
    def rows(data, **options):
        return table(ds.NumpySlicesDataset(data, shuffle=False, **options))

    assert rows([[1, 2], [3]]) == [{"column_0": [1, 2]}, {"column_0": [3]}]
    assert rows(([1], ["a"])) == [{"column_0": 1, "column_1": "a"}]
    assert (
        rows(([1], [2]), column_names=["z", "a"])
        == rows({"z": [1], "a": [2]})
        == [{"z": 1, "a": 2}]
    )
    for bad in [], ([1], [1, 2]):
        with pytest.raises(ValueError, match="one length"):
            rows(bad)


def test_changing_a_row_leaves_the_source_alone():
    data = ordered(3).map(lambda x: x.__iadd__(10))
    assert ids(data) == ids(data) == [10, 11, 12]


def test_save_keeps_order_types_and_image_files(tmp_path):
    png = np.frombuffer(b"\x89PNG\r\n\x1a\n\0", np.uint8)
    rows = [
        (n > 2, np.uint32(2**31 + n), np.float16(n), f"t{n}", b"b\0", png, np.full((n, 2), n, "u1"))
        for n in range(7)
    ]
    names = ["flag", "a/b", "half", "text", "raw", "image", "grid"]
    ds.GeneratorDataset(rows, names, shuffle=False).save(tmp_path / "out", num_files=3)
    assert [len(mindrecord.open([tmp_path / f"out{n}"])) for n in range(3)] == [3, 2, 2]
    saved = mindrecord.open(tmp_path / "out0")
    assert {name: tuple(field.values()) for name, field in saved.schema.items()} == {
        "flag": ("int32",), "a_b": ("int64",), "half": ("float32",), "text": ("string",),
        "raw": ("bytes",), "image": ("bytes",), "grid": ("int32", [-1, 2]),
    }  # fmt: skip
    expected = [
        [int(n > 2), 2**31 + n, float(n), f"t{n}", b"b\0", png.tobytes(), np.full((n, 2), n, "i4")]
        for n in range(7)
    ]
    legal = [name.replace("/", "_") for name in names]
    assert plain([[row[name] for name in legal] for row in saved]) == plain(expected)
    with pytest.raises(RuntimeError, match="already exists"):
        ordered().save(tmp_path / "out", 3)


@pytest.mark.parametrize("values", [np.array([1, 2**63], np.uint64), [["a", "b"]]])
def test_save_refuses_what_would_change(tmp_path, values):
    with pytest.raises(RuntimeError, match="column_0"):
        ds.NumpySlicesDataset(values).save(tmp_path / "out")
    assert not list(tmp_path.iterdir())


class RewindingWithLength(Rewinding):
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length


def test_counting_never_cuts_a_pass_short():
    data = ds.GeneratorDataset(RewindingWithLength(3), "id").map(abs, num_parallel_workers=1)
    assert [(int(row[0]), len(data)) for row in data] == [(0, 3), (1, 3), (2, 3)]
    ds.config.set_prefetch_size(1)
    unsized = ds.GeneratorDataset(Rewinding(), "id")
    with pytest.raises(RuntimeError, match="rewound during a pass"):
        [len(unsized) for _ in unsized]


@pytest.mark.parametrize("length", [2, 4])
def test_a_wrong_length_is_an_error(length):
    with pytest.raises(RuntimeError, match=f"has the length {length}"):
        ids(ds.GeneratorDataset(RewindingWithLength(length), "id"))


def test_a_source_that_does_not_rewind_is_an_error():
    spent = iter(range(3))
    with pytest.raises(RuntimeError, match="no rows this time"):
        ids(ds.GeneratorDataset(lambda: spent, "id"))


def test_bytes_from_python_are_exact():
    values = [b"", b"a\0", b"abc"]
    data = ds.GeneratorDataset(values, "x", shuffle=False)
    assert [row[0].tobytes() for row in data] == values
    assert ids(data.batch(3)) == [values]


def test_a_function_keeps_the_arrays_that_it_returns():
    kept = np.ones(1)
    assert ids(ordered(5).map(lambda x: kept).map(lambda x: x.__imul__(2))) == [[2]] * 5
