import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from tests.converters.samples import column, decoded, image_file, pixels, untidy_sample
from tests.sources.webdataset.shards import pack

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
        (image_file(pixels(0, (12, 16, 4))), "raw", "transparent"),
        (image_file(pixels(0, (12, 16, 4))), "jpeg", "transparent"),
        (image_file(np.full((12, 16), 999, np.uint16)), "jpeg", "more than 8 bits"),
        (image_file(pixels(0))[:200], "jpeg", "truncated"),
    ],
    ids=range(4),
)
def test_what_cannot_be_kept_is_refused_by_name(convert, file, encode, cause):
    with pytest.raises(DataError, match=rf"row 1 \(cat/1.png\).*{cause}"):
        convert(image_file(pixels(0)), file, encode=encode)


def deep(suffix, channels, dtype=np.uint16):
    shape = (64, 64, channels)  # OpenCV writes no smaller JPEG 2000.
    return cv2.imencode(suffix, np.arange(np.prod(shape)).reshape(shape).astype(dtype))[1].tobytes()


def deep_grey_and_alpha():
    """Neither Pillow nor OpenCV writes it. Its pixels are as long as those of 8-bit RGBA."""
    file = bytearray(image_file(pixels(0, (12, 16, 4))))
    file[24:26] = 16, 4
    struct.pack_into(">I", file, 29, zlib.crc32(file[12:29]))
    return bytes(file)


DEEP = {
    "png": deep(".png", 3),
    "png-rgba": deep(".png", 4),
    "png-grey-alpha": deep_grey_and_alpha(),
    "tiff": deep(".tif", 3),
    "tiff-rgba": deep(".tif", 4),
    "tiff-float": deep(".tif", 1, np.float32),
    "tiff-int32": deep(".tif", 1, np.int32),
    "ppm": deep(".ppm", 3),
    "ppm-text": b"P3 9 1 1023 " + b"1000 " * 27,
    "pgm": deep(".pgm", 1),
    "jpeg2000": deep(".jp2", 3),
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_images_are_never_cut_to_8_bits(convert, name):
    for options in {"encode": "raw"}, {"encode": "jpeg"}, {"encode": "png"}, {"max_side": 8}:
        if name.startswith("png") and options == {"encode": "png"}:
            assert convert(DEEP[name], **options) == [DEEP[name]]
            continue
        with pytest.raises(DataError, match="more than 8 bits a channel"):
            convert(DEEP[name], **options)


def test_16_bit_grey_and_all_8_bit_images_become_png_exactly(convert):
    files = [deep(suffix, 3, np.uint8) for suffix in (".tif", ".ppm", ".jp2")]
    files += deep(".tif", 1), deep(".jp2", 1), deep(".pbm", 1, np.uint8), b"P1 2 1 0 1"
    for file, stored in zip(files, convert(*files, encode="png"), strict=True):
        assert kind(stored) == "PNG" and np.array_equal(decoded(stored), decoded(file))
    assert decoded(convert(*[deep(".png", 1)] * len(files), max_side=8)[0]).max() > 3000


@pytest.mark.parametrize("format", ["TIFF", "JPEG"])
def test_orientation_is_passed_on_and_not_applied(convert, format):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RAMP).save(file := io.BytesIO(), format, exif=exif)
    upright = decoded(image_file(RAMP, format))
    assert np.array_equal(convert(file.getvalue(), encode="raw")[0], upright)
    [png], [small] = convert(file.getvalue(), encode="png"), convert(file.getvalue(), max_side=10)
    assert np.array_equal(decoded(png), upright) and decoded(small).shape == (5, 10, 3)
    assert [Image.open(io.BytesIO(each)).getexif()[274] for each in (png, small)] == [6, 6]


@untidy_sample
def test_masks_and_boxes_are_never_put_out_of_step(corpus, tmp_path):
    voc, options = corpus / "sources" / "voc", {"task": "segmentation", "split": "val"}
    with pytest.raises(UsageError, match="boxes"):
        mindrecord.convert(voc, tmp_path, split="train", max_side=64)
    mindrecord.convert(voc, tmp_path, encode="jpeg", quality=10, **options)
    assert column(tmp_path, "mask") == [(voc / "SegmentationClass/15.png").read_bytes()]


def test_nor_is_the_mask_of_a_webdataset(tmp_path):
    mask = image_file(pixels(0, (20, 40)))
    tar = pack(tmp_path / "a.tar", {"a.png": image_file(RAMP), "a.seg.png": mask})
    with pytest.raises(UsageError, match="seg_png"):
        mindrecord.convert(tar, tmp_path / "out", max_side=8)
    mindrecord.convert(tar, tmp_path / "out", encode="jpeg")
    assert column(tmp_path / "out", "seg_png") == [mask]
    assert kind(*column(tmp_path / "out", "png")) == "JPEG"


def test_a_source_without_images_is_refused(corpus, tmp_path):
    with pytest.raises(UsageError, match="has none"):
        mindrecord.convert(corpus / "sources/csv/data.csv", tmp_path, encode="jpeg")


def test_images_that_may_be_masks_are_pointed_out(tmp_path):
    tar = pack(tmp_path / "a.tar", dict.fromkeys(["a.png", "a.annotation.png"], image_file(RAMP)))
    with pytest.warns(MindRecordWarning, match="'annotation_png' is re-encoded"):
        mindrecord.convert(tar, tmp_path / "out", encode="jpeg")
    assert kind(*column(tmp_path / "out", "annotation_png")) == "JPEG"


def test_a_missing_image_has_no_plain_pixels(tmp_path):
    tar = pack(tmp_path / "a.tar", {"a.png": image_file(RAMP), "a.cls": b"1", "b.cls": b"2"})
    with pytest.raises(DataError, match="row 1: 'png' cannot be re-encoded: it is missing"):
        mindrecord.convert(tar, tmp_path / "out", encode="raw", format="webdataset")


@pytest.mark.parametrize("encode", ["jpeg", "png"])
def test_a_webp_keeps_its_orientation(tmp_path, encode):
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.new("RGB", (8, 6)).save(file, "webp", exif=exif)
    tar = pack(tmp_path / "a.tar", {"a.webp": file.getvalue(), "a.cls": b"1"})
    mindrecord.convert(tar, tmp_path / "out", encode=encode)
    stored = Image.open(io.BytesIO(*column(tmp_path / "out", "webp")))
    assert (stored.size, stored.getexif()[274]) == ((8, 6), 6)
