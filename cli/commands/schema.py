"""``mindrecord schema``."""

from typing import Any

import click

from mindrecord.cli.options import path_argument, split_option
from mindrecord.cli.output import print_json_text
from mindrecord.cli.source_options import SourceCommand, format_option, refuse_for_dataset
from mindrecord.converters.schema_file import SchemaFile
from mindrecord.sources.opening import open_raw
from mindrecord.storage.opening import is_dataset, open_splits


@click.command("schema", cls=SourceCommand)
@path_argument
@split_option
@click.option("--json", is_flag=True, expose_value=False, help="The output is always JSON.")
@format_option
def command(path: str, split: str | None, format: str | None, **options: Any) -> None:
    """Print the schema of a dataset or a raw source, as a file for `convert --schema`."""
    if format is None and is_dataset(path):
        refuse_for_dataset(path, options)
        blueprints = {name: shards.blueprint for name, shards in open_splits(path, split).items()}
        files = {
            name: SchemaFile(b.schema, b.visible_index_fields) for name, b in blueprints.items()
        }
    else:
        with open_raw(path, format, options, [split] if split else []) as raw:
            files = {name: SchemaFile(s.schema, s.index_fields) for name, s in raw.splits.items()}
    first, *others = files.values()
    if any(other.schema != first.schema for other in others):
        raise click.UsageError(
            f"The splits of {path} differ in schema. Choose one with --split: {', '.join(files)}."
        )
    print_json_text(str(first))
