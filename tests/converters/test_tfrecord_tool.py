from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import mindrecord
from mindrecord import TFRecordToMR
from tests.helpers import plain
from tests.tfrecords import example, floats, ints, strings, write_records

Fixed = namedtuple("FixedLenFeature", "shape dtype default_value", defaults=[None])
Varying = namedtuple("VarLenFeature", "dtype")
INT64, FLOAT32, STRING = (SimpleNamespace(name=name) for name in ("int64", "float32", "string"))

FIRST = {"a/b-c": ints(1), "grid": floats(1, 2, 3, 4), "name": strings("é"), "tags": strings("x")}
SECOND = {"a/b-c": ints(2), "name": strings(b"\xff"), "tags": strings("y", "z"), "v": ints(5, 6)}


@pytest.fixture
def transform(tmp_path):
    source = write_records(tmp_path / "in", [example(FIRST), example(SECOND)], "gzip")

    def transform(features, bytes_fields=None):
        assert TFRecordToMR(source, tmp_path / "out", features, bytes_fields).transform() is None
        return mindrecord.open(tmp_path / "out")

    return transform


def test_descriptions_choose_and_shape_the_fields(transform):
    features = {
        "a/b-c": Fixed([], INT64),
        "grid": Fixed([2, 2], FLOAT32, [[0, 0.5], [0, 0]]),
        "name": Fixed([], STRING),
        "note": Fixed((), "string", "none"),
        "tags": Varying(STRING),
        "v": Varying(np.int64),
    }
    data = transform(features, ["name"])
    assert data[0]["grid"].tolist() == [[1, 2], [3, 4]]
    assert data[0]["v"].tolist() == []
    assert plain(data[1]) == plain(
        {
            "a_b_c": 2,
            "grid": np.array([[0, 0.5], [0, 0]], np.float32),
            "name": b"\xff",
            "note": "none",
            "tags": '["y","z"]',
            "v": np.array([5, 6]),
        }
    )


def test_a_list_of_bytes(transform):
    row = transform({"tags": Varying(STRING)}, ["tags"])[1]
    assert (row["tags"], row["tags_lengths"].tolist()) == (b"yz", [1, 1])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"grid": Fixed([4], FLOAT32)}, "record 1: it has no feature 'grid'"),
        ({"grid": Fixed([], FLOAT32, 0)}, r"record 0: .* 4 values, .* shape \[\]"),
        ({"tags": Fixed([1], STRING)}, r"record 1: .* 2 values, .* shape \[1\]"),
        ({"a/b-c": Fixed([], FLOAT32)}, "record 0: .*int64_list"),
        ({"name": Fixed([], STRING)}, "record 1: .*not UTF-8"),
        ({"v": Fixed([2], INT64, [1.5, 2])}, "default"),
        ({"v": Fixed([2], INT64, 1)}, "default"),
        ({"v": Fixed([0], INT64)}, "sizes are positive"),
        ({"v": Fixed([], np.float64)}, "the types are"),
        ({"v": "int64"}, "not a FixedLenFeature"),
        (None, "feature_dict"),
    ],
)
def test_misfits_are_value_errors_and_leave_nothing(transform, tmp_path, features, message):
    with pytest.raises(ValueError, match=message):
        transform(features)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("bytes_fields", ["name", ["absent"], ["v"], [["name"]]])
def test_bad_bytes_fields(transform, bytes_fields):
    with pytest.raises(ValueError, match="bytes_fields"):
        transform({"name": Fixed([], STRING), "v": Varying(INT64)}, bytes_fields)


def test_an_existing_file_is_kept(transform, tmp_path):
    transform({"a/b-c": Fixed([], INT64)})
    with pytest.raises(RuntimeError, match="exists"):
        transform({"v": Varying(INT64)})
    assert mindrecord.open(tmp_path / "out")[0] == {"a_b_c": 1}
