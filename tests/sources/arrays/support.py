import numpy as np

import mindrecord
from tests.sources.tables.support import columns


def save(root, files):
    """Write arrays, and dicts of them as compressed .npz files, by relative path."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            np.savez_compressed(root / name, **content)
        else:
            np.save(root / name, content)
    return root


def stored(source, **options):
    """By split, the columns that a conversion stores."""
    out = source.parent / "out"
    counts = mindrecord.convert(source, out, overwrite=True, **options)
    return {split: columns(mindrecord.open(out, split)) for split in counts}
