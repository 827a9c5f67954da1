import pyarrow as pa

import mindrecord
from mindrecord.storage.arrow import to_arrow
from mindrecord.storage.discovery import open_shards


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


def table_of(folder, split=None, **choice) -> pa.Table:
    table = to_arrow(open_shards(folder, split, True), **choice).read_all()
    table.validate(full=True)
    return table
