"""Several spellings of a pipeline, against MindSpore's best one; and tokenizers."""

import random
import struct
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import MINDSPORE, OURS, best, call, print_table
from benchmarks.pipeline_workloads import MEAN, STD, loader, store_photos

SPELLINGS = {
    "ImageNet": ["as written", "fused", "fused, CHW first", "fused, normalized in batches"],
    "MNIST": ["as written", "a map for each", "in batches"],
}
TOKENIZERS = ["Jieba MIX", "Jieba MP", "Jieba HMM", "UnicodeChar", "Wordpiece", "SentencePiece"]


def imagenet(ds: Any, folder: str, spelling: str) -> Any:
    vision = ds.vision
    fused = [vision.RandomCropDecodeResize(224), vision.RandomHorizontalFlip()]
    normalize, chw = vision.Normalize(MEAN, STD), vision.HWC2CHW()
    planar = vision.Normalize(MEAN, STD, is_hwc=False)
    steps = {
        "as written": [vision.Decode(), vision.RandomResizedCrop(224), fused[1], normalize, chw],
        "fused": [*fused, normalize, chw],
        "fused, CHW first": [*fused, chw, planar],
        "fused, normalized in batches": [*fused, chw],
    }[spelling]
    data = (
        ds.MindDataset(f"{folder}/photos-stored/data.mindrecord", ["image", "label"])
        .map(steps, "image")
        .batch(64)
    )
    return data.map(planar, "image") if spelling.endswith("in batches") else data


def mnist(ds: Any, folder: str, spelling: str) -> Any:
    vision, data = ds.vision, ds.MnistDataset(folder, "train")
    steps = [vision.Rescale(1 / 255, 0), vision.Normalize([0.1307], [0.3081]), vision.HWC2CHW()]
    if spelling == "in batches":  # HWC2CHW takes no batch.
        return data.map(steps[2], "image").batch(64).map(steps[:2], "image")
    for step in [steps] if spelling == "as written" else steps:
        data = data.map(step, "image")
    return data.batch(64)


def time_pipeline(package: str, name: str, folder: str, spelling: str) -> float:
    ds = loader(package)
    _ = ds.MindDataset, ds.MnistDataset  # We load these on first use, and imports are not timed.
    started = time.perf_counter()
    return _time_epoch({"ImageNet": imagenet, "MNIST": mnist}[name](ds, folder, spelling), started)


def time_tokenizer(package: str, name: str, folder: str, jieba: str) -> float:
    """Seconds from the first row on, which leaves out the loading of dictionaries."""
    ds = loader(package)
    text, file = ds.text, f"{folder}/{'chinese' if name.startswith('Jieba') else 'latin'}.txt"
    if name.startswith("Jieba"):
        paths = f"{jieba}/hmm_model.utf8", f"{jieba}/jieba.dict.utf8"
        steps = [text.JiebaTokenizer(*paths, text.JiebaMode[name.split()[1]])]
    elif name == "UnicodeChar":
        steps = [text.UnicodeCharTokenizer()]
    elif name == "Wordpiece":
        pieces = text.WordpieceTokenizer(text.Vocab.from_file(f"{folder}/pieces.txt"))
        steps = [text.PythonTokenizer(str.split), pieces]
    else:
        steps = [text.SentencePieceTokenizer(f"{folder}/m.model", text.SPieceTokenizerOutType.INT)]
    # A short file goes first, to start the workers and no more.
    data = ds.TextFileDataset(f"{folder}/first.txt") + ds.TextFileDataset(file, shuffle=False)
    rows = data.map(steps).create_tuple_iterator(num_epochs=1, output_numpy=True)
    next(rows)
    started = time.perf_counter()
    for _ in rows:
        pass
    return time.perf_counter() - started


def _time_epoch(data: Any, started: float) -> float:
    for _ in data.create_tuple_iterator(num_epochs=1, output_numpy=True):
        pass
    return time.perf_counter() - started


def find_jieba() -> str | None:
    """The folder of Jieba's standard files, which the cjieba package carries."""
    spec = find_spec("cjieba")
    return str(Path(spec.origin).with_name("dict")) if spec and spec.origin else None


def make_digits(folder: Path, count: int) -> None:
    pixels, labels = (
        np.random.default_rng(0).bytes(count * 784),
        bytes(n % 10 for n in range(count)),
    )
    header = struct.pack(">4i", 2051, count, 28, 28)
    (folder / "train-images-idx3-ubyte").write_bytes(header + pixels)
    (folder / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, count) + labels)


def make_texts(folder: Path, count: int, jieba: str | None) -> None:
    """Lines of 20 words, drawn by frequency."""
    from mindrecord.dataset.text import SentencePieceModel, SentencePieceVocab

    draw = random.Random(0)

    def write(name: str, words: list[str], weights: list[float], gap: str) -> None:
        drawn = draw.choices(words, weights, k=20 * count)
        lines = (gap.join(drawn[at : at + 20]) + "\n" for at in range(0, len(drawn), 20))
        (folder / name).write_text("".join(lines), "utf-8")

    syllables = [first + second for first in "bdfgklmnprst" for second in "aeiou"]
    words = ["".join(draw.choices(syllables, k=draw.randint(1, 4))) for _ in range(20_000)]
    write("latin.txt", words, [1 / rank for rank in range(1, len(words) + 1)], " ")
    pieces = dict.fromkeys([*words[:5000], *syllables, *(f"##{s}" for s in syllables)])
    (folder / "pieces.txt").write_text("\n".join(pieces))
    (folder / "first.txt").write_text("first\n")
    model = SentencePieceVocab.from_file(
        [folder / "latin.txt"], 2000, 1, SentencePieceModel.BPE, {}
    )
    SentencePieceVocab.save_model(model, folder, "m.model")
    if jieba:
        entries = list(
            map(str.split, Path(jieba, "jieba.dict.utf8").read_text("utf-8").splitlines())
        )
        write("chinese.txt", [entry[0] for entry in entries], [int(e[1]) for e in entries], "")


def main(scratch: Path, photos: int = 2000, digits: int = 60_000, lines: int = 20_000) -> None:
    jieba = call(MINDSPORE, find_jieba)
    store_photos(scratch, photos)
    make_digits(scratch, digits)
    make_texts(scratch, lines, jieba)

    def rates(rows: int, timer: Any, *arguments: Any) -> list[float]:
        peers = (OURS, "mindrecord"), (MINDSPORE, "mindspore")
        return [rows / best(python, timer, package, *arguments) for python, package in peers]

    table = []
    for name, rows in ("ImageNet", photos), ("MNIST", digits):
        found = {way: rates(rows, time_pipeline, name, scratch, way) for way in SPELLINGS[name]}
        their_best = max(theirs for _, theirs in found.values())
        table += [[f"{name}, {way}", *pair, pair[0] / their_best] for way, pair in found.items()]
    head = ["Pipeline", "mindrecord", "MindSpore", "Ratio to MindSpore's best"]
    print_table("Images per second", head, table)

    table = []
    for name in TOKENIZERS:
        if jieba or not name.startswith("Jieba"):
            ours, theirs = rates(lines, time_tokenizer, name, scratch, jieba)
            table.append([name, ours, theirs, ours / theirs])
    head = ["Tokenizer", "mindrecord", "MindSpore", "Ratio"]
    print_table("Lines of 20 words per second", head, table)
