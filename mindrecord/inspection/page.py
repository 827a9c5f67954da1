"""A dataset as one HTML page that needs no server and no network.

The dataset's text reaches the page only as JSON, and the script sets it only as text.
"""

import base64
import hashlib
import json
import random
from collections import Counter
from collections.abc import Callable, Mapping
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from mindrecord.format.batch import Ints
from mindrecord.inspection.cards import CardMaker, Legend
from mindrecord.inspection.cells import read_rows
from mindrecord.inspection.statistics import ClassBalance, gather_statistics
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.summary import field_notes


def render_page(
    title: str,
    splits: Mapping[str, ShardSet],
    *,
    rows: int,
    seed: int = 0,
    by: str | None = None,
    among: Mapping[str, Ints] | None = None,
    progress: Callable[[int], object] | None = None,
) -> str:
    """Show up to ``rows`` rows of each split, drawn from all or from those in ``among``."""
    balances = {
        name: next(iter(gather_statistics(shards, by, progress).balances.values()), None)
        for name, shards in splits.items()
    }
    # Colours follow the order of the classes, whatever each split or the sample holds.
    entries = [entry for balance in balances.values() if balance for entry in balance.as_data()]
    entries.sort(key=lambda entry: (isinstance(entry["value"], str), entry["value"]))
    legend = Legend()
    colours = {entry["name"]: legend[entry["name"]] for entry in entries}
    parts = []
    for name, shards in splits.items():
        balance, rng = balances[name], random.Random(seed)
        if among is None:
            examples = list(balance.examples.values()) if balance else []
            sample = _sample(len(shards), rows, rng, examples)
        else:
            sample = among[name][_sample(len(among[name]), rows, rng, [])]
        parts.append({"name": name, **_describe_split(shards, balance, sample, legend)})
        colours |= {label: legend[label] for label, _ in parts[-1]["counts"]}
    return _fill({"title": title, "splits": parts, "colours": list(colours.items())})


def _sample(total: int, wanted: int, rng: random.Random, examples: list[int]) -> Ints:
    """Rows in random order. Up to half are ``examples``, so that a rare class is seen too."""
    examples = rng.sample(examples, min(len(examples), wanted // 2))
    chosen = list(dict.fromkeys(examples + rng.sample(range(total), min(total, wanted))))[:wanted]
    rng.shuffle(chosen)
    return np.array(chosen, np.int64)


def _describe_split(
    shards: ShardSet, balance: ClassBalance | None, sample: Ints, legend: Legend
) -> dict[str, Any]:
    blueprint = shards.blueprint
    make_card = CardMaker(blueprint, balance.labels if balance else None, legend)
    # In stored order, so that each shard is visited once.
    found = read_rows(shards, np.sort(sample), list(blueprint.schema))
    cards = {number: {"row": number, **make_card(row)} for number, row in found}
    if balance:
        counts = [(entry["name"], entry["count"]) for entry in balance.as_data()]
    else:  # Classes that only masks hold are counted in the sample.
        counts = Counter(name for card in cards.values() for name in card["classes"]).most_common()
    return {
        "rows": len(shards),
        "shards": len(shards.shards),
        "bytes": sum(shard.header.stored_bytes for shard in shards.shards),
        "description": blueprint.metadata.description,
        "fields": [
            {"name": name, "type": str(field), "notes": field_notes(blueprint, name)}
            for name, field in blueprint.schema.fields.items()
        ],
        "classField": balance and balance.labels.field.name,
        "counts": counts,
        "whole": balance.whole if balance else len(cards),
        "cards": [cards[number] for number in sample.tolist()],
    }


def _fill(data: dict[str, Any]) -> str:
    page, style, script = (
        files("mindrecord.inspection").joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<`, nothing can end the element that holds the data.
        data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
