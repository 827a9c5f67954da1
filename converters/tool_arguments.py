"""Checks of the ``*ToMR`` classes' arguments, which raise the classes that MindSpore's do."""

from mindrecord import _arguments as check
from mindrecord.errors import ParamValueError, UsageError
from mindrecord.format.header import MAX_SHARDS


def checked_path(name: str, value: object, refusal: type[Exception] = ValueError) -> str:
    try:
        return check.path(name, value)
    except (TypeError, UsageError) as error:
        raise refusal(str(error)) from None


def checked_partitions(value: object) -> int:
    try:
        return check.integer("partition_number", value, 1, MAX_SHARDS)
    except TypeError as error:
        raise ValueError(str(error)) from None
    except UsageError as error:
        raise ParamValueError(str(error)) from None
