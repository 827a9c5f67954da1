"""Masks and boxes follow their image."""

import numpy as np
import pytest
from PIL import Image

import mindrecord.dataset as ds
from mindrecord import DataError, UsageError
from mindrecord.dataset import transforms, vision
from mindrecord.dataset.vision import Border, Inter
from tests.dataset.operators.checks import assert_same, encode, noise

KINDS = ["image", "mask", "boxes"]
BOX = [22, 12, 46, 30]


def scene():
    """A white box of class 3 on grey ground of class 1."""
    image, mask = np.full((48, 64, 3), 90, np.uint8), np.ones((48, 64), np.uint8)
    image[12:30, 22:46], mask[12:30, 22:46] = 255, 3
    return image, mask, np.array([BOX], np.float32)


MOVERS = {
    "Resize": vision.Resize(70),
    "RandomResize": vision.RandomResize((60, 50)),
    "CenterCrop": vision.CenterCrop((21, 71)),
    "Crop": vision.Crop((15, 9), (30, 31)),
    "RandomCrop": vision.RandomCrop((60, 40), (1, 2, 3, 4), pad_if_needed=True),
    "RandomResizedCrop": vision.RandomResizedCrop(56, (0.5, 1)),
    "Pad": vision.Pad((1, 2, 3, 4)),
    "HorizontalFlip": vision.HorizontalFlip(),
    "VerticalFlip": vision.VerticalFlip(),
    "RandomHorizontalFlip": vision.RandomHorizontalFlip(),
    "RandomVerticalFlip": vision.RandomVerticalFlip(),
    "Rotate": vision.Rotate(90, expand=True),
    "RandomRotation": vision.RandomRotation(40, center=(30, 20)),
    "RandomRotation, larger": vision.RandomRotation(170, expand=True),
    "RandomAffine": vision.RandomAffine(20, (0.05, 0.1), (0.8, 1.1), (-9, 9, -5, 5)),
    "groups": transforms.RandomOrder(
        [
            transforms.RandomApply([vision.Pad(5), vision.RandomCrop(44)]),
            transforms.RandomChoice([vision.Resize(60), vision.RandomVerticalFlip()]),
        ]
    ),
}


@pytest.mark.parametrize("form", [np.asarray, Image.fromarray])
@pytest.mark.parametrize("name", MOVERS)
def test_the_mask_and_the_box_stay_on_the_object(name, form):
    ds.config.set_seed(0)
    image, mask, boxes = scene()
    for _ in range(12):
        made, moved, ((left, top, right, bottom),) = vision.Joint([MOVERS[name]], KINDS)(
            form(image), mask, boxes
        )
        grey = np.asarray(made)[..., 0]
        assert (moved.dtype, moved.shape) == (np.uint8, grey.shape)
        assert set(np.unique(moved)) <= {1, 3, 255}
        assert ((grey > 170) != (moved == 3)).mean() < 0.04
        assert ((grey < 45) != (moved == 255)).mean() < 0.025
        rows, columns = np.nonzero(grey > 170)
        seen = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose((left, top, right, bottom), seen, atol=1.6)


@pytest.mark.parametrize("name", MOVERS)
def test_the_image_is_what_the_operator_alone_makes(name):
    image, mask, boxes = scene()
    ds.config.set_seed(4)
    expected = MOVERS[name](image)
    ds.config.set_seed(4)
    assert_same(vision.Joint([MOVERS[name]], KINDS)(image, mask, boxes)[0], expected)


def test_exact_values():
    image, mask = noise(2, 3, 3), np.array([[1, 2, 3], [4, 5, 2**40]])
    boxes = np.array([[0, 0, 1, 2], [2, 1, 3, 2]], np.int32)
    steps = [vision.HorizontalFlip(), vision.Crop((0, 1), 2), vision.Pad((1, 0, 0, 0))]
    _, moved, moved_boxes = vision.Joint(steps, KINDS, mask_fill=-1)(image, mask, boxes)
    assert_same(moved, np.array([[-1, 2, 1], [-1, 5, 4]]))
    # The second is cut away, and stays as a box of no width.
    assert_same(moved_boxes, np.array([[2, 0, 3, 2], [1, 1, 1, 2]], np.float32))


