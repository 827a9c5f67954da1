import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

import mindrecord.dataset as ds
from mindrecord.errors import DataError, MindRecordWarning
from tests.sources.images.samples import (
    annotation,
    cifar_binary,
    mnist_files,
    noise,
    picture,
    pixels_of,
    planes,
    tree,
)
from tests.sources.images.samples import manifest_line as line


def column(dataset, name):
    return [row[name] for row in dataset.create_dict_iterator(num_epochs=1)]


def values(dataset, name="label"):
    return [cell.tolist() for cell in column(dataset, name)]


def contents(dataset, name="image"):
    return [cell.tobytes() for cell in column(dataset, name)]


def reverse(path):
    return Path(path).read_bytes()[::-1]


@pytest.fixture
def folder(tmp_path):
    return tree(tmp_path, "b/2.png", "b/10.PNG", "c/1.jpg", "a/", ".hidden/1.png", "b/._2.png")


@pytest.fixture
def voc(tmp_path):
    cat, dog = ("cat", 0, 1.5, 4, 5), ("dog", 2, 2, 7, 6)
    return tree(
        tmp_path,
        *(f"JPEGImages/{id}.jpg" for id in "abc"),
        "SegmentationClass/a.png",
        {
            "ImageSets/Main/train.txt": "a\nb\n",
            "ImageSets/Main/val.txt": "c\n",
            "ImageSets/Segmentation/train.txt": "a\n",
            "Annotations/a.xml": annotation(dog, cat),
            "Annotations/b.xml": annotation(),
            "Annotations/c.xml": annotation(dog),
        },
    )


@pytest.fixture
def manifest(tmp_path):
    lines = [
        line("a.jpg", "TRAIN", "y"),
        line("b.jpg", "TRAIN", "z", "x"),
        line("b.jpg", "eval", "z"),
        line("a.jpg", "inference"),
    ]
    return tree(tmp_path, "a.jpg", "b.jpg", {"m.manifest": "".join(lines)}) / "m.manifest"


@pytest.mark.parametrize(
    ("usage", "labels"), [(None, [0, 1, 2, 0, 1, 2, 3, 4]), ("test", [0, 1, 2])]
)
def test_mnist_may_be_gzipped(tmp_path, usage, labels):
    tree(tmp_path, mnist_files(pattern="{}-{}-idx{}-ubyte.gz", pack=gzip.compress))
    dataset = ds.MnistDataset(tmp_path, usage, shuffle=False)
    assert values(dataset) == labels
    np.testing.assert_array_equal(column(dataset, "image")[:3], noise(3, 28, 28, 1, seed=3))


def test_cifar_counts_rows_from_the_file(tmp_path):
    images = noise(3, 32, 32, 3)
    tree(tmp_path, {"data_batch_1.bin": bytes(3073 * 10_000) + cifar_binary(images, [7, 8, 9])})
    assert ds.Cifar10Dataset(tmp_path).get_dataset_size() == 10_003
    last = ds.Cifar10Dataset(tmp_path, sampler=ds.SequentialSampler(10_000))
    assert values(last) == [7, 8, 9]
    np.testing.assert_array_equal(column(last, "image"), images)


def test_cifar100_may_be_pickled(tmp_path):
    for name, label in ("train", 1), ("test", 2):
        batch = {"data": planes(noise(1, 32, 32, 3)), "fine_labels": [label], "coarse_labels": [9]}
        tree(tmp_path, {name: pickle.dumps(batch)})
    dataset = ds.Cifar100Dataset(tmp_path, shuffle=False)
    assert (values(dataset, "fine_label"), values(dataset, "coarse_label")) == ([2, 1], [9, 9])


def test_an_image_folder_ignores_litter(folder):
    dataset = ds.ImageFolderDataset(folder, shuffle=False)
    assert contents(dataset) == list(map(picture, ["b/10.PNG", "b/2.png", "c/1.jpg"]))
    assert values(dataset) == [1, 1, 2]
    assert (dataset.get_class_indexing(), dataset.num_classes()) == ({"a": 0, "b": 1, "c": 2}, 3)


def test_extensions_and_class_indexing_choose_rows(folder):
    tree(folder, {"c/2.npy": "any file"})
    assert contents(ds.ImageFolderDataset(folder, extensions=[".png"])) == [picture("b/2.png")]
    chosen = ds.ImageFolderDataset(folder, shuffle=False, class_indexing={"c": 7})
    assert (values(chosen), contents(chosen)[1]) == ([7, 7], b"any file")


def test_decrypt_comes_before_decode(tmp_path):
    tree(tmp_path, {"a/1.enc": picture("a")[::-1]})
    (image,) = column(ds.ImageFolderDataset(tmp_path, decode=True, decrypt=reverse), "image")
    np.testing.assert_array_equal(image, pixels_of(picture("a")))
    with pytest.raises(RuntimeError, match=r"1\.enc"):
        column(ds.ImageFolderDataset(tmp_path, decode=True), "image")
    with pytest.raises(RuntimeError, match="must give bytes"):
        column(ds.ImageFolderDataset(tmp_path, decrypt=str), "image")


