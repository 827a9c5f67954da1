"""``mindrecord count``."""

from typing import Any

import click

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import print_json
from mindrecord.cli.source_options import SourceCommand, format_option, refuse_for_dataset
from mindrecord.storage.opening import is_dataset, open_splits


@click.command("count", cls=SourceCommand)
@path_argument
@split_option
@json_option
@format_option
def command(
    path: str, split: str | None, as_json: bool, format: str | None, **options: Any
) -> None:
    """Print the number of rows in a dataset, a converted folder or a raw source."""
    if format is None and is_dataset(path):
        refuse_for_dataset(path, options)
        counts = {name: len(shards) for name, shards in open_splits(path, split).items()}
    else:
        from mindrecord.sources.opening import open_raw

        with open_raw(path, format, options, [split] if split else []) as raw:
            counts = {name: source.count() for name, source in raw.splits.items()}
    if as_json:
        print_json({"rows": sum(counts.values()), "splits": counts})
    else:
        click.echo(sum(counts.values()))
