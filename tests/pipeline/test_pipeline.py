from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindrecord.dataset as ds
from mindrecord.pipeline import cache as _cache
from tests.pipeline.numbered import Counted, ids, jitter, mind, ordered, slices, stream, table

each_source = pytest.mark.parametrize("source", [ordered, stream])


def ragged(*lengths):
    return ds.GeneratorDataset([(np.full(n, n), n) for n in lengths], ["x", "n"], shuffle=False)


def steps():
    """Stages, each with the same operation on a list."""
    small = st.integers(1, 7)
    return st.one_of(
        small.map(lambda n: (lambda d: d.take(n), lambda r: r[:n])),
        small.map(lambda n: (lambda d: d.skip(n), lambda r: r[n:])),
        st.integers(1, 3).map(lambda n: (lambda d: d.repeat(n), lambda r: r * n)),
        small.map(lambda n: (lambda d: d.map(lambda x: x + n), lambda r: [x + n for x in r])),
        small.map(
            lambda n: (lambda d: d.filter(lambda x: x % n), lambda r: [x for x in r if x % n])
        ),
        st.just((lambda d: d + d.skip(1), lambda r: r + r[1:])),
        st.just(
            (
                lambda d: d.zip(d.skip(2).rename("id", "b")).map(np.add, ["id", "b"], "id"),
                lambda r: [a + b for a, b in zip(r, r[2:], strict=False)],
            )
        ),
        st.tuples(small, st.booleans()).map(
            lambda a: (
                lambda d: d.batch(*a).map(lambda x: x @ np.arange(1, len(x) + 1)),
                lambda r: [
                    sum(x * k for k, x in enumerate(r[at : at + a[0]], 1))
                    for at in range(0, len(r) - a[1] * (a[0] - 1), a[0])
                ],
            )
        ),
    )


