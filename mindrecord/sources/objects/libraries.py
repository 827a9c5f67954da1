"""Tells the objects of a library without importing it."""

import sys


def is_instance(value: object, library: str, kind: str) -> bool:
    """If the user has not imported ``library``, it has made no objects."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))
