"""The options that say how to read a raw source."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _prefix_map(_: Any, __: Any, pairs: tuple[str, ...]) -> dict[str, str] | None:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not of the form PREFIX=FOLDER.")
    return dict(pair.split("=", 1) for pair in pairs) or None


def _unless_empty(_: Any, __: Any, values: tuple[str, ...]) -> tuple[str, ...] | None:
    return values or None


_OPTIONS = (
    click.option("--format", metavar="NAME", help="The source's format, in place of detection."),
    click.option(
        "--label-map",
        type=click.Path(exists=True, path_type=Path),
        help="Image folders: a file that gives each class its number, or each image its label.",
    ),
    click.option(
        "--task",
        metavar="NAME",
        help="VOC: detection or segmentation. Manifest: classification or detection.",
    ),
    click.option(
        "--prefix-map",
        metavar="PREFIX=FOLDER",
        multiple=True,
        callback=_prefix_map,
        help="Manifest: look in FOLDER for paths that start with PREFIX.",
    ),
    click.option(
        "--column",
        "columns",
        metavar="NAME",
        multiple=True,
        callback=_unless_empty,
        help="Tables: take only this column, by its name in the source. Repeatable.",
    ),
    click.option("--delimiter", metavar="CHAR", help=r"CSV: the separator; \t for a tab."),
    click.option(
        "--header",
        type=int,
        metavar="LINE",
        help="CSV: the line that names the columns; 0 if none.",
    ),
    click.option(
        "--quoting/--no-quoting",
        default=None,
        help="CSV: whether double quotes enclose cells, or are plain text.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark."),
    click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        callback=_unless_empty,
        help="CSV: a cell that means no value, such as NA. Repeatable.",
    ),
    click.option("--encoding", metavar="NAME", help="Text files: their encoding, if not UTF-8."),
)


def source_options(command: Command) -> Command:
    """Adds ``format`` and the formats' own options. Each is None unless it is given."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def refuse_for_dataset(path: str, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            from mindrecord.sources.formats import flag_of

            raise click.UsageError(f"{flag_of(name)} is for raw sources, and {path} is MindRecord.")
