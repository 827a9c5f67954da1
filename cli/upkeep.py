"""Options and output that the commands which look after a dataset share."""

from collections.abc import Sequence
from itertools import groupby

import click

from mindrecord.cli.options import ByteSize
from mindrecord.cli.output import plural, print_json, print_table, printable
from mindrecord.storage.upkeep.verify import Report

shards_option = click.option(
    "--shards", type=int, metavar="N", help="Write N shards, with equal numbers of rows."
)
shard_size_option = click.option(
    "--shard-size", type=ByteSize(), help="Or start a new shard at this size; 1GiB by default."
)


def print_written(written: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"rows": sum(written.values()), "shards": written})
    else:
        print_table(["shard", "rows"], list(written.items()))


def print_splits(rows: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"rows": sum(rows.values()), "splits": rows})
    else:
        print_table(["split", "rows"], list(rows.items()))


def print_report(name: str, report: Report, verdict: str) -> None:
    size = f"{plural(report.rows, 'row')} in {plural(report.shards, 'shard')}"
    click.echo(f"{click.style(printable(name), bold=True)}: {size}, {verdict}")
    for problem in report.problems:
        rows = f", {'rows' if problem.rows[1:] else 'row'} {_ranges(problem.rows)}"
        click.echo(printable(f"  {problem.file}{rows if problem.rows else ''}: {problem.cause}"))


def losses(report: Report) -> str:
    counts = {"damaged row": report.damaged_rows, "lost shard": report.lost_shards}
    return " and ".join(plural(count, noun) for noun, count in counts.items() if count)


def _ranges(rows: Sequence[int]) -> str:
    grouped = groupby(enumerate(rows), lambda pair: pair[1] - pair[0])
    runs = ([row for _, row in run] for _, run in grouped)
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs)
