import io

import numpy as np
import pytest
from PIL import Image

import mindrecord
from mindrecord.errors import DataError, UsageError
from tests.converters.samples import column, decoded, image_file, pixels, untidy_sample

RAMP = np.dstack(np.meshgrid(np.arange(40) * 6, np.arange(20) * 12, 99)[:3]).astype(np.uint8)


@pytest.fixture
def convert(tmp_path):
    """Convert a class folder that holds these files, and return the stored images."""

    def stored(*files, **options):
        (folder := tmp_path / "raw" / "cat").mkdir(parents=True, exist_ok=True)
        for number, file in enumerate(files):
            (folder / f"{number}.png").write_bytes(file)
        mindrecord.convert(tmp_path / "raw", tmp_path / "out", overwrite=True, **options)
        return column(tmp_path / "out", "image")

    return stored


def kind(file):
    return Image.open(io.BytesIO(file)).format


@untidy_sample
@pytest.mark.parametrize("sample", ["mnist-gz", "cifar10-python"])
def test_pixels_are_exact_as_png_and_raw_and_near_as_jpeg(corpus, tmp_path, sample):
    def images(encode, **options):
        source = corpus / "sources" / sample
        mindrecord.convert(source, tmp_path, encode=encode, overwrite=True, **options)
        return column(tmp_path, "image", "train")

    raw, png, jpeg = np.stack(images("raw")), images(None), images("jpeg", quality=100)
    assert raw.dtype == np.uint8 and raw.any() and png == images("png")
    assert (kind(png[0]), kind(jpeg[0])) == ("PNG", "JPEG")
    assert np.array_equal(np.reshape(list(map(decoded, png)), raw.shape), raw)
    assert abs(np.reshape(list(map(decoded, jpeg)), raw.shape).mean() - raw.mean()) < 1
    assert images("raw", max_side=8)[0].shape == (8, 8, *raw.shape[3:])
    assert decoded(images(None, max_side=8)[0]).shape[:2] == (8, 8)


def test_png_keeps_pixels_and_leaves_png_files_alone(convert):
    files = image_file(pixels(0), "bmp"), image_file(RAMP, "jpeg"), image_file(pixels(1, (3, 3, 4)))
    stored = convert(*files, encode="png")
    assert list(map(kind, stored)) == ["PNG"] * 3 and stored[2] == files[2]
    assert all(np.array_equal(decoded(a), decoded(b)) for a, b in zip(files, stored, strict=True))


def test_jpeg_files_are_encoded_again_only_for_a_quality(convert):
    jpeg, png = image_file(pixels(0), "jpeg"), image_file(RAMP)
    kept, made = convert(jpeg, png, encode="jpeg")
    assert kept == jpeg and kind(made) == "JPEG"
    assert np.abs(decoded(made).astype(int) - RAMP).mean() < 3
    assert len(convert(jpeg, png, encode="jpeg", quality=5)[0]) < len(jpeg)


def test_shrinking_keeps_proportions_formats_and_small_files(convert):
    small = image_file(pixels(0, (4, 4, 3)), "bmp")
    png, jpeg, kept = convert(image_file(RAMP), image_file(RAMP, "jpeg"), small, max_side=10)
    assert (kind(png), kind(jpeg), kept) == ("PNG", "JPEG", small)
    assert decoded(png).shape == decoded(jpeg).shape == (5, 10, 3)
    assert np.abs(decoded(png) - RAMP.reshape(5, 4, 10, 4, 3).mean((1, 3))).max() < 4


def test_raw_files_become_rgb_arrays(convert):
    grey = pixels(0, (12, 16))
    first, second = convert(image_file(grey), image_file(pixels(1)), encode="raw")
    assert np.array_equal(first, np.dstack([grey] * 3)) and np.array_equal(second, pixels(1))


@pytest.mark.parametrize(
    ("file", "encode", "cause"),
    [
        (image_file(RAMP), "raw", "40x20 where the first is 16x12"),
        (image_file(pixels(0, (12, 16, 4))), "raw", "transparent"),
        (image_file(pixels(0, (12, 16, 4))), "jpeg", "transparent"),
        (image_file(np.full((12, 16), 999, np.uint16)), "jpeg", "more than 8 bits"),
        (image_file(pixels(0))[:200], "jpeg", "truncated"),
    ],
    ids=range(5),
)
def test_what_cannot_be_kept_is_refused_by_name(convert, file, encode, cause):
    with pytest.raises(DataError, match=rf"row 1 \(cat/1.png\).*{cause}"):
        convert(image_file(pixels(0)), file, encode=encode)


@untidy_sample
def test_masks_and_boxes_are_never_put_out_of_step(corpus, tmp_path):
    voc, options = corpus / "sources" / "voc", {"task": "segmentation", "split": "val"}
    with pytest.raises(UsageError, match="boxes"):
        mindrecord.convert(voc, tmp_path, split="train", max_side=64)
    mindrecord.convert(voc, tmp_path, encode="jpeg", quality=10, **options)
    assert column(tmp_path, "mask") == [(voc / "SegmentationClass/15.png").read_bytes()]


def test_a_source_without_images_is_refused(corpus, tmp_path):
    with pytest.raises(UsageError, match="has none"):
        mindrecord.convert(corpus / "sources/csv/data.csv", tmp_path, encode="jpeg")
