"""Optional packages, loaded on first use."""

from importlib import import_module
from typing import Any

from mindrecord.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say in one line how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. In a clone of mindrecord, run: "
            f'pip install ".[{extra}]"'
        ) from None
