import io
import pickle
import struct
import subprocess
import sys
import zlib
from collections import Counter

import cv2
import numpy as np
import pytest
from numpy import array
from PIL import Image

import mindrecord.dataset as ds
from mindrecord import MindRecordWarning, MissingExtraError
from mindrecord.dataset import config
from mindrecord.dataset.transforms import Compose, RandomApply, RandomChoice
from mindrecord.dataset.vision import (
    HWC2CHW,
    Border,
    CenterCrop,
    Decode,
    Inter,
    Normalize,
    Pad,
    RandomCrop,
    RandomCropDecodeResize,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Rescale,
    Resize,
    ToTensor,
    _images,
)
from tests.dataset.operators.checks import assert_same, encode, noise

pytestmark = pytest.mark.usefixtures("seeded")

RGB = noise(37, 50, 3)
GREY = RGB[..., 0]
LINE = array([[1, 2, 3]], "u1")


def coordinates(height, width):
    """An image whose pixels hold their own row and column."""
    return np.dstack(np.indices((height, width))).astype(np.float32)


def boxes(count, size, **options):
    """What RandomResizedCrop cuts out: the top, the left, and the sides rounded down to even."""
    crop, image = RandomResizedCrop(2, interpolation=Inter.NEAREST, **options), coordinates(*size)
    crops = array([crop(image) for _ in range(count)])
    return np.hstack([crops[:, 0, 0], 2 * (crops[:, 1, 1] - crops[:, 0, 0])])


