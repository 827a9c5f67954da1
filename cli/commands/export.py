"""``mindrecord export``."""

from typing import Any

import click

from mindrecord.cli.options import json_option, overwrite_option, split_option
from mindrecord.cli.output import plural, print_json, printable, progress_bar
from mindrecord.converters.export import TARGETS, export


@click.command("export")
@click.argument("dataset", type=click.Path())
@click.argument("dest", type=click.Path())
@click.option(
    "--format",
    type=click.Choice(list(TARGETS), case_sensitive=False),
    help="By default the suffix of DEST tells, and no suffix means an image folder.",
)
@split_option
@overwrite_option
@json_option
def command(dataset: str, dest: str, as_json: bool, **options: Any) -> None:
    """Write a dataset as Parquet, TFRecord, JSON Lines, WebDataset or an image folder.

    DEST is a file, for one split; or a folder, which gets a file for each split.
    """
    with progress_bar() as advance:
        counts = export(dataset, dest, progress=advance, **options)
    if as_json:
        print_json({"splits": counts})
    else:
        for split, rows in counts.items():
            click.echo(f"{printable(split)}: {plural(rows, 'row')}")
