"""Generated schemas, and rows that fit them."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

NUMBERS = ["int32", "int64", "float32", "float64"]
SHAPES = [[-1], [1], [3], [2, 3], [-1, 2], [2, -1, 3]]

definitions = st.one_of(
    st.sampled_from([*NUMBERS, "string", "bytes"]).map(lambda kind: {"type": kind}),
    st.fixed_dictionaries({"type": st.sampled_from(NUMBERS), "shape": st.sampled_from(SHAPES)}),
)
schemas = st.dictionaries(
    st.text("abAB_1", min_size=1, max_size=3), definitions, min_size=1, max_size=6
)


def integers(kind):
    """Every packed width, and the values on each side of a boundary."""
    bits = [width for width in (8, 16, 32, 64) if width <= np.iinfo(kind).bits]
    edges = [edge for width in bits for edge in (2 ** (width - 1) - 1, -(2 ** (width - 1)))]
    edges += [edge for width in bits[:-1] for edge in (2 ** (width - 1), -(2 ** (width - 1)) - 1)]
    ranges = [st.integers(-(2 ** (width - 1)), 2 ** (width - 1) - 1) for width in bits]
    return st.one_of(st.sampled_from(edges), *ranges)


@st.composite
def values(draw, definition, tame):
    """With ``tame``, only values that MindSpore itself handles correctly."""
    kind = definition["type"]
    if kind == "string":
        return draw(st.text(st.characters(codec="utf-8", min_codepoint=int(tame)), max_size=40))
    if kind == "bytes":
        return draw(st.binary(min_size=int(tame), max_size=40)) * draw(st.sampled_from([1, 1, 90]))
    if kind.startswith("int"):
        items = integers(kind)
    elif tame and "shape" not in definition:
        items = st.integers(-(2**12), 2**12).map(lambda n: n / 4 + 0.125)
    else:
        items = st.floats(width=np.finfo(kind).bits)
    if "shape" not in definition:
        return draw(items)
    shape = [draw(st.integers(int(tame), 24)) if n == -1 else n for n in definition["shape"]]
    return draw(arrays(kind, shape, elements=items))


@st.composite
def datasets(draw, tame=False, min_rows=0):
    schema = draw(schemas)
    row = st.fixed_dictionaries({name: values(field, tame) for name, field in schema.items()})
    rows = draw(st.lists(row, min_size=min_rows, max_size=6))
    return schema, rows * draw(st.sampled_from([1, 1, 12]))
