"""``mindrecord count``."""

from typing import Any

import click

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import print_json
from mindrecord.cli.source_options import refuse_for_dataset, source_options
from mindrecord.storage.discovery import is_dataset, open_splits


@click.command("count")
@path_argument
@split_option
@json_option
@source_options
def command(
    path: str, split: str | None, as_json: bool, format: str | None, **options: Any
) -> None:
    """Print the number of rows in a dataset, a converted folder or a raw source."""
    if format is None and is_dataset(path):
        refuse_for_dataset(path, options)
        counts = {name: len(shards) for name, shards in open_splits(path, split).items()}
    else:
        from mindrecord.sources.formats import find_format, open_source
        from mindrecord.storage.remote.staging import local_source

        with local_source(path) as local:
            found = find_format(local, format)
            sources = open_source(local, found, options, [split] if split else [])
            counts = {name: source.count() for name, source in sources.items()}
    if as_json:
        print_json({"rows": sum(counts.values()), "splits": counts})
    else:
        click.echo(sum(counts.values()))