def by_pillow(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


@pytest.fixture
def without_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    _images.opencv.cache_clear()
    yield
    _images.opencv.cache_clear()


@pytest.mark.parametrize(
    ("operator", "image", "expected"),
    [
        (Rescale(0.5, 1), [[2, 5]], array([[2, 3.5]], "f4")),
        (Rescale(scale=2, shift=0), LINE, array([[2, 4, 6]], "f4")),
        (Rescale(rescale=2, shift=-1), LINE, array([[1, 3, 5]], "f4")),
        (Normalize([1], [2]), RGB, (RGB.astype("f4") - 1) / 2),
        (
            Normalize([1, 2, 3], [7, 5, 3]),
            [RGB, RGB],
            (array([RGB, RGB]) - array([1, 2, 3], "f4")) / array([7, 5, 3], "f4"),
        ),
        (Normalize([1, 2], [1, 4], False), [[[3]], [[4]]], array([[[2]], [[0.5]]], "f4")),
        (HWC2CHW(), RGB, RGB.transpose(2, 0, 1)),
        (HWC2CHW(), GREY, GREY),
        (ToTensor(), RGB, RGB.transpose(2, 0, 1) * np.float32(1 / 255)),
        (ToTensor(), [[255.0]], array([[[1]]], "f4")),
        (ToTensor(np.float16), [[255]], array([[[1]]], "f2")),
        (CenterCrop((34, 47)), RGB, RGB[1:35, 1:48]),
        (CenterCrop(2), RGB[..., :1], RGB[17:19, 24:26, :1]),
        (CenterCrop((2, 4)), LINE, array([[0, 0, 0, 0], [0, 1, 2, 3]], "u1")),
        (Pad((2, 0, 0, 0), 0, Border.EDGE), LINE, array([[1, 1, 1, 2, 3]], "u1")),
        (Pad((2, 0, 0, 0), 0, Border.REFLECT), LINE, array([[3, 2, 1, 2, 3]], "u1")),
        (Pad((2, 0, 0, 0), 0, Border.SYMMETRIC), LINE, array([[2, 1, 1, 2, 3]], "u1")),
        (Pad(1, 9), [[1]], [[9, 9, 9], [9, 1, 9], [9, 9, 9]]),
        (Pad((1, 0)), [[1]], [[0, 1, 0]]),
        (Pad((0, 0, 0, 1), (7, 8, 9)), [[[1, 2, 3]]], [[[1, 2, 3]], [[7, 8, 9]]]),
        (RandomCrop((1, 5), (1, 0), fill_value=9), LINE, array([[9, 1, 2, 3, 9]], "u1")),
        (RandomCrop((1, 5), (1, 0), padding_mode=Border.EDGE), [[1, 2, 3]], [[1, 1, 2, 3, 3]]),
        (RandomHorizontalFlip(1), RGB, RGB[:, ::-1]),
        (RandomHorizontalFlip(1), GREY, GREY[:, ::-1]),
        (RandomHorizontalFlip(1), [RGB], [RGB[:, ::-1]]),
        (RandomHorizontalFlip(0), RGB, RGB),
    ],
)
def test_examples(operator, image, expected):
    image = array(image)
    image.flags.writeable = False
    assert_same(pickle.loads(pickle.dumps(operator))(image), expected)


def test_mnist():
    digit = np.zeros((28, 28, 1), "u1")
    digit[0, 1] = 255
    result = Compose([Rescale(1 / 255, 0), Normalize((0.1307,), (0.3081,)), HWC2CHW()])(digit)
    assert (result.dtype, result.shape) == (np.float32, (1, 28, 28))
    assert result[0, 0, :2] == pytest.approx([-0.42421, 2.82149], abs=1e-5)


def test_a_grey_pil_image_becomes_a_tensor():
    pixels = noise(48, 48)
    scaled = Rescale(1 / 255, 0)(Image.fromarray(pixels))
    assert_same(scaled, (pixels / 255).astype("f4"), 1e-7)
    normal = Normalize((0.1307,), (0.3081,), is_hwc=False)(scaled)
    assert_same(HWC2CHW()(normal[..., None]), [(scaled - 0.1307) / 0.3081], 1e-6)


def test_compound_operators():
    image = noise(520, 530, 3)
    assert Compose([Decode(), RandomCrop(512)])(encode(image)).shape == (512, 512, 3)
    maybe, either = RandomApply([RandomCrop(512)]), RandomChoice([CenterCrop(50), RandomCrop(512)])
    assert {maybe(image).shape for _ in range(20)} == {(512, 512, 3), image.shape}
    assert {either(image).shape for _ in range(20)} == {(512, 512, 3), (50, 50, 3)}


@pytest.mark.parametrize(
    ("operator", "image", "error", "message"),
    [
        (Normalize([1, 2], [1, 2]), RGB, RuntimeError, "2 channels last"),
        (Normalize([1], [1]), array([b"jpeg"]), RuntimeError, "decoded"),
        (Rescale(1, 0), array([b"jpeg"]), RuntimeError, "decoded"),
        (HWC2CHW(), RGB[None], RuntimeError, "one decoded"),
        (Resize(8), RGB.ravel(), RuntimeError, "decoded"),
        (Resize(8), RGB.astype("i8"), RuntimeError, "int64"),
        (Resize(8), RGB.astype("i4"), RuntimeError, "int32"),
        (Resize(8, Inter.PILCUBIC), RGB.astype("f4"), RuntimeError, "uint8"),
        (Resize(8, Inter.ANTIALIAS), RGB, TypeError, "to_pil"),
        (Resize(8, Inter.AREA), Image.fromarray(RGB), TypeError, "arrays"),
        (Resize(8, Inter.PILCUBIC), Image.fromarray(RGB), TypeError, "arrays"),
        (Resize(256), noise(1, 9000), RuntimeError, "pixels"),
        (CenterCrop((1, 12)), LINE, RuntimeError, "fourfold"),
        (RandomCrop(40), RGB, RuntimeError, "pad_if_needed"),
        (RandomCropDecodeResize(8), RGB.astype("f4"), TypeError, "not float32"),
        (Decode(), noise(4, 4, 4), TypeError, "grey or RGB"),
        (Decode(), "photo.jpg", TypeError, "not str"),
    ],
)
def test_bad_input(operator, image, error, message):
    with pytest.raises(error, match=message):
        operator(image)


@pytest.mark.parametrize(
    ("error", "operator", "arguments"),
    [
        (RuntimeError, Rescale, [-1, 0]),
        (TypeError, Rescale, [1]),
        (ValueError, Normalize, [[256], [1]]),
        (ValueError, Normalize, [[1], [0]]),
        (ValueError, Normalize, [[1, 1], [1]]),
        (ValueError, Resize, [0]),
        (TypeError, Resize, [2.5]),
        (TypeError, Resize, [8, "linear"]),
        (ValueError, Pad, [(1, 2, 3)]),
        (ValueError, Pad, [1, 256]),
        (ValueError, RandomResizedCrop, [8, (1, 0.5)]),
        (ValueError, RandomResizedCrop, [8, (0.5, 1), (0, 1)]),
        (ValueError, RandomHorizontalFlip, [2]),
    ],
)
def test_bad_arguments(error, operator, arguments):
    with pytest.raises(error):
        operator(*arguments)


class TestDecode:
    def test_every_form_of_a_file(self):
        data = encode(RGB, "PNG") + b"\0\0"
        for form in data, np.frombuffer(data, "u1"), array([data]), array([data], object):
            assert_same(Decode()(form), RGB)
        assert Decode()(data).flags.writeable
        assert_same(np.asarray(Decode(to_pil=True)(data)), RGB)

    @pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "WEBP", "GIF"])
    def test_grey_becomes_rgb(self, format):
        assert_same(Decode()(encode(GREY, format, lossless=True)), np.dstack([GREY] * 3))

    def test_alpha_is_dropped(self):
        assert_same(Decode()(encode(np.dstack([RGB, GREY]), "PNG")), RGB)

    def test_sixteen_bits_become_eight(self):
        assert_same(Decode()(encode(GREY.astype("u2") * 256 + 99, "PNG")), np.dstack([GREY] * 3))

    def test_cmyk_becomes_rgb(self):
        red = Image.new("CMYK", (8, 8), (0, 255, 255, 0))
        assert_same(Decode()(encode(red)), np.full((8, 8, 3), [255, 0, 0], "u1"), 1)

    @pytest.mark.parametrize("to_pil", [False, True])
    def test_orientation_is_ignored(self, to_pil):
        exif = Image.Exif()
        exif[0x0112] = 6
        assert_same(np.asarray(Decode(to_pil)(encode(RGB, exif=exif))), by_pillow(encode(RGB)))

    @pytest.mark.parametrize("operator", [Decode(), Decode(True), RandomCropDecodeResize(4)])
    def test_damage_is_refused(self, operator):
        jpeg, png = encode(RGB), encode(RGB, "PNG")
        headers = [jpeg[:size] + jpeg[-2:] for size in (2, 30, 170, 400)]
        for data in b"", b"junk", jpeg[:-200], png[:-200], encode(RGB, "EPS"), *headers:
            with pytest.raises(RuntimeError, match=r"Not an image|damaged") as caught:
                operator(data)
            assert isinstance(caught.value, ValueError)

    @pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
    @pytest.mark.parametrize("operator", [Decode(), Decode(True), RandomCropDecodeResize(4)])
    @pytest.mark.parametrize("side", [12_000, 60_000])
    def test_the_pixel_limit_is_read_from_the_header(self, operator, side):
        jpeg = encode(RGB).replace(struct.pack(">HH", 37, 50), struct.pack(">HH", side, side), 1)
        png = bytearray(encode(RGB, "PNG"))
        struct.pack_into(">II", png, 16, side, side)
        struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
        for data in jpeg, png:
            with pytest.raises(RuntimeError, match="134,217,728 pixels"):
                operator(data)

    @pytest.mark.parametrize("pixels", [RGB, RGB[..., :1]], ids=["colour", "grey"])
    def test_stored_pixels_decode_as_their_file_would(self, pixels):
        file = encode(pixels.squeeze(), "PNG")
        assert_same(Decode()(pixels), Decode()(file))
        assert Decode(True)(pixels).tobytes() == Decode(True)(file).tobytes()
        crop = RandomCropDecodeResize(9, (1, 1), (1, 1))
        assert_same(crop(pixels), crop(file))

    @pytest.mark.parametrize(
        "data", [encode(RGB), encode(RGB, progressive=True), encode(RGB, "PNG")], ids=len
    )
    def test_cropping_while_decoding_changes_nothing(self, data):
        for seed in range(20):
            config.set_seed(seed)
            fused = RandomCropDecodeResize((9, 12))(data)
            config.set_seed(seed)
            assert_same(fused, RandomResizedCrop((9, 12))(by_pillow(data)))


