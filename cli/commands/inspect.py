"""``mindrecord inspect``."""

from typing import Any

import click
import msgspec

from mindrecord.cli.options import json_option, path_argument, split_option
from mindrecord.cli.output import print_json, print_table, print_title, printable
from mindrecord.storage.opening import open_splits
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.summary import (
    count_tokens,
    field_notes,
    headline,
    plural,
    summarise,
    tokenizer_of,
)
from mindrecord.storage.urls import is_url


@click.command("inspect")
@path_argument
@split_option
@json_option
def command(path: str, split: str | None, as_json: bool) -> None:
    """Show splits, rows, schema, classes, tokens and shards. No record is decoded."""
    splits = open_splits(path, split)
    if as_json:
        summaries = {
            name: summarise(shards) | _tokens(shards, path) for name, shards in splits.items()
        }
        print_json({"rows": sum(map(len, splits.values())), "splits": summaries})
        return
    for number, (name, shards) in enumerate(splits.items()):
        blueprint = shards.blueprint
        print_title(name, headline(shards), first=not number)
        for line in blueprint.metadata.description.splitlines():
            click.echo(f"  {printable(line)}")
        if tokens := _tokens(shards, path):
            _print_tokens(**tokens)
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


def _tokens(shards: ShardSet, path: str) -> dict[str, Any]:
    """Those of a dataset in an object store are not counted, as that would download it."""
    if (tokenizer := tokenizer_of(shards.blueprint)) is None:
        return {}
    tokens = None if is_url(path) else count_tokens(shards, tokenizer.field)
    return {"tokenizer": msgspec.structs.asdict(tokenizer), "tokens": tokens}


def _print_tokens(tokenizer: dict[str, Any], tokens: int | None) -> None:
    facts = [
        f"{'Tokens' if tokens is None else plural(tokens, 'token')} from {tokenizer['name']}",
        f"vocabulary of {tokenizer['vocabulary_size']:,}",
        f"digest {tokenizer['digest']}",
    ]
    if tokenizer["eos"] is not None:
        facts.append(f"rows end with {tokenizer['eos']}")
    click.echo(f"  {printable(', '.join(facts))}")
