"""Datasets of the types that MindSpore lacks: a fixed one, and generated ones."""

import runpy

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mindrecord.format.schema import NUMERIC_TYPES, TYPES, Field
from tests.helpers import FIXTURES, plain

_FIXTURE = runpy.run_path(str(FIXTURES / "versions" / "make_types.py"))
FOLDER, SCHEMA, ROWS = (_FIXTURE[name] for name in ("FOLDER", "SCHEMA", "ROWS"))
SHAPES = [[-1], [2], [2, 3], [-1, 2], [2, -1], [-1, -1], [-1, 2, -1]]

_nullable = st.sampled_from([{}, {"nullable": True}])
_scalars = st.fixed_dictionaries({"type": st.sampled_from(TYPES)})
_arrays = st.fixed_dictionaries(
    {"type": st.sampled_from(NUMERIC_TYPES), "shape": st.sampled_from(SHAPES)}
)
definitions = st.builds(dict.__or__, _scalars | _arrays, _nullable)
_texts = st.text(st.characters(codec="utf-8"), max_size=5)
_json = st.recursive(
    st.none() | st.booleans() | st.integers() | _texts | st.floats(-1e308, 1e308),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_texts, inner, max_size=3),
    max_leaves=5,
)


@st.composite
def values(draw, definition):
    kind = definition["type"]
    if definition.get("nullable") and draw(st.booleans()):
        return None
    if kind not in NUMERIC_TYPES:
        return draw({"string": _texts, "bytes": st.binary(max_size=5), "json": _json}[kind])
    shape = [draw(st.integers(0, 3)) if n == -1 else n for n in definition.get("shape", ())]
    if kind == "bfloat16":
        array = draw(arrays(np.uint16, shape)).view(Field("", kind).dtype)
    else:
        array = draw(arrays(kind, shape))
    if Field("", kind).is_float:  # A NaN need not keep its bits.
        with np.errstate(invalid="ignore"):
            array[np.isnan(array)] = np.nan
    return array if "shape" in definition else array.item()


@st.composite
def datasets(draw):
    schema = draw(st.dictionaries(st.sampled_from("abcd"), definitions, min_size=1))
    row = st.fixed_dictionaries({name: values(field) for name, field in schema.items()})
    return schema, draw(st.lists(row, min_size=1, max_size=4))


def exact(value):
    """As ``plain``, which takes True for 1."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, bool):
        return "bool", value
    return list(map(exact, value)) if isinstance(value, list) else plain(value)


def value_of(cell, definition):
    """A cell of the loader as a reader gives the value. It checks the cell's form on the way."""
    if definition["type"] not in NUMERIC_TYPES:
        return cell.tobytes() if cell.dtype.kind == "S" else cell.item()
    assert cell.dtype.name == definition["type"]
    assert np.ma.isMaskedArray(cell) == definition.get("nullable", False)
    if np.ma.is_masked(cell):
        assert cell.mask.all()
        return None
    return np.asarray(cell) if "shape" in definition else np.asarray(cell).item()


def loaded(data, schema):
    rows = data.create_dict_iterator(num_epochs=1)
    return [{name: value_of(cell, schema[name]) for name, cell in row.items()} for row in rows]
