"""Neither the workers nor an interruption may show in what a pipeline gives."""

import json
from itertools import islice

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import mindrecord.dataset as ds
from mindrecord.dataset import transforms, vision
from tests.helpers import plain
from tests.pipeline.numbered import Counted, mind

FLIP = vision.RandomHorizontalFlip()


def picture(number):
    """Some rows are large enough to cross in shared memory, and to fill a piece."""
    side = 600 if number % 11 == 3 else 4
    return np.arange(side * side).reshape(side, side) % 97 + number


def as_number(image):
    return int(image[0, 0] + 2 * image[-1, 1])


def packed(data, method):
    return (data if data.is_sharded() else data.pack(6, method).project("id")).map(np.sum)


SOURCES = [
    lambda rows, _: mind(rows, 2),
    lambda rows, _: mind(rows, num_shards=2, shard_id=1, cache=True),
    lambda rows, how: ds.GeneratorDataset(Counted(rows), "id", **how),
]
STAGES = [
    lambda d, how: d.map(lambda x: x + 1, **how),
    lambda d, how: d.map([picture, vision.RandomCrop(3), FLIP, as_number], **how),
    lambda d, how: d.map(picture, **how).map(FLIP).map(as_number, num_parallel_workers=1),
    lambda d, how: d.map(picture).map(lambda x: as_number(FLIP(x)), **how),
    lambda d, how: d.map(transforms.RandomApply([np.negative]), **how).filter(lambda x: x > -9),
    lambda d, how: d.batch(3).map(np.sum, **how),
    lambda d, how: d.batch(2, per_batch_map=lambda xs, _: xs[::-1], **how).map(lambda xs: xs[0]),
    lambda d, _: d.bucket_batch_by_length("id", [1], [2, 3], lambda x: x % 2).map(np.sum),
    lambda d, how: d.flat_map(lambda row: mind(2).map(lambda x: x + row[0], **how)),
    lambda d, _: d.filter(lambda x: x % 4),
    lambda d, how: d.map_rows(lambda row: {"id": as_number(FLIP(picture(row["id"])))}, **how),
    lambda d, how: d.map_batches(lambda batch: {"id": batch["id"][::-1]}, 4, **how),
    lambda d, how: packed(d.map(lambda x: np.arange(x % 5) + x, **how), "concat"),
    lambda d, how: packed(d.map(lambda x: np.arange(x % 5) + x, **how), "fit"),
    lambda d, _: ds.mix([d, mind(3)], [1, 2], 17),
    lambda d, _: d if d.is_sharded() else d.shard(2, 1),
    lambda d, _: d.shuffle(5),
    lambda d, _: d.repeat(2),
    lambda d, _: d.skip(2),
    lambda d, _: d + d,
    lambda d, how: d.zip(d.rename("id", "other")).map(np.add, ["id", "other"], "id", **how),
]


@settings(max_examples=50)
@given(
    source=st.sampled_from(SOURCES),
    rows=st.integers(8, 30),
    stages=st.lists(st.sampled_from(STAGES), min_size=1, max_size=4),
    stop=st.integers(0, 12),
    seed=st.integers(0, 9),
)
def test_threads_processes_and_a_resume_give_the_same(source, rows, stages, stop, seed):
    def iterator(workers, processes):
        ds.config.set_seed(seed)
        ds.config.set_num_parallel_workers(workers)
        how = {"num_parallel_workers": workers, "python_multiprocessing": processes}
        data = source(rows, how)
        for stage in stages:
            data = stage(data, how) if data.get_col_names() else data
        data.set_epoch(seed % 2)
        return data.create_tuple_iterator()

    expected = plain(iterator(1, False))
    assert plain(iterator(3, False)) == expected
    assert plain(iterator(2, True)) == expected

    broken, resumed = iterator(2, bool(seed % 2)), iterator(3, not seed % 2)
    first = plain(islice(broken, min(stop, len(expected))))
    resumed.load_state_dict(json.loads(json.dumps(broken.state_dict())))
    assert first + plain(resumed) == expected
