"""The raw files and variables that a page takes as given, where it does not make them itself."""

import gzip
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests import tfrecords
from tests.helpers import FIXTURES, write
from tests.pipeline.tokens import SCHEMA, WordLengths, rows_of
from tests.sources.images import samples
from tests.sources.images.coco_samples import coco, image, thing
from tests.sources.images.samples import annotation, manifest_line, noise, picture, sound, tree
from tests.sources.webdataset.shards import pack

HERE = Path()


def prepare(page):
    """Fills the working directory, as if it were a clone. Returns the page's variables."""
    Path("fixtures").symlink_to(FIXTURES)
    make = _INPUTS.get(page.removeprefix("docs/").removesuffix(".md"), dict)
    return make() or {}


def _scripts():
    """``mindrecord run`` only needs to start them. tests/frameworks runs real ones."""
    tree(HERE, {"train.py": "", "package/train.py": ""})


def _training():
    _scripts()
    tree(HERE, {"photo.jpg": picture("photo", (80, 60), "JPEG"), "mask.png": _mask((80, 60))})


def _mask(size):
    Image.new("L", size, 7).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _language_models():
    for name in "web", "code":
        rows = [{"input_ids": ids} for ids in rows_of(range(200, 400))]
        write(Path(name, "train.mindrecord"), rows, {"input_ids": SCHEMA["ids"]})
    chats = [{"prompt": "Name a", "answer": "cat"}, {"prompt": "Hi", "answer": "Hello"}]
    write(Path("chats/train.mindrecord"), chats, {name: {"type": "string"} for name in chats[0]})
    return {"tokenizer": WordLengths()}


def _parquet(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"text": [f"Review in {name}"], "liked": [True]}), name)


def _tables():
    _parquet(*(f"reviews/train-0000{n}-of-00002.parquet" for n in (0, 1)), "reviews/test.parquet")
    texts = ["opinions/negative", "opinions/positive", "imdb/train/neg/1", "imdb/train/pos/1"]
    tree(HERE, {f"{name}.txt": f"The text of {name}\n" for name in [*texts, "imdb/test/pos/1"]})
    tree(HERE, {"prices.csv": "item,price\npen,1.5\ncup,4.25\n"})


def _arrays():
    np.savez("mnist.npz", **{f"{x}_{s}": noise(4, 3) for x in "xy" for s in ("train", "test")})
    names = [f"arrays/{split}/{column}" for split in ("train", "test") for column in "xy"]
    names += ["features", "drawings/cat", "drawings/dog", "clips/yes/1", "clips/no/1"]
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        np.save(name, noise(4, 3, seed=seed))


def _celeba():
    attributes = " ".join(f"Attribute_{n}" for n in range(40))
    tables = {
        "list_attr_celeba.txt": f"1\n{attributes}\n000001.jpg{' 1 -1' * 20}\n",
        "list_eval_partition.txt": "000001.jpg 0\n",
    }
    tree(Path("celeba"), "img_align_celeba/000001.jpg", tables)


def _coco():
    text = coco([image(1, "000000000009.jpg")], [thing(id=1, iscrowd=0, area=12)])
    tree(HERE, {"coco/annotations/instances_train2017.json": text, "labels.json": text})
    tree(HERE, "coco/train2017/000000000009.jpg", "photos/000000000009.jpg")


def _image_folders():
    tree(Path("pets"), "train/cat/1.jpg", "train/dog/2.jpg", "val/cat/3.jpg")
    tree(Path("words"), {name: sound(name) for name in ("no/1.wav", "yes/2.wav")})


def _manifest():
    line = manifest_line("images/1.jpg", "TRAIN", "rose")
    tree(Path("flowers"), "images/1.jpg", {"V001.manifest": line})


def _metadata_tables():
    for split, name in ("train", "1.jpg"), ("test", "2.jpg"):
        table = f"file_name,text,rating\n{name},A cat on a mat,4.5\n"
        tree(Path("photos", split), name, {"metadata.csv": table})


def _mnist_cifar():
    tree(Path("mnist"), samples.mnist_files(pattern="{}-{}-idx{}-ubyte.gz", pack=gzip.compress))
    batch = samples.cifar_binary(noise(2, 32, 32, 3), [0, 1])
    members = {f"cifar-10-batches-bin/{name}.bin": batch for name in ("data_batch_1", "test_batch")}
    pack(Path("cifar-10-binary.tar.gz"), members)


def _converter_classes():
    tree(Path("mnist"), samples.mnist_files(pattern="{}-{}-idx{}-ubyte.gz", pack=gzip.compress))


def _pairs():
    tree(Path("roads"), "train/images/1.jpg", "test/images/2.jpg")
    tree(
        Path("roads"), {f"{name}.png": _mask((8, 6)) for name in ("train/masks/1", "test/masks/2")}
    )
    tree(Path("zoom"), "HR/1.png", "LR/1.png")


def _tfrecord():
    names = {f"train-0000{n}-of-00002.tfrecord": "plain" for n in (0, 1)}
    for n, (name, compression) in enumerate((names | {"val.tfrecord.gz": "gzip"}).items()):
        tfrecords.write_records(Path("records", name), tfrecords.numbered([n]), compression)


def _voc():
    texts = {"Annotations/1.xml": annotation(("dog", 1, 1, 4, 4))}
    texts |= {f"ImageSets/{task}/train.txt": "1\n" for task in ("Main", "Segmentation")}
    tree(Path("VOC2012"), "JPEGImages/1.jpg", texts, {"SegmentationClass/1.png": _mask((8, 6))})


def _webdataset():
    for n, name in enumerate(["train-000000.tar", "train-000001.tar", "val-000000.tgz"], 1):
        members = {"jpg": picture(name, format="JPEG"), "cls": b"1", "seg.png": _mask((8, 6))}
        pack(Path("shards", name), {f"000{n}.{end}": value for end, value in members.items()})


def _yolo():
    settings = "train: images/train\nval: images/val\nnames: [cat, dog]\n"
    labels = {f"labels/{name}.txt": "1 0.5 0.25 0.5 0.5\n" for name in ("train/a", "val/b")}
    tree(Path("pets"), "images/train/a.jpg", "images/val/b.jpg", labels, {"data.yaml": settings})


_INPUTS = {
    "README": _scripts,
    "converter-classes": _converter_classes,
    "language-models": _language_models,
    "training": _training,
    "types": lambda: _parquet("reviews.parquet"),
    "formats/arrays": _arrays,
    "formats/celeba": _celeba,
    "formats/coco": _coco,
    "formats/image-folders": _image_folders,
    "formats/manifest": _manifest,
    "formats/metadata-tables": _metadata_tables,
    "formats/mnist-cifar": _mnist_cifar,
    "formats/pairs": _pairs,
    "formats/tables": _tables,
    "formats/tfrecord": _tfrecord,
    "formats/voc": _voc,
    "formats/webdataset": _webdataset,
    "formats/yolo": _yolo,
}