def test_every_encoding_decodes_to_rgb(corpus):
    dataset = ds.ImageFolderDataset(corpus / "messy/imagefolder-mixed-encodings", decode=True)
    assert [image.shape for image in column(dataset, "image")] == [(48, 64, 3)] * 8


def test_rows_may_be_changed_in_place(voc):
    dataset = ds.VOCDataset(voc, "Detection", "val")
    for row in dataset.create_dict_iterator(num_epochs=1):
        row["bbox"][:], row["image"][:] = 0, 0
    assert values(dataset, "bbox") == [[[2, 2, 5, 4]]]


def test_voc_keeps_empty_images_and_one_numbering(voc):
    train = ds.VOCDataset(voc, "Detection", shuffle=False)
    assert values(train, "bbox") == [[[2, 2, 5, 4], [0, 1.5, 4, 3.5]], []]
    assert [cell.shape for cell in column(train, "label")] == [(2, 1), (0, 1)]
    val = ds.VOCDataset(voc, "Detection", "val")
    assert (values(val), val.get_class_indexing()) == ([[[1]]], {"cat": 0, "dog": 1})


def test_voc_class_indexing_and_extra_metadata(voc):
    dataset = ds.VOCDataset(voc, "Detection", class_indexing={"cat": 5}, extra_metadata=True)
    (row,) = dataset.create_dict_iterator(num_epochs=1)
    assert list(row) == ["image", "bbox", "label", "difficult", "truncate"]
    assert row["label"].tolist() == [[5]]
    assert values(dataset.rename("_meta-filename", "id"), "id") == ["a"]


def test_voc_decrypts_masks_too(voc):
    dataset = ds.VOCDataset(voc, decrypt=reverse)
    assert contents(dataset, "target") == [picture("SegmentationClass/a.png")[::-1]]
    with pytest.raises(NotImplementedError):
        dataset.get_class_indexing()


@pytest.mark.parametrize("usage", ["invalidxml", "xmlinvalidbbox", "xmlnoobject", "xmlnotexist"])
def test_bad_voc_lists_are_refused_at_once(corpus, usage):
    with pytest.raises(DataError, match=rf"{usage}\.txt, line 1"):
        ds.VOCDataset(corpus / "sources/voc", "Detection", usage)


def test_a_manifest_has_one_numbering_and_keeps_unlabelled_images(manifest):
    assert values(ds.ManifestDataset(manifest, shuffle=False)) == [1, [2, 0]]
    assert values(ds.ManifestDataset(manifest, "eval")) == [2]
    inference = ds.ManifestDataset(manifest, "inference", decode=True)
    assert values(inference) == [-1]
    np.testing.assert_array_equal(column(inference, "image"), [pixels_of(picture("a.jpg"))])
    assert values(ds.ManifestDataset(manifest, class_indexing={"x": 9})) == [9]


def test_manifest_lines_without_a_usage(manifest):
    manifest.write_text(line("a.jpg", None, "x"))
    assert values(ds.ManifestDataset(manifest)) == [0]
    manifest.write_text(line("a.jpg", None, "x") + line("b.jpg", "train", "y"))
    with pytest.warns(MindRecordWarning, match=r"no usage: a\.jpg"):
        assert values(ds.ManifestDataset(manifest)) == [1]


def test_celebas_size_follows_extensions(corpus):
    root = corpus / "sources/celeba"
    dataset = ds.CelebADataset(root, shuffle=False, extensions=[".jpg"], decrypt=reverse)
    assert dataset.get_dataset_size() == 2
    assert contents(dataset) == [reverse(root / "2_banana.jpg"), reverse(root / "3_lemon.jpg")]


@pytest.mark.parametrize(
    ("error", "name", "arguments"),
    [
        (ValueError, "MnistDataset", {"usage": "val"}),
        (RuntimeError, "MnistDataset", {}),
        (ValueError, "Cifar10Dataset", {"dataset_dir": "absent"}),
        (TypeError, "Cifar100Dataset", {"dataset_dir": 3}),
        (TypeError, "ImageFolderDataset", {"shuffle": ds.Shuffle.GLOBAL}),
        (TypeError, "ImageFolderDataset", {"extensions": ".jpg"}),
        (TypeError, "ImageFolderDataset", {"decode": 1}),
        (TypeError, "ImageFolderDataset", {"decrypt": "key"}),
        (RuntimeError, "ImageFolderDataset", {"extensions": [".gif"]}),
        (RuntimeError, "ImageFolderDataset", {"class_indexing": {"absent": 0}}),
        (ValueError, "VOCDataset", {"task": "Pose"}),
        (ValueError, "VOCDataset", {"usage": "absent"}),
        (ValueError, "VOCDataset", {"class_indexing": {"cat": 0}}),
        (ValueError, "CelebADataset", {"usage": "val"}),
        (ValueError, "CelebADataset", {"sampler": ds.PKSampler(1)}),
    ],
)
def test_refusals_have_mindspores_classes(voc, error, name, arguments):
    with pytest.raises(error):
        getattr(ds, name)(**{"dataset_dir": voc, **arguments})
