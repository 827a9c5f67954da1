"""What we lack comes from MindSpore. This reports its use, and translates its arguments."""

import json
import sys
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache, wraps
from inspect import isclass, isfunction
from typing import Any

from mindrecord._arguments import Recorded
from mindrecord.dataset._base import BaseDataset
from mindrecord.dataset._schema import Schema
from mindrecord.dataset.text import Vocab
from mindrecord.errors import UsageError
from mindrecord.pipeline.samplers import BuiltinSampler, Sampler

#: Checks of arguments and the like, which touch no row.
_HELPERS = "validators", "validator_helpers", "py_util_helpers", "datatypes"
_reported: set[str] = set()
#: Whether it is an error to fall back.
is_strict = False


class Counterparts:
    """MindSpore's classes and functions, each with ours of the same name."""

    def __init__(self) -> None:
        self._ours: dict[Any, Any] = {}
        self._theirs: dict[Any, Any] = {}

    def add(self, theirs: Any, ours: Any) -> None:
        if _is_definition(theirs) and is_loaders(theirs.__module__):
            self._ours[theirs] = ours
            self._theirs.setdefault(ours, theirs)

    def ours(self, value: Any) -> Any:
        """The value itself, if we have nothing in its place."""
        return self._ours.get(value, value) if _is_definition(value) else value

    def theirs(self, kind: type) -> Any:
        """For the nearest of its base classes that has one."""
        return next(filter(None, map(self._theirs.get, kind.__mro__)), None)


counterparts = Counterparts()


def is_loaders(module: object) -> bool:
    """Whether this names a module of MindSpore's that we stand in for."""
    return f"{module}.".startswith(("mindspore.dataset.", "mindspore.mindrecord."))


def calling_module() -> str:
    """That which has called the function that asks. MindSpore's C++ calls from no frame at all."""
    frame = sys._getframe(1).f_back
    return str(frame.f_globals.get("__name__")) if frame else "mindspore.dataset"


def is_insider(module: str) -> bool:
    """What MindSpore or this package does is no use by the script."""
    return f"{module}.".startswith(("mindspore.", "mindrecord.frameworks."))


def report(name: str) -> None:
    if is_strict:
        raise UsageError(
            f"mindrecord has no {name}, and a strict run takes nothing from MindSpore."
        )
    if name not in _reported:
        _reported.add(name)
        print(f"mindrecord: {name} falls back to MindSpore.", file=sys.stderr)


def watched(value: Any) -> Any:
    """``value``, made to report its use. A look is no use: some projects list every name."""
    is_theirs = _is_definition(value) and is_loaders(value.__module__)
    if not is_theirs or value.__name__.startswith("_") or value.__module__.endswith(_HELPERS):
        return value
    if value.__module__.endswith(".config") and value.__name__.startswith("get_"):
        return value
    return _watched(value)


def translated(value: Any) -> Any:
    """An argument as MindSpore's own classes take it."""
    if type(value) in (list, tuple):
        return type(value)(map(translated, value))
    if isinstance(value, BaseDataset):
        return value.to_mindspore()
    if isinstance(value, Sampler):
        return _as_their_sampler(value)
    if not (theirs := counterparts.theirs(type(value))):
        return value
    if isinstance(value, Enum):
        return theirs[value.name]
    if isinstance(value, Vocab):
        return theirs.from_dict(value.vocab())
    if isinstance(value, Schema):
        (schema := theirs()).from_json(json.loads(value.to_json()))
        return schema
    if isinstance(value, Recorded) and type(value).__module__.startswith("mindrecord."):
        made = call_translated(theirs, *value._given)
        if isinstance(value, BuiltinSampler) and value.child_sampler is not None:
            made.add_child(translated(value.child_sampler))
        return made
    return value


def call_translated(function: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
    return function(*map(translated, arguments), **{k: translated(v) for k, v in keywords.items()})


def _as_their_sampler(sampler: Sampler) -> Any:
    def rows(theirs: Any) -> Iterator[int]:
        sampler.dataset_size = theirs.dataset_size
        return iter(sampler._draw())

    kind = type(type(sampler).__name__, (counterparts.theirs(Sampler),), {"__iter__": rows})
    return kind(sampler.num_samples or sampler._length())


@cache
def _watched(value: Any) -> Any:
    """A class is changed in place, so that it stays the one that its instances have."""
    name = _public_name(value)
    if not isclass(value):
        return _reporting(value, name)
    if not issubclass(value, Enum | BaseException):
        value.__init__ = _reporting(value.__init__, name)  # type: ignore[method-assign]
        for key, member in list(vars(value).items()):
            if isinstance(member, classmethod) and key.startswith("from_"):
                setattr(value, key, classmethod(_reporting(member.__func__, name)))
    return value


def _reporting(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if is_insider(calling_module()):
            return function(*arguments, **keywords)
        report(name)
        return call_translated(function, arguments, keywords)

    return call


def _public_name(value: Any) -> str:
    """By the shortest path that has it."""
    parts = value.__module__.split(".")
    paths = (".".join(parts[:end]) for end in range(2, len(parts) + 1))
    home = next((p for p in paths if vars(sys.modules[p]).get(value.__name__) is value), None)
    return f"{home or value.__module__}.{value.__name__}"


def _is_definition(value: Any) -> bool:
    return isclass(value) or isfunction(value)
