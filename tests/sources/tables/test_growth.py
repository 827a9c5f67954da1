"""Memory follows the job, and not the worst row. benchmarks/growth.py has the full sizes."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
from mindrecord import DataError
from mindrecord.sources.opening import open_raw
from mindrecord.sources.tables import csv_quotes
from tests.helpers import least_peak, write


def batches_of(path):
    with open_raw(path, None, {}) as raw:
        (source,) = raw.splits.values()
        for partition in source.partitions():
            yield from source.scan(partition)


def test_a_stray_quote_is_refused_in_a_few_times_the_files_size(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(b'a,b\n1,x\n2,"open\n' + b"3,y\n" * 10**6)

    def refuse():
        with pytest.raises(DataError, match="line 3: a quoted cell is not properly closed"):
            list(batches_of(path))

    assert least_peak(refuse) < 8 * path.stat().st_size


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_records_are_the_same_in_steps_of_any_size(monkeypatch, newline):
    records = [b'1,"a""b"', b'2,"x' + newline + b'y"', b"3,plain", b'"",""'] * 5
    data = newline.join([*records, b'4,"stray', b"5,z", b""])
    for step in range(1, 20):
        monkeypatch.setattr(csv_quotes, "_STEP_BYTES", step)
        monkeypatch.setattr(csv_quotes, "_RUN_BYTES", 2 * step)
        runs = csv_quotes.quoted_runs(data, ",", newline[-1:], is_last=True)
        found = [
            (record.removesuffix(newline), is_sound)
            for run, is_sound in runs
            for record in (csv_quotes.records(run, ",", True) if is_sound else [run])
        ]
        assert found == [*((r, True) for r in records), (b'4,"stray', False), (b"5,z", True)]


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_parquet_dictionary_is_expanded_a_few_rows_at_a_time(tmp_path, store_schema, is_nested):
    texts = ["short", "a" * 2**15, "b" * 2**15]
    column = pa.DictionaryArray.from_arrays(np.arange(1200) % 3, texts)
    column = pa.StructArray.from_arrays([column], ["inner"]) if is_nested else column
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", store_schema=store_schema)
    batches = [next(iter(batch.values())) for batch in batches_of(tmp_path / "a.parquet")]
    assert max(sum(map(len, batch)) for batch in batches) <= 2**23
    assert np.concatenate(batches).tolist() == texts * 400


def test_rows_with_sparse_keys_come_a_few_at_a_time(tmp_path):
    lines = (json.dumps({f"k{n % 100}": n}) + "\n" for n in range(12_000))
    (path := tmp_path / "rows.jsonl").write_text("".join(lines))
    batches = list(batches_of(path))
    assert max(len(batch["k0"]) for batch in batches) <= 2**19 // 100
    values, absent = (np.concatenate([b[name] for b in batches]) for name in ("k7", "k7_missing"))
    assert values[absent == 0].tolist() == list(range(7, 12_000, 100))


def test_the_items_of_arrays_get_no_dictionary_in_parquet(tmp_path):
    schema = {"name": {"type": "string"}, "a": {"type": "float32", "shape": [-1]}}
    path = write(tmp_path / "d", [{"name": "x", "a": np.arange(9, dtype=np.float32)}], schema)
    mindrecord.export(path, tmp_path / "out.parquet")
    group = pq.read_metadata(tmp_path / "out.parquet").row_group(0)
    columns = map(group.column, range(group.num_columns))
    assert [c.path_in_schema for c in columns if c.has_dictionary_page] == ["name"]


def test_a_large_array_goes_to_tfrecord_without_an_object_for_each_item(tmp_path):
    items = np.arange(2**19, dtype=np.float32)
    path = write(tmp_path / "d", [{"a": items}], {"a": {"type": "float32", "shape": [-1]}})
    peak = least_peak(lambda: mindrecord.export(path, tmp_path / "out.tfrecord", overwrite=True))
    assert peak < 6 * items.nbytes
    (batch,) = batches_of(tmp_path / "out.tfrecord")
    assert np.array_equal(batch["a"][0], items)
