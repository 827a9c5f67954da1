"""Stages and samplers as data, for checkpoints; and that data in words, for messages.

Checkpoints of version 1 hold the words, so those of the stages that it knew must not change.
"""

from collections.abc import Callable, Iterable
from typing import Any

#: JSON with a ``kind``. A fact that is absent has its default, so later releases can add some.
Description = dict[str, Any]


def describe(kind: str, **facts: Any) -> Description:
    given = {name: fact for name, fact in facts.items() if fact}
    return {"kind": kind} | {n: list(f) if isinstance(f, tuple) else f for n, f in given.items()}


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def in_words(stage: Description) -> str:
    match stage:
        case {"kind": "source", "samplers": samplers, "columns": columns}:
            return _sampled(samplers, columns)
        case {"kind": "resample", "samplers": samplers, "columns": columns}:
            part = _part(stage["part"]) if "part" in stage else "all"
            return f"{part} in {_sampled(samplers, columns)}"
        case {"kind": "split"}:
            return _part(stage)
        case {"kind": "map"}:
            return f"map({_call(stage)})"
        case {"kind": "filter", "function": function, "inputs": inputs}:
            return f"filter({function}: {_listed(inputs)})"
        case {"kind": "batch"}:
            return f"batch({_options(stage, 'size_function drop_remainder padding per_batch_map')})"
        case {"kind": "buckets"}:
            names = "inputs boundaries sizes padding to_boundary drop_remainder"
            return f"buckets({_options(stage, names)})"
        case {"kind": "skip"}:
            return f"skip({stage.get('rows', 0)})"
    facts = (_listed(f) if isinstance(f, list) else f for n, f in stage.items() if n != "kind")
    return f"{stage.get('kind')}({_listed(facts)})"


def _options(stage: Description, names: str) -> str:
    return _listed(_OPTIONS.get(name, str)(stage[name]) for name in names.split() if name in stage)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _call(call: Description) -> str:
    return f"{_listed(call['functions'])}: {_listed(call['inputs'])} to {_listed(call['outputs'])}"


def _part(part: Description) -> str:
    start = part.get("start", 0)
    kind = "random split" if part.get("random") else "split"
    return f"{kind}({start} to {start + part['rows']}, seed={part.get('seed', 0)})"


def _sampled(samplers: list[Description], columns: list[str]) -> str:
    steps = [words for words in map(_sampler, samplers) if words != "sequential"]
    return f"{' of '.join(steps) or 'sequential'}({_listed(columns)})"


def _sampler(sampler: Description) -> str:
    name = sampler.get("name") or f"{sampler.get('mode', '')} {sampler['kind'].replace('_', ' ')}"
    facts = [f"{key}={sampler[key]}" for key in _SAMPLING if key in sampler]
    return f"{name.strip()}({_listed(facts)})" if facts else name.strip()


_SAMPLING = "start", "indices", "weights", "of", "k", "shuffle", "rows", "offset", "dealing"
_OPTIONS: dict[str, Callable[[Any], str]] = {
    "inputs": _listed,
    "padding": lambda columns: f"padding {_listed(columns)}",
    "to_boundary": lambda _: "to boundary",
    "drop_remainder": lambda _: "drop_remainder",
    "per_batch_map": _call,
}