@pytest.mark.parametrize("form", [np.asarray, Image.fromarray])
@pytest.mark.parametrize("size", [(7, 9), (31, 50), (100, 77)])
def test_a_mask_is_resized_as_the_nearest_neighbour_is(size, form):
    mask, resize = noise(23, 29), vision.Resize(size, Inter.NEAREST)
    _, moved = vision.Joint([resize], ["image", "mask"])(form(noise(23, 29, 3)), mask)
    assert_same(moved, np.asarray(resize(form(mask))))


def test_colours_and_values_touch_only_the_images():
    image, mask, boxes = scene()
    steps = [vision.Invert(), vision.Pad(1, 0, Border.EDGE), vision.Rescale(2, 0), vision.HWC2CHW()]
    joint = vision.Joint(steps, ["boxes", "image", "mask", "image"])
    moved_boxes, one, moved, two = joint(boxes, image, mask, image)
    assert_same((one, two), (transforms.Compose(steps)(image),) * 2)
    assert_same(moved, np.pad(mask, 1, constant_values=255))
    assert_same(moved_boxes, boxes + 1)


def test_no_boxes_stay_no_boxes():
    for none in np.zeros((0, 4), np.float32), np.zeros(0, np.float32):
        joint = vision.Joint([vision.RandomResizedCrop(8)], ["image", "boxes"])
        assert_same(joint(noise(9, 9, 3), none)[1], none)


def test_a_pipeline_draws_for_each_row_and_alike_on_any_workers():
    image, mask, boxes = scene()
    rows = [(np.frombuffer(encode(image, "PNG"), np.uint8), encode(mask, "PNG"), boxes)] * 6
    ds.config.set_seed(1)

    def run(workers):
        data = ds.GeneratorDataset(rows, KINDS).map(vision.DecodeMask(), "mask")
        joint = vision.Joint([vision.RandomCropDecodeResize(32)], KINDS)
        return tuple(next(iter(data.map(joint, KINDS, None, workers).batch(6))))

    assert_same(run(1), run(3))
    assert len({box.tobytes() for box in run(1)[2]}) > 3


@pytest.mark.parametrize(
    ("steps", "kinds", "words"),
    [
        ([vision.AutoAugment()], KINDS, "along with AutoAugment"),
        ([transforms.RandomApply([np.rot90])], KINDS, "along with rot90"),
        ([vision.ToTensor(), vision.Resize(4)], KINDS, "Resize must come before ToTensor"),
        ([vision.Resize(4)], ["image", "keypoints"], "not 'keypoints'"),
        ([vision.Resize(4)], ["mask"], "must have an image"),
    ],
)
def test_what_cannot_be_moved_is_refused_by_name(steps, kinds, words):
    with pytest.raises(UsageError, match=words):
        vision.Joint(steps, kinds)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({1: np.ones((4, 4))}, r"\(48, 64\), but has the shape \(4, 4\)"),
        ({1: np.ones((48, 64), bool)}, "bool cannot hold mask_fill=255"),
        ({2: np.ones((2, 5))}, r"not float64 of shape \(2, 5\)"),
        ({2: np.array([[30, 9, 4, 4]])}, r"\[30, 9, 4, 4\] is not \(xmin"),
        ({3: 0}, "got 4 columns"),
    ],
)
def test_columns_that_do_not_fit_are_refused(change, words):
    with pytest.raises(DataError, match=words):
        vision.Joint([vision.Pad(1)], KINDS)(*(dict(enumerate(scene())) | change).values())


def test_a_mask_decodes_to_its_class_numbers():
    numbers = noise(5, 6) % 4
    paletted = Image.fromarray(numbers)
    paletted.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 224, 224, 192])
    for image in paletted, numbers, np.dstack([numbers] * 3), np.dstack([numbers, ~numbers]):
        assert_same(vision.DecodeMask()(encode(image, "PNG")), numbers)
    assert_same(vision.DecodeMask()(np.dstack([numbers] * 3)), numbers)
    assert_same(vision.DecodeMask()(encode(numbers > 1, "PNG")), np.uint8(numbers > 1))
    wide = numbers.astype(np.uint16) * 1000
    assert_same(vision.DecodeMask()(encode(wide, "PNG")), wide)
    with pytest.raises(DataError, match="colours but no palette"):
        vision.DecodeMask()(encode(paletted.convert("RGB"), "PNG"))
