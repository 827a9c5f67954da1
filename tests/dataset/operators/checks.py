import io

import numpy as np
from PIL import Image


def assert_same(found, expected, within=0):
    """Arrays, or tuples of them, have one type, shape and value. A string's width may differ."""
    if isinstance(expected, tuple):
        assert isinstance(found, tuple)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, within)
        return
    expected = np.asarray(expected)
    assert isinstance(found, np.ndarray)
    assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
    assert found.dtype == expected.dtype or found.dtype.kind in "US"
    if within:
        np.testing.assert_allclose(found.astype(float), expected.astype(float), 0, within)
    else:
        np.testing.assert_array_equal(found, expected)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def encode(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, format, **options)
    return buffer.getvalue()


def evaluate(package, expression, inputs):
    """Build an operator from ``package``'s names, and call it on each input or tuple of them."""
    from importlib import import_module

    names = {"np": np, "dtype": import_module(package).dtype}
    for module in "transforms", "vision", "text":
        names |= vars(import_module(f"{package}.dataset.{module}"))
    operator = eval(expression, names)
    return [operator(*item) if isinstance(item, tuple) else operator(item) for item in inputs]


def assert_agree(mindspore, expression, inputs, within=0):
    theirs = mindspore(evaluate, "mindspore", expression, inputs)
    for found, expected in zip(evaluate("mindrecord", expression, inputs), theirs, strict=True):
        assert_same(found, expected, within)
