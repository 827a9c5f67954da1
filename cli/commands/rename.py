"""``mindrecord rename``."""

import click

from mindrecord.cli.options import json_option, overwrite_option, path_argument, split_option
from mindrecord.cli.upkeep import print_written
from mindrecord.storage.upkeep.reshape import rename


@click.command("rename")
@path_argument
@click.argument("name")
@split_option
@overwrite_option
@json_option
def command(path: str, name: str, split: str | None, overwrite: bool, as_json: bool) -> None:
    """Give a dataset the file name NAME, so that MindSpore still opens it."""
    print_written(rename(path, name, split, overwrite=overwrite), as_json)
