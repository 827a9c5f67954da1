"""``mindrecord inspect``."""

import click

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import plural, print_json, print_table, printable
from mindrecord.storage.discovery import open_splits
from mindrecord.storage.shardset import ShardSet
from mindrecord.storage.summary import summarise

_CLASSES_SHOWN = 10


@click.command("inspect")
@path_argument
@split_option
@json_option
def command(path: str, split: str | None, as_json: bool) -> None:
    """Show splits, rows, schema, classes and shards. No record is read."""
    splits = open_splits(path, split)
    if as_json:
        summaries = {name: summarise(shards) for name, shards in splits.items()}
        print_json({"rows": sum(map(len, splits.values())), "splits": summaries})
        return
    for number, (name, shards) in enumerate(splits.items()):
        if number:
            click.echo()
        _print_split(name, shards)


def _print_split(name: str, shards: ShardSet) -> None:
    summary = summarise(shards)
    facts = [
        plural(summary["rows"], "row"),
        plural(len(summary["shards"]), "shard"),
        f"format {summary['version']}",
        "checksums" if summary["checksums"] else "no checksums",
    ]
    click.echo(f"{click.style(printable(name), bold=True)}: {', '.join(facts)}")
    if summary["description"]:
        click.echo(f"  {printable(summary['description'])}")

    def notes(field: str) -> str:
        found = ["indexed"] if field in summary["index_fields"] else []
        if original := summary["original_names"].get(field):
            found.append(f"was {original!r}")
        if pixels := shards.blueprint.metadata.pixels.get(field):
            found.append(f"uint8 pixels {list(pixels)}")
        if classes := summary["classes"].get(field):
            shown = classes[:_CLASSES_SHOWN] + ["..."] * (len(classes) > _CLASSES_SHOWN)
            found.append(f"{plural(len(classes), 'class')}: {', '.join(shown)}")
        return "; ".join(found)

    fields = shards.blueprint.schema.fields.values()
    click.echo()
    print_table(["field", "type", ""], [[f.name, f, notes(f.name)] for f in fields], indent="  ")
    click.echo()
    head = ["shard", "rows", "pages", "record bytes", "file bytes"]
    print_table(head, [list(shard.values()) for shard in summary["shards"]], indent="  ")
