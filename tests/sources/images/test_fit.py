import io
import os
import struct

import pytest
from PIL import Image

from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.images.fit import FitCheck, read_header
from tests.sources.images.samples import tree


def photo(orientation, format="JPEG", size=(8, 6), endian=">", **options):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({271: "A camera", 274: orientation})
    Image.new("RGB", size).save(file := io.BytesIO(), format, exif=exif.tobytes(), **options)
    return file.getvalue()


def header_of(tmp_path, content):
    return read_header(tree(tmp_path, {"image": content}) / "image")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("endian", "<>")
def test_the_stored_size_and_the_orientation(tmp_path, format, endian):
    for turn in range(1, 9):
        header = header_of(tmp_path, photo(turn, format, endian=endian))
        assert header == (8, 6, turn)
        assert header.upright_size == ((8, 6) if turn < 5 else (6, 8))


def test_unusual_headers(tmp_path):
    turned, xmp = photo(6), b"\xff\xe1" + struct.pack(">H", 7) + b"http:"
    assert header_of(tmp_path, photo(6, progressive=True)) == (8, 6, 6)
    assert header_of(tmp_path, turned[:2] + xmp + turned[2:]) == (8, 6, 6)
    assert header_of(tmp_path, turned[:2] + b"\xff\xff" + turned[2:]) == (8, 6, 6)
    assert header_of(tmp_path, photo(0)) == header_of(tmp_path, photo(6, "BMP")) == (8, 6, 1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_file_that_is_cut_short_gives_its_size_or_nothing(tmp_path, format):
    content = photo(6, format)
    headers = [header_of(tmp_path, content[:end]) for end in range(0, len(content), 11)]
    assert {header and header.size for header in headers} == {None, (8, 6)}


def test_what_is_no_file_has_no_header(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert [read_header(tmp_path / name) for name in ("pipe", "absent", ".")] == [None] * 3


def test_one_warning_counts_and_names_what_does_not_fit(tmp_path):
    tree(tmp_path, {f"in/{turn}.jpg": photo(turn) for turn in range(1, 9)})
    fit = FitCheck(tmp_path)
    for turn in range(1, 9):
        upright = (8, 6) if turn < 5 else (6, 8)
        assert fit.size(tmp_path / f"in/{turn}.jpg", upright) == upright
    assert fit.size(tmp_path / "in/1.jpg", (6, 8)) == (6, 8)
    with pytest.warns(MindRecordWarning) as caught:
        fit.warn()
    (text,) = (str(each.message) for each in caught)
    assert "mirrors (7): in/2.jpg, in/3.jpg, in/4.jpg and 4 more." in text
    assert "(1): in/1.jpg (8x6, not 6x8)." in text


def test_what_fits_gives_no_warning(tmp_path):
    tree(tmp_path, {"turned.jpg": photo(6), "plain.jpg": photo(1), "text.jpg": "Not found"})
    fit = FitCheck(tmp_path)
    assert fit.size(tmp_path / "plain.jpg", (0, 99)) == (8, 6)
    assert fit.size(tmp_path / "turned.jpg", (8, 6)) == (8, 6)
    assert fit.size(tmp_path / "turned.jpg", is_annotated=False) == (8, 6)
    assert fit.size(tmp_path / "turned.jpg", is_annotated=False, upright=True) == (6, 8)
    assert fit.size(tmp_path / "text.jpg", (3, 4)) == (3, 4)
    fit.warn()
    with pytest.raises(DataError, match=r"text\.jpg is no image"):
        fit.size(tmp_path / "text.jpg")
    with pytest.raises(DataError, match="No such file"):
        fit.size(tmp_path / "absent.jpg")
