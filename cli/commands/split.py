"""``mindrecord split``."""

from typing import Any

import click

from mindrecord.cli.options import json_option, overwrite_option
from mindrecord.cli.output import progress_bar
from mindrecord.cli.upkeep import print_splits, shard_size_option, shards_option
from mindrecord.storage.upkeep.derive import split


def _parse_shares(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, float]:
    shares = {}
    for pair in filter(str.strip, ",".join(texts).split(",")):
        name, _equals, share = map(str.strip, pair.partition("="))
        if name in shares:
            raise click.BadParameter(f"{name} is named twice.")
        try:
            shares[name] = float(share[:-1]) / 100 if share.endswith("%") else float(share)
        except ValueError:
            raise click.BadParameter(f"{pair!r} is not NAME=SHARE, such as val=0.1.") from None
    return shares


@click.command("split")
@click.argument("source", type=click.Path())
@click.argument("dest", type=click.Path())
@click.option(
    "--into",
    metavar="NAME=SHARE,...",
    required=True,
    multiple=True,
    callback=_parse_shares,
    help="The parts, as in train=0.9,val=0.1. Shares may also be percentages or numbers of rows.",
)
@click.option("--seed", default=0, show_default=True, metavar="N", help="Draw other parts.")
@click.option("--stratify", metavar="FIELD", help="Divide each of its classes in those shares.")
@click.option("--group", metavar="FIELD", help="Keep rows with the same value in one part.")
@click.option("--split", metavar="NAME", help="The split to divide, if SOURCE has several.")
@shards_option
@shard_size_option
@overwrite_option
@json_option
def command(source: str, dest: str, as_json: bool, **options: Any) -> None:
    """Divide a dataset at random. Each part becomes DEST/<name>.mindrecord."""
    with progress_bar() as advance:
        written = split(source, dest, progress=advance, **options)
    print_splits(written, as_json)
