"""The stored form of the types that MindSpore lacks, and the values that they refuse."""

import json
import sys

import numpy as np
import pytest

import mindrecord
from mindrecord.errors import (
    DamageError,
    MissingExtraError,
    MRMInvalidSchemaError,
    RowError,
    UsageError,
)
from mindrecord.format.decoding import Form
from mindrecord.format.stored import StoredField
from mindrecord.storage.opening import open_shards
from tests.helpers import write
from tests.typed import FOLDER, ROWS, SCHEMA

LOOP = []
LOOP.append(LOOP)


def test_the_rows_are_stored_as_the_fixture_has_them(tmp_path):
    old, new = open_shards(FOLDER), open_shards(write(tmp_path / "d", ROWS, SCHEMA))
    assert (new.blueprint.desc, new.fingerprint) == (old.blueprint.desc, old.fingerprint)
    stored = new.read(np.array([1]), ["mask", "mask__shape", "ids", "u64", "count"], Form.STORED)
    assert {name: np.asarray(column[0]).tolist() for name, column in stored.items()} == {
        "mask": bytes(range(250, 256)),
        "mask__shape": [2, 3],
        "ids": [65535],
        "u64": -1,
        "count": 0,
    }


def test_only_a_dataset_with_such_a_type_gets_version_2(tmp_path):
    def desc(definition):
        path = tmp_path / definition["type"]
        write(path, [{"label": 0}], {"label": definition}, classes=["cat"])
        return json.loads(open_shards(path).blueprint.desc)

    classes = {"classes": {"label": ["cat"]}}
    assert desc({"type": "int32", "nullable": False}) == {"mindrecord": 1, **classes}
    types = {"label": {"type": "uint8", "nullable": False}}
    assert desc({"type": "uint8"}) == {"mindrecord": 2, **classes, "types": types}


@pytest.mark.parametrize(
    ("definition", "value", "cause"),
    [
        ({"type": "uint8"}, 300, "uint8, got int 300; its range is 0 to 255"),
        ({"type": "uint64"}, -1, "its range is 0 to 18446744073709551615"),
        ({"type": "int8"}, 1.5, "got float 1.5"),
        ({"type": "bool"}, 2, "its range is 0 to 1"),
        ({"type": "bool"}, "true", "got str"),
        ({"type": "bool"}, None, "got None"),
        ({"type": "float16"}, 0.1, "would be rounded"),
        ({"type": "float16"}, 1e5, "would be rounded"),
        ({"type": "bfloat16"}, 257, "would be rounded"),
        ({"type": "bfloat16", "shape": [1]}, np.float16([1.001]), "values would change"),
        ({"type": "uint8", "shape": [-1]}, [1, -1], "values would change"),
        ({"type": "uint64", "shape": [-1]}, np.int64([-1]), "values would change"),
        ({"type": "int64", "shape": [-1]}, np.uint64([2**63]), "values would change"),
        ({"type": "bool", "shape": [-1]}, [0, 2], "values would change"),
        ({"type": "int8", "shape": [-1, -1]}, [1, 2], r"int8\[-1, -1\], got list"),
        (
            {"type": "int8", "shape": [2], "nullable": True},
            np.ma.array([1, 2], mask=[0, 1]),
            "only a whole value can be missing",
        ),
        ({"type": "json"}, {"a": [np.nan]}, "JSON has no nan"),
        ({"type": "json"}, {1: 2}, "keys of JSON are strings, unlike int 1"),
        ({"type": "json"}, [(1, 2)], "JSON cannot hold tuple"),
        ({"type": "json"}, {"a": b""}, "JSON cannot hold bytes"),
        ({"type": "json"}, ["\ud800"], "lone surrogate"),
        ({"type": "json"}, [10**5000], "reads no int of 16610 bits"),
        ({"type": "json"}, LOOP, "nested more than 100 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, definition, value, cause):
    good = np.zeros(np.abs(definition["shape"])) if "shape" in definition else 0
    with mindrecord.create(tmp_path / "d", {"x": definition}) as out:
        with pytest.raises(RowError, match=f"row 1: field 'x'.*{cause}"):
            out.write_batch({"x": [good, value]})
        out.write({"x": good})
    assert len(mindrecord.open(tmp_path / "d")) == 1


def test_a_list_may_have_integers_on_both_sides_of_63_bits(tmp_path):
    write(tmp_path / "d", [{"x": [1, 2**64 - 1]}], {"x": {"type": "uint64", "shape": [-1]}})
    assert mindrecord.open(tmp_path / "d")[0]["x"].tolist() == [1, 2**64 - 1]


def test_the_name_of_a_hidden_field_is_refused(tmp_path):
    schema = {"x": {"type": "int32", "nullable": True}, "x__missing": {"type": "int32"}}
    with pytest.raises(UsageError, match="'x__missing' is needed for storing 'x'"):
        mindrecord.create(tmp_path / "d", schema)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["ok", "meta", "count", "mask"])
def test_a_file_writer_keeps_mindspores_rules(tmp_path, name):
    with pytest.raises(MRMInvalidSchemaError, match=r"mindrecord\.create takes"):
        mindrecord.FileWriter(tmp_path / "d").add_schema({name: SCHEMA[name]})


@pytest.mark.parametrize(
    ("definition", "good", "stored", "cause"),
    [
        ({"type": "uint8"}, 1, 300, "is no uint8"),
        ({"type": "int8", "shape": [-1]}, [1, 2, 3], np.int32([0, 128]), "is no int8"),
        ({"type": "json"}, {}, "{", "holds other text"),
    ],
)
def test_what_another_writer_stored_is_not_wrapped(
    tmp_path, monkeypatch, definition, good, stored, cause
):
    path = write(tmp_path / "d", [{"x": good}], {"x": definition})
    monkeypatch.setattr(StoredField, "split", lambda *_: {"x": [stored]})
    with mindrecord.append(path) as out:
        out.write({"x": good})
    with pytest.raises(DamageError, match=f"row 1.*{cause}"):
        mindrecord.open(path).take([0, 1])


def test_only_bfloat16_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    data = mindrecord.open(FOLDER)
    assert data.take([1], ["half"])["half"].tolist() == [65504]
    with pytest.raises(MissingExtraError, match=r"\[bfloat16\]"):
        data.take([1], ["brain"])
