"""python -m benchmarks [SUITE ...]: all suites by default. Run it on a quiet machine."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = (
    "pipelines",
    "patched",
    "decoders",
    "speed",
    "scale",
    "conversion",
    "tokenizing",
    "tar_shards",
    "coco",
    "growth",
    "packing",
    "curating",
    "transforms",
)

if unknown := set(sys.argv[1:]) - set(SUITES):
    sys.exit(f"No suite {min(unknown)!r}. There are: {', '.join(SUITES)}.")
for suite in sys.argv[1:] or SUITES:
    with tempfile.TemporaryDirectory(prefix="mindrecord-bench-") as scratch:
        import_module(f"benchmarks.{suite}").main(Path(scratch))
