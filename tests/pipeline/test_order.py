import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindrecord.dataset as ds
from mindrecord.format.permutation import derive_key, permute, scramble, uniform
from mindrecord.pipeline import order as _order
from mindrecord.pipeline import settings
from tests.pipeline.numbered import files, ids, mind, slices, table

TEN = list(range(10))
FILES = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
each_source = pytest.mark.parametrize("source", [mind, slices])


def test_the_arithmetic_is_pinned(each_kernel):
    assert derive_key(1, 0) == 2709669515671555460
    assert permute(np.arange(10), 10, 7).tolist() == [4, 1, 6, 9, 2, 8, 5, 7, 3, 0]
    assert permute(np.array([0, 10**9 - 1]), 10**9, 7).tolist() == [570260313, 692268132]
    assert scramble(np.arange(2), 7).tolist() == [673033133788753802, 3595544800446187243]


@given(st.integers(1, 3000), st.integers(0, 2**63 - 1))
def test_a_permutation_has_each_row_once(each_kernel, count, key):
    assert sorted(permute(np.arange(count), count, key)) == list(range(count))


def test_small_shuffles_are_even():
    counts = Counter(tuple(permute(np.arange(4), 4, key)) for key in range(4800))
    assert len(counts) == 24
    assert 150 < min(counts.values()) <= max(counts.values()) < 250


def test_draws_are_uniform():
    counts, _ = np.histogram(uniform(np.arange(10_000), 3), 10, (0, 1))
    assert 900 < counts.min() <= counts.max() < 1100


@each_source
def test_a_finished_pass_reshuffles_and_a_look_does_not(source):
    data = source(50)
    first = next(iter(data))[0]
    assert (data.output_shapes(), len(data), data[0][0]) == ([[]], 50, first)
    assert ids(data.take(3))[0] == first
    one, two = ids(data), ids(data)
    assert one[0] == first
    assert one != two
    assert sorted(one) == sorted(two) == list(range(50))
    data.set_epoch(0)
    assert ids(data) == one


def test_a_pipeline_built_anew_for_each_epoch_reshuffles():
    data = mind(50)
    assert ids(data.batch(50)) != ids(data.batch(50))


def test_one_iterator_serves_its_number_of_epochs():
    iterator = mind(50).create_tuple_iterator(num_epochs=2)
    assert ids(iterator) != ids(iterator)
    with pytest.raises(RuntimeError, match="2 epochs"):
        next(iterator)


def test_a_seed_repeats_and_no_seed_does_not():
    assert ids(mind(50)) != ids(mind(50))
    ds.config.set_seed(1)
    seeded = mind(50)
    assert ids(mind(50)) == ids(seeded)
    ds.config.set_seed(2)
    assert ids(mind(50)) not in (ids(seeded), ids(seeded))


@each_source
def test_num_samples_gives_distinct_rows_and_fresh_ones(source):
    data = source(100, num_samples=30)
    one, two = ids(data), ids(data)
    assert len(set(one)) == 30
    assert set(one) != set(two)
    assert sorted(ids(source(num_samples=30))) == TEN
    assert ids(source(num_samples=3, shuffle=False)) == [0, 1, 2]
    assert ids(source(num_samples=0, shuffle=False)) == TEN


def test_files_and_infile():
    by_file, in_file = (
        mind(12, 3, shuffle=ds.Shuffle.FILES),
        mind(12, 3, shuffle_mode=ds.Shuffle.INFILE),
    )
    ds.config.set_seed(0)
    orders = [np.reshape(ids(by_file), (3, 4)).tolist() for _ in range(8)]
    assert all(sorted(order) == FILES for order in orders)
    assert any(order != FILES for order in orders)
    order = np.reshape(ids(in_file), (3, 4))
    assert np.sort(order).tolist() == FILES
    assert len({tuple(part % 4) for part in order}) > 1


