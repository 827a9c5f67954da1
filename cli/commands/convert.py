"""``mindrecord convert``."""

from pathlib import Path
from typing import Any

import click

from mindrecord.cli.options import ByteSize, json_option, overwrite_option
from mindrecord.cli.output import plural, print_json, progress_bar
from mindrecord.converters.conversion import convert


@click.command("convert")
@click.argument("source", type=click.Path(path_type=Path))
@click.argument("dest", type=click.Path(path_type=Path))
@click.option(
    "--label-map",
    type=click.Path(path_type=Path),
    help="For image folders: a file whose lines are a folder's name and its label.",
)
@click.option(
    "--shard-size", type=ByteSize(), default="1GiB", help="Start a new shard at this size."
)
@overwrite_option
@json_option
def command(source: Path, dest: Path, as_json: bool, **options: Any) -> None:
    """Convert a raw dataset. Each split becomes DEST/<split>.mindrecord."""
    with progress_bar() as advance:
        counts = convert(source, dest, progress=advance, **options)
    if as_json:
        print_json({"splits": counts})
    else:
        for split, rows in counts.items():
            click.echo(f"{split}: {plural(rows, 'row')}")
