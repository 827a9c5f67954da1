"""Small raw image datasets, made for a test."""

import io
import json
import struct
import wave
import zlib

import numpy as np
from PIL import Image

from mindrecord.sources.formats import find_format
from mindrecord.sources.images.imagefolder.formats import open_image_folder
from tests.sources.contract import rows_of


def picture(name, size=(8, 6), format="PNG"):
    """An image file that follows from ``name``."""
    rng = np.random.default_rng(zlib.crc32(name.encode(errors="surrogateescape")))
    file = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (size[1], size[0], 3), np.uint8)).save(file, format)
    return file.getvalue()


def pixels_of(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def tree(root, *pictures):
    """A name alone is a picture, or with a last slash a folder. A dict gives other contents."""
    for item in pictures:
        for name, content in item.items() if isinstance(item, dict) else [(item, None)]:
            path = root / name
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                content = picture(name) if content is None else content
                path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def labelled(root, **options):
    """For each split, its rows as a file's name and its class, or its label if it has no name."""
    assert find_format(root).name == "imagefolder"
    found = {}
    for split, source in open_image_folder(root, **options).items():
        classes = dict(enumerate(source.metadata.classes.get("label", ())))
        rows = rows_of(source)
        found[split] = [(r["file_name"], classes.get(r["label"], r["label"])) for r in rows]
    return found


def sound(name):
    """A WAV file that follows from ``name``."""
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((1, 1, 8000, 0, "NONE", ""))
        out.writeframes(name.encode())
    return file.getvalue()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def idx(array):
    array = np.asarray(array, np.uint8)
    return struct.pack(f">2x2B{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()


def mnist_files(train=5, test=3, pattern="{}-{}-idx{}-ubyte", pack=bytes):
    """Each label is its row's number, and the images are ``noise(n, 28, 28, seed=n)``."""
    files = {}
    for split, count in ("train", train), ("t10k", test):
        files[pattern.format(split, "images", 3)] = pack(idx(noise(count, 28, 28, seed=count)))
        files[pattern.format(split, "labels", 1)] = pack(idx(np.arange(count)))
    return files


def planes(images):
    return images.transpose(0, 3, 1, 2).reshape(len(images), -1)


def cifar_binary(images, *labels):
    return np.column_stack([*labels, planes(images)]).astype(np.uint8).tobytes()


def annotation(*objects, size=(8, 6), filename="old.jpg", inside=""):
    """Each object is a name and four corners. ``inside`` comes first in each."""
    tags = "xmin", "ymin", "xmax", "ymax"
    elements = "".join(
        f"<object>{inside}<name>{name}</name><bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=False))
        + "</bndbox></object>"
        for name, *box in objects
    )
    return (
        f"<annotation><filename>{filename}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{elements}</annotation>"
    )


def manifest_line(source, usage, *names, **more):
    notes = [{"type": "modelarts/image_classification", "name": name} for name in names]
    return json.dumps({"source": source, "usage": usage, "annotation": notes, **more}) + "\n"
