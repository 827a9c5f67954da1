"""Defaults for pipelines that are built afterwards."""

import random as _random

import numpy as _np

from mindrecord import _arguments as _check
from mindrecord.pipeline import settings as _settings

__all__ = [
    "get_num_parallel_workers",
    "get_prefetch_size",
    "get_seed",
    "set_auto_num_workers",
    "set_auto_offload",
    "set_autotune_interval",
    "set_callback_timeout",
    "set_dynamic_shape",
    "set_enable_autotune",
    "set_enable_shared_mem",
    "set_enable_watchdog",
    "set_fast_recovery",
    "set_iterator_mode",
    "set_monitor_sampling_interval",
    "set_multiprocessing_timeout_interval",
    "set_num_parallel_workers",
    "set_numa_enable",
    "set_prefetch_size",
    "set_seed",
    "set_sending_batches",
]

_INT32_MAX = 2**31 - 1


def set_seed(seed: int) -> None:
    """Make shuffles and random operators repeatable. As in MindSpore, it seeds the global
    generators of ``random`` and NumPy too.
    """
    seed = _check.integer("seed", seed, 0, 2**32 - 1)
    _settings.use_seed(seed)
    _random.seed(seed)
    _np.random.seed(seed)


def get_seed() -> int:
    """The seed, or 5489 if none was set."""
    return _settings.seed_or_default()


def set_num_parallel_workers(num: int) -> None:
    """Set how many workers a stage has by default. At first it is one for each core, up to 8."""
    _settings.workers = _check.integer("num", num, 1, _INT32_MAX)


def get_num_parallel_workers() -> int:
    """The number of workers that a stage has by default."""
    return _settings.workers


def set_prefetch_size(size: int) -> None:
    """How many chunks of rows a parallel stage may have ready or in work, at most.

    By default it has one more than it has workers.
    """
    _settings.prefetch = _check.integer("size", size, 1, _INT32_MAX)


def get_prefetch_size() -> int:
    """The size given to ``set_prefetch_size``, or MindSpore's default of 16."""
    return _settings.prefetch or 16


def set_auto_num_workers(enable: bool) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_auto_offload(offload: bool) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_autotune_interval(interval: int) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_callback_timeout(timeout: int) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_dynamic_shape(is_dynamic: bool) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_enable_autotune(enable: bool, filepath_prefix: str | None = None) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_enable_shared_mem(enable: bool) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_enable_watchdog(enable: bool) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_fast_recovery(fast_recovery: bool) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_iterator_mode(do_copy: bool = False, parallel_convert: bool = False) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_monitor_sampling_interval(interval: int) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_multiprocessing_timeout_interval(interval: int) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_sending_batches(batch_num: int) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""


def set_numa_enable(numa_enable: bool) -> None:
    """Has no effect. It exists so that scripts which tune MindSpore run unchanged."""
