"""``CsvToMR``, with MindSpore's arguments and schema."""

from pathlib import Path

import msgspec

from mindrecord.converters.tool_arguments import checked_partitions, checked_path
from mindrecord.converters.writing import write_datasets
from mindrecord.sources.tables.formats import open_csv
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.shards.discovery import PathLike


class CsvToMR:
    """Converts a CSV file that has a header. pandas is not needed.

    Columns are int64, float64, int32 (true and false) or string, and all are indexed. Names and
    missing values are treated as ``mindrecord convert`` treats them.

    Args:
        source: The CSV file.
        destination: The file to write.
        columns_list: The columns to take, by their names in the header; by default all.
        partition_number: How many shards to write.
    """

    def __init__(
        self,
        source: PathLike,
        destination: PathLike,
        columns_list: list[str] | None = None,
        partition_number: int = 1,
    ) -> None:
        checked_path("source", source)
        checked_path("destination", destination)
        if columns_list and not (
            isinstance(columns_list, list) and all(isinstance(name, str) for name in columns_list)
        ):
            raise ValueError(f"columns_list is a list of names, not {columns_list!r}.")
        self.source, self.destination = source, destination
        self.columns_list = columns_list
        self.partition_number = checked_partitions(partition_number)

    def transform(self) -> None:
        """Convert the CSV file, and publish the dataset."""
        path, dest = Path(self.source), Path(self.destination)
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        rows = open_csv(path, columns=self.columns_list)["data"]
        metadata = msgspec.structs.replace(rows.metadata, description="csv_schema")
        possible = set(rows.schema.index_fields())
        index = tuple(name for name in rows.schema if name in possible)
        all_indexed = Mapped(rows, rows.schema, dict, metadata=metadata, index_fields=index)
        write_datasets(dest.parent, {dest.name: all_indexed}, shards=self.partition_number)

    run = transform
