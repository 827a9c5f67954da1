"""``Reader.select``, ``filter`` and ``split``, and a selection wherever a path goes."""

import json
import pickle
import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindrecord
import mindrecord.dataset as ds
from mindrecord.storage.reader import stored_source
from tests.helpers import make_rows, plain, write, write_shards
from tests.sources.contract import check_source

ROWS = make_rows(40)
PICKS = {"ascending": [2, 9, 25, 39], "any order": [30, 2, 2, 17, 9], "none": []}
each_pick = pytest.mark.parametrize("picks", PICKS.values(), ids=PICKS)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return mindrecord.open(write_shards(tmp_path_factory.mktemp("rows") / "d", ROWS, 3))


def labels(reader):
    return [row["label"] for row in reader]


@each_pick
def test_a_selection_is_a_reader_and_a_source(data, picks):
    some = data.select(picks)
    assert plain(some) == plain(pickle.loads(pickle.dumps(some))) == plain(ROWS[n] for n in picks)
    assert labels(some.select(range(len(picks))[::-1])) == picks[::-1]
    assert labels(some.where(label=[2, 30])) == [n for n in picks if n in (2, 30)]
    assert some.to_arrow().read_all()["label"].to_pylist() == picks
    if picks:
        check_source(stored_source(some))


@pytest.mark.filterwarnings("ignore:.*has no rows")
@each_pick
def test_a_reader_goes_where_a_path_does(data, picks, tmp_path):
    some = data.select(picks)
    assert [int(n) for (n,) in ds.MindDataset(some, ["label"], shuffle=False)] == picks
    for shuffle in True, ds.Shuffle.FILES, ds.Shuffle.INFILE:
        loaded = ds.MindDataset(some, ["label"], shuffle=shuffle)
        assert sorted(int(n) for (n,) in loaded) == sorted(picks)
    assert mindrecord.convert({"some": some}, tmp_path / "out") == {"some": len(picks)}
    assert plain(mindrecord.open(tmp_path / "out")) == plain(some)
    mindrecord.export(some, tmp_path / "a.jsonl")
    assert labels(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == picks
    mindrecord.merge([some, data.select([0])], tmp_path / "merged")
    assert labels(mindrecord.open(tmp_path / "merged")) == [*picks, 0]


@pytest.mark.parametrize("format", ["parquet", "tfrecord", "webdataset"])
def test_exporting_a_selection_equals_exporting_its_copy(data, format, tmp_path):
    parts = {"a": data.select(PICKS["any order"]), "b": data.select(PICKS["ascending"])}
    mindrecord.convert(parts, tmp_path / "copy")
    for name, source in ("direct", parts), ("copied", tmp_path / "copy"):
        assert mindrecord.export(source, tmp_path / name, format=format) == {"a": 5, "b": 4}
    for file in (tmp_path / "copied").iterdir():
        assert (tmp_path / "direct" / file.name).read_bytes() == file.read_bytes()


def test_a_checkpoint_tells_selections_apart(data):
    state = iter(ds.MindDataset(data.select([1, 2]))).state_dict()
    iter(ds.MindDataset(data.select([1, 2]))).load_state_dict(state)
    with pytest.raises(mindrecord.MindRecordException, match="The data differs"):
        iter(ds.MindDataset(data.select([2, 1]))).load_state_dict(state)


def test_wrong_uses(data):
    with pytest.raises(IndexError, match="No row 40"):
        data.select([40])
    with pytest.raises(mindrecord.UsageError, match="open already"):
        ds.MindDataset(data, split="train")
    with pytest.raises(TypeError, match="one Reader"):
        ds.MindDataset([data, data])


def test_a_selection_keeps_its_rows_if_the_callers_array_changes(data):
    some = data.select(indices := np.array([1, 2]))
    indices[:] = 0
    assert labels(some) == [1, 2]


def test_filter_reads_only_its_columns(data):
    seen = []
    odd = data.select([7, 4, 3]).filter(lambda row: seen.append(row) or row["label"] % 2, ["label"])
    assert seen == [{"label": 7}, {"label": 4}, {"label": 3}]
    assert plain(odd) == plain([ROWS[7], ROWS[3]])
    assert labels(data.filter(lambda row: row["name"].endswith("9"))) == [9, 19, 29, 39]


def test_a_copy_keeps_every_digit(tmp_path):
    schema = {"x": {"type": "float32"}, "n": {"type": "int32"}}
    data = mindrecord.open(write(tmp_path / "a", [{"x": 0.1, "n": 1}], schema))
    for name, options in {"shuffled": {"shuffle": 0}, "narrow": {"columns": ["x"]}}.items():
        mindrecord.convert(data, tmp_path / name, **options)
        assert mindrecord.open(tmp_path / name)[0]["x"] == 0.1


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    rows = 600
    draws = [zlib.crc32(str(n).encode()) for n in range(rows)]  # NumPy's streams may change.
    patients = np.array([int(97 * (draw % 1000 / 1000) ** 3) for draw in draws])
    columns = {
        "row": np.arange(rows),
        "label": [int(9 * (draw // 1000 % 1000 / 1000) ** 4) for draw in draws],
        "patient": [f"p{n}" if n else None for n in patients],
        "ward": patients % 3,
        "tags": [[0, 1] if n % 60 == 0 else [0] * (n % 3) for n in range(rows)],
    }
    schema = {name: {"type": "int64"} for name in columns} | {
        "patient": {"type": "string", "nullable": True},
        "tags": {"type": "int32", "shape": [-1]},
    }
    with mindrecord.create(path := tmp_path_factory.mktemp("visits") / "d", schema) as out:
        out.write_batch(columns)
    return mindrecord.open(path)


def column(reader, name):
    return reader.take(range(len(reader)), [name])[name].tolist()


SHARES = st.lists(st.integers(1, 20), min_size=1, max_size=4).map(
    lambda weights: {f"p{n}": weight / sum(weights) for n, weight in enumerate(weights)}
)


@given(
    SHARES, st.integers(0, 99), st.sampled_from([None, "label"]), st.sampled_from([None, "patient"])
)
def test_any_split(visits, shares, seed, stratify, group):
    parts = visits.split(shares, seed, stratify=stratify, group=group)
    assert list(parts) == list(shares)
    rows = [column(part, "row") for part in parts.values()]
    assert all(own == sorted(own) and own for own in rows)
    assert sorted(n for own in rows for n in own) == list(range(len(visits)))
    if group:
        patients = [set(column(part, group)) for part in parts.values()]
        assert sum(map(len, patients)) == len(set().union(*patients))
        return
    for name, part in parts.items():
        assert abs(len(part) - shares[name] * len(visits)) < (1.5 if stratify else 1)
        for label, count in Counter(column(visits, "label") if stratify else ()).items():
            assert abs(column(part, "label").count(label) - shares[name] * count) < 1


@pytest.mark.parametrize("seed", range(5))
def test_groups_meet_their_shares_closely(visits, seed):
    shares = {"train": 0.8, "val": 0.1, "test": 0.1}
    parts = visits.split(shares, seed, group="patient")
    assert [len(part) for part in parts.values()] == [480, 60, 60]
    val = visits.split(shares, seed, group="patient", stratify="ward")["val"]
    for ward, count in Counter(column(visits, "ward")).items():
        assert abs(column(val, "ward").count(ward) - count / 10) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_a_row_of_several_classes_counts_for_the_rarest(visits, seed):
    val = visits.split({"train": 0.8, "val": 0.2}, seed, stratify="tags")["val"]
    assert len(val.where(tags=1)) == 2


def test_a_seed_keeps_its_parts(visits):
    def val(**options):
        return column(visits.split({"train": 595, "val": 5}, **options)["val"], "row")

    assert val() == [213, 237, 382, 433, 538]
    assert val(seed=1) == [248, 352, 495, 537, 566]
    assert val(stratify="label") == [213, 372, 382, 433, 538]
    assert val(group="patient") == [16, 251, 293, 316, 589]


def test_too_few_groups(visits):
    with pytest.warns(
        mindrecord.MindRecordWarning, match="gets no rows, as there are too few groups"
    ):
        parts = visits.split({"a": 0.7, "b": 0.1, "c": 0.1, "d": 0.1}, group="ward")
    assert sorted(len(set(column(part, "ward"))) for part in parts.values()) == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("shares", "options", "words"),
    [
        ({"a": 0.8, "b": 0.1}, {}, "add up to 0.9"),
        ({"a": 90, "b": 10}, {}, "rows that add up to 600"),
        ({"a": 1, "b": 0}, {}, "share of b is 0"),
        ({"a": 1.5, "b": -0.5}, {}, "share of b must be"),
        ({}, {}, "add up to 0"),
        ({"a": 1}, {"stratify": "colour"}, "No column 'colour'"),
        ({"a": 1}, {"group": "tags"}, "a number or a text in each row"),
        ({"a": 1}, {"seed": -1}, "must be at least 0"),
    ],
)
def test_wrong_splits(visits, shares, options, words):
    with pytest.raises(mindrecord.UsageError, match=words):
        visits.split(shares, **options)


@pytest.mark.parametrize("seed", range(5))
def test_a_group_counts_for_its_rarest_class(tmp_path, seed):
    rows = [{"label": int(n % 100 == 0), "group": n // 10} for n in range(1000)]
    data = mindrecord.open(
        write(tmp_path / "d", rows, {name: {"type": "int32"} for name in rows[0]})
    )
    parts = data.split({"a": 0.5, "b": 0.5}, seed, stratify="label", group="group")
    assert [(len(part), len(part.where(label=1))) for part in parts.values()] == [(500, 5)] * 2
