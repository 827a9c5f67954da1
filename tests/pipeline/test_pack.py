import time
from collections import Counter
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindrecord.dataset as ds
from mindrecord import DamageError, DataError, MindRecordWarning, UsageError
from mindrecord.dataset import transforms
from mindrecord.pipeline.packing import lengths as measuring
from mindrecord.pipeline.packing import stages as packing
from mindrecord.pipeline.packing.fitting import count_packs, find_patterns
from mindrecord.storage.shards.source import StoredSource
from tests.helpers import write, write_shards
from tests.pipeline.numbered import slices, table
from tests.pipeline.tokens import (
    ROW,
    SCHEMA,
    dicts,
    generated,
    real_tokens,
    rows_of,
    stored,
    tokens,
)

METHODS = pytest.mark.parametrize("method", ["concat", "fit"])
MIXED = np.random.default_rng(0).integers(0, 30, 300)


def listed(*rows):
    return ds.GeneratorDataset([np.array(row) for row in rows], ["ids"], shuffle=False)


def test_concat_joins_rows_and_cuts_at_the_length():
    assert table(listed([1, 2, 3], [4, 5, 6, 7, 8, 9], [10]).pack(4)) == [
        {"ids": [1, 2, 3, 4], "position_ids": [0, 1, 2, 0], "segment_ids": [1, 1, 1, 2]},
        {"ids": [5, 6, 7, 8], "position_ids": [0, 1, 2, 3], "segment_ids": [1, 1, 1, 1]},
        {"ids": [9, 10, 0, 0], "position_ids": [0, 0, 0, 0], "segment_ids": [1, 2, 0, 0]},
    ]


def test_fit_keeps_rows_whole():
    packs = table(listed([1, 2], [3, 4, 5, 6], [7, 8, 9]).pack(5, "fit", {"ids": -1}))
    assert sorted(tuple(pack.values()) for pack in packs) == [
        ([3, 4, 5, 6, -1], [0, 1, 2, 3, 0], [1, 1, 1, 1, 0]),
        ([7, 8, 9, 1, 2], [0, 1, 2, 0, 1], [1, 1, 1, 2, 2]),
    ]


@METHODS
def test_columns_are_packed_alike_and_keep_their_types(method, each_kernel):
    data = stored(MIXED, columns=SCHEMA).pack(97, method, pad_values={"labels": -100})
    assert data.output_types() == [np.int32, np.int64, np.int32, np.int32]
    packs = dicts(data)
    assert not all(pack["segment_ids"].all() for pack in packs)
    for pack in packs:
        assert (pack["labels"] == np.where(pack["segment_ids"], -pack["ids"], -100)).all()
        assert not pack["ids"][pack["segment_ids"] == 0].any()


INPUTS = {
    "stored": lambda n: stored(n),
    "in order": lambda n: stored(n, shuffle=False),
    "renamed": lambda n: stored(n, columns=["labels", "ids"]).project("ids").rename("ids", "ids"),
    "cached": lambda n: stored(n, cache=True),
    "buffer": lambda n: stored(n).shuffle(3),
    "sum": lambda n: stored(n) + stored(n[::-1], 500).map(lambda ids: ids[1:]),
    "two ways": lambda n: (d := stored(n)).map(lambda ids: ids[:1]) + d.map(lambda ids: ids[1:]),
    "repeated": lambda n: stored(n).repeat(2),
    "mapped": lambda n: stored(n).map_rows(lambda row: {"ids": row["ids"][::2]}),
    "batch map": lambda n: stored(n).map_batches(lambda b: {"ids": [i[1:] for i in b["ids"]]}, 4),
    "filtered": lambda n: stored(n).filter(lambda ids: len(ids) != 3),
    "generated": generated,
    "zipped": lambda n: stored(n, shuffle=False).zip(stored(n).rename("ids", "x")).project("ids"),
}


