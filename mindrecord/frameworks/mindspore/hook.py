"""Patches MindSpore as soon as it is imported. Until then this loads nothing, not even NumPy,
so that a script can first set the environment variables that those packages read.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from mindrecord.errors import MissingExtraError

#: Set by ``mindrecord run``: to "strict", or to anything else.
VARIABLE = "MINDRECORD_RUN"

_is_strict = False


def patch_mindspore(strict: bool = False) -> None:
    """Make ``mindspore.dataset`` and ``mindspore.mindrecord`` ours, for the whole process.

    Call it before or after ``import mindspore``. What we lack still comes from MindSpore, with a
    line on standard error; with ``strict``, using such a thing is a ``UsageError``.
    """
    if "mindspore" not in sys.modules and not find_spec("mindspore"):
        raise MissingExtraError("MindSpore is not installed, so there is nothing to patch.")
    install(strict)


def install(strict: bool) -> None:
    global _is_strict
    _is_strict = _is_strict or strict  # A script's own call must not undo `run --strict`.
    if "mindspore" in sys.modules:
        _patch()
    elif _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)


def _patch() -> None:
    from mindrecord.frameworks.mindspore.patch import apply

    apply(_is_strict)


class _Watcher:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """That of the usual finder, with a loader that patches when it is done."""
        others = (finder for finder in sys.meta_path if finder is not _Watcher)
        for finder in others if name == "mindspore" else ():
            if (spec := finder.find_spec(name, path, target)) and spec.loader:
                spec.loader.exec_module = _then_patch(spec.loader.exec_module)  # type: ignore[method-assign, assignment]
                return spec
        return None


def _then_patch(execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    def exec_module(module: ModuleType) -> None:
        execute(module)
        if module.__name__ == "mindspore":  # A loader may serve other modules too.
            _patch()

    return exec_module