@given(st.sampled_from([ordered, stream]), st.integers(1, 40), st.lists(steps(), max_size=4))
def test_any_pipeline_equals_its_list(source, rows, chosen):
    data, expected = source(rows), list(range(rows))
    for on_dataset, on_list in chosen:
        data, expected = on_dataset(data), on_list(expected)
    assert ids(data) == expected
    if expected:
        assert data[len(expected) // 2][0] == expected[len(expected) // 2]


@given(st.integers(1, 60), st.integers(1, 3), st.lists(steps(), max_size=3), st.integers(0, 9))
def test_shuffled_pipelines_know_their_size_with_any_workers(rows, ranks, chosen, seed):
    def epochs(workers):
        ds.config.set_seed(seed)
        ds.config.set_num_parallel_workers(workers)
        data = slices(rows, num_shards=ranks, shard_id=0).shuffle(5)
        for on_dataset, _ in chosen:
            data = on_dataset(data)
        data = data.map(jitter())
        return ids(data), ids(data)

    assert epochs(1) == epochs(4)


def test_sizes_are_arithmetic_or_counted_once():
    source = Counted(100)
    data = ds.GeneratorDataset(source, "id")
    whole = (data.map(abs).shuffle(9).skip(10) + data).take(150).batch(16).repeat(10**6)
    assert (len(whole), source.reads) == (10**7, [])
    assert (whole.get_batch_size(), whole.get_repeat_count()) == (16, 10**6)
    odd = data.filter(lambda x: x % 2)
    assert (len(odd), len(odd.batch(8).repeat(3)), len(source.reads)) == (50, 21, 100)


def test_a_random_filter_is_counted_for_each_epoch():
    ds.config.set_seed(0)
    data = ordered(200).map(jitter()).filter(lambda x: x % 1 < 0.5)
    assert len({len(ids(data.repeat(2))) for _ in range(6)}) > 1


def test_a_long_sum_does_not_nest():
    assert ids(sum([ordered(1)] * 600, ordered(1))) == [0] * 601


def test_endless():
    data = ordered(3).repeat()
    assert (data.get_dataset_size(), data.get_repeat_count()) == (-1, -1)
    assert ids(data.batch(2).take(3)) == [[0, 1], [2, 0], [1, 2]]
    assert ids(ds.GeneratorDataset(lambda: count(), "id").take(3)) == [0, 1, 2]
    assert not list(ordered(3).skip(3).repeat())


def test_laps_reshuffle_and_draw_anew():
    rows = ids(mind(30).repeat(2))
    assert rows[:30] != rows[30:]
    assert len(set(ids(ordered(5).repeat(2).map(jitter())))) == 10
    view = ordered(5).map(jitter())
    assert all(a != b for a, b in ds.zip((view, view.rename("id", "b"))))


def test_random_draws_differ_by_epoch_and_rank_but_not_by_spelling():
    ds.config.set_seed(0)
    shares = [slices(4, num_shards=2, shard_id=rank).map(jitter()) for rank in (0, 1)]
    assert len({x % 1 for share in shares for _ in range(2) for x in ids(share)}) == 8
    assert ids(ordered().map([jitter(), jitter()])) == ids(ordered().map(jitter()).map(jitter()))


def test_map_places_its_columns():
    data = ds.NumpySlicesDataset({"a": [1], "x": [2], "z": [3]})

    def row(made):
        return list(table(made)[0].items())

    assert row(data.map(lambda a: -a)) == [("a", -1), ("x", 2), ("z", 3)]
    assert row(data.map(lambda x: [x, x], "x", "y")) == [("a", 1), ("y", [2, 2]), ("z", 3)]
    two = (lambda x: (x, -x)), "x", ["x", "y"]
    assert row(data.map(*two)) == [("x", 2), ("y", -2), ("a", 1), ("z", 3)]
    assert row(data.map(*two, column_order=["z", "y"])) == [("z", 3), ("y", -2)]
    assert row(data.rename(["a", "x"], ["x", "a"]).project(["a", "x"])) == [("a", 2), ("x", 1)]
    assert row(data.apply(lambda d: d.project("z"))) == [("z", 3)]
    with pytest.raises(RuntimeError, match="output_columns"):
        row(data.map(two[0]))
    with pytest.raises(RuntimeError, match="NoneType"):
        row(data.map(lambda a: None))
    with pytest.raises(RuntimeError, match="twice"):
        data.map(abs, "a", "z")


@each_source
def test_batch_sizes_from_a_function(source):
    data = source(8)
    assert ids(data.batch(lambda info: info.get_batch_num() + 1)) == [
        [0],
        [1, 2],
        [3, 4, 5],
        [6, 7],
    ]
    assert ids(data.batch(lambda info: 2 + info.get_epoch_num(), True)) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("processes", [False, True])
def test_per_batch_map(processes):
    def stamp(xs, info):
        return [x + 10 * info.get_epoch_num() for x in xs], [info.get_batch_num()] * len(xs)

    data = ordered(3).batch(
        2, per_batch_map=stamp, output_columns=["id", "n"], python_multiprocessing=processes
    )
    assert table(data) == [{"id": [0, 1], "n": [0, 0]}, {"id": [2], "n": [1]}]
    assert ids(data) == [[10, 11], [12]]


def test_short_batches_survive_a_shuffle():
    assert sorted(ids(ordered(7).batch(2).shuffle(9))) == [[0, 1], [2, 3], [4, 5], [6]]


def test_unlike_rows_are_not_batched():
    with pytest.raises(RuntimeError, match=r"'x'.*int64\[1\] and int64\[2\].*padded_batch"):
        ids(ragged(1, 2).batch(2))
    with pytest.raises(RuntimeError, match=r"float64.*int64"):
        ids(ds.GeneratorDataset([1, 0.5], "x").batch(2))


def test_padded_batch():
    def padded(info):
        return ids(ragged(1, 3).padded_batch(2, pad_info=info))

    assert padded({}) == [[[1, 0, 0], [3, 3, 3]]]
    assert padded({"x": (None, -1)}) == padded({"x": ([None], -1)}) == [[[1, -1, -1], [3, 3, 3]]]
    assert padded({"x": ([2], 9)}) == [[[1, 9], [3, 3]]]
    words = ds.GeneratorDataset([(["a"],), (["b", "c"],)], "w", shuffle=False)
    assert ids(words.padded_batch(2, pad_info={"w": (None, "<pad>")})) == [
        [["a", "<pad>"], ["b", "c"]]
    ]
    with pytest.raises(RuntimeError, match=r"'x'.*0\.5"):
        padded({"x": (None, 0.5)})


def test_buckets():
    def lengths(*arguments, **options):
        data = ragged(1, 3, 2, 4, 1).bucket_batch_by_length(*arguments, **options)
        return [(row["n"], len(row["x"][0])) for row in table(data)]

    plan = ["x"], [3, 6], [2, 3, 1]
    assert (
        lengths(*plan)
        == lengths(*plan, pad_info={"x": None})
        == [([1, 2], 2), ([1], 1), ([3, 4], 4)]
    )
    assert lengths(*plan, pad_info={}, drop_remainder=True) == [([1, 2], 2)]
    to_boundary = {"pad_info": {"x": ([None], 0)}, "pad_to_bucket_boundary": True}
    assert lengths(*plan, **to_boundary) == [([1, 2], 2), ([1], 2), ([3, 4], 5)]
    assert lengths(["n"], [1], [2, 3], lambda n: n % 2, {}) == [([2, 4], 4), ([1, 3, 1], 3)]
    with pytest.raises(RuntimeError, match="Row 1 has the length 3"):
        lengths(["x"], [3], [1, 1], **to_boundary)


def test_flat_map():
    data = ordered(3).flat_map(lambda row: ordered(int(row[0]) + 1).rename("id", "inner"))
    assert (data.get_col_names(), ids(data)) == (["inner"], [0, 0, 1, 0, 1, 2])


def own_shuffle(rows):
    return ds.GeneratorDataset(lambda: iter(np.random.permutation(rows)), "id")


@pytest.mark.parametrize("randomize", [True, False])
@pytest.mark.parametrize(
    "source", [mind, own_shuffle, lambda n: slices(n).shuffle(7).filter(lambda x: True)]
)
def test_split_is_disjoint_in_every_epoch(source, randomize):
    train, test = source(50).split([0.7, 0.3], randomize)
    first, second, held = ids(train), ids(train), ids(test)
    assert sorted(first) == sorted(second)
    assert (len(held), sorted(first + held)) == (15, list(range(50)))


def test_parts_reshuffle_shard_and_keep_drawing():
    assert [ids(part) for part in ordered(5).split([2, 3], False)] == [[0, 1], [2, 3, 4]]
    assert [len(part) for part in ordered(10).split([1 / 3] * 3)] == [4, 3, 3]
    train = mind(50).map(jitter()).split([40, 10])[0]
    one, two = ids(train), ids(train)
    assert list(map(int, one)) != list(map(int, two))
    assert not set(one) & set(two)
    shares = []
    for rank in 0, 1:
        part = mind(50).split([40, 10])[0]
        part.use_sampler(ds.DistributedSampler(2, rank))
        shares += ids(part)
    assert sorted(shares) == sorted(map(int, one))
    for sizes in [5, 4], [0.99, 0.01], [0.5, 0.6]:
        with pytest.raises(RuntimeError):
            ordered().split(sizes)


@pytest.mark.parametrize("source", [slices, stream, lambda n: ordered(n).batch(1)])
def test_a_cached_map_runs_once(source):
    calls = []
    data = source(40).map(lambda x: calls.append(x) or -x, cache=True).map(lambda x: x.__isub__(1))
    one, two = np.ravel(ids(data)), np.ravel(ids(data))
    assert sorted(one) == sorted(two) == list(range(-40, 0))
    assert (one != two).any() == (source is slices)
    assert len(calls) == 40


def test_a_cache_changes_no_later_draw():
    ds.config.set_seed(0)
    plain, cached = (slices().map(abs, cache=cache).map(jitter()) for cache in (None, True))
    assert [ids(plain), ids(plain)] == [ids(cached), ids(cached)]


def test_a_cache_spills_past_its_size(monkeypatch):
    spilled, add = [], _cache._Spill.add
    monkeypatch.setattr(_cache._Spill, "add", lambda *a: spilled.append(1) or add(*a))
    data = ordered(8).map(lambda x: np.full(300_000, x, np.uint8), cache=ds.DatasetCache(size=1))
    for _ in range(2):
        assert [(row.min(), row.max()) for (row,) in data] == [(n, n) for n in range(8)]
    assert len(spilled) == 5


def test_a_cached_source_is_read_once(monkeypatch):
    data = mind(cache=True)
    first = ids(data)
    monkeypatch.delattr("mindrecord.storage.shards.shardset.ShardSet.read")
    assert sorted(ids(data)) == sorted(first)


@pytest.mark.parametrize("data", [ordered().map(jitter()), slices().batch(2), stream().shuffle(5)])
def test_a_cache_never_freezes_chance(data):
    with pytest.raises(RuntimeError, match="cache"):
        list(islice(data.map(abs, cache=True), 1))


@pytest.mark.parametrize("stage", [lambda d: d.batch(2), lambda d: d.filter(lambda x: True)])
def test_a_cache_follows_another_sampler(stage):
    source = slices(sampler=[0, 1, 2, 3])
    data = stage(source).map(abs, cache=True)
    assert np.ravel(ids(data)).tolist() == [0, 1, 2, 3]
    source.use_sampler([9, 8, 7, 6])
    assert np.ravel(ids(data)).tolist() == [9, 8, 7, 6]


@pytest.mark.parametrize("processes", [False, True])
def test_a_random_operator_inside_a_function_is_noticed(processes):
    ds.config.set_seed(0)
    data = ordered(200).map(lambda x: jitter()(x), python_multiprocessing=processes)
    assert len({len(ids(data.filter(lambda x: x % 1 < 0.5))) for _ in range(4)}) > 1
    with pytest.raises(RuntimeError, match="freeze"):
        ids(data.map(abs, cache=True))
