"""``mindrecord verify``."""

import shlex
from dataclasses import asdict

import click

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import print_json, progress_bar
from mindrecord.cli.upkeep import losses, print_report
from mindrecord.storage.upkeep.verify import Report, verify
from mindrecord.storage.urls import is_url


@click.command("verify")
@path_argument
@split_option
@json_option
def command(path: str, split: str | None, as_json: bool) -> None:
    """Check every header, row and index, and list what is damaged."""
    with progress_bar() as advance:
        reports = verify(path, split, progress=advance)
    sound = not any(report.problems for report in reports.values())
    if as_json:
        print_json({"sound": sound, "splits": {name: asdict(r) for name, r in reports.items()}})
    else:
        for name, report in reports.items():
            print_report(name, report, _verdict(report))
    repair = f"mindrecord repair {'LOCAL_COPY' if is_url(path) else shlex.quote(path)}"
    repair += f" --split {shlex.quote(split)}" if split else ""
    if all(report.has_losses and report.rows == report.damaged_rows for report in reports.values()):
        raise click.ClickException("No intact row was found.")
    if any(report.has_losses for report in reports.values()):
        raise click.ClickException(f"`{repair} --to FOLDER` saves the intact rows.")
    if not sound:
        raise click.ClickException(f"No row is lost. `{repair}` mends this.")


def _verdict(report: Report) -> str:
    if report.has_losses:
        return losses(report)
    return "all intact" if report.checksums else "all well-formed (there are no checksums)"
