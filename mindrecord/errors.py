"""Exceptions, warnings, and messages that name an option."""

import json
import shlex
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple, ParamSpec, SupportsIndex, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

#: A warning never points into these packages, as they only pass the user's call on.
_GO_BETWEENS = frozenset({"mindrecord", "click", *sys.stdlib_module_names}) - {"__main__"}
_this_thread = threading.local()
#: For each temporary path in use, what the user knows it as.
_stand_ins: dict[str, str] = {}


class Message(str):
    """Text that names options: by keyword as a ``str``, and by flag in ``on_command_line``.

    Give it to an exception or to ``warn``. An f-string would keep only the keywords, so join parts
    here instead. A part that is an exception brings both spellings of its own message.

    Example:
        >>> error = DataError(Message("It exists. Give ", keyword("overwrite", True), "."))
        >>> wrapped = Message("out: ", error)
        >>> wrapped, wrapped.on_command_line
        ('out: It exists. Give overwrite=True.', 'out: It exists. Give --overwrite.')
    """

    on_command_line: str

    def __new__(cls, *parts: object, on_command_line: str | None = None) -> "Message":
        message = super().__new__(cls, "".join(map(str, parts)))
        if on_command_line is None:
            on_command_line = "".join(map(_with_flags, parts))
        message.on_command_line = on_command_line
        return message

    def replace(self, old: str, new: str, count: SupportsIndex = -1, /) -> "Message":
        flagged = self.on_command_line.replace(old, new, count)
        return Message(super().replace(old, new, count), on_command_line=flagged)


def keyword(name: str, value: object = None, *, flag: str | None = None) -> Message:
    """An option as part of a ``Message``: ``on_error="skip"``, or ``--on-error skip``.

    Without a value it is only named. ``flag`` is for one that is not named after its keyword.
    """
    flag = flag or f"--{name.replace('_', '-')}"
    if value is None:
        return Message(f"`{name}`", on_command_line=flag)
    if isinstance(value, bool):
        return Message(f"{name}={value}", on_command_line=flag if value else f"--no-{flag[2:]}")
    # A list or a dict is given on the command line by repeating the flag.
    items = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
    words = map(str, items if isinstance(items, list) else [items])
    return Message(
        f"{name}={json.dumps(value, ensure_ascii=False, default=str)}",
        on_command_line=" ".join(f"{flag} {shlex.quote(word)}" for word in words),
    )


def _with_flags(part: object) -> str:
    text = part.args[0] if isinstance(part, BaseException) and len(part.args) == 1 else part
    return text.on_command_line if isinstance(text, Message) else str(part)


class MindRecordException(Exception):
    """The base of every exception that this package defines."""


class DataError(MindRecordException, RuntimeError):
    """A dataset or a raw source cannot be read or written. MindSpore raises RuntimeError."""


class DamageError(DataError):
    """Stored bytes are not the ones that were written."""


class RowError(DataError, ValueError):
    """A row does not fit the schema or the page. Nothing from that call was written."""


class UsageError(MindRecordException, ValueError, RuntimeError):
    """An argument names something that is not there, or contradicts another."""


class MissingExtraError(MindRecordException, ImportError):
    """A feature needs an optional package."""


class MindRecordWarning(UserWarning):
    """The work went on, but something deserves a look."""


class _Line(NamedTuple):
    """A line of code, as ``warnings.warn_explicit`` takes it."""

    filename: str
    lineno: int
    module: str
    registry: dict[Any, Any]


def warn(message: str) -> None:
    """Issue a warning that points at the user's line that led to it."""
    warning = MindRecordWarning(without_stand_ins(message))
    warnings.warn_explicit(warning, MindRecordWarning, *_users_line())


@contextmanager
def standing_in(path: object, original: object) -> Iterator[None]:
    """Have errors and warnings name the URL or the archive that the user knows, not ``path``."""
    _stand_ins[str(path)] = str(original)
    try:
        yield
    except MindRecordException as error:
        error.args = (without_stand_ins(error),)
        raise
    finally:
        _stand_ins.pop(str(path), None)


def without_stand_ins(text: object) -> Message:
    message = Message(text)
    for path, original in reversed(_stand_ins.copy().items()):
        message = message.replace(path, original)
    return message


def on_callers_behalf(function: Callable[P, R]) -> Callable[P, R]:
    """``function``, to run on a thread of ours. Its warnings point where one from here would."""
    line = _users_line()

    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        _this_thread.started_by = line
        return function(*args, **kwargs)

    return run


def _users_line() -> _Line:
    """The nearest line on the stack that is the user's, or else the one that started the thread."""
    frame: FrameType | None = sys._getframe()
    while frame and _module_of(frame).partition(".")[0] in _GO_BETWEENS:
        frame = frame.f_back
    if frame is None and (started_by := getattr(_this_thread, "started_by", None)):
        return _Line(*started_by)
    frame = frame or sys._getframe(1)  # At exit, for one, no code of the user's is running.
    registry = frame.f_globals.setdefault("__warningregistry__", {})
    return _Line(frame.f_code.co_filename, frame.f_lineno, _module_of(frame), registry)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "<string>"))


# MindSpore's classes. As there, none is a ValueError or a TypeError.


class ParamValueError(MindRecordException):
    """An argument has a value that is not allowed."""


class ParamTypeError(MindRecordException):
    """An argument has the wrong type."""


class MRMInvalidSchemaError(MindRecordException):
    """A schema breaks the rules of the format."""


class MRMAddSchemaError(MindRecordException):
    """A writer was given a second schema."""


class MRMGetMetaError(MindRecordException):
    """An index was added before the schema."""


class MRMDefineIndexError(MindRecordException):
    """A field cannot be indexed."""


class MRMDefineCategoryError(MindRecordException):
    """A category field is not an index field."""


class MRMInvalidHeaderSizeError(MindRecordException, RuntimeError):
    """A header size is out of range."""


class MRMInvalidPageSizeError(MindRecordException, RuntimeError):
    """A page size is out of range."""


class UnknownError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class ParamMissError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class PathNotExistsError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class DbConnectionError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMOpenError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMOpenForAppendError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMSetHeaderError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMWriteDatasetError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMCommitError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMLaunchError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMFinishError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMCloseError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMAddIndexError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMBuildSchemaError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMIndexGeneratorError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMGenerateIndexError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMInitSegmentError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMFetchCandidateFieldsError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMReadCategoryInfoError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMFetchDataError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMValidateDataError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMDefineBlobError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""


class MRMUnsupportedSchemaError(MindRecordException):
    """Never raised. It exists so that MindSpore scripts which catch it still run."""
