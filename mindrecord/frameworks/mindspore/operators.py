"""MindSpore's own operators, inside our pipelines."""

import threading
from functools import cache, wraps
from typing import Any

from mindspore.dataset.core import config
from mindspore.dataset.transforms import transforms

from mindrecord.dataset import _host
from mindrecord.frameworks.mindspore import fallback
from mindrecord.pipeline.draws import draws_for_call, index_below, is_counting
from mindrecord.pipeline.operators import Operator

_seeding = threading.RLock()


@cache
def draw_afresh() -> None:
    """Called as a function, a random operator of theirs starts from the global seed every time.

    So each call gets a seed of its own, which follows from the row as our operators' draws do.
    """
    base, settings = vars(transforms)["TensorOperation"], vars(config)["_config"]
    plain = base.__call__

    @wraps(plain)
    def call(operator: Any, *values: Any) -> Any:
        if not ((_host.host or is_counting()) and _may_draw(operator)):
            return plain(operator, *values)
        (draw,) = draws_for_call(1)
        with _seeding:
            seed = settings.get_seed()
            settings.set_seed(index_below(draw, 2**32))
            try:
                return plain(operator, *values)
            finally:
                settings.set_seed(seed)

    base.__call__ = call


def _may_draw(operator: Any) -> bool:
    """Their ``random`` attribute is False for ``CutOut``, and absent from many that do not draw."""
    words = "Random", "Augment", "Cut", "Mix", "Masking", "Dither", "Griffin", "Compose"
    return any(word in kind.__name__ for kind in type(operator).__mro__ for word in words)


def on_device(operator: Operator, device_target: str = "CPU") -> Any:
    """Their ``device`` method, for our operators. Only theirs can run on Ascend."""
    if device_target == "CPU":
        return operator
    fallback.report(f"{type(operator).__name__}.device({device_target!r})")
    return fallback.translated(operator).device(device_target)
