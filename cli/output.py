"""Results on standard output; progress on standard error."""

import json
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def printable(text: str) -> str:
    """Escape control characters, so that a dataset's text cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_table(head: Sequence[str], rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    """Aligned columns. Those of integers go to the right."""
    right = [all(isinstance(row[n], int) for row in rows) for n in range(len(head))]
    lines = [[_cell(value) for value in row] for row in [head, *rows]]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [g + c if r else c + g for c, g, r in zip(line, gaps, right, strict=True)]
        click.secho(indent + "  ".join(cells).rstrip(), dim=number == 0)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


@contextmanager
def progress_bar(total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each number of rows done. It draws only on a terminal."""
    from tqdm import tqdm

    with tqdm(total=total, unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        yield bar.update


def _cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
