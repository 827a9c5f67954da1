"""``mindrecord head``."""

import shutil
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import click
import numpy as np

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import plural, print_json, print_table, print_title, shorten, text_width
from mindrecord.cli.where import parse_conditions, where_option
from mindrecord.inspection.cells import Describer, as_data, read_rows
from mindrecord.storage.opening import open_splits
from mindrecord.storage.shards.query import for_split, matching_runs
from mindrecord.storage.shards.shardset import ShardSet

_CELL_WIDTH = 60
_LINES_OF_A_VALUE = 3


@click.command("head")
@path_argument
@click.option(
    "-n",
    "--rows",
    "count",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    metavar="N",
    help="How many rows of each split.",
)
@click.option("--columns", metavar="A,B", help="Only these fields, in this order.")
@where_option
@split_option
@json_option
def command(
    path: str,
    count: int,
    columns: str | None,
    where: tuple[str, ...],
    split: str | None,
    as_json: bool,
) -> None:
    """Print the first rows. Images show as their format and size, and labels with their names."""
    wanted = [name.strip() for name in columns.split(",")] if columns else None
    found, splits = {}, open_splits(path, split)
    blueprints = [shards.blueprint for shards in splits.values()]
    for number, (name, shards) in enumerate(splits.items()):
        names = shards.blueprint.schema.select(wanted)
        conditions = parse_conditions([shards.blueprint], where)
        rows = _first_rows(
            shards, for_split(conditions, shards.blueprint, blueprints), count, names
        )
        if as_json:
            found[name] = [
                {"row": row, "values": {key: as_data(value) for key, value in values.items()}}
                for row, values in rows
            ]
            continue
        describe = Describer(shards.blueprint)
        cells = [[str(row), *(describe(key, values[key]) for key in names)] for row, values in rows]
        print_title(name, f"{len(cells):,} of {plural(len(shards), 'row')}", first=not number)
        if cells:
            _print_rows(["row", *names], cells)
    if as_json:
        print_json({"splits": found})


def _first_rows(
    shards: ShardSet, conditions: dict[str, Any], count: int, names: tuple[str, ...]
) -> Iterator[tuple[int, dict[str, Any]]]:
    count = min(count, len(shards))
    if not conditions:
        return read_rows(shards, np.arange(count), names)
    runs = matching_runs(shards, conditions)
    return read_rows(shards, np.fromiter(islice(chain.from_iterable(runs), count), int), names)


def _print_rows(head: list[str], rows: list[list[str]]) -> None:
    """A table if the terminal is wide enough, or else a block for each row."""
    room = shutil.get_terminal_size((120, 0)).columns
    short = [[shorten(cell, _CELL_WIDTH) for cell in row] for row in rows]
    if sum(2 + max(map(text_width, column)) for column in zip(head, *short, strict=True)) <= room:
        print_table(head, short, indent="  ")
        return
    for row, *cells in rows:
        click.echo()
        pairs = zip(head[1:], cells, strict=True)
        block = [[name, shorten(cell, room * _LINES_OF_A_VALUE)] for name, cell in pairs]
        print_table([f"row {row}", ""], block, indent="  ")