def check_segments(pack, whole):
    ids, positions, segments = pack.values()
    used = np.count_nonzero(segments)
    assert used and not (ids[used:].any() or positions[used:].any() or segments[used:].any())
    assert segments[0] == 1 and set(np.diff(segments[:used])) <= {0, 1}
    for number in range(1, segments.max() + 1):
        own = segments == number
        assert positions[own].tolist() == list(range(own.sum()))
        assert len(set(ids[own] // ROW)) == 1
        assert whole is None or tuple(ids[own].tolist()) in whole


@METHODS
@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
@settings(max_examples=6)
@given(lengths=st.lists(st.integers(0, 9), min_size=1, max_size=30), length=st.integers(9, 20))
def test_no_token_is_lost_and_the_size_stays(make, method, lengths, length):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(measuring, "_BLOCKS", [2, 5])
        patch.setattr(packing, "_WINDOW", 40)
        rows = make(lengths)
        data, sizes = rows.pack(length // 3 if method == "concat" else length, method), set()
        for epoch in 0, 1:
            rows.set_epoch(epoch)
            packs, expected = dicts(data), [row["ids"] for row in dicts(rows)]
            sizes.add(len(packs))
            found = real_tokens(packs)
            if method == "concat":
                assert found == tokens(expected)
                assert all(pack["segment_ids"].all() for pack in packs[:-1])
            assert sorted(found) == sorted(tokens(expected))
            for pack in packs:
                check_segments(
                    pack, {tuple(r.tolist()) for r in expected} if method == "fit" else None
                )
        assert len(sizes) == 1


@METHODS
@pytest.mark.parametrize("name", ["stored", "filtered", "batch map"])
def test_epochs_differ_only_if_the_input_is_shuffled(method, name):
    data = INPUTS[name](MIXED).pack(64, method)
    assert table(data) != table(data)
    data = stored(MIXED, shuffle=False).pack(64, method)
    assert table(data) == table(data)


@METHODS
def test_a_sample_is_drawn_anew_in_each_epoch(method):
    for rows in stored(MIXED).take(50), stored(MIXED, num_samples=50).filter(lambda _: True):
        data = rows.pack(64, method)
        assert set(real_tokens(dicts(data))) != set(real_tokens(dicts(data)))


@METHODS
def test_a_random_operator_may_change_lengths(method):
    ds.config.set_seed(3)
    cut = transforms.RandomApply([lambda ids: ids[:2]])
    for operation in cut, lambda ids: cut(ids):
        data, seen = stored(MIXED).map(operation).repeat(2).pack(64, method), []
        for _ in range(2):
            seen.append(Counter(real_tokens(dicts(data))))
            for row in rows_of(MIXED):
                copies = [seen[-1][token] for token in row.tolist()]
                assert set(copies[:2]) <= {2} and len(set(copies[2:])) <= 1
        assert seen[0] != seen[1]


@METHODS
def test_planning_reads_no_row(method, monkeypatch):
    read, load = [], StoredSource.load_flat
    monkeypatch.setattr(StoredSource, "load", None)
    monkeypatch.setattr(
        StoredSource, "load_flat", lambda s, rows, *rest: read.extend(rows) or load(s, rows, *rest)
    )
    data = stored(MIXED).pack(64, method)
    assert len(data) >= MIXED.sum() / 64 and not read
    ids, _, segments = data[40]
    assert sorted(read) == sorted(set(ids[segments > 0] // ROW - 1))
    assert ids.tolist() == table(data)[40]["ids"]


@METHODS
def test_a_function_is_counted_once(method):
    calls = Counter()

    def halve(ids):
        calls[int(ids[0])] += 1
        return ids[::2]

    data = stored([6] * 50).map(halve, num_parallel_workers=1).shuffle(9).pack(9, method)
    assert [len(dicts(data)) for _ in range(3)] == [17] * 3
    assert set(calls.values()) == {1 + 3}


def test_an_endless_input_is_packed_as_it_comes():
    data = stored([3, 4], shuffle=False).repeat().pack(5)
    assert real_tokens(table(data.take(7))) == tokens(rows_of([3, 4])) * 5
    with pytest.raises(UsageError, match="before an endless repeat"):
        stored([3, 4]).repeat().pack(5, "fit")


@METHODS
def test_packs_can_be_split(method):
    parts = stored(MIXED).pack(64, method).split([0.7, 0.3])
    assert sorted(real_tokens(table(parts[0]) + table(parts[1]))) == tokens(rows_of(MIXED))


def test_the_orders_are_those_that_checkpoints_rely_on():
    ds.config.set_seed(1)
    packs = table(stored([5, 4, 3, 3, 3, 2, 7, 6, 1, 5]).pack(10, "fit"))
    found = [[token // ROW for token in pack["ids"] if token % ROW == 0] for pack in packs]
    assert found == [[1, 10], [7, 3], [8, 2], [5, 4, 6, 9, 0]]
    assert find_patterns(np.bincount([5, 4, 3, 3, 3, 2] * 7), 10) == [
        ({5: 2}, 3),
        ({5: 1, 2: 1, 3: 1}, 1),
        ({4: 1, 3: 2}, 7),
        ({3: 2, 2: 2}, 3),
    ]


@pytest.mark.parametrize(
    ("length", "draw"),
    [
        (1024, lambda rng: rng.integers(1, 1025, 5000)),
        (1024, lambda rng: rng.integers(200, 501, 5000)),
        (128, lambda rng: rng.integers(20, 61, 5000)),
        (512, lambda rng: rng.integers(80, 121, 5000)),
        (1024, lambda rng: rng.normal(300, 60, 5000)),
        (2048, lambda rng: rng.lognormal(6, 0.7, 5000)),
    ],
)
def test_fit_fills_97_percent(length, draw):
    lengths = draw(np.random.default_rng(0)).clip(1, length).astype(int)
    patterns, used = find_patterns(np.bincount(lengths), length), Counter()
    for pack, packs in patterns:
        assert sum(n * rows for n, rows in pack.items()) <= length
        used.update({n: rows * packs for n, rows in pack.items()})
    assert used == Counter(lengths.tolist())
    assert lengths.sum() / (count_packs(patterns) * length) >= 0.97


@pytest.mark.parametrize("make", [stored, generated])
def test_fit_refuses_a_row_that_is_too_long(make):
    with pytest.raises(DataError, match="Row 2 has 9 items, too many for packs of 8"):
        len(make([3, 8, 9, 1]).pack(8, "fit"))


@METHODS
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.int64(7), r"column 'b': row 1 has the shape \[\]"),
        (np.zeros((2, 2), int), r"column 'b': row 1 has the shape \[2, 2\]"),
        (np.array(["x", "y"]), "column 'b': row 1 holds no numbers"),
        (np.zeros(2), "column 'b': row . holds (float|int)64, and the row before it"),
        (np.arange(3), "row 1: it has 2 items in 'a', but 3 in 'b'"),
    ],
)
def test_a_value_that_cannot_be_packed_is_named(method, bad, message):
    rows = [(np.arange(2), np.arange(2)), (np.arange(2), bad)]
    with pytest.raises(DataError, match=message):
        list(ds.GeneratorDataset(rows, ["a", "b"], shuffle=False).pack(8, method))


def test_a_function_that_changes_its_mind_is_an_error():
    keep = [2]
    data = stored([4, 4], shuffle=False).map(lambda ids: ids[: keep[0]]).pack(4)
    assert len(data) == 1
    keep[0] = 3
    with pytest.raises(DataError, match="row 0: it has 3 items, and had 2 when it was counted"):
        list(data)


@pytest.mark.parametrize("offset", [0, 3, 9], ids=["count", "small count", "item"])
def test_damage_is_named_after_the_packs_before_it(tmp_path, offset):
    rows = rows_of([8] * 300, 100)
    path = write_shards(tmp_path / "set.mr", [{"ids": r} for r in rows], 1, {"ids": SCHEMA["ids"]})
    content = bytearray(path.read_bytes())
    content[content.index(rows[250].tobytes()) - 6 + offset] ^= 8
    path.write_bytes(content)
    found = []
    with pytest.raises(DamageError, match="row 250"):
        found.extend(ds.MindDataset(path, shuffle=False).pack(16))
    assert offset != 9 or tokens(pack[0] for pack in found) == tokens(rows[:250])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda d: d.pack(0), UsageError, "length must be at least 1"),
        (lambda d: d.pack(4, "best"), UsageError, "method must be one of concat, fit"),
        (lambda d: d.pack(4, pad_values={"x": 1}), UsageError, "No column 'x'"),
        (lambda d: d.pack(4, pad_values={"ids": [1, 2]}), TypeError, "'ids' must have one number"),
        (lambda d: d.pack(4, pad_values=-100), TypeError, "pad_values"),
        (lambda d: list(d.pack(4, pad_values={"ids": 0.5})), DataError, "'ids'.*int32 with 0.5"),
        (lambda d: d.pack(4).pack(8), UsageError, "there is one already"),
        (lambda d: d.shard(1, 0).pack(4), UsageError, "Pack first"),
        (lambda d: stored([1, 2], num_shards=2, shard_id=0).pack(4), UsageError, "Pack first"),
    ],
)
def test_wrong_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make(stored([1, 2]))


@METHODS
@pytest.mark.parametrize("nullable", [False, True])
def test_declared_types_stay(tmp_path, method, nullable):
    kinds = "uint16", "uint8", "bool", "float16"
    schema = {kind: {"type": kind, "shape": [-1], "nullable": nullable} for kind in kinds}
    rows = [{kind: np.ones(n, kind) for kind in kinds} for n in (3, 2)]
    write(tmp_path / "set.mr", rows, schema)
    (pack,) = dicts(ds.MindDataset(tmp_path / "set.mr").pack(6, method))
    for kind in kinds:
        assert (pack[kind].dtype, pack[kind].tolist()) == (kind, [1, 1, 1, 1, 1, 0])


def test_a_missing_array_is_named(tmp_path):
    schema = {"ids": {"type": "int32", "shape": [-1], "nullable": True}}
    write(tmp_path / "set.mr", [{"ids": [1]}, {"ids": None}], schema)
    with pytest.raises(DataError, match="column 'ids': row 1 has no value"):
        list(ds.MindDataset(tmp_path / "set.mr").pack(6))


@METHODS
def test_an_empty_first_column_hides_no_other(tmp_path, method):
    write(tmp_path / "set.mr", [{"ids": [1], "labels": [1]}, {"ids": [], "labels": [5, 6]}], SCHEMA)
    data = ds.MindDataset(tmp_path / "set.mr")
    for rows in data, data.map_rows(dict), data.filter(lambda *_: True):
        with pytest.raises(DataError, match="row 1: it has 0 items in 'ids', but 2 in 'labels'"):
            list(rows.pack(4, method))


def test_a_stream_that_changes_its_size_gets_a_warning():
    keep = [2]
    data = generated([4, 4]).map(lambda ids: ids[: keep[0]]).pack(4)
    assert len(dicts(data)) == 1
    keep[0] = 3
    with pytest.warns(MindRecordWarning, match="2 packs, and 1 were counted"):
        list(data)


def test_fit_leaves_the_shuffle_on_for_stages_that_depend_on_it():
    ds.config.set_seed(0)
    data = slices(10).batch(4, True).rename("id", "ids").pack(8, "fit")
    assert {token for _ in range(6) for token in real_tokens(dicts(data))} == set(range(10))


def test_fit_runs_a_generator_anew_in_each_epoch():
    numbers = count(1)
    data = ds.GeneratorDataset(lambda: (np.array([next(numbers)]) for _ in range(2)), "ids")
    data = data.shuffle(2).pack(2, "fit")
    assert [sorted(ids) for _ in range(2) for ids, _, _ in iter(data)] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("later", [lambda d: d, lambda d: d.shuffle(500)])
def test_a_long_row_is_not_made_again_for_each_pack(later):
    calls = []

    def slow(row):
        calls.append(time.sleep(0.03))  # So that each task has one pack.
        return row

    lengths = [2000, 3, 2000]
    rows = ds.GeneratorDataset(rows_of(lengths), "ids").map_rows(slow, num_parallel_workers=2)
    assert sorted(real_tokens(dicts(later(rows.pack(8))))) == tokens(rows_of(lengths))
    assert len(calls) < 100


@METHODS
def test_later_stages_get_the_same_packs(method, each_kernel):
    def packs(columns="ids"):
        return (
            stored(MIXED, shuffle=False, columns=[columns]).rename(columns, "ids").pack(64, method)
        )

    ours, wide = table(packs()), table(packs("labels"))
    mixed = table(ds.mix([packs(), packs("labels")], [1, 1], 2 * len(ours)))
    assert (mixed[::2], mixed[1::2]) in [(ours, wide), (wide, ours)]
    assert table(packs().map(transforms.TypeCast(np.int64))) == ours
    batches = table(ds.mix([packs(), packs()], [1, 1], 2 * len(ours)).batch(7))
    for name in ours[0]:
        assert [row for batch in batches for row in batch[name]][::2] == [p[name] for p in ours]
