"""``mindrecord inspect``."""

import click

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import print_json, print_table, print_title, printable
from mindrecord.storage.opening import open_splits
from mindrecord.storage.shards.summary import field_notes, headline, summarise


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
        blueprint = shards.blueprint
        print_title(name, headline(shards), first=not number)
        for line in blueprint.metadata.description.splitlines():
            click.echo(f"  {printable(line)}")
        fields = blueprint.schema.fields.values()
        click.echo()
        print_table(
            ["field", "type", "notes"],
            [[field.name, field, field_notes(blueprint, field.name)] for field in fields],
            indent="  ",
        )
        click.echo()
        print_table(
            ["shard", "rows", "pages", "record bytes", "file bytes"],
            [list(shard.values()) for shard in summarise(shards)["shards"]],
            indent="  ",
        )
