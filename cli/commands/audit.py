"""``mindrecord audit``."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import click

from mindrecord.cli.options import (
    content_option,
    json_option,
    label_option,
    overwrite_option,
    path_argument,
    split_option,
)
from mindrecord.cli.output import plural, print_json_text, print_table, printable, progress_bar
from mindrecord.inspection.audit.auditing import audit
from mindrecord.inspection.audit.findings import Audit, RowId

_FINDINGS_SHOWN = 10
_ROWS_SHOWN = 8


@click.command("audit")
@path_argument
@content_option
@label_option
@click.option("--clean", metavar="DEST", help="Write each split without its faults to this folder.")
@split_option
@overwrite_option
@json_option
def command(path: str, as_json: bool, **options: Any) -> None:
    """Find broken images, repeated and leaked rows, and bad labels, boxes and text.

    It reads the content, where `verify` checks the files. If it finds anything, it exits with 1.
    """
    with progress_bar() as advance:
        result = audit(path, progress=advance, **options)
    if as_json:
        _print_json(result)
    else:
        _print_findings(result)
        _print_outcome(result, options["clean"])
    if result.findings:
        raise SystemExit(1)


def _print_json(result: Audit) -> None:
    """A line for each finding, so that a million need no more memory than one."""
    facts = {
        name: getattr(result, name) for name in ("counts", "rows", "kept", "content", "labels")
    }
    print_json_text(json.dumps(facts, ensure_ascii=False).removesuffix("}") + ', "findings": [')
    for number, finding in enumerate(result.findings, start=1):
        rows = [row._asdict() for row in finding.rows]
        entry = {"kind": finding.kind, "rows": rows, "cause": finding.cause}
        comma = "," * (number < len(result.findings))
        print_json_text(f"  {json.dumps(entry, ensure_ascii=False)}{comma}")
    click.echo("]}")


def _print_findings(result: Audit) -> None:
    roles = {"Content": result.content, "Labels": result.labels}
    click.echo(" ".join(f"{role}: {', '.join(names) or 'none'}." for role, names in roles.items()))
    for kind, span in result.findings.by_kind().items():
        click.echo(f"\n{click.style(kind, bold=True)}: {len(span):,}")
        for finding in map(result.findings.__getitem__, span[:_FINDINGS_SHOWN]):
            cause = "" if finding.rows[1:] else f": {finding.cause}"
            click.echo(printable(f"  {_in_words(finding.rows)}{cause}"))
        if more := len(span[_FINDINGS_SHOWN:]):
            click.echo(f"  and {more:,} more, which --json lists")


def _print_outcome(result: Audit, clean: str | None) -> None:
    total = sum(result.rows.values())
    if result.findings:
        click.echo()
        rows = [(name, size, result.kept[name]) for name, size in result.rows.items()]
        print_table(["split", "rows", "kept" if clean else "to keep"], rows)
    verdict = plural(len(result.findings), "finding") if result.findings else "Nothing is wrong"
    click.echo(f"{verdict} in {plural(total, 'row')}.", nl=False)
    if clean:
        click.echo(printable(f" Wrote {plural(sum(result.kept.values()), 'row')} to {clean}."))
    else:
        click.echo(" --clean DEST writes the rows to keep." if result.findings else "")


def _in_words(rows: Sequence[RowId]) -> str:
    parts = []
    for split, own in groupby(rows[:_ROWS_SHOWN], lambda row: row.split):
        numbers = [str(row.row) for row in own]
        parts.append(f"{split} {'rows' if numbers[1:] else 'row'} {', '.join(numbers)}")
    more = len(rows[_ROWS_SHOWN:])
    return "; ".join(parts) + (f" and {more:,} more" if more else "")
