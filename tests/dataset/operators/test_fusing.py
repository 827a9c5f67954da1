"""Operators give the same results fused, a chunk at a time, and row by row."""

import random
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import mindrecord.dataset as ds
from mindrecord import DataError, kernel
from mindrecord.dataset import transforms, vision
from mindrecord.dataset.vision import Border, Inter
from mindrecord.pipeline import chunks
from mindrecord.pipeline.executor.sizing import ChunkSizer
from mindrecord.pipeline.stages import mapping
from tests.dataset.operators.checks import assert_same, encode, noise
from tests.helpers import write

pytestmark = pytest.mark.usefixtures("seeded")

FINISH = [vision.RandomHorizontalFlip(), vision.Normalize([9, 8, 7], [3, 2, 1]), vision.HWC2CHW()]


def as_file(data):
    return np.frombuffer(data, np.uint8)


def any_images(draw):
    """Rows, and the operators that must come first."""
    kind = draw.choice(["jpeg", "jpeg", "files", "raw", "u1", "u1", "u1", "f4", "i2"])
    one_size = (draw.randint(6, 30), draw.randint(6, 30)) if draw.random() < 0.5 else None
    pixel = draw.choice([(3,), (3,), (3,), (1,), (), (4,), (2,)]) if len(kind) == 2 else (3,)
    sizes = [one_size or (draw.randint(6, 30), draw.randint(6, 30)) for _ in range(13)]
    images = [noise(*size, *pixel, seed=n) for n, size in enumerate(sizes)]
    if len(kind) == 2:
        return [image.astype(kind) for image in images], []
    if kind != "raw":
        formats = ["JPEG"] * 4 + ["PNG"] * (kind == "files")
        images = [as_file(encode(image, draw.choice(formats))) for image in images]
    crop = vision.RandomCropDecodeResize(any_size(draw), interpolation=any_inter(draw))
    return images, [draw.choice([vision.Decode(), crop])]


def any_size(draw):
    return draw.choice([draw.randint(4, 16), (draw.randint(4, 16), draw.randint(4, 24))])


def any_inter(draw):
    return draw.choice([Inter.BILINEAR] * 5 + [Inter.NEAREST, Inter.BICUBIC, Inter.PILCUBIC])


def any_move(draw):
    sides, fill = draw.choices(range(8), k=4), draw.choice([0, 7, (1, 2, 3)])
    border = fill, draw.choice(list(Border))
    return draw.choice(
        [
            vision.Resize(any_size(draw), any_inter(draw)),
            vision.RandomResizedCrop(any_size(draw), interpolation=any_inter(draw)),
            vision.CenterCrop(any_size(draw)),
            vision.RandomCrop(any_size(draw), draw.choice([None, sides]), True, *border),
            vision.RandomCrop(6, sides, False, *border),
            vision.Pad(sides, *border),
            vision.RandomHorizontalFlip(),
            vision.RandomHorizontalFlip(),
        ]
    )


def any_change(draw):
    return draw.choice(
        [
            vision.Rescale(1 / 255, -0.3),
            vision.Normalize([0.4], [0.3]),
            vision.Normalize([1, 2, 3], [7, 5, 3], is_hwc=draw.random() < 0.7),
            vision.HWC2CHW(),
            vision.HWC2CHW(),
            vision.ToTensor(),
            transforms.TypeCast(draw.choice(["float16", "float64", "int8", "bool"])),
            transforms.Mask(transforms.Relational.GT, 100, "int32"),
            any_move(draw),
        ]
    )


def outcome(data):
    """The rows, and then the error if there is one."""
    rows = []
    try:
        rows.extend(tuple(row) for row in data.create_tuple_iterator(num_epochs=1))
    except DataError as error:
        return tuple(rows), str(error)
    return tuple(rows), None


def fix_chunks(monkeypatch, rows):
    monkeypatch.setattr(ChunkSizer, "__init__", lambda self: setattr(self, "rows", rows))
    monkeypatch.setattr(ChunkSizer, "record", lambda *_: None)


def build(images, groups, batch=None, between=None):
    data = ds.GeneratorDataset([(image,) for image in images], "image", shuffle=False)
    for steps in groups:
        data = data.map(steps, "image")
        data = between(data) if between else data
    return data.batch(batch) if batch else data


@pytest.fixture
def renders(monkeypatch):
    """The plans and the output of each call of the kernel."""
    calls, render = [], kernel.active.render
    monkeypatch.setattr(
        kernel.active, "render", lambda *a: render(*a) or calls.append((a[1], a[6]))
    )
    return calls


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_random_series_of_operators(seed, monkeypatch):
    draw, whole = random.Random(seed), 0
    for _ in range(25):
        images, steps = any_images(draw)
        steps += [any_move(draw) for _ in range(draw.randint(not steps, 3))]
        steps += [any_change(draw) for _ in range(draw.randint(0, 3))]
        batch, apart = draw.choice([None, None, 1, 4]), [[step] for step in steps]
        with monkeypatch.context() as patch:
            patch.setattr(mapping, "defers", lambda _: False)
            patch.setattr(mapping, "works_on_batches", lambda _: False)
            expected, error = outcome(build(images, [steps], batch))
        whole += error is None
        for data in (
            build(images, [steps], batch),
            build(images, [transforms.Compose(steps)], batch),
            build(images, apart, batch),
            build(images, apart, batch, lambda data: data.mark_padding("_").project("image")),
        ):
            fix_chunks(monkeypatch, draw.choice([1, 2, 5, 13]))
            monkeypatch.setattr(chunks, "PIECE_BYTES", draw.choice([1, 3000, 2**22]))
            found, found_error = outcome(data)
            assert_same(found, expected)
            assert found_error == error
    assert whole > 10


