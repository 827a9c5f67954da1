import json
import random
import runpy
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindrecord.dataset as ds
from mindrecord import MindRecordWarning
from mindrecord.dataset import transforms
from mindrecord.pipeline.checkpoint import VERSION
from tests.helpers import FIXTURES
from tests.pipeline.numbered import Counted, ids, jitter, mind, ordered, slices, stream

PIPELINES = [
    lambda d: d,
    lambda d: d.map(jitter()).batch(3),
    lambda d: d.batch(2, True).repeat(2),
    lambda d: d.repeat(3).map(jitter()).batch(4),
    lambda d: d.shuffle(4).skip(1).take(9),
    lambda d: d.filter(lambda x: x % 3).batch(2),
    lambda d: (d + d).batch(lambda info: info.get_batch_num() + 1),
    lambda d: d.bucket_batch_by_length("id", [1], [2, 3], lambda x: x % 2),
]


def saved(iterator):
    return json.loads(json.dumps(iterator.state_dict()))


def resumed(data, state):
    iterator = data.create_tuple_iterator()
    iterator.load_state_dict(state)
    return iterator


def after(data, rows):
    iterator = data.create_tuple_iterator()
    return ids(islice(iterator, rows)), saved(iterator)


@given(
    rows=st.integers(1, 30),
    shards=st.integers(1, 3),
    ranks=st.integers(1, 3),
    mode=st.sampled_from(ds.Shuffle),
    pipeline=st.sampled_from(PIPELINES),
    stop=st.integers(0, 20),
    epoch=st.integers(0, 1),
)
def test_resumed_equals_unbroken(rows, shards, ranks, mode, pipeline, stop, epoch):
    def build():
        return pipeline(mind(rows, shards, shuffle=mode, num_shards=ranks, shard_id=ranks - 1))

    unbroken = build().create_tuple_iterator()
    for _ in range(epoch):
        ids(unbroken)
    ids(islice(unbroken, stop))
    ds.config.set_num_parallel_workers(1 + stop % 3)
    again = resumed(build(), saved(unbroken))
    assert [ids(again), ids(again)] == [ids(unbroken), ids(unbroken)]


@given(
    rows=st.integers(1, 40),
    legs=st.lists(st.tuples(st.integers(1, 4), st.integers(0, 4)), min_size=1, max_size=3),
    last=st.integers(1, 4),
    laps=st.integers(1, 2),
    repeat_first=st.booleans(),
)
def test_ranks_may_change_midway(rows, legs, last, laps, repeat_first):
    def build(ranks, rank):
        data = mind(rows, num_shards=ranks, shard_id=rank).mark_padding().map(jitter())
        size = 5 - ranks
        return data.repeat(laps).batch(size) if repeat_first else data.batch(size).repeat(laps)

    def real(batches):
        return [x for xs, marks in batches for x in xs[~marks].tolist()]

    ds.config.set_seed(0)
    state, seen = None, []
    for ranks, steps in [*legs, (last, None)]:
        iterators = [build(ranks, rank).create_tuple_iterator() for rank in range(ranks)]
        for iterator in iterators:
            if state:
                iterator.load_state_dict(state)
            seen += real(islice(iterator, steps))
        state, *others = map(saved, iterators)
        assert all(other == state for other in others)
        if state["epoch"]:
            break
    assert sorted(seen) == sorted(real(build(1, 0)))


def test_loading_skips_without_reading():
    first, state = after(ds.GeneratorDataset(Counted(1000), "id").batch(10), 90)
    source = Counted(1000)
    rest = ids(resumed(ds.GeneratorDataset(source, "id").batch(10), state))
    assert source.reads == [row for batch in rest for row in batch]
    assert sorted(row for batch in first + rest for row in batch) == list(range(1000))


def test_a_plain_loop_goes_on_after_a_resumed_epoch():
    data, other = mind(30), mind(30)
    iterator = iter(data)
    next(iterator)
    rest = resumed(other, saved(iterator))
    assert [ids(rest), ids(other)] == [ids(iterator), ids(data)]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: mind(11).map(abs).batch(2), "data differs.*10 rows.*11 rows"),
        (lambda: mind(shuffle=False).map(abs).batch(2), "global shuffle.*sequential"),
        (lambda: mind().map(round).batch(2), r"map\(abs.*map\(round"),
        (lambda: mind().map(abs).batch(3), "batch size differs.*2.*3"),
        (lambda: mind().map(abs).batch(2).repeat(2), r"nothing.*repeat\(2\)"),
        (lambda: ds.config.set_seed(4) or mind().map(abs).batch(2), "seed differs.*3.*4"),
    ],
)
def test_another_pipeline_is_refused(other, message):
    ds.config.set_seed(3)
    _, state = after(mind().map(abs).batch(2), 1)
    with pytest.raises(ValueError, match=message):
        resumed(other(), state)