class TestResize:
    @pytest.mark.parametrize(
        ("shape", "size", "expected"),
        [
            ((336, 500, 3), 256, (256, 380, 3)),
            ((500, 336), 256, (380, 256)),
            ((9, 9, 1), (3, 5), (3, 5, 1)),
            ((2, 9, 9, 3), (3, 5), (2, 3, 5, 3)),
        ],
    )
    def test_shapes(self, shape, size, expected):
        assert_same(Resize(size)(np.full(shape, 0.5, "f4")), np.full(expected, 0.5, "f4"), 1e-6)

    @pytest.mark.parametrize("name", ["NEAREST", "LINEAR", "CUBIC", "AREA"])
    def test_arrays_get_opencvs_pixels(self, name):
        expected = cv2.resize(RGB, (20, 11), interpolation=getattr(cv2, f"INTER_{name}"))
        assert_same(Resize((11, 20), Inter[name])(RGB), expected)

    @pytest.mark.parametrize("name", ["NEAREST", "BILINEAR", "BICUBIC", "ANTIALIAS"])
    def test_pil_images_go_to_pillow(self, name):
        image, method = Image.fromarray(RGB), name.replace("ANTIALIAS", "LANCZOS")
        assert Resize((11, 20), Inter[name])(image) == image.resize(
            (20, 11), Image.Resampling[method]
        )

    def test_pilcubic(self):
        expected = Image.fromarray(RGB).resize((20, 11), Image.Resampling.BICUBIC)
        assert_same(Resize((11, 20), Inter.PILCUBIC)(RGB), expected)


def test_only_other_resizing_than_bilinear_on_bytes_needs_opencv(without_opencv):
    assert_same(Decode()(encode(RGB)), by_pillow(encode(RGB)))
    assert_same(RandomHorizontalFlip(1)(RGB), RGB[:, ::-1])
    assert_same(Resize((8, 9))(RGB), cv2.resize(RGB, (9, 8)))
    with pytest.raises(MissingExtraError, match=r"pip install .*\[vision\]"):
        Resize(8, Inter.CUBIC)(RGB)


