"""The values behind ``dataset.config``."""

import random

from mindrecord.storage.system import core_count

#: What MindSpore reports when no seed is set. Unseeded ranks agree on it.
DEFAULT_SEED = 5489

seed: int | None = None
workers = min(core_count(), 8)
#: Without a limit of the user's, every worker has a chunk.
prefetch: int | None = None
#: For random operators that are called outside a pipeline.
generator = random.Random()


def seed_or_default() -> int:
    return DEFAULT_SEED if seed is None else seed


def use_seed(chosen: int) -> None:
    global seed
    seed = chosen
    generator.seed(chosen)
