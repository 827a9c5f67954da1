"""Results on standard output; progress on standard error."""

import codecs
import json
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from mindrecord.storage.shards.summary import plural as plural


def print_json(value: Any) -> None:
    """JSON has no NaN or infinity, so those become "NaN", "Infinity" and "-Infinity"."""
    strict = json.loads(json.dumps(value), parse_constant=str)
    print_json_text(json.dumps(strict, indent=2, ensure_ascii=False))


def print_json_text(text: str) -> None:
    """Programs read JSON as UTF-8, so in any other encoding all but ASCII is escaped."""
    if codecs.lookup(sys.stdout.encoding or "ascii").name != "utf-8":
        text = "".join(char if char.isascii() else json.dumps(char)[1:-1] for char in text)
    for line in text.split("\n"):
        click.echo(_escaped(line, json.dumps))


def printable(text: str) -> str:
    """Escape control characters, so that a dataset's text cannot drive the terminal."""
    return _escaped(text, ascii)


def print_title(name: str, facts: str, first: bool) -> None:
    click.echo(("" if first else "\n") + f"{click.style(printable(name), bold=True)}: {facts}")


def shorten(text: str, width: int) -> str:
    text = printable(text[: width + 1])
    if text_width(text) <= width:
        return text
    while text_width(text) >= width:
        text = text[:-1]
    return text + "…"


def print_table(head: Sequence[str], rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    """Aligned columns. Those of integers go to the right."""
    right = [all(isinstance(row[n], int) for row in rows) for n in range(len(head))]
    lines = [[_cell(value) for value in row] for row in [head, *rows]]
    widths = [max(map(text_width, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - text_width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [g + c if r else c + g for c, g, r in zip(line, gaps, right, strict=True)]
        click.secho(indent + "  ".join(cells).rstrip(), dim=number == 0)


def text_width(text: str) -> int:
    """How many columns of a terminal it takes."""
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


@contextmanager
def progress_bar(total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each number of rows done. It draws only on a terminal."""
    from tqdm import tqdm

    with tqdm(total=total, unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        yield bar.update


def _cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def _escaped(text: str, quote: Callable[[str], str]) -> str:
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else quote(char)[1:-1]
        for char in text
    )
