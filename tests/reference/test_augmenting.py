"""Colour, geometry and mixing operators give MindSpore's pixels, or draw as it does."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.dataset.operators.checks import assert_agree, assert_same, evaluate, noise

pytestmark = pytest.mark.compat


def photo(height, width, seed=0):
    """Smooth, and short of the full range."""
    small = Image.fromarray(noise(4, 5, 3, seed=seed) // 2 + 40)
    return np.array(small.resize((width, height), Image.Resampling.BICUBIC))


PHOTOS = [photo(37, 52), photo(48, 48, 1), photo(64, 33, 2)]
GREYS = [PHOTOS[0][..., 0].copy(), PHOTOS[1][..., :1].copy()]

#: Random ones have ranges of no width here.
EITHER = [
    "Invert()",
    "AutoContrast()",
    "AutoContrast(7.5, [60, 61])",
    "Equalize()",
    "RandomColor((0.3, 0.3))",
    "RandomColor((1.7, 1.7))",
    "RandomSharpness((0.2, 0.2))",
    "RandomSharpness((3.5, 3.5))",
    "RandomColorAdjust(hue=(0.2, 0.2))",
    "RandomColorAdjust(hue=(-0.3, -0.3))",
    "RandomPosterize(3)",
    "RandomSolarize((100, 100))",
    "GaussianBlur(5)",
    "GaussianBlur((3, 7), (0.6, 2))",
    "ConvertColor(ConvertMode.COLOR_RGB2GRAY)",
    "ConvertColor(ConvertMode.COLOR_RGB2BGRA)",
    "Crop((3, 5), (20, 11))",
    "HorizontalFlip()",
    "VerticalFlip()",
    "RandomVerticalFlip(1)",
    "ToNumpy()",
]
WARPS = [
    "Rotate(90)",
    "Rotate(-90, expand=True)",
    "Rotate(25, Inter.{}, fill_value=(10, 20, 30))",
    "Rotate(200.5, Inter.{}, True)",
    "Rotate(33, Inter.{}, True, (5, 9))",
    "RandomRotation((25, 25), Inter.{}, fill_value=(10, 20, 30))",
    "RandomRotation((-70, -70), Inter.{}, True, (5, 9), 7)",
    "RandomAffine((17, 17), resample=Inter.{})",
    "RandomAffine((-40, -40), None, (1.3, 1.3), (9, 9, -21, -21), Inter.{})",
    "RandomAffine(0, shear=(13, 13), resample=Inter.{})",
]


def on_pil(package, expression, inputs):
    from importlib import import_module

    from PIL import Image

    operator = eval(expression, vars(import_module(f"{package}.dataset.vision")))
    made = [operator(Image.fromarray(each)) for each in inputs]
    return [(isinstance(each, Image.Image), np.asarray(each)) for each in made]


def assert_agree_on_pil(mindspore, expression, within):
    theirs = mindspore(on_pil, "mindspore", expression, PHOTOS)
    for found, expected in zip(on_pil("mindrecord", expression, PHOTOS), theirs, strict=True):
        assert found[0] == expected[0]
        assert_same(found[1], expected[1], within)


@pytest.mark.parametrize("operator", EITHER)
def test_pixels(mindspore, operator):
    assert_agree(mindspore, operator, PHOTOS, within=1)
    assert_agree_on_pil(mindspore, operator, within=1)


@pytest.mark.parametrize(
    "operator", ["Grayscale()", "Grayscale(3)", "RandomGrayscale(1)", "ToPIL()"]
)
def test_pixels_of_pil_images(mindspore, operator):
    assert_agree_on_pil(mindspore, operator, within=0)


@pytest.mark.parametrize(
    "operator",
    [
        "AutoContrast()",
        "Equalize()",
        "RandomPosterize(2)",
        "RandomSolarize((90, 90))",
        "RandomSharpness((2, 2))",
        "GaussianBlur(3)",
        "Rotate(90)",
        "VerticalFlip()",
        "ConvertColor(ConvertMode.COLOR_GRAY2RGB)",
    ],
)
def test_grey_pixels(mindspore, operator):
    assert_agree(mindspore, operator, GREYS, within=1)


@pytest.mark.parametrize("method", ["NEAREST", "BILINEAR", "BICUBIC"])
@pytest.mark.parametrize("operator", WARPS)
def test_warped_pixels(mindspore, operator, method):
    assert_agree(mindspore, operator.format(method), PHOTOS, within=1)
    assert_agree_on_pil(mindspore, operator.format(method), within=1)


@pytest.mark.parametrize("change", ["brightness", "contrast", "saturation"])
@pytest.mark.parametrize("factor", [0.4, 1.8])
def test_adjusted_pixels(mindspore, change, factor):
    """A PIL image is also rounded for its hue, before or after, so there are two results."""
    operator = f"RandomColorAdjust({change}={factor, factor})"
    assert_agree(mindspore, operator, PHOTOS, within=1)
    assert_agree(mindspore, operator, [np.float32(image / 255) for image in PHOTOS], within=1e-4)
    arguments = operator, PHOTOS[:1], 40, True
    theirs, ours = mindspore(many, "mindspore", *arguments), many("mindrecord", *arguments)
    assert_same(np.unique(ours, axis=0), np.unique(theirs, axis=0))


@pytest.mark.parametrize(
    "operator",
    [
        "RandomColor((0.3, 0.3))",
        "RandomSharpness((3, 3))",
        "GaussianBlur(5)",
        "Rotate(9, Inter.LINEAR)",
    ],
)
def test_float_pixels(mindspore, operator):
    assert_agree(mindspore, operator, [np.float32(image / 255) for image in PHOTOS], within=1e-4)


def test_normalize_pad(mindspore):
    """With the channels last, MindSpore's result is scrambled."""
    planes = [image.transpose(2, 0, 1).copy() for image in PHOTOS]
    assert_agree(mindspore, "NormalizePad([1, 2, 3], [4, 5, 6], is_hwc=False)", planes)
    assert_agree(mindspore, "NormalizePad([1], [4], 'float16', False)", planes)


