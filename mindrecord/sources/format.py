"""What a raw format declares: how it is recognised, how it is opened, and its options."""

import builtins
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from mindrecord import _arguments as check
from mindrecord.errors import Message, keyword
from mindrecord.sources.nullable import without_flags
from mindrecord.storage.source import Source

#: For each type of option, what a Python caller may pass for it.
_ACCEPTED: dict[type, tuple[type, ...]] = {
    str: (str,),
    int: (int, Integral),
    bool: (bool, Integral),
    Path: (str, PathLike),
    list: (list, Iterable),
    dict: (dict, Mapping),
}


@dataclass(frozen=True)
class Option:
    """A keyword of ``convert``, and a flag of the commands that read raw sources.

    Formats may declare options of one name. They share the flag, so they must agree in ``type``.
    """

    name: str
    #: For ``--help``, where it follows the names of the formats that take it.
    help: str
    #: ``str``, ``int``, ``bool``, ``Path``, or a ``list`` or ``dict`` of strings. The flag of a
    #: list or a dict is repeatable, and that of a bool has a ``--no-`` form.
    type: builtins.type = str
    metavar: str | None = None
    #: If there are any, the values that are allowed. They are lower case; the user's need not be.
    choices: Sequence[str] = ()
    #: Only for a flag that is not named after the keyword.
    flag: str | None = None

    def keyword(self, value: object = None) -> Message:
        """The option as part of a message."""
        return keyword(self.name, value, flag=self.flag)

    def checked(self, value: Any) -> Any:
        """``value`` as the format's ``open`` takes it."""
        check.instance(self.name, value, *_ACCEPTED[self.type])
        if self.choices:
            return check.one_of(self.keyword(), value.lower(), self.choices)
        if self.type is list and isinstance(value, str) and len(value) > 1:
            # It would be taken letter by letter.
            raise TypeError(f"{self.name} is a list of texts; write [{value!r}].")
        return value if self.type is Path else self.type(value)


KEEP_TYPES = Option(
    "keep_types", "store booleans, narrow numbers, JSON and missing values as what they are.", bool
)

_Open = Callable[..., Mapping[str, Source]]


@dataclass(frozen=True)
class Format:
    """A raw format. The module that reads it lists it in ``FORMATS``.

    Every format takes ``KEEP_TYPES`` without declaring it, and then gives each source
    ``with_own_types``. Its ``open`` gets the keyword only if it names it.
    """

    name: str
    #: What ``detect`` looks for, to tell a user whose source is in no known format.
    looks_for: str
    #: Whether a path looks like this format, sound or not. It reads little, and never raises.
    detect: Callable[[Path], bool]
    #: Takes the path, and by keyword the options that the user gave. Gives a source for each split.
    #: It also gets ``splits``, ``wanted`` (the user's schema), ``on_error`` and a ``mapper`` for
    #: any pass over whole files, if it names them.
    #: It tells ``account.claim`` of the files that it reads besides its sources' ``files``.
    open: _Open
    options: Sequence[Option] = ()
    #: Whether ``open`` takes an archive as it is. For other formats it is unpacked first.
    reads_archives: bool = False
    #: Called if the format was detected, and not named. It raises or warns if the path may be meant
    #: in another way.
    check_guess: Callable[[Path], None] = lambda path: None

    def __post_init__(self) -> None:
        if KEEP_TYPES not in self.options:
            object.__setattr__(self, "options", (*self.options, KEEP_TYPES))
        if not isinstance(self.open, _KeepingTypes):
            object.__setattr__(self, "open", _KeepingTypes(self.open))


class _KeepingTypes:
    """A format's ``open``, with the keyword ``keep_types`` added."""

    def __init__(self, open: _Open) -> None:
        self._open = open
        own = inspect.signature(open).parameters
        self._is_told = KEEP_TYPES.name in own
        added = {KEEP_TYPES.name: inspect.signature(self.__call__).parameters[KEEP_TYPES.name]}
        taken = sorted({**own, **added}.values(), key=lambda parameter: parameter.kind)
        self.__signature__ = inspect.Signature(taken)

    def __call__(
        self, path: Path, *, keep_types: bool = False, **options: Any
    ) -> Mapping[str, Source]:
        if not keep_types:
            return self._open(path, **options)
        found = self._open(path, **options, **({"keep_types": True} if self._is_told else {}))
        return {split: without_flags(source.with_own_types()) for split, source in found.items()}
