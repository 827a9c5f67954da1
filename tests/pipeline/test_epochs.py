"""Which epoch a pass is in."""

import pickle
import time
import warnings
from itertools import islice

import numpy as np
import pytest

import mindrecord.dataset as ds
from mindrecord import MindRecordWarning
from tests.pipeline.numbered import ids, mind, ordered, slices


@pytest.fixture(autouse=True)
def seeded():
    ds.config.set_seed(0)


def in_epoch(epoch, data):
    data.set_epoch(epoch)
    return ids(data)


def warnings_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MindRecordWarning)
        action()
    return [str(each.message) for each in caught if each.category is MindRecordWarning]


@pytest.mark.parametrize("side", [lambda d: d, lambda d: d.map(abs), lambda d: d.batch(7)])
def test_a_side_pass_on_one_rank_moves_no_training(side):
    seen = []
    for rank in 0, 1:
        source = mind(1000, num_shards=2, shard_id=rank)
        training = source.batch(50)
        if rank == 0:
            ids(side(source))
        seen += np.ravel(ids(training)).tolist()
    assert sorted(seen) == list(range(1000))


def test_a_new_pipeline_goes_on_after_one_with_the_same_kinds_of_stages():
    source, expected = mind(40), [in_epoch(epoch, mind(40)) for epoch in range(3)]
    for size, rows in zip((4, 5, 8), expected, strict=True):
        ids(source.map(abs))
        assert np.ravel(ids(source.map(lambda x: x).batch(size))).tolist() == rows
    assert ids(source) == ids(source.skip(0)) == expected[0]


def test_set_epoch_reaches_what_is_built_on_a_dataset_and_nothing_else():
    source, other = mind(40), mind(40)
    before = source.map(abs)
    ids(before)
    source.set_epoch(5)
    assert ids(before) == ids(source.skip(0)) == in_epoch(5, other)
    assert ids(before) == in_epoch(6, other)
    before.set_epoch(9)
    assert ids(source) == in_epoch(5, other)


def test_validating_on_a_part_moves_no_other_part():
    def first_epochs(validate):
        train, test = mind(40).split([30, 10])
        if validate:
            ids(test.batch(5))
        return [ids(train.batch(5)) for _ in range(2)]

    one, two = first_epochs(validate=True)
    assert [one, two] == first_epochs(validate=False)
    assert one != two


@pytest.mark.parametrize("prefetch", [1, 16])
@pytest.mark.parametrize(
    "build",
    [
        lambda d: d.batch(8),
        lambda d: d.filter(lambda x: x < 30),
        lambda d: d.bucket_batch_by_length("id", [1], [2, 3], lambda x: x % 2),
        lambda d: ds.GeneratorDataset(lambda: iter(range(50)), "id").shuffle(9),
    ],
)
def test_the_last_row_completes_a_pass(build, prefetch):
    ds.config.set_prefetch_size(prefetch)
    data, unbroken = build(mind(50)), build(mind(50))
    for _ in range(3):
        assert ids(islice(iter(data), len(data))) == ids(unbroken)


def test_an_iterator_at_its_last_row_keeps_its_state_and_its_end():
    data = mind(20)
    iterator = data.create_tuple_iterator()
    ids(islice(iterator, 20))
    state = iterator.state_dict()
    assert (state["epoch"], state["delivered"]) == (0, 20)
    assert ids(data) == in_epoch(1, mind(20))
    with pytest.raises(StopIteration):
        next(iterator)
    assert ids(iterator) == in_epoch(2, mind(20))

    resumed = mind(20).create_tuple_iterator()
    resumed.load_state_dict(state)
    assert [ids(resumed), ids(resumed)] == [[], in_epoch(1, mind(20))]


def test_a_state_after_the_last_row_runs_no_sampler_again():
    runs = []

    class Counting(ds.Sampler):
        def __iter__(self):
            runs.append(1)
            return iter(range(5))

    iterator = iter(slices(sampler=Counting()))
    ids(islice(iterator, 5))
    assert (iterator.state_dict()["delivered"], runs) == (5, [1])


def test_each_lap_of_an_endless_repeat_has_its_own_order():
    data = mind(100).repeat().take(400)
    laps = np.reshape([ids(data) for _ in range(3)], (12, 100))
    assert len(np.unique(laps, axis=0)) == 12
    assert (np.sort(laps) == np.arange(100)).all()


@pytest.mark.parametrize("anew", [False, True])
def test_loops_that_are_always_left_early_get_one_warning(anew):
    source = mind(100)
    data = source.batch(2)

    def train(before_each=lambda epoch: None):
        for epoch in range(6):
            before_each(epoch)
            ids(islice(source.batch(2) if anew else data, 5))

    assert warnings_of(lambda: train(source.set_epoch)) == []
    (message,) = warnings_of(train)
    assert "set_epoch" in message


def test_looks_and_unshuffled_rows_get_no_warning():
    shuffled, plain = mind(100), ordered(100)

    def look():
        for _ in range(3):
            next(iter(shuffled)), next(iter(shuffled)), shuffled[0], ids(shuffled)
        for _ in range(6):
            ids(islice(plain, 5))

    assert warnings_of(look) == []


def test_take_and_skip_of_a_shuffled_source_get_one_warning():
    def hold_out(data, epochs):
        held, rest = data.take(10), data.map(abs).skip(10).batch(4)
        return warnings_of(lambda: [(ids(rest), ids(held)) for _ in range(epochs)])

    (message,) = hold_out(mind(50), 4)
    assert "split" in message
    assert hold_out(mind(50), 1) == hold_out(ordered(50), 4) == []
    chained = mind(50).skip(10).take(10)
    assert warnings_of(lambda: [ids(chained), ids(chained)]) == []


def test_a_pipeline_from_a_machine_with_a_later_clock_goes_on(monkeypatch):
    monkeypatch.setattr("mindrecord.pipeline.epochs._lead", 0)
    source, clock = slices(30, shuffle=True), time.monotonic_ns
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(time, "monotonic_ns", lambda: clock() + 10**15)
        source.set_epoch(3)
        pickled = pickle.dumps(source)
    data = pickle.loads(pickled)
    passes = [ids(data), ids(data), in_epoch(7, data)]
    assert passes == [in_epoch(epoch, slices(30, shuffle=True)) for epoch in (3, 4, 7)]


def test_a_holdout_that_is_cut_after_training_is_reported():
    source = slices(20, shuffle=True)
    train = source.take(15).batch(5)
    list(train), list(train)
    with pytest.warns(MindRecordWarning, match="use split"):
        list(source.skip(15))


def test_the_middle_of_three_parts_leaks_only_if_there_is_a_third():
    source = slices(20, shuffle=True)
    middle = source.skip(5).take(5)
    assert ids(middle) != ids(middle)
    with pytest.warns(MindRecordWarning, match="use split"):
        list(source.skip(10))