def test_importing_operators_loads_no_heavy_package():
    code = (
        "import sys; from mindrecord.dataset import text, transforms, vision;"
        "print({'PIL', 'cv2', 'sentencepiece'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "CMYK", "F"])
@pytest.mark.parametrize(
    "operator",
    [
        Pad((1, 2, 3, 4), padding_mode=Border.REFLECT),
        Pad(2),
        CenterCrop((11, 20)),
        RandomCrop((40, 30), pad_if_needed=True),
        RandomHorizontalFlip(1),
    ],
)
def test_pil_images_stay_pil_images(operator, mode):
    image = Image.fromarray(RGB).convert(mode)
    config.set_seed(1)
    result = operator(image)
    config.set_seed(1)
    assert_same(np.asarray(result), operator(np.asarray(image)))
    assert (result.mode, result.getpalette()) == (mode, image.getpalette())


def test_a_pil_crop_rounds_half_to_even():
    assert_same(np.asarray(CenterCrop((34, 49))(Image.fromarray(RGB))), RGB[2:36, :49])


class TestRandom:
    def test_flips_are_as_likely_as_asked(self):
        flip = RandomHorizontalFlip(0.3)
        assert sum(flip(LINE)[0, 0] == 3 for _ in range(2000)) == pytest.approx(600, abs=65)

    def test_crops_are_uniform(self):
        image, crop = coordinates(4, 6), RandomCrop((3, 4))
        counts = Counter(tuple(crop(image)[0, 0]) for _ in range(1800))
        assert counts == pytest.approx(dict.fromkeys(np.ndindex(2, 3), 300), abs=55)

    def test_the_shortfall_goes_on_both_sides(self):
        crop = RandomCrop((1, 4), pad_if_needed=True, fill_value=9)
        assert {tuple(crop(LINE)[0]) for _ in range(30)} == {(9, 1, 2, 3), (1, 2, 3, 9)}

    @pytest.mark.parametrize(
        "operator", [RandomCrop(9), RandomHorizontalFlip(), RandomResizedCrop(9)]
    )
    def test_columns_share_one_draw(self, operator):
        for _ in range(10):
            image, mask = operator(RGB, GREY)
            assert_same(mask, image[..., 0])

    def test_columns_must_have_one_size(self):
        with pytest.raises(RuntimeError, match="one size"):
            RandomCrop(2)(RGB, GREY[1:])

    def test_boxes_have_the_asked_distribution(self):
        top, left, height, width = boxes(3000, (900, 1000), scale=(0.1, 0.3), ratio=(0.5, 2)).T
        quartiles = np.linspace(0, 1, 5)
        for uniform in (
            (height * width / 900_000 - 0.1) / 0.2,
            (np.log2(width / height) + 1) / 2,
            top / (900 - height),
            left / (1000 - width),
        ):
            assert np.quantile(uniform, quartiles) == pytest.approx(quartiles, abs=0.03)

    def test_more_attempts_find_more_boxes(self):
        def misses(attempts):
            found = boxes(1000, (750, 1000), scale=(0.5, 1), ratio=(1, 1), max_attempts=attempts)
            return (found == (0, 125, 750, 750)).all(axis=1).sum()

        assert [misses(1), misses(2)] == pytest.approx([500, 250], abs=50)

    def test_the_last_resort_is_the_largest_centred_box(self):
        wide = coordinates(6, 41)
        assert_same(RandomResizedCrop((6, 8), (0.9, 1))(wide), wide[:, 17:25])
        tall = coordinates(41, 6)
        assert_same(RandomResizedCrop((8, 6), (0.9, 1))(tall), tall[17:25])
        assert_same(RandomResizedCrop((6, 41), (2, 3), (0.1, 10))(wide), wide)

    def test_the_interpolation_is_used(self):
        crop = RandomResizedCrop(64, interpolation=Inter.NEAREST)(coordinates(20, 20))
        assert_same(crop, crop.round())


@pytest.mark.parametrize("each_kernel", ["compiled"], indirect=True)
def test_a_jpeg_with_a_hole_gets_a_warning_that_names_its_row(each_kernel):
    whole = encode(noise(64, 64, 3))
    holed = whole[: len(whole) // 2] + b"\xff\xd9"
    data = ds.GeneratorDataset([whole, holed], ["image"], shuffle=False).map(Decode())
    with pytest.warns(MindRecordWarning, match="Row 1: the data of a JPEG file is damaged"):
        (first,), (second,) = data
    assert_same(second[:8], first[:8])
    with pytest.warns(MindRecordWarning, match="JPEG file is damaged"):
        Decode()(holed)
