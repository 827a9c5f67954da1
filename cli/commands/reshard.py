"""``mindrecord reshard``."""

from typing import Any

import click

from mindrecord.cli.options import ByteSize, json_option, path_argument, split_option
from mindrecord.cli.output import progress_bar
from mindrecord.cli.upkeep import print_written, shard_size_option, shards_option
from mindrecord.storage.upkeep.reshape import reshard


@click.command("reshard")
@path_argument
@split_option
@shards_option
@shard_size_option
@click.option(
    "--page-size",
    type=ByteSize(),
    help="The size of pages, which limits a row that MindSpore appends.",
)
@json_option
def command(path: str, as_json: bool, **options: Any) -> None:
    """Cut a dataset into other shards, in place. Its rows keep their order."""
    if all(options[name] is None for name in ("shards", "shard_size", "page_size")):
        raise click.UsageError("Give --shards or --shard-size, or --page-size.")
    with progress_bar() as advance:
        written = reshard(path, progress=advance, **options)
    print_written(written, as_json)
