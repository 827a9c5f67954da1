"""``shuffle(n)``."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindrecord.dataset as ds
from tests.pipeline.numbered import Counted, ids, ordered, stream


def sliding_buffer(rows, size):
    chance, buffer = random.Random(0), list(range(size))
    for row in range(size, rows):
        slot = chance.randrange(size)
        yield buffer[slot]
        buffer[slot] = row
    chance.shuffle(buffer)
    yield from buffer


@pytest.mark.parametrize(("size", "per_class"), [(1000, 500), (100, 10), (4000, 500)])
def test_it_mixes_as_a_sliding_buffer_does(size, per_class):
    def variety(order):
        return np.mean([len(set(batch)) for batch in np.reshape(order, (-1, 32)) // per_class])

    ds.config.set_seed(0)
    order = np.ravel(ids(ordered(16_000).shuffle(size).batch(32)))
    assert variety(order) > 0.9 * variety(list(sliding_buffer(16_000, size)))
    assert sorted(order) == list(range(16_000))


@settings(max_examples=30)
@given(st.integers(1, 300), st.integers(2, 40), st.integers(1, 40), st.integers(0, 9))
def test_any_source_gives_the_order_of_one_real_buffer(rows, size, cut, seed):
    ds.config.set_seed(seed)
    order = ids(ordered(rows).skip(0).shuffle(size))
    assert sorted(order) == list(range(rows))
    assert all(row < position + size for position, row in enumerate(order))
    assert ids(stream(rows).skip(0).shuffle(size)) == order

    parts = np.split(np.arange(rows), range(cut, rows, cut))
    first, *others = (ds.NumpySlicesDataset({"id": part}, shuffle=False) for part in parts)
    lazy, eager = (sum(others, head).shuffle(size) for head in (first, stream(len(parts[0]))))
    assert ids(lazy) == ids(eager)


def test_the_order_is_pinned_and_changes_with_the_epoch():
    ds.config.set_seed(0)
    data = ordered(12).shuffle(4)
    assert ids(data) == [3, 2, 4, 0, 1, 5, 7, 9, 11, 6, 10, 8] != ids(data)


def test_any_position_is_found_without_reading():
    source = Counted(10**12)
    data = ds.GeneratorDataset(source, "id", shuffle=False).shuffle(10**6)
    (row,) = data[10**11]
    assert source.reads == [row]
    assert -(10**7) < row - 10**11 < 10**6


def test_an_endless_input_is_mixed_across_its_laps():
    ds.config.set_seed(0)
    rows = ids(ordered(5).repeat().shuffle(20).take(2000))
    assert max(np.bincount(rows)) <= 404
    assert any(len(set(rows[at : at + 5])) < 5 for at in range(0, 2000, 5))
