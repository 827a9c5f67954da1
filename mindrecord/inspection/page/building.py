"""A dataset as one HTML page that needs no server and no network.

The dataset's text reaches the page only as JSON, and the script sets it only as text.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import accumulate, chain, zip_longest
from string import Template
from typing import Any

import numpy as np

from mindrecord.inspection.audit.findings import Audit, RowId
from mindrecord.inspection.cells import read_rows, shown_fields
from mindrecord.inspection.page.budget import CLASS_OVERHEAD, Deck, encode
from mindrecord.inspection.page.cards import DETAILS, Card, SplitContext, cut
from mindrecord.inspection.page.classes import class_field_by_split, class_name, count_classes
from mindrecord.inspection.page.findings import describe_audit
from mindrecord.inspection.page.legend import Legend
from mindrecord.inspection.page.sampling import choose_rows
from mindrecord.inspection.statistics import ClassBalance
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.shards.summary import byte_size
from mindrecord.storage.source import Progress

MAX_BYTES = 20_000_000
#: The lists of classes take at most this share of the page.
_CLASSES_PART = 0.4
#: This share is kept free for what is added after the cards, such as the note on what was cut.
_SPARE_PART = 0.03
#: So many masks of a split decide whether its masks hold colours.
_MASKS_SURVEYED = 8


def render_page(
    title: str,
    splits: Mapping[str, StoredSource],
    *,
    rows: int,
    seed: int = 0,
    by: str | None = None,
    where: Sequence[str] = (),
    audit: Audit | None = None,
    progress: Progress | None = None,
) -> bytes:
    """Show ``rows`` rows of each split, and an example of each class.

    Args:
        splits: Rows are drawn from these selections, but classes are counted in whole datasets.
        by: The field that holds the classes. By default it is looked for.
        where: The conditions that made the selections, as the user wrote them.
        audit: Of ``splits``. Up to ``rows`` findings of each kind are shown.
    """
    fields = class_field_by_split(splits, by)
    balances = _balances({n: StoredSource(s.shards) for n, s in splits.items()}, fields, progress)
    matching = _balances(splits, {n: fields[n] for n in balances}, progress) if where else balances
    samples = choose_rows(splits, matching, rows, seed)

    class_room = int(MAX_BYTES * _CLASSES_PART) // len(splits)
    parts = {n: _describe_split(n, s, balances.get(n), class_room) for n, s in splits.items()}
    # Colours follow the order of the classes, whatever each split or the sample holds.
    legend = Legend()
    order = [(name, legend[name]) for n in balances for name, _ in parts[n]["counts"]]
    data: dict[str, Any] = {
        "title": title,
        "where": list(where),
        "classField": next((parts[name]["classField"] for name in balances), None),
        "splits": list(parts.values()),
        "colours": list(dict(order).items()),
        "audit": audit and describe_audit(audit, splits, rows),
    }

    contexts = {
        name: SplitContext(
            source.blueprint, balances[name].labels if name in balances else None, legend
        )
        for name, source in splits.items()
    }
    for name, source in splits.items():
        _survey_masks(source, contexts[name], samples[name].rows)
    kinds = data["audit"]["kinds"] if audit else []
    faulty = [id for kind in kinds for finding in kind["findings"] for id in finding["rows"]]
    sampled = _in_turns([RowId(n, row) for row in sample.rows] for n, sample in samples.items())
    needed = dict.fromkeys(
        [*faulty, *(id for id in sampled if id.row in samples[id.split].examples)]
    )
    deck = Deck(splits, contexts, int(MAX_BYTES * (1 - _SPARE_PART)) - len(_fill(data)))
    deck.fill(list(needed), [id for id in sampled if id not in needed], progress)

    for name, part in parts.items():
        shown = dict.fromkeys(RowId(name, row) for row in samples[name].rows)
        part["cards"] = [deck.cards[id] for id in shown if id in deck.cards]
        others = dict.fromkeys(id for id in faulty if id.split == name and id not in shown)
        part["faultyCards"] = [deck.cards[id] for id in others if id in deck.cards]
        part |= _describe_masks(contexts[name], part["cards"])
    boxes = {box["name"]: None for card in deck.cards.values() for box in card.get("boxes", ())}
    names = chain(dict(order), (name for p in parts.values() for name, _ in p["counts"]), boxes)
    data["colours"] = [(name, legend[name]) for name in dict.fromkeys(names)]
    if deck.losses:
        data["losses"] = f"To keep the page under {byte_size(MAX_BYTES)}, {'; '.join(deck.losses)}."
    return _fill(data)


def _balances(
    splits: Mapping[str, StoredSource], fields: Mapping[str, str], progress: Progress | None
) -> dict[str, ClassBalance]:
    counted = {name: count_classes(splits[name], field, progress) for name, field in fields.items()}
    return {name: balance for name, balance in counted.items() if balance}


def _survey_masks(source: StoredSource, context: SplitContext, rows: Sequence[int]) -> None:
    some = np.array(sorted(rows[:_MASKS_SURVEYED]), np.int64)
    for name, reader in context.masks.items():
        reader.survey(row[name] for _, row in read_rows(source.shards, some, [name]))


def _in_turns(lists: Iterable[list[RowId]]) -> list[RowId]:
    return [id for turn in zip_longest(*lists) for id in turn if id]


def _describe_split(
    name: str, source: StoredSource, balance: ClassBalance | None, class_room: int
) -> dict[str, Any]:
    blueprint, shards = source.blueprint, source.shards
    titles = shown_fields(blueprint)
    part: dict[str, Any] = {
        "name": name,
        "rows": len(shards),
        "matches": len(source),
        "shards": len(shards.shards),
        "bytes": sum(shard.header.stored_bytes for shard in shards.shards),
        "description": cut(blueprint.metadata.description, DETAILS[0].characters),
        "fields": [
            {"name": field, "title": title, "type": str(blueprint.schema.fields[field])}
            for field, title in titles.items()
        ],
        "classField": None,
        "counts": [],
    }
    if balance is None:
        return part
    counts: Counter[str] = Counter()
    for entry in balance.as_data():
        counts[class_name(balance.labels, entry["value"])] += entry["count"]
    ranked = counts.most_common()
    sizes = accumulate(2 * len(encode(label)) + CLASS_OVERHEAD for label, _ in ranked)
    listed = dict(ranked[: sum(size <= class_room for size in sizes)])
    return part | {
        "classField": balance.labels.field.name,
        "counts": [entry for entry in counts.items() if entry[0] in listed],
        "unlisted": len(counts) - len(listed),
        "whole": balance.whole,
        "missing": len(shards) - balance.rows,
    }


def _describe_masks(context: SplitContext, cards: Sequence[Card]) -> dict[str, Any]:
    """Without a class field, the classes are counted in the sampled masks."""
    masked = [card for card in cards if "mask" in card]
    if not masked:
        return {}
    readers = context.masks.values()
    facts: dict[str, Any] = {"maskNames": next(filter(None, (r.recognised for r in readers)), None)}
    if context.classes is None:
        counts = Counter(name for card in masked for name in card["classes"])
        facts |= {"counts": counts.most_common(), "whole": len(masked), "inMasks": True}
    return facts


def _fill(data: dict[str, Any]) -> bytes:
    page, style, script = (
        files("mindrecord.inspection.page").joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    filled = Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=encode(data).decode(),
    )
    return filled.encode()
