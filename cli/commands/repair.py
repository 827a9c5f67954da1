"""``mindrecord repair``."""

from dataclasses import asdict

import click

from mindrecord.cli.options import json_option, overwrite_option, path_argument, split_option
from mindrecord.cli.output import plural, print_json, progress_bar
from mindrecord.cli.upkeep import losses, print_report
from mindrecord.storage.upkeep.repair import repair
from mindrecord.storage.upkeep.verify import Report


@click.command("repair")
@path_argument
@split_option
@click.option("--to", metavar="FOLDER", help="Change nothing here; save the intact rows there.")
@overwrite_option
@json_option
def command(path: str, split: str | None, to: str | None, overwrite: bool, as_json: bool) -> None:
    """Finish an interrupted write, rebuild indexes and add checksums."""
    if to is not None:
        _rescue(path, split, to, overwrite, as_json)
    elif overwrite:
        raise click.UsageError("--overwrite goes with --to.")
    else:
        _repair(path, split, as_json)


def _repair(path: str, split: str | None, as_json: bool) -> None:
    with progress_bar() as advance:
        done = repair(path, split, progress=advance)
    if as_json:
        print_json(asdict(done))
    else:
        if done.finished_write:
            click.echo("Finished an interrupted write.")
        elif done.removed_leftovers:
            click.echo("Removed what an interrupted write had left.")
        for name, report in done.found.items():
            print_report(name, report, _verdict(report))
    if any(report.has_losses for report in done.found.values()):
        raise click.ClickException("Damage cannot be undone. --to FOLDER saves the intact rows.")


def _verdict(report: Report) -> str:
    if report.has_losses:
        return f"{losses(report)}; left as it is"
    if not report.checksums:
        return "checksums added, indexes rebuilt"
    return "mended" if report.problems else "nothing to mend"


def _rescue(path: str, split: str | None, to: str, overwrite: bool, as_json: bool) -> None:
    with progress_bar() as advance:
        found = repair(path, split, to=to, overwrite=overwrite, progress=advance).found
    saved = {name: report.rows - report.damaged_rows for name, report in found.items()}
    if as_json:
        print_json({"saved": saved, "found": {name: asdict(r) for name, r in found.items()}})
    else:
        for name, report in found.items():
            left_out = f"; {losses(report)} left out" if report.has_losses else ""
            print_report(name, report, f"{plural(saved[name], 'row')} saved{left_out}")
    if any(report.has_losses and not saved[name] for name, report in found.items()):
        raise click.ClickException("Of at least one dataset, no row could be saved.")
