"""A chunk is bounded by bytes, also when rows suddenly grow."""

import tracemalloc

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from tests.pipeline.numbered import ordered

SMALL, LARGE, SIZE = 8000, 400, 2**19


def value(number):
    return np.full(1 if number < SMALL else SIZE, number % 251, np.uint8)


class Growing:
    def __len__(self):
        return SMALL + LARGE

    def __getitem__(self, number):
        return value(number)


def stored(folder):
    with mindrecord.create(folder / "data", {"x": {"type": "bytes"}}) as out:
        out.write_batch({"x": [value(number).tobytes() for number in range(SMALL + LARGE)]})
    return ds.MindDataset(folder, shuffle=False)


@pytest.mark.parametrize(
    "build",
    [
        stored,
        lambda _: ds.GeneratorDataset(Growing(), "x", shuffle=False).map(abs),
        lambda _: ds.GeneratorDataset(lambda: map(value, range(SMALL + LARGE)), "x"),
        lambda _: ordered(SMALL + LARGE).map(value).filter(lambda x: True),
        lambda _: ordered(SMALL + LARGE).map(value, python_multiprocessing=True).map(abs),
    ],
)
def test_large_rows_after_small_ones(tmp_path, build):
    rows = iter(build(tmp_path))
    for _ in range(SMALL - 4000):
        next(rows)
    tracemalloc.start()
    try:
        last_bytes = [row.view(np.uint8)[-1] for (row,) in rows]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert last_bytes == [number % 251 for number in range(SMALL - 4000, SMALL + LARGE)]
    assert peak < 80e6
