"""Images, and datasets of them, for planting faults in."""

import io

import numpy as np
from PIL import Image

from tests.helpers import write

LABELLED = {"image": {"type": "bytes"}, "label": {"type": "int32"}}
CLASSES = ["cat", "dog", "fox"]


def picture(seed, kind="JPEG", size=(48, 32), mode="RGB", **options):
    noise = np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8)
    Image.fromarray(noise).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def dataset(folder, splits, schema=LABELLED, **options):
    """Each row is a tuple of the schema's values."""
    for split, rows in splits.items():
        named = [dict(zip(schema, row, strict=True)) for row in rows]
        write(folder / f"{split}.mindrecord", named, schema, **options)
    return folder


def found(audit):
    return [(finding.kind, [tuple(row) for row in finding.rows]) for finding in audit.findings]