def test_an_image_and_its_mask_share_their_draws(monkeypatch):
    images = noise(20, 12, 14, 3)
    steps = [
        vision.RandomCrop(10, 2),
        vision.RandomHorizontalFlip(),
        vision.RandomResizedCrop(7, interpolation=Inter.NEAREST),
    ]
    data = ds.NumpySlicesDataset({"image": images, "mask": images[..., 1].astype("f4")})
    rows, _ = outcome(data.map(steps, ["image", "mask"]))
    assert len(rows) == 20
    for image, mask in rows:
        assert_same(mask, image[..., 1].astype("f4"))


@pytest.mark.parametrize(
    "first",
    [
        [vision.RandomCropDecodeResize(8)],
        [vision.Decode(), vision.RandomResizedCrop(8)],
        [vision.Decode(), vision.Resize(12), vision.CenterCrop(8)],
        [vision.Decode(), vision.RandomCrop(8, 4, padding_mode=Border.REFLECT)],
    ],
)
def test_a_batch_is_made_in_place_by_one_call(first, renders, tmp_path):
    rows = [{"image": encode(noise(20 + n, 30, 3)), "label": n} for n in range(6)]
    schema = {"image": {"type": "bytes"}, "label": {"type": "int32"}}
    data = ds.MindDataset(write(tmp_path / "data", rows, schema))
    for step in first + FINISH:
        data = data.map(step, "image")
    data = data.map(transforms.TypeCast("int64"), "label").rename("label", "y")
    ((images, _),) = data.batch(6)
    ((plans, out),) = renders
    assert (len(plans), images.shape) == (6, (6, 3, 8, 8))
    assert np.shares_memory(images, out)


@pytest.mark.parametrize("batch", [None, 2, 20])
@pytest.mark.parametrize("interpolation", [Inter.BILINEAR, Inter.BICUBIC])
def test_a_damaged_file_is_named_after_the_rows_before_it(batch, interpolation, monkeypatch):
    fix_chunks(monkeypatch, 20)
    files = [as_file(encode(noise(40, 40, 3, seed=n))) for n in range(20)]
    steps = [vision.RandomCropDecodeResize(8, interpolation=interpolation), *FINISH]
    expected, _ = outcome(build(files, [steps], batch))
    files[7] = files[7][:-30]
    found, error = outcome(build(files, [steps], batch))
    assert error.startswith("RandomCropDecodeResize failed on row 7: ImageError: The image is dam")
    assert_same(found, expected[: 7 // (batch or 1)])


def test_a_damaged_file_in_a_dropped_column_is_an_error():
    rows = [(as_file(encode(noise(40, 40, 3))[:-30]), 1)]
    data = ds.GeneratorDataset(rows, ["image", "label"]).map(vision.Decode()).project("label")
    assert outcome(data)[1].startswith("Decode failed on row 0")


@pytest.mark.filterwarnings("ignore:.*JPEG file is damaged")
def test_files_that_the_kernel_refuses_are_pillows(monkeypatch):
    fix_chunks(monkeypatch, 5)
    good = encode(image := noise(40, 40, 3))
    flawed = good[:900] + good[-2:]  # libjpeg warns, and fills the rest with grey.
    for odd in flawed, encode(Image.fromarray(image).convert("CMYK")):
        files = [good, odd, good, odd, good]
        found, _ = outcome(build(map(as_file, files), [[vision.Decode(), vision.ToTensor()]]))
        assert_same(found, tuple((vision.ToTensor()(vision.Decode(True)(f)),) for f in files))


def test_a_value_that_is_in_no_image_causes_no_warning(recwarn):
    steps = [vision.Rescale(1000, 0), transforms.TypeCast("float16")]
    found, _ = outcome(build([np.ones((2, 2), np.uint8)], [steps]))
    assert_same(found, ((np.full((2, 2), 1000, "f2"),),))
    assert not recwarn


@pytest.mark.parametrize("batch", [None, 2])
def test_small_files_of_large_images_come_a_few_at_a_time(batch, monkeypatch):
    fix_chunks(monkeypatch, 100)
    ds.config.set_num_parallel_workers(1)
    data = build([as_file(encode(np.zeros((600, 600), np.uint8)))] * 100, [vision.Decode()], batch)
    tracemalloc.start()
    try:
        assert sum(image.size for (image,) in data) == 100 * 600 * 600 * 3
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
