"""What ``save`` makes of values that its first row does not announce."""

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds


def test_a_float32_column_keeps_the_digits_of_a_later_float64(tmp_path):
    rows = ds.GeneratorDataset([(np.float32(1),), (np.float64(0.1),)], ["x"], shuffle=False)
    rows.save(str(tmp_path / "d.mindrecord"))
    assert [row["x"] for row in mindrecord.open(tmp_path)] == [1, 0.1]


def loaded(folder, definition, values):
    with mindrecord.create(folder / "d.mindrecord", {"x": definition | {"nullable": True}}) as out:
        for value in values:
            out.write({"x": value})
    return ds.MindDataset(str(folder), shuffle=False)


@pytest.mark.parametrize(("shape", "value"), [({}, 1), ({"shape": [-1]}, [1, 2])])
@pytest.mark.parametrize("order", [1, -1])
def test_a_missing_value_is_refused_with_the_remedy(tmp_path, shape, value, order):
    rows = loaded(tmp_path / "in", {"type": "int32", **shape}, [value, None][::order])
    with pytest.raises(mindrecord.MindRecordException, match=r"Try keep_types=True\.$"):
        rows.save(str(tmp_path / "d.mindrecord"))


def test_a_missing_first_row_fixes_no_size(tmp_path):
    rows = loaded(tmp_path / "in", {"type": "uint8", "shape": [-1, -1]}, [None, np.eye(2)])
    rows.rename("x", "y").save(str(tmp_path / "out/d.mindrecord"), keep_types=True)
    saved = mindrecord.open(tmp_path / "out")
    assert saved.schema["y"]["shape"] == [-1, -1]
    assert saved[1]["y"].tolist() == [[1, 0], [0, 1]]
