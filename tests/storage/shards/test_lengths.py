import numpy as np
import pytest

from mindrecord.format.batch import Budget
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.source import StoredSource
from tests.helpers import write


@pytest.mark.parametrize(
    "kind", ["int32", "int64", "float64", "uint8", "uint16", "float16", "bool"]
)
def test_lengths_and_flat_rows_are_those_of_the_stored_arrays(tmp_path, kind, each_kernel):
    arrays = [(np.arange(n) % 200).astype(kind) for n in (3, 0, 700, 1, 12, 5, 9)]
    schema = {"before": {"type": "bytes"}, "ids": {"type": kind, "shape": [-1]}}
    write(tmp_path / "set.mr", [{"before": b"x" * len(a), "ids": a} for a in arrays], schema)
    source = StoredSource(open_shards(tmp_path / "set.mr", None, True), np.array([0, 1, 2, 4, 6]))
    wanted = np.array([4, 0, 2, 2, 1, 3])
    assert source.lengths(wanted, "ids").tolist() == [9, 3, 700, 700, 0, 12]
    items, counts = source.load_flat(wanted, ["ids"], Budget.unlimited())["ids"]
    assert counts.tolist() == [9, 3, 700, 700, 0, 12] and items.dtype == kind
    assert items.tolist() == [item for n in (6, 0, 2, 2, 4) for item in arrays[n].tolist()]
