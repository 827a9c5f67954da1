"""The general and image operators give what MindSpore's do, on generated input."""

import numpy as np
import pytest
from PIL import Image

from tests.dataset.operators.checks import assert_agree, encode, noise

pytestmark = pytest.mark.compat

NUMBERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"]


def arrays(rank, dtypes=NUMBERS, low=0, high=9):
    random = np.random.default_rng(rank)
    return [
        random.uniform(low, high, random.integers(3, 7, rank)).astype(dtype) for dtype in dtypes * 2
    ]


def images(count=12, least=20, channels=((3,), (1,), ())):
    sizes = np.random.default_rng(count).integers(least, 90, (count, 2))
    return [noise(*size, *channels[n % len(channels)], seed=n) for n, size in enumerate(sizes)]


def photo(height, width):
    """Smooth colours with sharp detail, as JPEG expects."""
    return np.asarray(Image.fromarray(noise(5, 7, 3)).resize((width, height))) ^ noise(width, 1) % 8


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        ("Duplicate()", arrays(2)),
        ("Fill(3.7)", arrays(2)),
        ("Fill(-3)", arrays(0)),
        ("Concatenate(0, np.array([1.5]), np.array([2.0, 3]))", arrays(1, ["float64"])),
        *((f"Mask(Relational({n}), 4.5, dtype.int16)", arrays(2)) for n in range(6)),
        ("OneHot(9)", arrays(0, NUMBERS[:7]) + arrays(1, NUMBERS[:7])),
        # Of several labels, they smooth only the last one correctly.
        ("OneHot(11, 0.3)", arrays(0, NUMBERS[:7])),
        ("PadEnd([4, 5], 2.5)", arrays(2)),
        ("PadEnd([5], '<pad>')", [array.astype(str) for array in arrays(1)]),
        ("Slice(-1, [2, 0])", arrays(2) + arrays(3)),
        ("Slice(None, slice(1, 9, 2), ...)", arrays(3)),
        *(
            (f"TypeCast(dtype.{name})", arrays(2, ["int64", "float32"], -400, 400))
            for name in [*NUMBERS, "bool_", "float16"]
        ),
        ("Unique()", arrays(2) + arrays(3)),
        ("Compose([Duplicate(), Concatenate(), lambda x: x * 2, PadEnd([9])])", arrays(1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_general(mindspore, operator, inputs):
    assert_agree(mindspore, operator, inputs)


@pytest.mark.parametrize(
    ("operator", "within"),
    [
        ("Rescale(1 / 255, -0.5)", 1e-7),
        ("Normalize([121.3], [58.4])", 0),
        ("HWC2CHW()", 0),
        ("ToTensor()", 0),
        ("CenterCrop((19, 14))", 0),
        ("CenterCrop(61)", 0),
        ("RandomHorizontalFlip(1)", 0),
        ("Pad((1, 2), (7, 8, 9))", 0),
        *(
            (f"Pad((1, 25, 3, 0), 0, Border.{name})", 0)
            for name in ("EDGE", "REFLECT", "SYMMETRIC")
        ),
        *(
            (f"Resize({size}, Inter.{name})", int(name == "BICUBIC"))
            for name in ("NEAREST", "BILINEAR", "BICUBIC", "AREA")
            for size in (33, (17, 120))
        ),
        # No box of this size fits, so the last resort is certain.
        ("RandomResizedCrop((16, 24), (3, 4))", 0),
    ],
)
def test_arrays(mindspore, operator, within):
    assert_agree(mindspore, operator, images(30), within)


@pytest.mark.parametrize(
    "operator",
    [
        "Normalize([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])",
        "Compose([HWC2CHW(), Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.7], False)])",
        "Resize(33, Inter.PILCUBIC)",
    ],
)
def test_colour_arrays(mindspore, operator):
    assert_agree(mindspore, operator, images(channels=[(3,)]))


def test_the_long_side_of_a_resized_image(mindspore):
    sizes = [[n, n * k // 12] for n in range(3, 120, 3) for k in (5, 14, 16, 17, 20, 28)]
    for side in 21, 60, 256:
        assert_agree(
            mindspore, f"lambda size: np.array(Resize({side})(np.zeros(size, 'u1')).shape)", sizes
        )


@pytest.mark.parametrize(
    "operator",
    [
        "CenterCrop((19, 14))",
        "CenterCrop(61)",
        "RandomHorizontalFlip(1)",
        "Pad((1, 2), (7, 8, 9))",
        "Pad(3, 0, Border.REFLECT)",
        "HWC2CHW()",
        *(f"Resize(33, Inter.{name})" for name in ("NEAREST", "BILINEAR", "BICUBIC", "ANTIALIAS")),
    ],
)
def test_pil_images(mindspore, operator):
    files = [encode(image, "PNG") for image in images(channels=[(3,)])]
    assert_agree(mindspore, f"lambda file: np.asarray({operator}(Decode(True)(file)))", files)


def test_decoding(mindspore, corpus):
    colour, grey = photo(75, 101), noise(20, 30)
    files = [
        *(encode(colour, subsampling=n, progressive=flag) for n in range(3) for flag in (0, 1)),
        *(encode(colour, format) for format in ("PNG", "BMP", "TIFF")),
        *(encode(Image.fromarray(colour).convert(mode), "PNG") for mode in ("P", "RGBA", "LA")),
        encode(Image.fromarray(colour).convert("CMYK")),
        encode(grey),
        encode(grey.astype("u2") * 256 + grey[::-1], "PNG"),
        *(path.read_bytes() for path in sorted(corpus.glob("sources/imagenet/images/*2/*"))),
    ]
    assert_agree(mindspore, "Decode()", files)


def test_cropping_while_decoding(mindspore):
    files = [np.frombuffer(encode(photo(*image.shape[:2])), "u1") for image in images()]
    assert_agree(mindspore, "Compose([Decode(), RandomResizedCrop(32, (3, 4))])", files)
    # At the sides of the box, theirs strays from their own Decode.
    inside = "lambda file: RandomCropDecodeResize(32, (3, 4))(file)[:, 2:-2]"
    assert_agree(mindspore, inside, files, within=1)


def test_random_boxes_have_one_distribution(mindspore):

    def quantiles(package):
        from importlib import import_module

        ds = import_module(f"{package}.dataset")
        ds.config.set_seed(1)
        vision = import_module(f"{package}.dataset.vision")
        crop = vision.RandomResizedCrop(128, interpolation=vision.Inter.NEAREST)
        image = np.dstack([*np.indices((75, 100)), np.zeros((75, 100))]).astype("u1")
        data = ds.GeneratorDataset([(image,)] * 4000, ["image"], shuffle=False).map(crop)
        crops = data.create_tuple_iterator(num_epochs=1, output_numpy=True)
        corners = np.array([cut[[0, -1], [0, -1], :2].ravel() for (cut,) in crops], int)
        boxes = np.hstack([corners, corners[:, 2:] - corners[:, :2]])
        return np.quantile(boxes, [0.1, 0.3, 0.5, 0.7, 0.9], axis=0)

    np.testing.assert_allclose(quantiles("mindrecord"), mindspore(quantiles, "mindspore"), atol=2)
