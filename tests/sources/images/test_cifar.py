import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from mindrecord.errors import DataError, MindRecordWarning
from mindrecord.sources.formats import find_format
from mindrecord.sources.images import members
from mindrecord.sources.images.cifar import CIFAR10, CIFAR100
from tests.sources.contract import check_source, rows_of
from tests.sources.images.samples import cifar_binary, noise, planes, tree

IMAGES = noise(6, 32, 32, 3)
PARTS = {"data_batch_2": [2, 3, 4], "data_batch_1": [0, 1], "test_batch": [5]}
NAMES = list("abcdef")


def binary():
    files = {f"{name}.bin": cifar_binary(IMAGES[rows], rows) for name, rows in PARTS.items()}
    return files | {"batches.meta.txt": "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n"}


def pickled(protocol=2, labels=list, order="C"):
    files = {"batches.meta": {b"label_names": [name.encode() for name in NAMES]}}
    for name, rows in PARTS.items():
        files[name] = {b"data": planes(IMAGES[rows]).copy(order), "labels": labels(rows)}
    return {name: pickle.dumps(content, protocol) for name, content in files.items()}


def check(path, read=rows_of):
    assert find_format(path).name == "cifar10"
    splits = CIFAR10.open(path)
    assert {name: len(source) for name, source in splits.items()} == {"train": 5, "test": 1}
    rows = read(splits["train"]) + read(splits["test"])
    assert [row["label"] for row in rows] == list(range(6))
    np.testing.assert_array_equal([row["image"] for row in rows], IMAGES)
    assert splits["test"].metadata.classes == {"label": NAMES}


def test_the_binary_edition(tmp_path):
    check(tree(tmp_path, binary()), check_source)


@pytest.mark.parametrize("protocol", range(2, 6))
@pytest.mark.parametrize("labels", [list, np.array, lambda rows: list(np.array(rows))])
def test_the_python_edition(tmp_path, protocol, labels):
    check(tree(tmp_path, pickled(protocol, labels, "CF"[protocol % 2])))


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
@pytest.mark.parametrize("edition", [binary, pickled])
def test_archives_leave_nothing_behind(tmp_path, kind, edition):
    tree(tmp_path / "raw/batches", edition())
    archive = Path(shutil.make_archive(tmp_path / "download/cifar-10", kind, tmp_path / "raw"))
    check(archive)
    check(archive.parent)
    assert os.listdir(archive.parent) == [archive.name]


def test_damaged_and_huge_archives(tmp_path, monkeypatch):
    archive = Path(shutil.make_archive(tmp_path / "c", "gztar", tree(tmp_path / "raw", binary())))
    content = archive.read_bytes()
    for damaged in content[: len(content) // 2], content[:-8] + bytes(8), b"<html>":
        archive.write_bytes(damaged)
        with pytest.raises(DataError, match=r"c\.tar\.gz is damaged"):
            CIFAR10.open(archive)
    archive.write_bytes(content)
    monkeypatch.setattr(members, "MAX_UNPACKED_BYTES", 9000)
    with pytest.raises(DataError, match="more than 9,000 bytes"):
        CIFAR10.open(archive)


@pytest.mark.parametrize("name", ["train", "train.bin"])
def test_cifar100(tmp_path, name):
    batch = {"data": planes(IMAGES[:2]), "fine_labels": [99, 0], "coarse_labels": [1, 19]}
    content = pickle.dumps(batch) if name == "train" else cifar_binary(IMAGES[:2], [1, 19], [99, 0])
    assert find_format(tree(tmp_path, {name: content})).name == "cifar100"
    rows = check_source(CIFAR100.open(tmp_path)["train"])
    assert [(row["fine_label"], row["coarse_label"]) for row in rows] == [(99, 1), (0, 19)]
    np.testing.assert_array_equal([row["image"] for row in rows], IMAGES[:2])


def test_other_files_called_train_are_not_cifar(tmp_path):
    assert not CIFAR100.detect(tree(tmp_path, {"train.bin": bytes(5000), "test": "some text"}))


def test_a_pickle_runs_no_code(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(DataError, match=r"data_batch_1.*would call posix\.mkdir"):
        CIFAR10.open(tree(tmp_path, {"data_batch_1": pickle.dumps({"data": Call()})}))
    assert not (tmp_path / "made").exists()


def batch(**changes):
    return pickle.dumps({"data": planes(IMAGES[:2]), "labels": [0, 1], **changes})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (batch()[:-100], "not a pickle"),
        (batch(data=np.array([None])), "not of integers"),
        (batch(data=planes(IMAGES[:2]).astype(int)), "uint8"),
        (batch(data=noise(2, 100)), "not rows of 3,072"),
        (batch(labels=[0]), "2 images, but 1 labels"),
        (batch(labels=[0, 1.5]), "list of integers"),
        (batch(labels=[0, -1]), "row 1: label is -1"),
        (pickle.dumps([1]), "no dict"),
        (b"\x80\x02}r\xff\xff\xff\x7f.", "memo"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"), "not a pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pickles(tmp_path, content, message):
    with pytest.raises(DataError, match=f"data_batch_1.*{message}"):
        CIFAR10.open(tree(tmp_path, {"data_batch_1": content}))


def test_a_cut_binary_file(tmp_path):
    with pytest.raises(DataError, match=r"test_batch\.bin is cut short"):
        CIFAR10.open(tree(tmp_path, binary(), {"test_batch.bin": bytes(4000)}))


def test_a_missing_batch_is_reported(tmp_path):
    tree(tmp_path, binary(), {"data_batch_4.bin": bytes(3073)})
    with pytest.warns(MindRecordWarning, match="no data_batch_3"):
        assert len(CIFAR10.open(tmp_path)["train"]) == 6


def test_two_copies_are_named(tmp_path):
    tree(tmp_path / "one", binary()), tree(tmp_path / "two", pickled())
    with pytest.raises(DataError, match=r"(?s)several datasets.*one.*two"):
        CIFAR10.open(tmp_path)


def test_the_fingerprint_sees_one_pixel(tmp_path):
    before = CIFAR10.open(tree(tmp_path / "one", binary()))["test"].fingerprint()
    changed = {"test_batch.bin": binary()["test_batch.bin"][:-1] + bytes([~IMAGES[5, -1, -1, -1]])}
    assert CIFAR10.open(tree(tmp_path / "two", binary(), changed))["test"].fingerprint() != before
