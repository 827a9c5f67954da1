"""``mindrecord count``."""

from pathlib import Path

import click

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import print_json
from mindrecord.storage.discovery import choose_split, is_dataset, open_splits


@click.command("count")
@path_argument
@split_option
@json_option
def command(path: str, split: str | None, as_json: bool) -> None:
    """Print the number of rows in a dataset, a converted folder or a raw source."""
    if is_dataset(path):
        counts = {name: len(shards) for name, shards in open_splits(path, split).items()}
    else:
        from mindrecord.sources.imagefolder import open_image_folder

        sources = open_image_folder(Path(path))
        names = [choose_split(path, sources, split)] if split else list(sources)
        counts = {name: sources[name].count() for name in names}
    if as_json:
        print_json({"rows": sum(counts.values()), "splits": counts})
    else:
        click.echo(sum(counts.values()))
