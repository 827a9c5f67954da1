"""The kernel's routines for images, against their twins and against OpenCV and Pillow."""

import io
import platform

import cv2
import numpy as np
import pytest
from PIL import Image, _imaging

from mindrecord.kernel import plans, twin
from mindrecord.kernel.fault import BadRecord, Verdict
from tests.dataset.operators.checks import encode, noise

RGB = noise(37, 50, 3)


@pytest.fixture
def kernel(each_kernel):
    assert each_kernel.link_jpeg(_imaging.__file__)
    return each_kernel


def plan(size, box=None, resized=None, window=None, mirrored=0, start=0):
    box = box or (0, 0, *size)
    resized = resized or box[2:]
    return np.array([[0, start, *size, *box, *resized, *(window or (0, 0, *resized)), mirrored]])


def render(kernel, source, one, border=0, fill=bytes(3), table=None, planar=False):
    count = one[0, plans.WINDOW][2:].prod() * len(fill)
    out = np.empty(count, np.uint8 if table is None else table.dtype)
    kernel.render((source,), one, border, fill, b"" if table is None else table, planar, out)
    return out


def box_in(random, height, width):
    top, left = int(random.integers(height)), int(random.integers(width))
    return top, left, *random.integers(1, [height - top + 1, width - left + 1]).tolist()


def by_opencv(sampling):
    return cv2.imencode(".jpg", RGB, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling])[1].tobytes()


def test_any_plan_gives_what_the_twin_gives(each_kernel):
    random = np.random.default_rng(0)
    for number in range(400):
        size, channels = random.integers(1, 30, 2).tolist(), random.choice([1, 2, 3, 3, 4, 12])
        source, box = noise(*size, channels, seed=number), box_in(random, *size)
        resized = random.integers(1, 40, 2).tolist() if number % 2 else None
        window = [*random.integers(-40, 40, 2) // (1 + number % 7), *random.integers(1, 40, 2)]
        one = plan(size, box, resized, window if number % 5 else None, random.integers(2))
        style = [random.integers(4), random.bytes(channels)]
        if number % 3:
            dtype = np.dtype(random.choice(["u1", "u2", "u4", "u8"]))
            table = np.frombuffer(random.bytes(256 * channels * dtype.itemsize), dtype)
            style += [table, random.integers(2)]
        assert (render(each_kernel, source, one, *style) == render(twin, source, one, *style)).all()


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_resizing_gives_opencvs_pixels(kernel, channels):
    random = np.random.default_rng(0)
    for number in range(100):
        new = random.integers(1, 70, 2)
        old = 2 * new if number % 10 == 0 else random.integers(1, 70, 2)
        image = noise(*old, channels, seed=number)
        found = render(kernel, image, plan(old, resized=new.tolist()), fill=bytes(channels))
        # The kernel rounds on every processor as OpenCV does on x86-64. On Arm, OpenCV differs.
        off = abs(found.astype(int) - cv2.resize(image, new[::-1]).ravel())
        assert off.max() <= (0 if platform.machine() == "x86_64" else 3)


@pytest.mark.parametrize("border", plans.BORDERS)
def test_borders_are_numpys(kernel, border):
    one = plan((37, 50), window=(-3, -5, 44, 61))
    found = render(kernel, RGB, one, plans.BORDERS.index(border))
    assert (found == np.pad(RGB, [(3, 4), (5, 6), (0, 0)], border).ravel()).all()


@pytest.mark.parametrize(
    "file",
    [
        encode(RGB[..., 0]),
        encode(RGB, subsampling="4:4:4"),
        encode(RGB, subsampling="4:2:2"),
        encode(RGB, subsampling="4:2:0", optimize=True),
        by_opencv(cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411),
        by_opencv(cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440),
        encode(RGB, keep_rgb=True),
        encode(RGB, restart_marker_rows=1),
        encode(RGB, progressive=True),
        encode(RGB) + b"something after the end",
    ],
    ids=len,
)
def test_any_box_of_a_jpeg_has_the_pixels_of_the_whole(kernel, file, capfd):
    whole, random = (
        np.asarray(Image.open(io.BytesIO(file)).convert("RGB")),
        np.random.default_rng(0),
    )
    for _ in range(60):
        top, left, height, width = box = box_in(random, 37, 50)
        found = render(kernel, file, plan((37, 50), box, start=plans.JPEG_FILE))
        assert (found == whole[top : top + height, left : left + width].ravel()).all()
    assert capfd.readouterr().err == ""


def test_sizes_are_of_grey_and_colour_jpegs_alone(kernel):
    cmyk = encode(Image.fromarray(RGB).convert("CMYK"))
    files = encode(RGB), encode(RGB[:5, :, 0]), cmyk, encode(RGB, "PNG"), encode(RGB)[:99], b""
    kernel.jpeg_sizes(files, sizes := np.ones((6, 2), np.int64))
    assert sizes.tolist() == [[37, 50], [5, 50]] + [[0, 0]] * 4


@pytest.mark.parametrize("progressive", [False, True])
def test_verdicts(kernel, progressive, capfd):
    file = encode(RGB, progressive=progressive)
    holed, padded = file[:-200] + file[-2:], file[:-2] + bytes(20) + file[-2:]
    kernel.judge_jpegs((file, holed, padded, file[:-2], b""), verdicts := np.full(5, 9))
    doubtful = [Verdict.DOUBTFUL] * 5
    wanted = doubtful if kernel is twin else [Verdict.SOUND, Verdict.CORRUPT, *doubtful[2:]]
    assert verdicts.tolist() == wanted
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("progressive", [False, True])
def test_a_file_that_is_cut_off_below_the_box_is_refused(kernel, progressive):
    file = encode(RGB, progressive=progressive)
    two = plan((37, 50), (0, 0, 1, 1), start=plans.JPEG_FILE).repeat(2, 0)
    two[1, plans.SOURCE] = 1
    with pytest.raises(BadRecord) as caught:
        kernel.render((file, file[:-50]), two, 0, bytes(3), b"", False, bytearray(6))
    assert caught.value.position == 1


@pytest.mark.parametrize("each_kernel", ["compiled"], indirect=True)
@pytest.mark.parametrize("column", range(plans.MIRRORED))
@pytest.mark.parametrize("value", [-(2**63), 2**25, 2**63 - 1])
def test_a_plan_that_leaves_its_buffers_is_refused(each_kernel, column, value):
    one = plan((37, 50))
    one[0, column] = value
    with pytest.raises(ValueError, match="do not agree"):
        each_kernel.render((RGB,), one, 0, bytes(3), b"", False, RGB.copy())


@pytest.mark.parametrize("attempts", [1, 10])
@pytest.mark.parametrize("scale", [(0.08, 1.0), (0.9, 3.0)])
def test_draws_and_boxes_are_the_twins(each_kernel, scale, attempts):
    sizes, found = np.random.default_rng(0).integers(1, 600, (500, 2)), []
    for kernel in each_kernel, twin:
        kernel.draw(np.arange(500) * 7, 2**62 + 1, draws := np.empty((500, 3)))
        kernel.draw_boxes(
            draws, sizes, scale, (0.5, 1.5), attempts, boxes := np.empty((500, 4), int)
        )
        found.append((draws.tolist(), boxes.tolist()))
    assert found[0] == found[1]
    assert (boxes >= [0, 0, 1, 1]).all() and (boxes[:, :2] + boxes[:, 2:] <= sizes).all()
