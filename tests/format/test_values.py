"""A value is converted if nothing is lost, and otherwise refused."""

import enum

import numpy as np
import pytest

from mindrecord import MRMDefineIndexError, MRMInvalidSchemaError
from mindrecord.format.schema import Field, Schema
from mindrecord.format.values import Misfit, check_column
from tests.helpers import plain


class Colour(str, enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("kind", "shape", "value", "stored"),
    [
        ("int32", None, True, 1),
        ("int32", None, 3.0, 3),
        ("int32", None, -(2**31), -(2**31)),
        ("int32", None, np.uint64(7), 7),
        ("int64", None, np.array(7, np.int8), 7),
        ("int64", None, 2**63 - 1, 2**63 - 1),
        ("float32", None, 2**24, 2.0**24),
        ("float32", None, np.float16(0.5), 0.5),
        ("float32", None, 0.1, 0.1),
        ("float32", None, -np.inf, -np.inf),
        ("float64", None, np.float32("nan"), np.nan),
        ("string", None, np.str_("a"), "a"),
        ("string", None, Colour.RED, "red"),
        ("bytes", None, bytearray(b"a\0"), b"a\0"),
        ("bytes", None, memoryview(b"a"), b"a"),
        ("bytes", None, np.array([97, 0], np.uint8), b"a\0"),
        ("bytes", None, np.array([b"a\0"]), b"a\0"),
        ("int32", (-1,), (1, 2.0), np.array([1, 2], np.int32)),
        ("int64", (2,), np.array([True, False]), np.array([1, 0], np.int64)),
        ("int32", (2,), np.array([1, 2], ">i4"), np.array([1, 2], np.int32)),
        ("float32", (1, -1), [[0.5, np.nan]], np.array([[0.5, np.nan]], np.float32)),
        ("float32", (-1, 4), [], np.empty(0, np.float32)),
    ],
)
def test_lossless_conversions(kind, shape, value, stored):
    (checked,) = check_column(Field("x", kind, shape), [value])
    assert (type(checked), plain(checked)) == (type(stored), plain(stored))


@pytest.mark.parametrize(
    ("kind", "shape", "value"),
    [
        ("int32", None, None),
        ("int32", None, "1"),
        ("int32", None, 1.5),
        ("int32", None, np.nan),
        ("int32", None, 2**31),
        ("int32", None, [1]),
        ("int32", None, np.ma.masked),
        ("int64", None, np.uint64(2**63)),
        pytest.param("int64", None, 10**5000, id="huge"),
        ("float32", None, 2**24 + 1),
        ("float32", None, 1e40),
        ("float64", None, 2**53 + 1),
        ("float64", None, 1j),
        ("string", None, b"a"),
        ("string", None, 1),
        ("bytes", None, "a"),
        ("bytes", None, 3),
        ("bytes", None, np.zeros((2, 2), np.uint8)),
        ("int32", (-1,), 5),
        ("int32", (-1,), [2**31]),
        ("int32", (-1,), ["1"]),
        ("int32", (-1,), [1, None]),
        ("int32", (-1,), np.ma.array([1, 2], mask=[0, 1])),
        ("int32", (2,), []),
        ("int32", (2, 3), np.zeros((3, 2), np.int32)),
        ("int32", (2, -1), [[1], [1, 2]]),
        ("int64", (-1,), np.array([2**63], np.uint64)),
        ("int64", (-1,), [2**53 + 1, 1.0]),
        ("float32", (-1,), np.array([0.1])),
        ("float64", (-1,), np.array([2**53 + 1])),
    ],
)
def test_a_refusal_has_the_position_the_field_and_the_type(kind, shape, value):
    field = Field("x", kind, shape)
    good = {"string": "", "bytes": b"", "float32": 0.0, "float64": 0.0}.get(kind, 0)
    if shape:
        good = np.zeros([abs(size) for size in shape], kind)
    with pytest.raises(Misfit) as refusal:
        check_column(field, [good, value])
    assert refusal.value.position == 1
    assert refusal.value.cause.startswith(f"field 'x' expects {field}, got ")


def test_nan_does_not_hide_an_overflow():
    with pytest.raises(Misfit):
        check_column(Field("x", "float32"), [np.nan, 1e40])


def test_a_numpy_bytes_column_is_refused_where_padding_is_ambiguous():
    assert check_column(Field("x", "bytes"), np.array([b"ab", b"cd"])) == [b"ab", b"cd"]
    with pytest.raises(Misfit, match="padding"):
        check_column(Field("x", "bytes"), np.array([b"ab", b"c"]))


@pytest.mark.parametrize(
    "definitions",
    [
        {},
        ["x"],
        {"a b": {"type": "int32"}},
        {"a\n": {"type": "int32"}},
        {"é": {"type": "int32"}},
        {"x": "int32"},
        {"x": {"type": "uint4"}},
        {"x": {"type": "int32", "nullable": 1}},
        {"x": {"type": "json", "shape": [1]}},
        {"x": {"type": "int32", "size": 1}},
        {"x": {"type": "string", "shape": [1]}},
        *(
            {"x": {"type": "int32", "shape": shape}}
            for shape in (3, [0], [-2], [1.5], [1] * 32, [2**15, 2**15])
        ),
    ],
)
def test_refused_schemas(definitions):
    with pytest.raises(MRMInvalidSchemaError):
        Schema(definitions)


def test_names_that_sqlite_cannot_hold_are_left_out_of_the_default_index():
    schema = Schema({name: {"type": "int32"} for name in ("b", "B", "1st", "inc", "select")})
    assert schema.index_fields() == ("B", "select")
    for names in ["b", "B"], ["1st"], ["inc"]:
        with pytest.raises(MRMDefineIndexError):
            schema.index_fields(names)
