"""``mindrecord stats``."""

from typing import Any

import click

from mindrecord.cli.options import by_option, json_option, path_argument, split_option
from mindrecord.cli.output import print_json, print_table, print_title, progress_bar, shorten
from mindrecord.errors import warn
from mindrecord.inspection.statistics import gather_statistics, stored_name_by_split
from mindrecord.storage.opening import open_splits
from mindrecord.storage.shards.summary import byte_size, headline, plural

_BAR_WIDTH = 40
_NAME_WIDTH = 32
_EIGHTHS = " ▏▎▍▌▋▊▉"


@click.command("stats")
@path_argument
@by_option
@click.option(
    "--top",
    type=click.IntRange(1),
    default=30,
    show_default=True,
    metavar="N",
    help="With more classes than this, draw only the largest and the smallest.",
)
@split_option
@json_option
def command(path: str, by: str | None, top: int, split: str | None, as_json: bool) -> None:
    """Show class balance, ranges and record sizes. Images and other bytes are not read."""
    splits = open_splits(path, split)
    fields = {} if by is None else stored_name_by_split(splits, by)
    with progress_bar(sum(map(len, splits.values()))) as advance:
        found = {
            name: gather_statistics(shards, fields.get(name), advance).as_data()
            for name, shards in splits.items()
        }
    for name in (name for name in splits if fields and name not in fields):
        warn(f"{name} has no field {by!r}, so its classes are not counted.")
        found[name]["classes"] = {}
    if as_json:
        print_json({"splits": found})
        return
    for number, (name, facts) in enumerate(found.items()):
        print_title(name, headline(splits[name]), first=not number)
        if not facts["rows"]:
            continue
        least, mean, most = (
            byte_size(facts["record_bytes"][key]) for key in ("min", "mean", "max")
        )
        click.echo(f"  records take {least} to {most}, and {mean} on average")
        for field, classes in facts["classes"].items():
            _print_balance(field, classes, top)
        if ranges := [row for item in facts["fields"].items() for row in _range_rows(*item)]:
            click.echo()
            print_table(["field", "min", "mean", "max", "notes"], ranges, indent="  ")


def _print_balance(field: str, classes: list[dict[str, Any]], top: int) -> None:
    most = max([1, *(entry["count"] for entry in classes)])

    def line(entry: dict[str, Any]) -> list[str]:
        count = entry["count"]
        whole, rest = divmod(max(round(8 * _BAR_WIDTH * count / most), bool(count)), 8)
        return [
            shorten(entry["name"], _NAME_WIDTH),
            f"{count:,}".rjust(max(len("count"), len(f"{most:,}"))),
            f"{entry['share']:6.1%}",
            "█" * whole + _EIGHTHS[rest],
        ]

    if len(classes) <= top:
        lines = list(map(line, classes))
    else:
        ranked, smallest = sorted(classes, key=lambda entry: -entry["count"]), top // 3
        lines = [
            *map(line, ranked[: top - smallest]),
            [f"… {len(classes) - top:,} more", "", "", ""],
            *map(line, ranked[len(ranked) - smallest :]),
        ]
    click.echo()
    print_table([f"{field}: {plural(len(classes), 'class')}", "count", " share", ""], lines, "  ")


def _range_rows(name: str, facts: dict[str, Any]) -> list[list[str]]:
    words = {"missing": "missing", "nan": "NaN", "infinite": "infinite"}
    notes = ", ".join(f"{facts[key]:,} {word}" for key, word in words.items() if facts.get(key))
    rows: list[list[str]] = []
    for key, title in ("values", name), ("length", f"{name} (length)"):
        if key in facts:
            figures = [_figure(facts[key][figure]) for figure in ("min", "mean", "max")]
            rows.append([title, *figures, "" if rows else notes])
    return rows


def _figure(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.6g}"
