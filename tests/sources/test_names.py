import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import LEGAL_NAME, Field, Schema
from mindrecord.sources.missing import filler, flags_of, origin_of, with_flags
from mindrecord.sources.names import legal_names
from tests.helpers import plain


@pytest.mark.parametrize(
    ("originals", "expected"),
    [
        (["Price (EUR)", "image/encoded", "année"], ["Price_EUR", "image_encoded", "annee"]),
        (["id", "姓名", "", "年_龄"], ["id", "column_2", "column_3", "column_4"]),
        (["a b", "a_b", "a/b"], ["a_b_2", "a_b", "a_b_3"]),
        (["x", "x", "x_2", "X"], ["x", "x_3", "x_2", "X"]),
        (["_", "1st"], ["_", "1st"]),
    ],
)
def test_legal_names(originals, expected):
    assert legal_names(originals) == expected


@given(st.lists(st.text("a_2 é名", max_size=4)))
def test_names_are_legal_distinct_and_stable(originals):
    names = legal_names(originals)
    assert len(set(names)) == len(originals)
    assert all(map(LEGAL_NAME.fullmatch, names))
    assert legal_names(names) == names


def test_a_flag_follows_its_field_and_takes_no_other_name():
    given = Schema({"a": {"type": "int64"}, "a_missing": {"type": "string"}})
    schema, flags = with_flags(given, ["a"])
    assert list(schema) == ["a", "a_missing_2", "a_missing"]
    metadata = Metadata.from_desc(Metadata(origin=origin_of(flags)).to_desc())
    assert flags_of(schema, metadata) == {"a": "a_missing_2"}
    assert flags_of(given, metadata) == {}


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (Field("x", "int32"), 0),
        (Field("x", "float64"), float("nan")),
        (Field("x", "string"), ""),
        (Field("x", "bytes"), b""),
        (Field("x", "int64", (2,)), np.zeros(2, np.int64)),
        (Field("x", "float32", (-1, 4)), np.zeros((0, 4), np.float32)),
    ],
)
def test_fillers(field, expected):
    assert plain(filler(field)) == plain(expected)
