"""``mindrecord view``."""

import os
import tempfile
import webbrowser
from pathlib import Path
from typing import Any

import click
import numpy as np

from mindrecord.cli.options import (
    by_option,
    content_option,
    label_option,
    overwrite_option,
    path_argument,
    split_option,
)
from mindrecord.cli.output import printable, progress_bar
from mindrecord.cli.where import parse_conditions, where_option
from mindrecord.errors import UsageError, warn
from mindrecord.inspection.audit.auditing import audit
from mindrecord.inspection.page.building import render_page
from mindrecord.storage.reader import Reader, stored_splits
from mindrecord.storage.shards.query import for_split, matching_rows
from mindrecord.storage.shards.source import StoredSource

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
    help="How many rows to sample from each split, and how many findings of each kind to show.",
)
@click.option("--seed", default=0, metavar="N", help="Draw another sample.")
@where_option
@by_option
@click.option(
    "--audit",
    "with_audit",
    is_flag=True,
    help="Audit the dataset first, and show the rows of each finding side by side.",
)
@content_option
@label_option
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
    with_audit: bool,
    content: list[str] | None,
    labels: list[str] | None,
    split: str | None,
    no_open: bool,
    overwrite: bool,
) -> None:
    """Show the dataset in a browser, as one HTML file that needs no server or network.

    The page has a summary, the class balance of all rows, an example of each class, and a sample
    of rows with their images, boxes, masks, audio and text. Its path is printed.
    """
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--output names a page, so {output} must end in .html.")
    if output and output.exists() and not overwrite:
        raise UsageError(f"{output} exists. Give --overwrite to replace it.")
    if not with_audit and (content or labels):
        raise UsageError(f"{'--content' if content else '--label'} goes with --audit.")
    splits = stored_splits(path, split)
    if not output and any(source.shards.shards[0].secrets for source in splits.values()):
        raise UsageError(f"{path} is encrypted, and the page is not. Give --output to write it.")
    blueprints = [source.blueprint for source in splits.values()]
    conditions = parse_conditions(blueprints, where)
    chosen = {
        name: _matching(name, source, for_split(conditions, source.blueprint, blueprints))
        for name, source in splits.items()
    }
    with progress_bar() as advance:
        found = None
        if with_audit:
            readers = {name: Reader(source) for name, source in chosen.items()}
            found = audit(readers, content=content, labels=labels, progress=advance)
        page = render_page(
            os.path.basename(os.path.abspath(path)),
            chosen,
            rows=rows,
            seed=seed,
            by=by,
            where=where,
            audit=found,
            progress=advance,
        )
    output = output or Path(tempfile.mkdtemp(prefix="mindrecord-"), "view.html")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(page)
    click.echo(printable(str(output)))
    if not no_open and not webbrowser.open(output.absolute().as_uri()):
        click.echo("No browser was found. Open the page by hand.", err=True)


def _matching(split: str, source: StoredSource, conditions: dict[str, list[Any]]) -> StoredSource:
    if not conditions:
        return source
    if lacking := conditions.keys() - source.blueprint.known_names:
        warn(f"{split} has no field {min(lacking)!r}, so none of its rows match.")
        return source.select(np.empty(0, np.int64))
    return source.select(matching_rows(source.shards, conditions))
