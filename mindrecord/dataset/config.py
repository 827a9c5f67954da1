"""Defaults for pipelines that are built afterwards."""

import random as _random

import numpy as _np

from mindrecord.storage.system import core_count as _core_count

__all__ = [
    "get_num_parallel_workers",
    "get_prefetch_size",
    "get_seed",
    "set_auto_num_workers",
    "set_auto_offload",
    "set_enable_autotune",
    "set_enable_shared_mem",
    "set_enable_watchdog",
    "set_monitor_sampling_interval",
    "set_multiprocessing_timeout_interval",
    "set_num_parallel_workers",
    "set_numa_enable",
    "set_prefetch_size",
    "set_seed",
]

_UNSET_SEED = 5489  # What MindSpore reports when there is none.

_seed: int | None = None
_workers = min(_core_count(), 8)
_prefetch = 16
_plain_calls = _random.Random()  # For random operators that are called outside a pipeline.


def set_seed(seed: int) -> None:
    """Make shuffles and random operators repeatable. As in MindSpore, it seeds the global
    generators of ``random`` and NumPy too.
    """
    global _seed
    _seed = _checked("seed", seed, 0, 2**32 - 1)
    _plain_calls.seed(seed)
    _random.seed(seed)
    _np.random.seed(seed)


def get_seed() -> int:
    """The seed, or 5489 if none was set."""
    return _UNSET_SEED if _seed is None else _seed


def set_num_parallel_workers(num: int) -> None:
    """The workers of a stage that names no number. By default one for each core, up to 8."""
    global _workers
    _workers = _checked("num", num, 1)


def get_num_parallel_workers() -> int:
    return _workers


def set_prefetch_size(size: int) -> None:
    """How many chunks of rows a parallel stage may have ready or in work, at most."""
    global _prefetch
    _prefetch = _checked("size", size, 1)


def get_prefetch_size() -> int:
    return _prefetch


# MindSpore's tuning hints, which mean nothing here. They exist so that scripts run unchanged.
def set_auto_num_workers(enable: bool) -> None: ...
def set_auto_offload(offload: bool) -> None: ...
def set_enable_autotune(enable: bool, filepath_prefix: str | None = None) -> None: ...
def set_enable_shared_mem(enable: bool) -> None: ...
def set_enable_watchdog(enable: bool) -> None: ...
def set_monitor_sampling_interval(interval: int) -> None: ...
def set_multiprocessing_timeout_interval(interval: int) -> None: ...
def set_numa_enable(numa_enable: bool) -> None: ...


def _checked(name: str, value: int, least: int, most: int = 2**31 - 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {value!r}.")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}.")
    return value
