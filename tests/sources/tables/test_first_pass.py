"""A first pass that workers share gives what a plain one gives."""

import json
import pickle
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindrecord.sources.opening import open_raw
from tests.helpers import plain

CELLS = ["1", "2.5", "true", "", "NaN", "n/a", "x" * 300, str(2**60)]
VALUES = [1, 2.5, None, "x", [1], [1, 2], ["y" * 300], {"a": 1}, {"b": None}, 2**60]


def elsewhere(function, items):
    """As a cluster does: every item at once, each on a copy."""
    copies = [pickle.loads(pickle.dumps((function, item))) for item in items]
    return [pickle.loads(pickle.dumps(run(item))) for run, item in copies]


def outcome(folder, mapper):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with open_raw(folder, None, {}, mapper=mapper) as raw:
            (source,) = raw.splits.values()
            rows = [plain(batch) for part in source.partitions() for batch in source.scan(part)]
            told = [str(warning.message) for warning in caught]
            return source.schema, source.metadata, source.index_fields, rows, told


def columns_of(values):
    return st.lists(
        st.lists(st.sampled_from(values), min_size=1, max_size=2), min_size=1, max_size=8
    )


@settings(max_examples=30)
@given(columns_of(CELLS))
def test_csv(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("csv")
    for number, cells in enumerate(files):
        lines = ["id,value", *(f"{number},{cell}" for cell in cells)]
        (folder / f"part-{number:03}.csv").write_text("\n".join(lines))
    assert outcome(folder, elsewhere)[:4] == outcome(folder, map)[:4]


@settings(max_examples=30)
@given(columns_of(VALUES))
def test_json_lines(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("json")
    for number, values in enumerate(files):
        lines = (json.dumps({"id": number, "value": value}) + "\n" for value in values)
        (folder / f"part-{number:03}.jsonl").write_text("".join(lines))
    assert outcome(folder, elsewhere) == outcome(folder, map)


def test_parquet(tmp_path):
    for number in range(7):
        kind = pa.array([f"kind {number % 4}", None][: 1 + (number == 5)]).dictionary_encode()
        table = pa.table({"kind": kind, "list": [[number] * (1 + number // 6)] * len(kind)})
        pq.write_table(table, tmp_path / f"part-{number}.parquet")
    assert outcome(tmp_path, elsewhere) == outcome(tmp_path, map)


@pytest.mark.parametrize("late", ["9", "n/a"])
def test_files_are_examined_together_and_a_doubt_is_told_once(tmp_path, late):
    for number in range(30):
        cell = late if number > 24 else number
        (tmp_path / f"part-{number:02}.csv").write_text(f"id,value\n{number},{cell}\n")
    sizes = []

    def counting(function, items):
        sizes.append(len(items))
        return elsewhere(function, items)

    found = outcome(tmp_path, counting)
    assert found == outcome(tmp_path, map)
    assert len(found[-1]) == (late == "n/a")
    assert sizes[:4] == [30, 1, 4, 16] and sum(sizes[1:]) < 2 * 30
