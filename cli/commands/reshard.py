"""``mindrecord reshard``."""

from typing import Any

import click

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import progress_bar
from mindrecord.cli.upkeep import print_written, shard_size_option, shards_option
from mindrecord.storage.reshape import reshard


@click.command("reshard")
@path_argument
@split_option
@shards_option
@shard_size_option
@json_option
def command(path: str, as_json: bool, **options: Any) -> None:
    """Cut a dataset into other shards, in place. Its rows keep their order."""
    if options["shards"] is None and options["shard_size"] is None:
        raise click.UsageError("Give --shards or --shard-size.")
    with progress_bar() as advance:
        written = reshard(path, progress=advance, **options)
    print_written(written, as_json)
