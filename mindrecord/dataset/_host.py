"""What changes once the loader answers to MindSpore's names. ``patch_mindspore`` sets ``host``."""

from typing import Any, Protocol


class Host(Protocol):
    def to_tensor(self, cell: Any, copy: bool) -> Any:
        """What an iterator gives for a cell, unless it was asked for NumPy."""

    def adopt(self, dataset: Any) -> Any:
        """One of the framework's own datasets, as one of ours."""

    def hand_over(self, dataset: Any, feature: str) -> Any:
        """One of ours as the framework's own, for a feature that only those have."""


host: Host | None = None
