"""``mindrecord filter``."""

from typing import Any

import click

from mindrecord.cli.options import json_option, name_list, overwrite_option, split_option
from mindrecord.cli.output import progress_bar
from mindrecord.cli.upkeep import print_splits, shard_size_option, shards_option
from mindrecord.cli.where import parse_conditions, where_option
from mindrecord.storage.opening import open_splits
from mindrecord.storage.upkeep.derive import filter


@click.command("filter")
@click.argument("source", type=click.Path())
@click.argument("dest", type=click.Path())
@where_option
@click.option(
    "--where-not",
    metavar="FIELD=VALUE",
    multiple=True,
    help="Leave out the rows with this value or class name. Repeatable.",
)
@click.option(
    "--column",
    "columns",
    metavar="A,B",
    multiple=True,
    callback=name_list,
    help="Keep only these columns. Repeatable.",
)
@split_option
@shards_option
@shard_size_option
@overwrite_option
@json_option
def command(
    source: str,
    dest: str,
    where: tuple[str, ...],
    where_not: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Copy some rows or columns. Each split becomes DEST/<split>.mindrecord."""
    blueprints = [shards.blueprint for shards in open_splits(source, options["split"]).values()]
    with progress_bar() as advance:
        written = filter(
            source,
            dest,
            where=parse_conditions(blueprints, where),
            where_not=parse_conditions(blueprints, where_not, "--where-not"),
            progress=advance,
            **options,
        )
    print_splits(written, as_json)