def test_other_values_are_other_data():
    for one, other in ([1, 2], [1, 3]), ([{"a": 1}], [{"a": 2}]):
        with pytest.raises(ValueError, match="data differs"):
            resumed(ds.NumpySlicesDataset(other), saved(iter(ds.NumpySlicesDataset(one))))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": VERSION + 1}, "upgrade"), ({"epoch": "1"}, "epoch"), ({"epoch": -1}, "zero")],
)
def test_a_broken_state_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        resumed(ordered(), after(ordered(), 1)[1] | change)


def test_what_cannot_be_exact_says_so():
    with pytest.raises(ValueError, match="generator cannot be resumed"):
        after(stream(), 1)

    def filtered(ranks):
        return slices(num_shards=ranks, shard_id=0).filter(lambda x: True)

    with pytest.raises(ValueError, match="from 2 ranks"):
        resumed(filtered(3), after(filtered(2), 1)[1])
    assert len(ids(resumed(filtered(3), after(filtered(2), 9)[1]))) == 4

    class Seeded(ds.Sampler):
        def __init__(self, seed):
            self.seed = seed

        def __iter__(self):
            return iter(random.Random(self.seed).sample(range(10), 10))

    first, state = after(slices(sampler=Seeded(1)), 4)
    assert first + ids(resumed(slices(sampler=Seeded(1)), state)) == list(Seeded(1))
    with pytest.raises(ValueError, match="another order"):
        resumed(slices(sampler=Seeded(2)), state)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_checkpoints_resume_to_the_same_rows(version):
    cases = json.loads((FIXTURES / "versions" / f"checkpoints-{version}.json").read_text())
    pipelines = runpy.run_path(FIXTURES / "versions" / "make_checkpoint.py")["pipelines"]
    ds.config.set_seed(7)
    for name, case in cases.items():
        rest, expected = ids(resumed(pipelines()[name], case["state"])), case["rest"]
        if version == 1 and name in ("random", "joined"):  # Their signs come from other draws.
            rest, expected = np.abs(rest).tolist(), np.abs(expected).tolist()
        assert rest == expected


def test_a_cache_survives_a_change_of_ranks():
    def build(ranks):
        return slices(12, shuffle=False, num_shards=ranks, shard_id=0).batch(4).map(abs, cache=True)

    iterator = resumed(build(1), after(build(2), 1)[1])
    assert ids(iterator) == [[8, 9, 10, 11]]
    assert ids(iterator) == ids(ordered(12).batch(4))


def test_a_state_is_data():
    state = after(mind(num_shards=2, shard_id=0).map(abs).shuffle(3).batch(2, True), 1)[1]
    assert state["data"][0]["rows"] == 10
    assert state["pipeline"] == [
        {"kind": "source", "samplers": [{"kind": "shuffle", "mode": "global"}], "columns": ["id"]},
        {"kind": "map", "functions": ["abs"], "inputs": ["id"], "outputs": ["id"]},
        {"kind": "shuffle", "buffer_size": 3},
        {"kind": "batch", "drop_remainder": True},
    ]


def version_1(name):
    case = json.loads((FIXTURES / "versions" / "checkpoints-1.json").read_text())[name]
    pipelines = runpy.run_path(FIXTURES / "versions" / "make_checkpoint.py")["pipelines"]
    ds.config.set_seed(7)
    return lambda: pipelines()[name], case


def test_an_epoch_of_version_1_keeps_its_order_through_another_checkpoint():
    build, case = version_1("random")
    first = resumed(build(), case["state"])
    rest = ids(islice(first, 1))
    second = resumed(build(), saved(first))
    assert np.abs(rest + ids(second)).tolist() == np.abs(case["rest"]).tolist()
    fresh = build()
    fresh.set_epoch(3)
    assert ids(second) == ids(fresh)


@pytest.mark.parametrize("hidden", [False, True])
def test_version_1_warns_where_draws_choose_the_rows(hidden):
    flip = transforms.RandomApply([np.negative])
    data = ordered(40).map((lambda x: flip(x)) if hidden else flip).filter(lambda x: x > 0)
    state = after(data, 3)[1]
    name = "<lambda>" if hidden else "RandomApply"
    words = ["sequential(id)", f"map({name}: id to id)", "filter(<lambda>: id)"]
    old = {"version": 1, "pipeline": words, "data": [f"40 rows, {state['data'][0]['fingerprint']}"]}
    expected = ids(resumed(data, state))
    data = ordered(40).map((lambda x: flip(x)) if hidden else flip).filter(lambda x: x > 0)
    with pytest.warns(MindRecordWarning, match="drawn anew") as caught:
        assert ids(resumed(data, state | old)) == expected
    assert len(caught) == 1
