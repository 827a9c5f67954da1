"""The image operators as MindSpore 1.x had them for PIL images. Four differ from today's."""

from collections.abc import Sequence

from mindrecord.dataset import vision
from mindrecord.dataset.vision import *  # noqa: F403

__all__ = [*vision.__all__, "Cutout"]


class Decode(vision.Decode):  # type: ignore[no-redef]
    """Gives a PIL image."""

    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(vision.Normalize):  # type: ignore[no-redef]
    """Takes an array whose channels come first, as ``ToTensor`` gives it."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)


class NormalizePad(vision.NormalizePad):  # type: ignore[no-redef]
    """Takes an array whose channels come first."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32") -> None:
        super().__init__(mean, std, dtype, is_hwc=False)


class Cutout(vision.CutOut):
    """Takes an array whose channels come first."""

    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)