def test_shifts(mindspore):
    assert_agree(mindspore, "RandomAffine((9, 9), fill_value=(10, 20, 30))", PHOTOS)
    assert_agree(mindspore, "RandomAffine(0, (0.2, 0.2, -0.1, -0.1))", PHOTOS)
    assert_agree(mindspore, "RandomAffine(0, (0.2, 0.2))", PHOTOS)


def many(package, expression, values, count, as_pil=False):
    from importlib import import_module

    from PIL import Image

    operator = eval(expression, vars(import_module(f"{package}.dataset.vision")))
    import_module(f"{package}.dataset").config.set_seed(5489)  # MindSpore's "no seed"
    values = [Image.fromarray(each) if as_pil else each for each in values]
    made = [operator(*values) for _ in range(count)]
    return [[np.asarray(a) for a in each] if len(values) > 1 else np.asarray(each) for each in made]


def gap(one, other):
    """The largest between two samples' distribution functions."""
    ends = np.concatenate([one, other])
    shares = (np.searchsorted(np.sort(each), ends, "right") / len(each) for each in (one, other))
    return np.abs(np.subtract(*shares)).max()


def measures(image):
    """Its mean, its spread, and where its weight lies."""
    image = image.astype(float).reshape(*image.shape[:2], -1)
    rows, columns = (image.sum((2, 1 - axis)) for axis in (0, 1))
    middles = [line @ np.arange(len(line)) / max(line.sum(), 1) for line in (rows, columns)]
    return np.round([image.mean(), image.std(), image[..., 0].mean(), *middles], 1)


#: MindSpore draws by chance here. Like samples of 3,000 are this far apart once in 10 ** 9 runs.
COUNT, MOST_GAP = 3000, 0.085


@pytest.mark.parametrize(
    ("operator", "as_pil"),
    [
        *(
            (operator, as_pil)
            for operator in [
                "RandomColorAdjust(0.4, 0.6, 0.9, 0.2)",
                "RandomColor()",
                "RandomSharpness((0, 9))",
                "RandomVerticalFlip(0.3)",
                "RandomRotation(50)",
                "RandomRotation((-20, 100), expand=True)",
                "RandomAffine(10, (0.1, 0.3), (0.5, 1), 20)",
            ]
            for as_pil in (False, True)
        ),
        ("RandomGrayscale(0.3)", True),
        ("RandomAffine(0, (-0.1, 0.3, 0, 0.4))", False),
        ("RandomPosterize((2, 6))", False),
        ("RandomSolarize()", False),
        ("RandomSolarize((100, 102))", False),
        ("CutOut(9, 2)", False),
        ("RandomSelectSubpolicy([[(Invert(), 0.3), (CutOut(9), 1)], [(Rotate(9), 0.5)]])", False),
    ],
)
def test_distributions(mindspore, operator, as_pil):
    arguments = operator, [photo(20, 28)], COUNT, as_pil
    theirs, ours = mindspore(many, "mindspore", *arguments), many("mindrecord", *arguments)
    columns = (np.transpose(list(map(measures, each))) for each in (theirs, ours))
    assert max(map(gap, *columns)) < MOST_GAP


