"""Arguments and options that several commands share."""

import re
from typing import Any

import click

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


class ByteSize(click.ParamType[int]):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(i?)b?", str(value).lower())
        size = match and int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]])
        if not size:
            self.fail(f"{value!r} is not a size such as 500MB or 2GiB.", param, ctx)
        return size


def name_list(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    """From a flag that may be repeated, and may list several names each time."""
    return [name.strip() for text in texts for name in text.split(",")] or None


path_argument = click.argument("path", type=click.Path())  # A str: Path would mangle a URL.
split_option = click.option("--split", metavar="NAME", help="Use only this split of a folder.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace what is already there.")
by_option = click.option(
    "--by", metavar="FIELD", help="Count classes in this field, and not in the one that is found."
)
content_option = click.option(
    "--content",
    metavar="A,B",
    multiple=True,
    callback=name_list,
    help="The columns that make two rows the same.  [default: the image, audio or text]",
)
label_option = click.option(
    "--label",
    "labels",
    metavar="A,B",
    multiple=True,
    callback=name_list,
    help="The columns in which such rows conflict.  [default: classes, boxes and masks]",
)
