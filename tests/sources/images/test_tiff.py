import io

import numpy as np
import pytest
from PIL import Image

from mindrecord.dataset.vision import Decode, DecodeMask
from tests.sources.images.samples import noise

RGB = noise(4, 6, 3)


def tiff(image, tags, **options):
    image.save(file := io.BytesIO(), "TIFF", tiffinfo=tags, **options)
    return file.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}], ids=str)
def test_the_loader_does_not_turn_it(orientation, options):
    file = tiff(Image.fromarray(RGB), {274: orientation}, **options)
    assert np.array_equal(Decode()(file), RGB) and np.array_equal(Decode(to_pil=True)(file), RGB)


def test_nor_a_big_endian_mask():
    numbers = RGB[..., 0].astype(">u2") * 3
    file = tiff(Image.frombytes("I;16B", (6, 4), numbers.astype(">u2").tobytes()), {274: 8})
    assert file.startswith(b"MM") and np.array_equal(DecodeMask()(file), numbers)


def test_nor_by_its_xmp():
    file = tiff(Image.fromarray(RGB), {700: b'<rdf:Description tiff:Orientation="3"/>'})
    assert np.array_equal(Decode()(file), RGB)
