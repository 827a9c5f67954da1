import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
from mindrecord import CsvToMR, dataset
from tests.helpers import plain

pytestmark = pytest.mark.compat


def load(kind, files, options, ds=None):
    if ds is None:
        import mindspore.dataset as ds

    data = getattr(ds, kind)(files, shuffle=False, num_parallel_workers=1, **options)
    rows = data.create_dict_iterator(num_epochs=1, output_numpy=True)
    return data.get_dataset_size(), [
        [(name, value.dtype.str, value.shape, value.item()) for name, value in row.items()]
        for row in rows
    ]


def csv_to_mr(source, dest, columns):
    from mindspore.mindrecord import CsvToMR

    CsvToMR(source, dest, columns).transform()


def read(path):
    from mindspore.mindrecord import FileReader, MindPage

    reader = FileReader(path)
    return reader.schema(), list(reader.get_next()), MindPage(path).candidate_fields


@pytest.mark.parametrize(
    ("kind", "pattern", "options"),
    [
        ("CSVDataset", "data.csv", {}),
        ("CSVDataset", "data.csv", {"column_defaults": [0, 0, "", 0.0]}),
        ("CSVDataset", "data.csv", {"num_shards": 2, "shard_id": 1}),
        ("CSVDataset", "data2.csv", {"num_samples": 3}),
        ("CSVDataset", "header.csv", {}),
        ("CSVDataset", "data.csv", {"field_delim": ";"}),
        ("CSVDataset", "[ehq]*.csv", {"column_names": list("dcba")}),
        ("CSVDataset", "chinese.csv", {"column_names": list("abcde")}),
        ("TextFileDataset", "*.csv", {}),
        ("TextFileDataset", "*.csv", {"num_shards": 4, "shard_id": 3, "num_samples": 4}),
    ],
)
def test_datasets_give_the_same_rows(mindspore, corpus, kind, pattern, options):
    files = str(corpus / "sources/csv" / pattern)
    assert load(kind, files, options, dataset) == mindspore(load, kind, files, options)


def test_text_keeps_the_same_blanks(mindspore, tmp_path):
    (tmp_path / "t.txt").write_bytes(b"a\r\n\r\n\n b \nc\rd")
    arguments = "TextFileDataset", str(tmp_path / "t.txt"), {}
    assert load(*arguments, dataset) == mindspore(load, *arguments)


@pytest.mark.parametrize("columns", [None, ["Name", "Sales"]])
def test_csv_to_mr_writes_the_same_dataset(mindspore, corpus, tmp_path, columns):
    source = corpus / "sources/csv/data.csv"
    mindspore(csv_to_mr, source, tmp_path / "theirs", columns)
    CsvToMR(source, tmp_path / "ours", columns).transform()
    assert mindspore(read, tmp_path / "ours") == mindspore(read, tmp_path / "theirs")


def test_mindspore_reads_a_table_with_odd_names_lists_and_nulls(mindspore, tmp_path):
    columns = {"名": ["a", None], "x y": [None, 0.5], "ids": [[1, 2], None], "b": [b"\0", None]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    mindrecord.convert(tmp_path / "t.parquet", tmp_path / "out")
    _, rows, _ = mindspore(read, tmp_path / "out/data.mindrecord")
    assert plain(rows) == plain(list(mindrecord.open(tmp_path / "out")))
