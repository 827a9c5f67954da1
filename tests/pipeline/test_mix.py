import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindrecord
import mindrecord.dataset as ds
from mindrecord import DataError, UsageError
from mindrecord.pipeline.proportions import Turns
from tests.converters.tiny_tokenizers import SPECIAL, WORDS, numbered, write_lines, write_tokenizer
from tests.pipeline.numbered import Counted, ids, jitter, ordered, slices, stream


def hundreds(data, number):
    return data.map(lambda x: x + 100 * number)


def test_datasets_take_turns_and_start_again():
    data = ds.mix([ordered(4), hundreds(ordered(9), 1)], weights=[3, 1], num_samples=10)
    assert ids(data) == [0, 1, 100, 2, 3, 0, 101, 1, 2, 3]
    assert data.laps() == [2, 2 / 9]


@settings(max_examples=60)
@given(st.lists(st.floats(0.001, 1) | st.integers(0, 5), min_size=1, max_size=12).filter(any))
def test_every_prefix_keeps_the_proportions(weights):
    turns, positions = Turns(weights), np.arange(600)
    numbers, rows = turns.locate(positions)
    for number, weight in enumerate(weights):
        counts = (numbers == number).cumsum()
        assert rows[numbers == number].tolist() == list(range(counts[-1]))
        assert turns.count(number, 600) == counts[-1]
        assert abs(counts - (positions + 1) * weight / sum(weights)).max() < 1.4


def test_the_turns_are_those_that_checkpoints_rely_on():
    assert (
        Turns([5, 3, 1, 1]).locate(np.arange(20))[0].tolist() == [0, 1, 0, 2, 0, 1, 0, 3, 0, 1] * 2
    )


@pytest.mark.parametrize(
    "make", [slices, lambda n: slices(n).filter(lambda _: True), lambda n: stream(n).shuffle(n)]
)
def test_each_lap_has_every_row_in_a_new_order(make):
    data = ds.mix([make(20), hundreds(slices(50), 1)], [3, 1], 80)
    laps = []
    for _ in range(2):
        found = np.array(ids(data))
        assert len(set(found[found >= 100])) == 20
        laps += map(tuple, found[found < 100].reshape(3, 20).tolist())
    assert len(set(laps)) == 6 and all(sorted(lap) == list(range(20)) for lap in laps)


def test_laps_and_datasets_draw_apart():
    ds.config.set_seed(0)
    source = ordered(3).map(jitter())
    assert len(set(ids(ds.mix([source, source], [1, 1], 18).map(jitter())))) == 18


def test_any_row_is_found_by_arithmetic():
    one, other = Counted(7), Counted(11)
    sources = [ds.GeneratorDataset(s, "id", shuffle=False) for s in (one, other)]
    data = ds.mix(sources, [3, 1], 10**12)
    assert len(data) == 10**12
    assert [data[-1][0], data[-2][0]] == [(75 * 10**10 - 1) % 7, (25 * 10**10 - 1) % 11]
    assert len(one.reads) == len(other.reads) == 1


def test_a_dataset_without_weight_is_not_read():
    data = ds.mix([ordered(3).skip(3), ordered(2).repeat(), ordered(2)], [0, 1, 0], 5)
    assert ids(data) == [0, 1, 0, 1, 0]
    assert data.laps() == [0, 0, 0]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda d: ds.mix([d, d], [1], 5), UsageError, "1 weights for 2 datasets"),
        (lambda d: ds.mix([d, d], [0, 0], 5), UsageError, "not all be zero"),
        (lambda d: ds.mix([d, d], [1, -1], 5), UsageError, "weight must be from 0"),
        (lambda d: ds.mix([d, d], [1, np.nan], 5), UsageError, "weight must be from 0"),
        (lambda d: ds.mix([d], [1], 0), UsageError, "num_samples must be at least 1"),
        (lambda d: ds.mix([], [], 5), TypeError, "Expected a dataset"),
        (lambda d: ds.mix([d, d.rename("id", "x")], [1, 1], 5), UsageError, "Cannot mix columns"),
        (lambda d: list(ds.mix([d, d.skip(99)], [1, 1], 5)), DataError, "dataset 1, as it has no"),
        (lambda d: ds.mix([d.skip(99)], [1], 5).laps(), DataError, "dataset 0, as it has no"),
    ],
)
def test_wrong_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make(ordered())


def test_datasets_of_different_tokenizers_are_refused(tmp_path):
    def made(name, words):
        model = {"type": "WordLevel", "vocab": numbered(words), "unk_token": "<unk>"}
        tokenizer = write_tokenizer(tmp_path / f"{name}.json", model=model)
        write_lines(tmp_path / "text.jsonl", ["a b"])
        mindrecord.convert(tmp_path / "text.jsonl", tmp_path / name, tokenizer=tokenizer)
        return ds.MindDataset(tmp_path / name).pack(3)

    one, same, other = made("one", WORDS), made("same", WORDS), made("other", [*SPECIAL, "b", "a"])
    assert ids(ds.mix([one, same], [1, 1], 2)) == [[1, 3, 4]] * 2
    with pytest.raises(
        UsageError, match=r"Cannot mix .* tokenizers made: same\.json .* other\.json"
    ):
        ds.mix([one, same, other], [1, 1, 1], 2)
    with pytest.raises(UsageError, match="different tokenizers"):
        one + other
    other.save(tmp_path / "saved.mr")
    with pytest.raises(UsageError, match="different tokenizers"):
        ds.mix([one, ds.MindDataset(tmp_path / "saved.mr", one.get_col_names())], [1, 1], 2)
