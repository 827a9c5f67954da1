import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq

import mindrecord
from mindrecord.sources.opening import open_raw
from tests.sources.contract import rows_of
from tests.tfrecords import framed, numbered


def converted(source, **options):
    """Convert a file, and open the result."""
    mindrecord.convert(source, source.parent / "out", overwrite=True, **options)
    return mindrecord.open(source.parent / "out")


def columns(data):
    """Each column as a list of Python values."""
    rows = list(data)
    return {name: [_listed(row[name]) for row in rows] for name in data.schema}


def _listed(cell):
    return cell.tolist() if hasattr(cell, "tolist") else cell


def types(data):
    return {name: f"{d['type']}{d.get('shape', '')}" for name, d in data.schema.items()}


def table_of(folder, split=None, columns=None, rows=None) -> pa.Table:
    data = mindrecord.open(folder, split)
    table = (data if rows is None else data.select(rows)).to_arrow(columns).read_all()
    table.validate(full=True)
    return table


def write_files(root, files):
    """Write text or bytes by relative path, and return ``root``."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def splits_of(source, **options):
    """By split, the rows of a source whose format is detected. Nothing is written."""
    with open_raw(source, options.pop("format", None), options) as raw:
        return {split: rows_of(rows) for split, rows in raw.splits.items()}


def numbered_table(name, *numbers):
    """The bytes of a file with the column ``n``, in the format that its name says."""
    if name.endswith(".gz"):
        return gzip.compress(numbered_table(name.removesuffix(".gz"), *numbers), mtime=0)
    if "record" in name or ".part" in name:
        return framed(numbered(numbers))
    table, sink = pa.table({"n": numbers}), pa.BufferOutputStream()
    if name.endswith(".parquet"):
        pq.write_table(table, sink)
    elif name.endswith(".arrow"):
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    elif name.endswith(".json"):
        sink.write(json.dumps(table.to_pylist()).encode())
    else:
        row = '{"n": %d}\n' if name.endswith(".jsonl") else "%d\n"
        sink.write(("n\n" * name.endswith(".csv") + "".join(row % n for n in numbers)).encode())
    return sink.getvalue().to_pybytes()
