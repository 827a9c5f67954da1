"""``mindrecord merge``."""

from typing import Any

import click

from mindrecord.cli.options import json_option, overwrite_option, split_option
from mindrecord.cli.output import progress_bar
from mindrecord.cli.upkeep import print_written, shard_size_option, shards_option
from mindrecord.storage.upkeep.reshape import merge


@click.command("merge")
@click.argument("sources", nargs=-1, required=True, type=click.Path())
@click.argument("dest", type=click.Path())
@split_option
@click.option(
    "--just-these", is_flag=True, help="Take only the files named, and not their other shards."
)
@shards_option
@shard_size_option
@overwrite_option
@json_option
def command(
    sources: tuple[str, ...], dest: str, just_these: bool, as_json: bool, **options: Any
) -> None:
    """Write the rows of SOURCES, in that order, as the dataset DEST.

    Classes are matched by name. The first source keeps its numbers, and new classes follow.
    """
    with progress_bar() as advance:
        written = merge([sources] if just_these else sources, dest, progress=advance, **options)
    print_written(written, as_json)
