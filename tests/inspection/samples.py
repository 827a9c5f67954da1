"""Small datasets that several of these tests look at."""

import io
from unittest.mock import patch

import numpy as np
from PIL import Image

from mindrecord.format.metadata import Metadata
from tests.helpers import write

PETS = {"image": {"type": "bytes"}, "label": {"type": "int32"}, "file_name": {"type": "string"}}


def picture(size=(40, 30), colour="red", kind="PNG", mode="RGB"):
    return encoded(Image.new(mode, size, colour), kind)


def encoded(image, kind="PNG"):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind)
    return buffer.getvalue()


def write_pets(folder, classes=("cat", "dog", "eel"), file_name="{}.png"):
    """train has 6 cats and 3 dogs; val has a dog. There is no eel."""
    for split, labels in {"train": [0, 0, 1] * 3, "val": [1]}.items():
        rows = [
            {"image": picture(), "label": label, "file_name": file_name.replace("{}", str(n))}
            for n, label in enumerate(labels)
        ]
        write(folder / f"{split}.mindrecord", rows, PETS, classes=classes)
    return folder


def write_with_gaps(path):
    """`age` is 0, missing, 7 and missing."""
    schema = {"age": {"type": "int32"}, "age_missing": {"type": "int32"}}
    rows = [{"age": age or 0, "age_missing": age is None} for age in (0, None, 7, None)]
    return write_with_metadata(path, rows, schema, origin={"missing": {"age": "age_missing"}})


def write_with_metadata(path, rows, schema, **metadata):
    """As a converter would: ``create`` has no argument for most metadata."""
    with patch("mindrecord.storage.commit.writer.Metadata", return_value=Metadata(**metadata)):
        return write(path, rows, schema)
