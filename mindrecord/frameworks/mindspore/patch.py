"""Puts our names in the place of MindSpore's.

Its modules stay where they are, and only answer differently: asked for a class or a function that
we have, they give ours. So every way of importing finds ours, and so does a module that was
imported before. MindSpore's loader still sees its own names, and goes on working for the fallbacks.
"""

import sys
from collections.abc import Callable, Iterator
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any

import mindspore

import mindrecord
from mindrecord import dataset
from mindrecord.dataset import _host, config
from mindrecord.dataset._dataset import Dataset, MappableDataset
from mindrecord.dataset.transforms import TensorOperation
from mindrecord.frameworks.mindspore import datasets, fallback, operators
from mindrecord.frameworks.mindspore.fallback import counterparts, is_loaders
from mindrecord.pipeline import settings
from mindrecord.pipeline.iterators import DatasetIterator
from mindrecord.pipeline.operators import Operator
from mindrecord.pipeline.samplers import BuiltinSampler

_PACKAGES = "", ".text", ".transforms", ".vision", ".vision.py_transforms_util", ".engine.samplers"
#: Their base classes that ours do not mirror. Scripts use them in ``isinstance``.
_BASES: dict[str, type] = {
    **{f"{kind}BaseDataset": Dataset for kind in ("Audio", "Text", "Union", "Vision")},
    "MappableDataset": MappableDataset,
    "SourceDataset": MappableDataset,
    "BuiltinSampler": BuiltinSampler,
    "ImageTensorOperation": TensorOperation,
    "TextTensorOperation": TensorOperation,
    "Iterator": DatasetIterator,
    "DictIterator": DatasetIterator,
    "TupleIterator": DatasetIterator,
}


def apply(strict: bool) -> None:
    fallback.is_strict = strict
    if _host.host:
        return
    import_module("mindspore.dataset.audio")  # The one part that it does not import itself.
    modules = [module for name, module in sys.modules.copy().items() if is_loaders(name)]
    for theirs, ours in _pairs(modules):
        counterparts.add(theirs, ours)
    _share_settings()
    for name in mindspore.mindrecord.__all__:  # `mindspore` itself has them too.
        setattr(mindspore, name, counterparts.ours(getattr(mindspore, name, None)))
    _add_older_modules()
    datasets.join_both_kinds()
    operators.draw_afresh()
    Operator.device = operators.on_device  # type: ignore[attr-defined]
    DatasetIterator.release = DatasetIterator.stop  # type: ignore[attr-defined]
    _host.host = datasets.MindSporeHost()
    for module in modules:
        module.__class__ = _Patched


class _Patched(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name.startswith("__") or is_loaders(fallback.calling_module()):
            return value
        return fallback.watched(value) if (ours := counterparts.ours(value)) is value else ours


def _pairs(modules: list[ModuleType]) -> Iterator[tuple[Any, Any]]:
    """Their value and ours, for each name that both have. One that they lack, they get."""
    for path in _PACKAGES:
        theirs, ours = (
            import_module(f"{top}.dataset{path}") for top in ("mindspore", "mindrecord")
        )
        own = [m for m in modules if m.__name__.startswith(theirs.__name__)] if path else [theirs]
        for name in [*ours.__all__, *(["zip"] if ours is dataset else [])]:
            found = next((vars(m)[name] for m in [theirs, *own] if name in vars(m)), None)
            if name not in vars(theirs):
                setattr(theirs, name, getattr(ours, name))
            yield found, getattr(ours, name)
    for name, value in vars(mindspore.mindrecord).items():
        if name in mindrecord.__all__:
            yield value, getattr(mindrecord, name)
    for module in modules:
        if ".dataloader" not in module.__name__:  # PyTorch's design, whose names mean other things.
            yield from ((vars(module)[n], ours) for n, ours in _BASES.items() if n in vars(module))


def _share_settings() -> None:
    """A setting reaches both loaders. Those that were made before the patch carry over."""
    theirs = mindspore.dataset.config
    if mindspore.get_seed() is not None or theirs.get_seed() != settings.DEFAULT_SEED:
        settings.use_seed(theirs.get_seed())
    for name in config.__all__:
        own, other = getattr(config, name), getattr(theirs, name, None)
        counterparts.add(other, _both(own, other) if name.startswith("set_") else own)


def _both(ours: Callable[..., None], theirs: Any) -> Callable[..., None]:
    @wraps(ours)
    def set_both(*arguments: Any, **keywords: Any) -> None:
        ours(*arguments, **keywords)
        theirs(*arguments, **keywords)

    return set_both


def _add_older_modules() -> None:
    for package in "transforms", "vision":
        theirs = import_module(f"mindspore.dataset.{package}")
        for_pil = import_module(f"mindrecord.dataset.{package}.py_transforms")
        for name, module in ("c_transforms", theirs), ("py_transforms", for_pil):
            sys.modules[f"{theirs.__name__}.{name}"] = module
            setattr(theirs, name, module)