@pytest.mark.parametrize("value", ["0", "(9, 0, 200)", "'random'"])
def test_erasing(mindspore, value):
    planes = np.full((3, 20, 28), 99, np.float32)
    arguments = f"RandomErasing(0.8, value={value})", [planes], COUNT
    theirs, ours = mindspore(many, "mindspore", *arguments), many("mindrecord", *arguments)
    columns = (np.transpose([measures(i.transpose(1, 2, 0)) for i in s]) for s in (theirs, ours))
    assert max(map(gap, *columns)) < MOST_GAP


@pytest.mark.parametrize(
    "operator",
    [
        "RandomResize((9, 40))",
        "RandAugment(1)",
        "RandAugment(1, 7, 10, Inter.BILINEAR, 30)",
        *(f"AutoAugment(AutoAugmentPolicy.{name})" for name in ("IMAGENET", "CIFAR10", "SVHN")),
    ],
)
def test_choices(mindspore, operator, monkeypatch):
    """These can make only so many images: the same ones here, and as often."""
    # MindSpore's shifts are so long that they leave only the fill.
    monkeypatch.setattr("mindrecord.dataset.vision._augmenting._SHIFT", 20)
    arguments = operator, [photo(20, 28)], 3 * COUNT
    theirs, ours = mindspore(many, "mindspore", *arguments), many("mindrecord", *arguments)
    kinds = np.array(list({image.tobytes(): image for image in ours + theirs}.values()), int)
    names = [np.abs(kinds - kind).mean((1, 2, 3)).round().argmin() for kind in kinds]
    name_of = {
        kind.astype(np.uint8).tobytes(): name for kind, name in zip(kinds, names, strict=True)
    }
    counts = [Counter(name_of[image.tobytes()] for image in each) for each in (theirs, ours)]
    for name in set(names):
        one, other = (count[name] for count in counts)
        assert abs(one - other) < 6.5 * (one + other) ** 0.5, (one, other)


@pytest.mark.parametrize(
    "operator",
    [
        "MixUpBatch(0.4)",
        "CutMixBatch(ImageBatchFormat.NHWC)",
        "CutMixBatch(ImageBatchFormat.NHWC, 2.0, 0.6)",
    ],
)
def test_mixing(mindspore, operator):
    images = np.arange(0, 200, 50, dtype=np.uint8).repeat(20 * 28 * 3).reshape(4, 20, 28, 3)
    arguments = operator, [images, np.eye(4, dtype=np.int32)], COUNT
    theirs, ours = mindspore(many, "mindspore", *arguments), many("mindrecord", *arguments)
    assert [(a.dtype, a.shape) for a in ours[0]] == [(a.dtype, a.shape) for a in theirs[0]]
    columns = (
        np.transpose([[*measures(mixed[0]), *labels[0].round(2)] for mixed, labels in each])
        for each in (theirs, ours)
    )
    assert max(map(gap, *columns)) < MOST_GAP


TEXTS = [
    "Hello, unaffable World! 你好吗。It's 3.5 — naïve ÉCOLE",
    "[CLS] a[SEP]b [unused12] [cls] [MASK]x",
    "  tabs\tand\nlines\x07 soft\u00adhyphen zero\u200bwidth\u3000wide ",
    "ＦＵＬＬ ﬁne Straße ①",
    "",
    " ",
]
WORDS = "[UNK] [CLS] [SEP] [MASK] [unused12] hello Hello world un ##aff ##able , ! 你 好 。 it ' s"
WORDS += " 3 . 5 — naive naïve ecole a b x [ ] cls tabs and lines soft ##hyphen full fine strasse 1"


@pytest.mark.parametrize(
    "options",
    [
        "",
        "lower_case=True",
        "lower_case=True, preserve_unused_token=False, unknown_token=''",
        "keep_whitespace=True, unknown_token=''",
        *(f"normalization_form=NormalizeForm({n}), unknown_token=''" for n in range(1, 5)),
    ],
)
def test_bert_tokenizer(mindspore, options):
    # It repeats the text before a marker, when it lowers that.
    texts = [text for text in TEXTS if "[CLS]" not in text]
    operator = f"BertTokenizer(Vocab.from_list({WORDS.split()}), {options})"
    assert_agree(mindspore, operator, texts if options == "lower_case=True" else TEXTS)


def test_bert_tokenizers_offsets(mindspore):
    operator = (
        f"BertTokenizer(Vocab.from_list({WORDS.split()}), lower_case=True, with_offsets=True)"
    )
    assert_agree(mindspore, operator, TEXTS[:1])
    assert evaluate("mindrecord", operator, ["你 unaffable"])[0][1].tolist() == [0, 4, 6, 9]
