"""``mindrecord schema``."""

from typing import Any

import click

from mindrecord.cli.options import path_argument, split_option
from mindrecord.cli.source_options import refuse_for_dataset, source_options
from mindrecord.converters.schema_file import SchemaFile
from mindrecord.sources.formats import find_format, open_source
from mindrecord.storage.discovery import is_dataset, open_splits
from mindrecord.storage.remote.staging import local_source


@click.command("schema")
@path_argument
@split_option
@click.option("--json", is_flag=True, expose_value=False, help="The output is always JSON.")
@source_options
def command(path: str, split: str | None, format: str | None, **options: Any) -> None:
    """Print the schema of a dataset or a raw source, as a file for `convert --schema`."""
    if format is None and is_dataset(path):
        refuse_for_dataset(path, options)
        blueprints = {name: shards.blueprint for name, shards in open_splits(path, split).items()}
        files = {name: SchemaFile(b.schema, b.index_fields) for name, b in blueprints.items()}
    else:
        with local_source(path) as local:
            found = find_format(local, format)
            sources = open_source(local, found, options, [split] if split else [])
            files = {name: SchemaFile(s.schema, s.index_fields) for name, s in sources.items()}
    first, *others = files.values()
    if any(other.schema != first.schema for other in others):
        raise click.UsageError(
            f"The splits of {path} differ in schema. Choose one with --split: {', '.join(files)}."
        )
    click.echo(first)
