"""``mindrecord convert``."""

import time
from typing import Any

import click

from mindrecord.cli.options import ByteSize, json_option, overwrite_option
from mindrecord.cli.output import plural, print_json, print_table, printable
from mindrecord.cli.source_options import SourceCommand, format_option
from mindrecord.converters.conversion import Converted, convert
from mindrecord.converters.recoding import DEFAULT_QUALITY, ENCODINGS
from mindrecord.errors import Message
from mindrecord.sources.account import Account
from mindrecord.sources.folders import legible


@click.command("convert", cls=SourceCommand)
@click.argument("source", type=click.Path())
@click.argument("dest", type=click.Path())
@click.option("--split", metavar="NAME", multiple=True, help="Convert only this split. Repeatable.")
@click.option("--shards", type=int, metavar="N", help="Write exactly N shards for each split.")
@click.option("--shard-size", type=ByteSize(), help="The most for one shard.  [default: 1GiB]")
@click.option("--workers", type=int, metavar="N", help="Threads.  [default: one for each core]")
@click.option("--shuffle", type=int, metavar="SEED", help="Store the rows in a random order.")
@click.option(
    "--encode",
    type=click.Choice(ENCODINGS, case_sensitive=False),
    help="How to store images. By default files keep their bytes, and pixels become PNG.",
)
@click.option(
    "--quality", type=int, metavar="1-100", help=f"For JPEG.  [default: {DEFAULT_QUALITY}]"
)
@click.option("--max-side", type=int, metavar="PIXELS", help="Shrink larger images to this.")
@click.option(
    "--tokenizer",
    metavar="FILE|NAME",
    help="Store input_ids in place of the text. A tokenizer.json, a SentencePiece model, a folder "
    "with either, or a model on the Hugging Face hub.",
)
@click.option(
    "--text-column",
    metavar="NAME",
    help="The column to tokenize.  [default: text, or the only one]",
)
@click.option("--eos", metavar="TOKEN", help="End each row with this token.")
@click.option(
    "--template/--no-template",
    default=True,
    help="Whether to add the tokenizer's own tokens, such as BOS or [CLS].  [default: template]",
)
@click.option(
    "--parse-special", is_flag=True, help="Turn text that spells a special token into that token."
)
@click.option(
    "--schema",
    metavar="FILE",
    help="Choose columns, types and index fields: the output of `mindrecord schema`, edited.",
)
@click.option(
    "--on-error",
    type=click.Choice(["stop", "skip"]),
    default="stop",
    help="Stop at a bad item, or skip it and list it in DEST/<split>.skipped.txt.",
)
@overwrite_option
@click.option(
    "--append",
    is_flag=True,
    help="Add the rows to what is there, matching classes by name. DEST may be one split's file.",
)
@click.option("--resume", is_flag=True, help="Keep the shards that an interrupted run finished.")
@click.option("--ray", is_flag=True, help="Write the shards as Ray tasks.")
@click.option("--dry-run", is_flag=True, help="Say what would be written, and write nothing.")
@json_option
@format_option
def command(source: str, dest: str, as_json: bool, **options: Any) -> None:
    """Convert a raw dataset. Each split becomes DEST/<split>.mindrecord."""
    start = time.monotonic()
    converted = convert(source, dest, progress=True, **options)
    if as_json:
        print_json(_summary(converted, options["dry_run"]))
        return
    _print_splits(converted)
    _print_account(converted.account)
    rows = f"{plural(sum(converted.values()), 'row')} from {converted.format} to {dest}"
    if options["dry_run"]:
        click.echo(f"Would convert {rows}. Sizes are estimates; nothing was written.")
    else:
        click.echo(f"Converted {rows} in {time.monotonic() - start:.1f} s.")


def _summary(converted: Converted, dry_run: bool) -> dict[str, Any]:
    return {
        "format": converted.format,
        "dry_run": dry_run,
        "rows": sum(converted.values()),
        "splits": converted,
        "datasets": {
            split: {
                "rows": outcome.rows,
                "total_rows": outcome.earlier + outcome.rows,
                "shards": outcome.shards,
                "record_bytes": outcome.size,
                "resumed_rows": outcome.resumed,
                "skipped": outcome.skipped,
                "report": outcome.report,
                "schema": outcome.schema,
            }
            for split, outcome in converted.outcomes.items()
        },
        "files": {
            "used": converted.account.used,
            "litter": converted.account.litter,
            "left_out": [
                {
                    "reason": Message(group.reason.text).on_command_line,
                    "harmless": group.reason.is_harmless,
                    "files": group.files,
                    "suffixes": {legible(s): count for s, count in group.suffixes.items()},
                    "examples": group.examples,
                }
                for group in converted.account.left_out
            ],
        },
    }


def _print_account(account: Account) -> None:
    left_out = sum(group.files for group in account.left_out)
    click.echo(f"Files: {account.used:,} used, {left_out:,} left out, {account.litter:,} litter.")
    for group in account.left_out:
        line = Message(f"  {group.files:,} left out, ", group.reason.text, f": {group}")
        click.echo(printable(line.on_command_line))


def _print_splits(converted: Converted) -> None:
    outcomes = converted.outcomes.values()
    columns: dict[str, list[Any]] = {
        "split": list(converted),
        "rows": list(converted.values()),
        "shards": [outcome.shards for outcome in outcomes],
        "bytes": [outcome.size for outcome in outcomes],
    }
    for name in "earlier", "resumed", "skipped":
        if any(counts := [getattr(outcome, name) for outcome in outcomes]):
            columns[name] = counts
    columns["columns"] = [_some_of(list(outcome.schema)) for outcome in outcomes]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))


def _some_of(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
