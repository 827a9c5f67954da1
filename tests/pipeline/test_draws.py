"""Random operators that users' functions call draw apart in every stage."""

import numpy as np
import pytest

import mindrecord.dataset as ds
from mindrecord.dataset import vision
from tests.pipeline.numbered import slices

ROWS = 400


@pytest.fixture(autouse=True)
def seeded():
    ds.config.set_seed(0)


def coin(*_):
    return int(vision.RandomHorizontalFlip()(np.array([[0, 1]], np.uint8))[0, 0])


class Coins:
    def __len__(self):
        return ROWS

    def __getitem__(self, row):
        return (coin(),)


def tossed(name):
    return ds.GeneratorDataset(Coins(), [name], shuffle=False, num_parallel_workers=1)


def toss_again(data):
    def differs(cells, _):
        return [cell ^ coin() for cell in cells]

    return data.batch(1, per_batch_map=differs)


@pytest.mark.parametrize(
    "heads",
    [
        lambda: 2 * len(list(slices(ROWS).filter(coin).filter(coin))),
        lambda: sum(a == b for a, b in ds.zip((tossed("a"), tossed("b")))),
        lambda: sum(cell.item() for (cell,) in toss_again(tossed("a"))),
        lambda: sum(cell.item() for (cell,) in toss_again(toss_again(tossed("a")))),
        lambda: 2 * len(list(tossed("a").filter(lambda a: a and coin()))),
    ],
    ids=["filters", "zip", "per_batch_map", "two per_batch_maps", "source and filter"],
)
def test_two_coins_agree_half_of_the_time(heads):
    assert 0.38 * ROWS < heads() < 0.62 * ROWS