def test_partial_mixes_within_windows(monkeypatch):
    monkeypatch.setattr(_order, "_PARTIAL_ROWS", 20)
    order = ids(mind(50, shuffle=ds.Shuffle.PARTIAL))
    assert [row // 20 for row in order] == [row // 20 for row in range(50)]
    assert order != sorted(order) == list(range(50))


def test_few_resident_files_are_mixed_together():
    order = _order.shuffled(ds.Shuffle.GLOBAL, np.arange(0, 101, 20), 5, resident=2)
    rows = order.at(np.arange(100))
    assert sorted(rows) == list(range(100))
    assert [len(set(rows[at : at + 40] // 20)) for at in (0, 40, 80)] == [2, 2, 1]
    assert len(set(rows[:20] // 20)) == 2


def ranks(count=4, **options):
    return [ids(mind(num_shards=count, shard_id=rank, **options)) for rank in range(count)]


def test_ranks_stride_and_wrap(monkeypatch):
    assert ranks(shuffle=False) == [[0, 4, 8], [1, 5, 9], [2, 6, 0], [3, 7, 1]]
    assert ranks(shuffle=False, num_samples=2) == [[0, 4], [1, 5], [2, 6], [3, 7]]
    assert ranks(12, shuffle=False)[9:] == [[9], [0], [1]]
    padding = {"padded_sample": {"id": -1, "other": 0}, "num_padded": 2, "shuffle": False}
    assert ranks(**padding) == [[0, 4, 8], [1, 5, 9], [2, 6, -1], [3, 7, -1]]
    assert ranks(**padding, num_samples=2)[3] == [3, 7]
    assert ids(mind(**padding)) == [*TEN, -1, -1]
    monkeypatch.setenv("MS_DEV_MINDRECORD_SHARD_BY_BLOCK", "true")
    assert ranks(shuffle=False) == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 0, 1]]


@given(
    rows=st.integers(0, 30),
    shards=st.integers(1, 3),
    count=st.integers(1, 5),
    mode=st.sampled_from(ds.Shuffle),
    padded=st.booleans(),
    seed=st.none() | st.integers(0, 9),
    epoch=st.integers(0, 3),
)
def test_ranks_cover_every_row_once(rows, shards, count, mode, padded, seed, epoch):
    settings.seed = seed
    options = {"padded_sample": {"id": -1}, "num_padded": -rows % count} if padded else {}
    shares = []
    for rank in range(count):
        data = mind(rows, shards, shuffle=mode, num_shards=count, shard_id=rank, **options)
        data.set_epoch(epoch)
        assert len(data) == -(-rows // count)
        shares.append(table(data.mark_padding()))
    assert {len(share) for share in shares} == {-(-rows // count)}
    real = [row["id"] for share in shares for row in share if not row["is_padding"]]
    assert sorted(real) == list(range(rows))
    extra = {row["id"] for share in shares for row in share if row["is_padding"]}
    assert extra <= ({-1} if padded else set(real))


@each_source
@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (ds.SequentialSampler(2, 3), [2, 3, 4]),
        (ds.SequentialSampler(8, 5), [8, 9]),
        (ds.SubsetSampler([5, 1, 1, 9]), [5, 1, 1, 9]),
        (ds.SubsetSampler([5, 1, 1, 9], 2), [5, 1]),
        ([7, 3], [7, 3]),
        (ds.DistributedSampler(4, 2, False), [2, 6, 0]),
    ],
)
def test_fixed_samplers(source, sampler, expected):
    assert ids(source(sampler=sampler)) == expected


def test_rules_that_differ_for_mindrecord_files():
    for rank, offset, block in (0, 1, [0, 1]), (3, 0, [8, 9]):
        sampler = ds.DistributedSampler(4, rank, False, offset=offset)
        assert (ids(mind(sampler=sampler)), ids(slices(sampler=sampler))) == (block, [3, 7])
    draws = ds.RandomSampler(True, 14)
    assert (len(ids(mind(sampler=draws))), len(ids(slices(sampler=draws)))) == (14, 10)
    assert ids(mind(sampler=ds.SequentialSampler(10))) == []
    with pytest.raises(RuntimeError, match="start_index"):
        ids(slices(sampler=ds.SequentialSampler(10)))


@each_source
def test_random_samplers_draw_afresh(source):
    ds.config.set_seed(0)
    some = source(50, sampler=ds.RandomSampler(False, 4))
    assert set(ids(some)) != set(ids(some))
    subset = source(50, sampler=ds.SubsetRandomSampler(range(20, 40)))
    one, two = ids(subset), ids(subset)
    assert one != two
    assert sorted(one) == sorted(two) == list(range(20, 40))
    assert 25 < len(set(ids(source(50, sampler=ds.RandomSampler(True))))) < 40


@each_source
def test_weights(source):
    ds.config.set_seed(0)
    counts = Counter(ids(source(2000, sampler=ds.WeightedRandomSampler([1, 0, 3]))))
    assert counts.keys() == {0, 2}
    assert counts[2] / 2000 == pytest.approx(0.75, abs=0.03)
    distinct = source(sampler=ds.WeightedRandomSampler([1, 0, 9, 0], 2, replacement=False))
    orders = Counter(tuple(ids(distinct)) for _ in range(100))
    assert orders.keys() == {(0, 2), (2, 0)}
    assert 80 < orders[2, 0] < 98


def test_pk_reads_only_the_class_column(monkeypatch):
    from mindrecord.storage.shards.shardset import ShardSet

    data = mind(30, 2, sampler=ds.PKSampler(4))
    read, columns = ShardSet.read, []
    monkeypatch.setattr(ShardSet, "read", lambda *a: columns.extend(a[2]) or read(*a))
    assert (len(data), columns) == (12, ["label"])
    rows = ids(data)
    assert [row % 3 for row in rows] == [0] * 4 + [1] * 4 + [2] * 4
    assert len(set(rows)) == 12
    assert ids(data) != rows


def test_pk_repeats_a_small_class_and_shuffles_classes():
    ds.config.set_seed(0)
    rows = ids(mind(4, sampler=ds.PKSampler(2)))
    assert (sorted(rows[:2]), rows[2:]) == ([0, 3], [1, 1, 2, 2])
    mixed = mind(sampler=ds.PKSampler(1, shuffle=True))
    assert len({tuple(row % 3 for row in ids(mixed)) for _ in range(10)}) > 1


class Backwards(ds.Sampler):
    def __iter__(self):
        return reversed(range(self.dataset_size))


def over(parent, child):
    parent.add_child(child)
    return parent


@each_source
def test_children_choose_first(source):
    def twice(sampler):
        data = source(sampler=sampler)
        return ids(data), ids(data)

    part = ds.SequentialSampler
    assert twice(over(part(1, 2), ds.SubsetSampler([9, 7, 5, 3]))) == ([7, 5],) * 2
    assert twice(over(part(1, 3), ds.DistributedSampler(2, 1, False))) == ([3, 5, 7],) * 2
    assert twice(over(part(0, 2), Backwards())) == ([9, 8],) * 2
    assert twice(over(Backwards(), part(0, 3))) == ([2, 1, 0],) * 2
    one, two = twice(over(ds.DistributedSampler(2, 0, False), ds.RandomSampler()))
    assert one != two


def test_use_and_add_sampler():
    data = mind()
    batched, part = data.batch(2), ds.SequentialSampler(1, 2)
    data.use_sampler(Backwards(4))
    assert ids(batched) == [[9, 8], [7, 6]]
    data.add_sampler(part)
    assert ids(data) == [8, 7]
    assert part.get_child() is None


def test_a_users_sampler_runs_once_for_size_and_rows():
    class Growing(ds.Sampler):
        def __init__(self):
            self.rows = 1

        def __iter__(self):
            return iter(range(self.rows))

        def reset(self):
            self.rows += 1

    data = mind(sampler=Growing())
    assert [ids(data), ids(data)] == [[0], [0, 1]]
    assert ids(mind(sampler=Growing()).repeat(2)) == [0, 0, 1]


def test_a_concat_takes_a_sampler():
    shares = []
    for rank in range(4):
        data = slices(shuffle=False) + ds.PaddedDataset([{"id": -1}] * 2)
        data.use_sampler(ds.DistributedSampler(4, rank, False))
        shares.append(ids(data))
    assert shares == [[0, 4, 8], [1, 5, 9], [2, 6, -1], [3, 7, -1]]


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (RuntimeError, {"sampler": [0], "shuffle": False}),
        (RuntimeError, {"sampler": [0], "num_samples": 1}),
        (RuntimeError, {"sampler": [0], "num_shards": 2, "shard_id": 0}),
        (RuntimeError, {"sampler": iter([0])}),
        (RuntimeError, {"sampler": ds.SubsetSampler([13])}),
        (RuntimeError, {"sampler": ds.SubsetSampler([-1])}),
        (RuntimeError, {"sampler": ds.WeightedRandomSampler([1] * 11)}),
        (RuntimeError, {"sampler": ds.WeightedRandomSampler([1, 0], 2, False)}),
        (RuntimeError, {"sampler": ds.PKSampler(1, class_column="none")}),
        (RuntimeError, {"num_shards": 2}),
        (RuntimeError, {"num_padded": 2}),
        (RuntimeError, {"padded_sample": {"id": 0}, "num_padded": 2}),
        (RuntimeError, {"columns_list": ["none"]}),
        (RuntimeError, {"columns_list": ["id", "id"]}),
        (ValueError, {"num_shards": 2, "shard_id": 2}),
        (ValueError, {"num_shards": 0, "shard_id": 0}),
        (ValueError, {"num_samples": -1}),
        (ValueError, {"shuffle": ds.Shuffle.FILES, "num_samples": 1}),
        (ValueError, {"shuffle": False, "shuffle_mode": ds.Shuffle.FILES}),
        (ValueError, {"columns_list": ["id"], "padded_sample": {}, "num_padded": 1}),
        (ValueError, {"columns_list": ["id"], "padded_sample": {"id": 0.5}, "num_padded": 1}),
        (TypeError, {"shuffle": "global"}),
        (TypeError, {"columns_list": "id"}),
    ],
)
def test_refused_arguments(error, options):
    with pytest.raises(error):
        len(ds.MindDataset(files(), **options))


def test_other_refusals():
    with pytest.raises(RuntimeError, match="evenly to 4 ranks"):
        mind(padded_sample={"id": 0}, num_padded=1, num_shards=4, shard_id=0)
    with pytest.raises(RuntimeError, match="PARTIAL"):
        ds.SequentialSampler().add_child(ds.RandomSampler(shuffle=ds.Shuffle.PARTIAL))
    with pytest.raises(NotImplementedError):
        ds.PKSampler(2, num_class=3)
    with pytest.raises(TypeError, match="True or False"):
        slices(shuffle=ds.Shuffle.GLOBAL)


def marks(data):
    return [row["is_padding"] for row in table(data.mark_padding())]


def test_marks_follow_their_rows():
    joined = slices(shuffle=False) + ds.PaddedDataset([{"id": -1}])
    derived = joined.map(abs, cache=True)
    joined.use_sampler(ds.DistributedSampler(5, 0, False))
    assert marks(derived) == marks(derived) == [False, False, True]
    share = mind(shuffle=False, num_shards=4, shard_id=3)
    assert marks(share + share) == [False, False, True] * 2
    share.add_sampler([2, 0])
    assert marks(share) == [True, False]
    with pytest.raises(RuntimeError, match="before batching"):
        share.batch(2).mark_padding()


def test_only_a_seed_pairs_the_inputs_of_a_zip():
    def paired():
        return all(a == b for a, b in slices(50).zip(slices(50).rename("id", "b")))

    assert not paired()
    ds.config.set_seed(1)
    assert paired()


def test_a_seed_reaches_the_global_generators():
    draws = [(ds.config.set_seed(1), random.random(), np.random.random()) for _ in range(2)]
    assert draws[0] == draws[1]


def test_the_parts_of_a_split_have_their_own_epochs():
    train, test = slices(100).split([50, 50])
    first = ids(train)
    test.set_epoch(0)
    assert ids(train) != first
