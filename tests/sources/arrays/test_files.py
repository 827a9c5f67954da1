"""One .npy or .npz file: its types, its layouts and its damage."""

import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

import mindrecord
from mindrecord import DataError, MindRecordWarning, UsageError
from mindrecord.sources.opening import open_raw
from tests.helpers import plain
from tests.sources.arrays.support import save, stored
from tests.sources.contract import check_source
from tests.sources.tables.support import converted, splits_of, table_of, types

CUBES = np.arange(60).reshape(10, 2, 3)


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr("mindrecord.sources.arrays.table.PARTITION_BYTES", 150)
    monkeypatch.setattr("mindrecord.sources.arrays.files._READ_BYTES", 350)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def header(shape, descr="<f4"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


@pytest.mark.parametrize("save_as", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("array", [CUBES, np.asfortranarray(CUBES.astype(">i8"))], ids="CF")
def test_the_first_axis_is_the_row(tmp_path, small_partitions, save_as, array):
    save_as(tmp_path / "cubes", array)
    with open_raw(next(tmp_path.iterdir()), None, {}) as raw:
        assert len(raw.splits["data"].partitions()) == (4 if save_as is np.save else 1)
        rows = check_source(raw.splits["data"])
    assert plain(rows) == plain([{"cubes": cube} for cube in CUBES])


def test_each_type_keeps_its_values(tmp_path):
    arrays = {
        "flag": np.array([True, False]),
        "mask": np.array([[[True], [False]]] * 2),
        "pixels": np.array([[[0, 255]], [[1, 2]]], np.uint8),
        "wide": np.array([2**32 - 1, 0], ">u4"),
        "hash": np.array([2**64 - 1, 1], np.uint64),
        "half": np.array([[[0.5, np.inf]], [[-2, 65504]]], ">f2"),
        "columns": np.asfortranarray([[0.1, 0.2], [0.3, 0.4]]),
        "text": np.array(["a\0b", "字"], ">U3"),
        "words": np.array([["a", "b"], ["c", ""]]),
        "raw": np.array([b"\xff\0a", b""]),
        "opaque": np.array([b"a\0", b"\0\0"], "V2"),
        "z": np.array([[1 + 2j], [3 - 4j]], ">c8"),
    }
    data = converted(save(tmp_path, {"a.npz": arrays}) / "a.npz")
    assert list(types(data).values()) == [
        *("int32", "int32[2, 1]", "int32[1, 2]", "int64", "string", "float32[1, 2]", "float64[2]"),
        *("string", "string", "bytes", "bytes", "float32[1]", "float32[1]"),
    ]
    assert stored(tmp_path / "a.npz")["data"] == {
        **{name: array.tolist() for name, array in arrays.items() if name != "z"},
        "hash": ["18446744073709551615", "1"],
        "words": ['["a","b"]', '["c",""]'],
        "z_real": [[1], [3]],
        "z_imag": [[2], [-4]],
    }


def test_times_keep_their_meaning_and_nat_is_missing(tmp_path):
    arrays = {
        "month": np.array(["1969-12", "2020-02"], "M8[M]"),
        "minute": np.array(["2020-01-02T03:04", "NaT"], ">M8[m]"),
        "fine": np.array([1, -1], "M8[ns]"),
        "tens": np.array([1, 2], "M8[10ms]"),
        "days": np.array([2, -1], "m8[D]"),
    }
    found = stored(save(tmp_path, {"a.npz": arrays}) / "a.npz")["data"]
    assert (found["month"], found["days"]) == ([-31, 18293], [172800, -86400])
    assert found["minute_missing"] == [0, 1]
    for name, array in arrays.items():
        np.testing.assert_array_equal(table_of(tmp_path / "out")[name].to_numpy(), array)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_the_fields_of_a_structured_array_are_columns(tmp_path):
    fields = [("id", "u1"), ("année", ">f8"), ("字", "U2"), ("at", [("xy", "i2", (2,))])]
    array = np.array([(1, 0.5, "a", ([1, 2],)), (2, 1.5, "b", ([3, 4],))], np.dtype(fields, True))
    path = save(tmp_path, {"a.npy": array}) / "a.npy"
    expected = {"id": [1, 2], "annee": [0.5, 1.5], "column_3": [*"ab"], "at_xy": [[1, 2], [3, 4]]}
    assert stored(path) == {"data": expected}
    assert stored(path, columns=["字", "id"]) == {"data": {"column_1": [*"ab"], "id": [1, 2]}}


def test_keras_names_give_splits(tmp_path):
    arrays = {"x_train": CUBES[:2], "y_train": [0, 1], "x_test": CUBES[2:3], "y_test": [2]}
    path = save(tmp_path, {"train_and_test.npz": arrays | {"names": ["a"]}}) / "train_and_test.npz"
    with pytest.warns(MindRecordWarning, match=r"give no split: .*npz \(names\)"):
        assert stored(path) == {
            "train": {"x": CUBES[:2].tolist(), "y": [0, 1]},
            "test": {"x": CUBES[2:3].tolist(), "y": [2]},
        }
        assert stored(path, split="test", columns=["y"]) == {"test": {"y": [2]}}


def test_a_mask_that_is_named_after_a_split_is_a_column(tmp_path):
    arrays = {"x": [[1.0], [2.0]], "train_mask": [True, False], "test_mask": [False, True]}
    assert stored(save(tmp_path, {"graph.npz": arrays}) / "graph.npz") == {"data": arrays}


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (np.array([Bomb(), None]), r"a.npz \(odd\) holds Python objects"),
        (np.array([(1, Bomb())] * 2, "i4,O"), r"a.npz \(odd\) holds Python objects"),
        (np.array(7), r"a.npz \(odd\) is a single value"),
        (np.arange(3), r"a.npz \(n\) has 2, .*a.npz \(odd\) has 3"),
        (np.array([1, 2], "m8[M]"), r"a.npz \(odd\) is of the type timedelta64\[M\]"),
        (np.array([1, 2], "M8[ps]"), r"a.npz \(odd\) is of the type datetime64\[ps\]"),
        (np.ones(2, np.longdouble), r"a.npz \(odd\) is of the type float128"),
    ],
)
def test_an_array_that_is_no_column_is_refused_unless_it_is_left_out(tmp_path, odd, message):
    path = save(tmp_path, {"a.npz": {"n": [1, 2], "odd": odd}}) / "a.npz"
    with pytest.raises(DataError, match=f"{message}.* `columns`"):
        splits_of(path)
    assert splits_of(path, columns=["n"]) == {"data": [{"n": 1}, {"n": 2}]}
    with pytest.raises(UsageError, match=r"No column 'm'\. There are: n, odd"):
        splits_of(path, columns=["m"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is no NumPy file"),
        (pickle.dumps(Bomb()), "is a pickle"),
        (npy(CUBES)[:40], "has a damaged header"),
        (npy(CUBES).replace(b"\1\0", b"\7\0", 1), r"has a damaged header \(there is no version 7"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", r"has a damaged header \(it claims 4,294,967,295"),
        (header((-1, -4)) + bytes(16), "has a damaged header"),
        (npy(CUBES)[:-1], "is cut short, .* takes 480 bytes, and it has 479"),
        (header((2**60, 2**60)) + bytes(4), "is cut short, or its header is wrong"),
        (header((2**60, 0)), "has the shape .* so its rows hold nothing"),
        (header((1, 2**60, 0)), "has rows of the shape .* A row has at most"),
        (npy(CUBES) * 2, "has 608 bytes after its array"),
        (npy(np.array([(1, Bomb())], "i4,O")), "holds Python objects"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_damaged_array_is_refused(tmp_path, name, content, message):
    (tmp_path / "a.npy").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", content)
    with pytest.raises(DataError, match=rf"{name}( \(x\))? {message}"):
        splits_of(tmp_path / name)


@pytest.mark.parametrize("order", "CF")
def test_a_damaged_npz_file_is_refused_whole(tmp_path, small_partitions, order):
    np.savez(path := tmp_path / "a.npz", x=np.zeros((2000, 2), order=order))
    sound = path.read_bytes()
    path.write_bytes(sound[:9000] + b"\1" + sound[9001:])
    with pytest.raises(DataError, match=r"a.npz \(x\): it is damaged .*CRC"):
        mindrecord.convert(path, tmp_path / "out", on_error="skip")
    path.write_bytes(sound[:9000])
    with pytest.raises(DataError, match=r"a.npz: it is damaged or cut short"):
        splits_of(path)


def test_other_members_are_reported(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", npy([1]))
        archive.writestr("notes.json", "{}")
    with pytest.warns(MindRecordWarning, match=r"are no arrays: notes.json"):
        assert splits_of(path) == {"data": [{"x": 1}]}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.array([97, 0xD800, 98], np.uint32).view("U1"), "its text is not valid Unicode"),
        (np.array([0, 2**62, 1], "M8[h]"), r"it is out of the range of datetime64\[s\]"),
    ],
)
def test_a_value_that_cannot_be_stored_is_a_bad_row(tmp_path, values, cause):
    path = save(tmp_path, {"a.npz": {"n": [0, 1, 2], "odd": values}}) / "a.npz"
    with pytest.raises(DataError, match=rf"a.npz \(odd\), row 1: {cause}"):
        stored(path)
    with pytest.warns(MindRecordWarning, match="Bad items left out: 1"):
        assert stored(path, on_error="skip")["data"]["n"] == [0, 2]


def test_an_array_without_rows_gives_an_empty_dataset(tmp_path):
    with pytest.warns(MindRecordWarning, match="has no rows"):
        data = converted(save(tmp_path, {"x.npy": CUBES[:0]}) / "x.npy")
    assert (len(data), types(data)) == (0, {"x": "int64[2, 3]"})


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("save_as", [np.save, np.savez_compressed])
def test_no_array_is_in_memory_as_a_whole(tmp_path, monkeypatch, save_as, order):
    monkeypatch.setattr("mindrecord.sources.arrays.table.PARTITION_BYTES", 2**17)
    save_as(tmp_path / "x", array := np.zeros((2**12, 2**7), order=order))
    with open_raw(next(tmp_path.iterdir()), None, {}) as raw:
        source = raw.splits["data"]
        parts = source.partitions()
        tracemalloc.start()
        rows = sum(len(batch["x"]) for part in parts for batch in source.scan(part))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert rows == len(array)
    assert peak < array.nbytes / 3


def test_types_are_kept_on_request(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 50, 40), np.uint8)
    path = save(tmp_path, {"pixels.npy": pixels}) / "pixels.npy"
    done = mindrecord.convert(path, tmp_path / "out", keep_types=True)
    assert pixels.size < done.outcomes["data"].size < 1.05 * pixels.size
    back = mindrecord.open(tmp_path / "out").take(range(20))["pixels"]
    np.testing.assert_array_equal(back, pixels, strict=True)

    arrays = {
        "flag": np.array([True, False]),
        "mask": np.array([[[True], [False]]] * 2),
        "half": np.array([[[0.5, np.inf]], [[-2, 65504]]], np.float16),
        "hash": np.array([[2**64 - 1], [1]], np.uint64),
    }
    data = converted(save(tmp_path, {"a.npz": arrays}) / "a.npz", keep_types=True)
    for name, column in data.take([0, 1]).items():
        np.testing.assert_array_equal(column, arrays[name], strict=True)
