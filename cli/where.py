"""``--where FIELD=VALUE``."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import click

from mindrecord.errors import UsageError, warn
from mindrecord.format.header import Blueprint
from mindrecord.storage.shards.labels import Labels

where_option = click.option(
    "--where",
    metavar="FIELD=VALUE",
    multiple=True,
    help="Only rows with this value or class name. Repeat it: a row must match on every field "
    "named, and any value given for that field will do.",
)


def parse_conditions(
    blueprints: Sequence[Blueprint], texts: Iterable[str], flag: str = "--where"
) -> dict[str, list[Any]]:
    """Each value is read as the first split that has its field would read it."""
    conditions = defaultdict(list)
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"{flag} takes FIELD=VALUE, such as label=3, not {text!r}.")
        name = name.strip()
        blueprint = next((each for each in blueprints if name in each.known_names), blueprints[0])
        (name,) = blueprint.stored_names([name])
        conditions[name].append(_parse_value(Labels.of(blueprint, name), value))
    return conditions


def _parse_value(labels: Labels, text: str) -> Any:
    """A number if it reads as one. Other text is for the search to accept or refuse."""
    field = labels.field
    if field.type == "string":
        return text
    if field.type == "bool" and text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    try:
        number = float(text) if field.is_float else int(text)
    except ValueError:
        return text.strip()
    named = labels.numbers(text)
    if not named or number in named:
        return number
    if text != str(number) or not 0 <= number < len(labels.names):
        return text
    warn(
        f"{field.name}={text} means the stored number, which is the class "
        f"{labels.name(number)!r}. For the class named {text!r}, use {field.name}={named[0]}."
    )
    return number
