import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindrecord.dataset as ds
from mindrecord import UsageError
from tests.helpers import FIXTURES, plain
from tests.pipeline.numbered import Counted, ids, jitter, mind, ordered, stream, table
from tests.pipeline.tokens import rows_of, stored


@pytest.mark.parametrize(("rows", "ranks"), [(10, 1), (10, 4), (12, 4), (2, 7)])
def test_it_deals_as_num_shards_does(rows, ranks):
    ds.config.set_seed(4)
    for rank in range(ranks):
        dealt = mind(rows, num_shards=ranks, shard_id=rank, shuffle=False).mark_padding()
        for whole in mind(rows, shuffle=False), stream(rows):
            assert table(whole.shard(ranks, rank).mark_padding()) == table(dealt)
        assert ids(mind(rows).shard(ranks, rank)) == ids(
            mind(rows, num_shards=ranks, shard_id=rank)
        )


def test_unseeded_ranks_agree():
    found = [row for rank in range(3) for row in ids(mind(30).shard(3, rank))]
    assert sorted(found) == list(range(30)) != found


def test_a_rank_reads_only_its_rows():
    source = Counted(20)
    assert ids(ds.GeneratorDataset(source, "id").shard(4, 1)) == source.reads


LENGTHS = [n * n % 13 for n in range(40)]
PIPELINES = [
    lambda: stored(LENGTHS).pack(7),
    lambda: stored(LENGTHS).pack(12, "fit"),
    lambda: stored(LENGTHS).filter(lambda row: len(row) % 3).pack(12, "fit"),
    lambda: stored(LENGTHS).map_rows(lambda row: {"ids": row["ids"][1:]}).pack(5).repeat(2),
    lambda: stored(LENGTHS).map_batches(lambda b: {"n": [len(b["ids"][0])] * len(b["ids"])}, 6),
    lambda: ds.mix([stored(LENGTHS).pack(12), stored(LENGTHS[:9], 99).pack(12, "fit")], [2, 1], 45),
    lambda: ds.mix([stored(LENGTHS), stored(LENGTHS[:9], 99)], [1, 1], 50).pack(9),
    lambda: mind(23).map(jitter()).shuffle(5),
]


@settings(max_examples=40)
@given(
    make=st.sampled_from(PIPELINES),
    legs=st.lists(st.tuples(*(st.integers(1, most) for most in (5, 3, 3))), min_size=2, max_size=3),
    epoch=st.integers(0, 1),
)
def test_resumes_on_other_numbers_of_ranks_give_each_row_once(make, legs, epoch):
    ds.config.set_seed(2)
    (whole := make()).set_epoch(epoch)
    expected, found, state = plain(whole), [], None
    for leg, (ranks, size, steps) in enumerate(legs, 1):
        size = 2 if len({ranks for ranks, *_ in legs}) < len(legs) else size
        shares, states = [], set()
        for rank in range(ranks):
            data = make().shard(ranks, rank).mark_padding().batch(size)
            data.set_epoch(epoch)
            batches = data.create_tuple_iterator()
            if state:
                batches.load_state_dict(json.loads(state))
            taken = list(islice(batches, steps if leg < len(legs) else None))
            shares.append([row for batch in taken for row in zip(*batch, strict=True)])
            states.add(json.dumps(batches.state_dict()))
        found += [row for rows in zip(*shares, strict=True) for *row, extra in rows if not extra]
        (state,) = states
        if json.loads(state)["epoch"] > epoch:
            break
    assert plain(found) == expected


def test_a_resume_reads_nothing_that_it_skips():
    def batches(ranks):
        source = Counted(1000)
        data = ds.mix([ds.GeneratorDataset(source, "id", shuffle=False)], [1], 5000)
        return source, data.shard(ranks, 1).batch(10).create_tuple_iterator()

    _, first = batches(2)
    list(islice(first, 245))
    source, second = batches(4)
    second.load_state_dict(first.state_dict())
    assert np.concatenate([rows for (rows,) in second]).tolist() == list(range(901, 1000, 4))
    assert sorted(source.reads) == list(range(901, 1000, 4))


def test_a_resume_goes_on_in_a_later_lap():
    first = ordered(8).shard(2, 0).repeat().create_tuple_iterator()
    list(islice(first, 6))
    second = ordered(8).shard(4, 1).repeat().create_tuple_iterator()
    second.load_state_dict(first.state_dict())
    assert ids(islice(second, 3)) == [5, 1, 5]


def test_batches_before_it_keep_their_size_in_a_resume():
    first = ordered(40).batch(2).shard(2, 0).create_tuple_iterator()
    next(first)
    second = ordered(40).batch(2).shard(3, 1).create_tuple_iterator()
    second.load_state_dict(first.state_dict())
    assert next(second)[0].tolist() == [6, 7]
    with pytest.raises(UsageError, match="pipeline differs"):
        ordered(40).batch(4).shard(3, 1).create_tuple_iterator().load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mind().shard(2, 2), "shard_id must be at most 1"),
        (lambda: mind().shard(1, 0).shard(2, 0), "dealt to ranks already"),
        (lambda: mind(num_shards=2, shard_id=0).shard(2, 0), "dealt to ranks already"),
        (lambda: ds.mix([mind().shard(2, 0), mind()], [1, 1], 4), "different numbers of ranks"),
        (lambda: mind().mark_padding().shard(2, 0), "mark_padding goes after shard"),
        (lambda: mind().shard(2, 0).split([0.5, 0.5]), "Split a dataset first"),
    ],
)
def test_wrong_uses(make, message):
    with pytest.raises(UsageError, match=message):
        make()


def test_a_stored_checkpoint_of_packs_goes_on_with_the_same_tokens():
    ds.config.set_seed(5)
    web, code = (ds.GeneratorDataset(rows_of(LENGTHS, first), "ids") for first in (1, 100))
    code = code.map_rows(dict).map_batches(dict, 8)
    data = ds.mix([web.pack(12, "fit"), code.pack(12)], [2, 1], 60).shard(3, 2).project("ids")
    saved = json.loads((FIXTURES / "versions/checkpoint-of-packs-2.json").read_text())
    rows = data.create_tuple_iterator()
    rows.load_state_dict(saved["state"])
    assert ids(rows) == saved["rest"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: stored(LENGTHS).pack(16).repeat(2),
        lambda: stored(LENGTHS).take(20).pack(16),
        lambda: stored(LENGTHS).filter(len).pack(16),
    ],
)
def test_a_resume_goes_on_in_a_later_lap_of_any_size(make):
    def in_epoch(epoch):
        (data := make()).set_epoch(epoch)
        return data

    ds.config.set_seed(0)
    first, second = (make().shard(n, 0).repeat(3).create_tuple_iterator() for n in (2, 1))
    list(islice(first, sum(len(in_epoch(lap).shard(2, 0)) for lap in (0, 1)) + 1))
    second.load_state_dict(first.state_dict())
    assert plain(second) == plain(in_epoch(2))[2:]


def test_a_sampler_cannot_deal_the_rows_again():
    data = (source := mind()).shard(2, 0)
    source.use_sampler(ds.DistributedSampler(2, 0))
    with pytest.raises(UsageError, match="dealt to ranks already"):
        next(iter(data))
