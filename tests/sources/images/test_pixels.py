import io
import tempfile
from pathlib import Path

import numpy as np
import pytest

from mindrecord.errors import UsageError
from mindrecord.sources.images.content import temporary
from mindrecord.sources.images.pixels import StoredImages


@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize("rows", [[], [0, 1, 2, 3, 4], [4, 3, 3, 0, 1, 2, 4]])
def test_read_and_mapped_images_agree(rows, is_planar):
    images = np.arange(5 * 24, dtype=np.uint8).reshape(5, 2, 4, 3)
    stored = images.transpose(0, 3, 1, 2) if is_planar else images
    content = temporary([b"head", *(b"xy" + image.tobytes() for image in stored), b"tail"])
    part = StoredImages(content, images.shape, header=4, prefix=2, is_planar=is_planar)
    np.testing.assert_array_equal(part[np.array(rows, np.int64)], images[rows])
    np.testing.assert_array_equal(part.mapped(), images)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_names_the_cure(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: io.FileIO("/dev/full", "w"))
    with pytest.raises(UsageError, match=r"No space left.*TMPDIR"):
        temporary([b"pixels"])
