import numpy as np
import pytest

from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.lengths import array_lengths
from tests.helpers import write_shards


@pytest.mark.parametrize("kind", ["int32", "int64", "float32", "float64"])
def test_lengths_are_those_of_the_stored_arrays(tmp_path, kind):
    lengths = [3, 0, 700, 1, 12, 5, 9]
    schema = {"before": {"type": "bytes"}, "ids": {"type": kind, "shape": [-1]}}
    rows = [{"before": b"x" * n, "ids": np.arange(n, dtype=kind) * 300} for n in lengths]
    shards = open_shards(write_shards(tmp_path / "set.mr", rows, 3, schema), None, True)
    wanted = np.array([6, 0, 2, 2, 1, 4])
    assert array_lengths(shards, "ids", wanted).tolist() == [9, 3, 700, 700, 0, 12]
