"""``mindrecord view``."""

import os
import tempfile
import webbrowser
from pathlib import Path

import click

from mindrecord.cli.options import by_option, overwrite_option, path_argument, split_option
from mindrecord.cli.output import printable, progress_bar
from mindrecord.cli.where import parse_conditions, where_option
from mindrecord.errors import UsageError
from mindrecord.inspection.page import render_page
from mindrecord.storage.opening import open_splits
from mindrecord.storage.shards.query import matching_rows

_MAX_ROWS = 5000


@click.command("view")
@path_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the page here, and not to a temporary file.",
)
@click.option(
    "-n",
    "--rows",
    type=click.IntRange(0, _MAX_ROWS),
    default=120,
    show_default=True,
    metavar="N",
    help="How many rows to sample from each split.",
)
@click.option("--seed", default=0, metavar="N", help="Draw another sample.")
@where_option
@by_option
@split_option
@click.option("--no-open", is_flag=True, help="Only write the page; start no browser.")
@overwrite_option
def command(
    path: str,
    output: Path | None,
    rows: int,
    seed: int,
    where: tuple[str, ...],
    by: str | None,
    split: str | None,
    no_open: bool,
    overwrite: bool,
) -> None:
    """Show the dataset in a browser, as one HTML file that needs no server or network.

    The page has a summary, the class balance of all rows, and a sample of rows with their images,
    boxes, masks and text. Its path is printed.
    """
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--output names a page, so {output} must end in .html.")
    if output and output.exists() and not overwrite:
        raise UsageError(f"{output} exists. Give --overwrite to replace it.")
    splits = open_splits(path, split)
    if not output and any(shards.shards[0].secrets for shards in splits.values()):
        raise UsageError(f"{path} is encrypted, and the page is not. Give --output to write it.")
    among = {
        name: matching_rows(shards, parse_conditions(shards.blueprint, where))
        for name, shards in splits.items()
        if where
    }
    title = os.path.basename(os.path.abspath(path))
    with progress_bar(sum(map(len, splits.values()))) as advance:
        page = render_page(
            title, splits, rows=rows, seed=seed, by=by, among=among or None, progress=advance
        )
    output = output or Path(tempfile.mkdtemp(prefix="mindrecord-"), "view.html")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, "utf-8", newline="\n")
    click.echo(printable(str(output)))
    if not no_open and not webbrowser.open(output.absolute().as_uri()):
        click.echo("No browser was found. Open the page by hand.", err=True)
