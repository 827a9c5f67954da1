"""Colour, geometry and mixing operators. tests/reference sets them beside MindSpore's."""

import pickle

import numpy as np
import pytest
from PIL import Image

import mindrecord.dataset as ds
from mindrecord import DataError
from mindrecord.dataset import text, transforms, vision
from tests.dataset.operators.checks import assert_same, noise

NAMES = vars(vision) | {"RandomOrder": transforms.RandomOrder}
IMAGE = noise(6, 8, 3) // 2 + 20
GREY = np.rint(IMAGE @ [0.299, 0.587, 0.114]).astype(np.uint8)
RAMP = np.array([[10, 20], [30, 60]], np.uint8)


@pytest.mark.parametrize(
    ("operator", "given", "expected"),
    [
        ("Invert()", IMAGE, 255 - IMAGE),
        ("AutoContrast()", RAMP, np.uint8([[0, 51], [102, 255]])),
        ("AutoContrast(ignore=60)", RAMP, np.uint8([[0, 127], [255, 255]])),
        ("AutoContrast(25)", RAMP, np.uint8([[0, 0], [255, 255]])),
        ("Equalize()", RAMP, np.uint8([[0, 85], [170, 255]])),
        ("RandomPosterize(4)", IMAGE, IMAGE // 16 * 16),
        ("RandomSolarize((30, 30))", RAMP, np.uint8([[10, 20], [225, 195]])),
        ("RandomColorAdjust(brightness=(0.5, 0.5))", IMAGE, IMAGE // 2),
        ("RandomColorAdjust(contrast=(0, 0))", IMAGE, np.full_like(IMAGE, round(GREY.mean()))),
        ("RandomColorAdjust(saturation=(0, 0))", IMAGE, np.dstack([GREY] * 3)),
        ("RandomColorAdjust(hue=(1 / 3, 1 / 3))", np.uint8([[[9, 0, 0]]]), np.uint8([[[0, 9, 0]]])),
        ("RandomColor((0, 0))", IMAGE, np.dstack([GREY] * 3)),
        ("RandomSharpness((0, 0))", np.pad(np.uint8([[130]]), 1), np.pad(np.uint8([[50]]), 1)),
        ("GaussianBlur((3, 1), 1e3)", np.uint8([[0, 0, 90, 0, 0]]), np.uint8([[0, 30, 30, 30, 0]])),
        ("ConvertColor(ConvertMode.COLOR_RGB2BGR)", IMAGE, IMAGE[..., ::-1]),
        ("Grayscale(3)", Image.fromarray(IMAGE), np.dstack([GREY] * 3)),
        ("RandomGrayscale(0)", Image.fromarray(IMAGE), IMAGE),
        ("Crop((1, 2), (3, 4))", IMAGE, IMAGE[1:4, 2:6]),
        ("HorizontalFlip()", IMAGE, IMAGE[:, ::-1]),
        ("VerticalFlip()", IMAGE, IMAGE[::-1]),
        ("RandomVerticalFlip(1)", Image.fromarray(IMAGE), IMAGE[::-1]),
        ("Rotate(90, expand=True)", IMAGE, np.rot90(IMAGE)),
        ("RandomRotation((180, 180))", Image.fromarray(IMAGE), np.rot90(IMAGE, 2)),
        ("RandomAffine((90, 90))", IMAGE[:, :6], np.rot90(IMAGE[:, :6], -1)),
        ("RandomAffine(0, (0.5, 0.5), fill_value=7)", RAMP, np.uint8([[7, 10], [7, 30]])),
        ("NormalizePad([10], [10], 'float16')", RAMP[:1], np.float16([[[0, 0], [1, 0]]])),
        ("RandAugment(0)", IMAGE, IMAGE),
        ("RandomSelectSubpolicy([[(Invert(), 1), (VerticalFlip(), 0)]])", IMAGE, 255 - IMAGE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pixels(operator, given, expected):
    made = pickle.loads(pickle.dumps(eval(operator, NAMES)))(given)
    assert_same(np.asarray(made), expected, within=1)


def test_a_pil_image_is_filled_as_asked():
    made = vision.RandomAffine((45, 45), fill_value=(1, 2, 3))(Image.fromarray(IMAGE))
    assert made.getpixel((0, 0)) == (1, 2, 3)


@pytest.mark.parametrize(
    "operator",
    [
        "RandomColorAdjust(0.4, 0.4, 0.4, 0.1)",
        "RandomRotation(90)",
        "RandomAffine(9, (0, 0.5))",
        "RandomResize((9, 5))",
        "CutOut(3)",
        "AutoAugment(AutoAugmentPolicy.SVHN)",
        "RandAugment()",
        "RandomOrder([Invert(), RandomPosterize(3), RandomSolarize((99, 99))])",
    ],
)
def test_each_row_draws_and_workers_change_nothing(operator):
    ds.config.set_seed(2)

    def run(workers):
        data = ds.NumpySlicesDataset([IMAGE] * 30).map(eval(operator, NAMES), None, None, workers)
        return [image.tobytes() for (image,) in data]

    assert run(1) == run(3)
    assert len(set(run(1))) >= 3


def test_fused_crops_and_flips_equal_the_calls():
    steps = [vision.HorizontalFlip(), vision.Crop((1, 2), (4, 5)), vision.HorizontalFlip()]
    ((found,),) = ds.NumpySlicesDataset([IMAGE]).map(steps)
    assert_same(found, IMAGE[1:5, 1:6])


@pytest.mark.parametrize("value", [0, (1, 2, 3)])
def test_erasing_fills_one_box_of_that_area(value):
    planes = np.full((3, 20, 30), 9.0)
    made = vision.RandomErasing(1, (0.1, 0.1), (15, 15), value, max_attempts=3)(planes)
    assert_same(made, planes)  # No such box fits.
    made = vision.RandomErasing(1, (0.12, 0.12), (2, 2), value)(planes)
    rows, columns = np.nonzero(made[0] != 9)
    assert (len(rows), np.ptp(rows) + 1, np.ptp(columns) + 1) == (72, 6, 12)
    assert (made[:, rows[0], columns[0]] == value).all()
    assert (planes == 9).all()


@pytest.mark.parametrize(
    "operator", [vision.MixUpBatch(2), vision.CutMixBatch(vision.ImageBatchFormat.NCHW, 2)]
)
def test_labels_mix_as_the_images_do(operator):
    ds.config.set_seed(0)
    images = np.eye(3, dtype=np.float32)[..., None, None] * np.ones((9, 11), np.float32)
    data = ds.NumpySlicesDataset((images, np.eye(3, dtype=np.int32))).batch(3).map(operator)
    batches = list(data.repeat(8))
    for mixed, labels in batches:
        assert_same(mixed.mean((2, 3)), labels, 1e-5)
    assert any(((labels > 0.1) & (labels < 0.9)).any() for _, labels in batches)
    with pytest.raises(DataError, match="through OneHot"):
        operator(images, np.arange(3))


@pytest.mark.parametrize(
    ("operator", "given", "error", "words"),
    [
        ("Crop((5, 0), 2)", IMAGE, DataError, r"cannot cut \(2, 2\) at \(5, 0\) from \(6, 8\)"),
        ("Equalize()", IMAGE / 2, DataError, "Equalize takes a uint8 image"),
        ("RandomColor()", GREY, DataError, "an RGB image"),
        ("Rotate(9)", IMAGE.astype(np.int64), DataError, "uint8 or float32"),
        ("CutOut(7)", IMAGE, DataError, "sides of 7 or more"),
        ("Grayscale()", IMAGE, TypeError, "put ToPIL"),
        ("GaussianBlur(4)", IMAGE, ValueError, "must be odd"),
        ("RandomAffine((9, 1))", IMAGE, ValueError, "least, most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(operator, given, error, words):
    with pytest.raises(error, match=words):
        eval(operator, NAMES)(given)


def test_bert_tokenizer():
    vocab = text.Vocab.from_list(["[CLS]", "[SEP]", "un", "##able", "ecole", "!", "你"])
    found = text.BertTokenizer(vocab, lower_case=True)("[CLS] UNable\tÉcole!你好[SEP]")
    assert found.tolist() == ["[CLS]", "un", "##able", "ecole", "!", "你", "[UNK]", "[SEP]"]
