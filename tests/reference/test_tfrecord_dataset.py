"""``TFRecordDataset`` and ``Schema`` beside MindSpore's. Each function runs with both packages."""

import json

import pytest

import mindrecord
from tests.helpers import plain
from tests.tfrecords import example, ints, numbered, strings, write_records

pytestmark = pytest.mark.compat


def load(package, files, schema=None, columns=(), **options):
    from importlib import import_module

    ds = import_module(f"{package}.dataset")
    if columns:
        schema = ds.Schema()
        for column in columns:
            schema.add_column(*column)
    data = ds.TFRecordDataset(files, schema, shuffle=False, num_parallel_workers=1, **options)
    rows = data.create_tuple_iterator(num_epochs=1, output_numpy=True)
    described = schema.to_json() if columns else None
    return data.get_col_names(), data.get_dataset_size(), list(rows), described


@pytest.fixture
def compare(mindspore):
    def compare(*arguments, **options):
        ours = load("mindrecord", *arguments, **options)
        assert ours[2]
        assert plain(ours) == plain(mindspore(load, "mindspore", *arguments, **options))

    return compare


@pytest.mark.parametrize("schema", [None, "", "1Row", "5Rows", "7Rows", "NoRow", "Rank0"])
def test_schema_files(compare, corpus, schema):
    folder = corpus / "sources/tfrecord"
    compare(
        folder / "test.data", None if schema is None else folder / f"datasetSchema{schema}.json"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"columns_list": ["col_sint8", "col_2d"]},
        {"columns_list": ["col_float", "col_binary"], "num_samples": 5},
        {"columns": [("col_sint16", "int16", []), ("col_3d", "int64", [2, -1, 2])]},
        {"columns": [("col_binary", "string", []), ("col_float", "float64")]},
        {
            "columns": [("col_binary", "string"), ("col_1d", "int64")],
            "columns_list": ["col_binary"],
        },
    ],
)
def test_columns(compare, corpus, options):
    compare(corpus / "sources/tfrecord/test.data", **options)


def test_varying_lengths(compare, corpus):
    columns = [
        ("image/encoded", "uint8"),
        ("image/object/class/text", "string"),
        ("image/object/bbox/xmin", "float32"),
    ]
    path = corpus / "messy/tfrecord-gzip-detection/train.record"
    compare(path, columns=columns, compression_type="GZIP")


def test_rank_0_in_a_file_allows_a_list(compare, tmp_path):
    kinds = {"image": "uint8", "n": "int32", "text": "string"}
    columns = {name: {"type": kind, "rank": 0} for name, kind in kinds.items()}
    (tmp_path / "schema.json").write_text(json.dumps({"columns": columns}))
    payloads = [
        example({"image": strings(bytes(size)), "n": ints(*range(size)), "text": strings("a")})
        for size in (1, 3, 1)
    ]
    compare(write_records(tmp_path / "x", payloads), tmp_path / "schema.json")


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize(
    "options",
    [
        {"num_shards": 2},
        {"num_shards": 2, "num_samples": 2},
        {"num_shards": 3, "shard_equal_rows": True},
    ],
)
def test_ranks(compare, tmp_path, compression, options):
    files = [
        str(write_records(tmp_path / name, numbered(rows), compression.lower() or "plain"))
        for name, rows in {"c": [9], "a": range(6), "b": range(6, 9)}.items()
    ]
    for rank in range(options["num_shards"]):
        compare(files, shard_id=rank, compression_type=compression, **options)


def read_converted(path):
    from mindspore.mindrecord import FileReader

    return list(FileReader(path).get_next())


@pytest.mark.parametrize("name", ["tfrecord-gzip-detection", "tfrecord-sequence-example"])
def test_mindspore_reads_a_conversion(mindspore, corpus, tmp_path, name):
    (split,) = mindrecord.convert(corpus / "messy" / name, tmp_path)
    theirs = mindspore(read_converted, tmp_path / f"{split}.mindrecord")
    assert plain(theirs) == plain(list(mindrecord.open(tmp_path)))
