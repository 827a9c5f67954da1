"""Operators inside ``map``."""

import subprocess
import sys

import numpy as np
import pytest
from numpy import array
from PIL import Image

import mindrecord
import mindrecord.dataset as ds
from mindrecord import dtype as mstype
from mindrecord.dataset import text, transforms, vision
from tests.dataset.operators.checks import assert_same, encode, noise
from tests.helpers import ROOT, write

pytestmark = pytest.mark.usefixtures("seeded")


def table(**columns):
    return ds.NumpySlicesDataset(columns, shuffle=False)


def rows(data):
    return tuple(map(tuple, data.create_tuple_iterator(num_epochs=1)))


def column(data):
    return np.stack([cell for (cell,) in rows(data)])


class TestManuals:
    def test_functions(self):
        data = ds.GeneratorDataset([1, 2, 3], ["value"], shuffle=False).map(lambda x: x * 2)
        assert_same(column(data), [2, 4, 6])
        assert_same(column(data.map(lambda x: x**2 + 3)), [7, 19, 39])
        with pytest.raises(RuntimeError):
            rows(ds.GeneratorDataset([[1, 2], [3, 4]], ["value"]))

    def test_what_a_function_may_return(self):
        data = table(text=["a b"])
        assert_same(column(data.map(lambda x: str(x).split())), [["a", "b"]])
        assert_same(rows(data.map(lambda x: (x, 1), "text", ["a", "b"])), (("a b", 1),))
        with pytest.raises(RuntimeError):
            rows(data.map(lambda x: None))

    def test_fill_and_cast(self):
        data = table(x=np.arange(64)[:, None])
        assert_same(column(data.take(5).map(transforms.Fill(3))), [[3]] * 5)
        cast = data.map(transforms.TypeCast(mstype.int32))
        assert_same(column(cast), np.arange(64, dtype="i4")[:, None])

    def test_duplicate_and_the_order_of_columns(self):
        data, duplicate = table(a=[0], x=[[1, 2, 3]], z=[9]), transforms.Duplicate()
        assert data.map(duplicate, "x", ["x", "y"]).get_col_names() == ["x", "y", "a", "z"]
        ordered = data.map(duplicate, "x", ["x", "y"], column_order=["z", "y", "x"])
        assert_same(rows(ordered), ((9, [1, 2, 3], [1, 2, 3]),))
        with pytest.raises(RuntimeError, match="output_columns"):
            rows(data.map(duplicate, "x"))

    @pytest.mark.parametrize("wrap", [lambda step: step, lambda step: transforms.Compose([step])])
    def test_a_pair_is_the_first_two_columns(self, wrap):
        data = table(a=[[1, 2, 3]], b=[[4, 5]], c=[6]).map(wrap(text.TruncateSequencePair(4)))
        assert_same(rows(data), (([1, 2], [4, 5], 6),))

    def test_from_a_generator_object_to_ids(self):
        data = ds.GeneratorDataset((line for line in ["Welcome to Beijing"]), "text")
        assert_same(column(data), ["Welcome to Beijing"])
        tokens = data.map(text.PythonTokenizer(str.split))
        vocab = text.Vocab.from_dataset(tokens)
        assert vocab.vocab() == {"Beijing": 0, "Welcome": 1, "to": 2}
        assert_same(column(tokens.map(text.Lookup(vocab))), array([[1, 2, 0]], "i4"))

    def test_offsets_from_a_text_file(self, tmp_path):
        (tmp_path / "lines.txt").write_text("a 中\n", "utf-8")
        lines = ds.TextFileDataset(tmp_path / "lines.txt")
        assert_same(text.to_str(rows(lines)[0][0]), "a 中")
        names = ["token", "offsets_start", "offsets_limit"]
        tokens = lines.map(text.UnicodeCharTokenizer(with_offsets=True), "text", names)
        expected = ["a", " ", "中"], array([0, 1, 2], "u4"), array([1, 2, 5], "u4")
        assert_same(rows(tokens), (expected,))

    def test_bert(self):
        names = "input_ids input_mask segment_ids next_sentence_labels masked_lm_positions"
        integers = dict.fromkeys([*names.split(), "masked_lm_ids"], np.arange(5))
        data = table(**integers, masked_lm_weights=np.arange(5) / 2)
        assert isinstance(text.bert_transform, text.BertDatasetTransform)
        expected = [(*[array([n, n + 1], "i4")] * 6, [n / 2, n / 2 + 0.5]) for n in (0, 2)]
        assert_same(rows(text.bert_transform.apply_ds(data, 2)), tuple(expected))


class TestVocabularies:
    @pytest.fixture
    def data(self):
        return table(a=[list("cbbz"), list("ccaa")], b=["z", "y"], n=[1, 2])

    @pytest.mark.parametrize(
        ("options", "words"),
        [
            ({"columns": "a"}, "cabz"),
            ({"columns": ["a", "b"]}, "cabzy"),
            ({"columns": "a", "top_k": 2}, "ca"),
            ({"columns": "a", "freq_range": (None, 2), "top_k": 2}, "ab"),
            ({"columns": "a", "freq_range": (2, None)}, "cab"),
            ({"columns": "a", "freq_range": (9, 9)}, ""),
            ({"columns": "b", "special_tokens": ["_"]}, "_yz"),
            ({"columns": "b", "special_tokens": ["_"], "special_first": False}, "yz_"),
        ],
    )
    def test_from_dataset(self, data, options, words):
        assert text.Vocab.from_dataset(data, **options).vocab() == dict(
            zip(words, range(9), strict=False)
        )

    def test_refusals(self, data):
        with pytest.raises(RuntimeError, match="'n' holds int64"):
            text.Vocab.from_dataset(data)
        with pytest.raises(RuntimeError, match="special token 'z'"):
            text.Vocab.from_dataset(data, "a", top_k=1, special_tokens=["z"])

    def test_sentencepiece_from_dataset(self, data):
        kind = text.SentencePieceModel.CHAR
        vocab = text.SentencePieceVocab.from_dataset(data, ["b"], 6, 1.0, kind, {})
        tokenizer = text.SentencePieceTokenizer(vocab, text.SPieceTokenizerOutType.INT)
        assert_same(tokenizer("yzc"), array([3, 4, 5, 0], "i4"))


def test_batches_give_what_plain_calls_give():
    images, labels = noise(70, 28, 28, 1), np.arange(70) % 10
    steps = [vision.Rescale(1 / 255, 0), vision.Normalize([0.1307], [0.3081]), vision.HWC2CHW()]
    data = table(image=images, label=labels).map(steps).map(transforms.OneHot(10), "label")
    expected = zip(
        map(transforms.Compose(steps), images), np.eye(10, dtype=int)[labels], strict=True
    )
    assert_same(rows(data), tuple(expected))


def test_an_error_in_a_batch_names_its_row():
    with pytest.raises(RuntimeError, match=r"(?s)row 37\b.*not -1"):
        rows(table(label=[0] * 37 + [-1, 0]).map(transforms.OneHot(2)))


def test_pil_images_pass_between_operators():
    image = noise(20, 20, 3)
    data = table(image=[np.frombuffer(encode(image, "PNG"), "u1")])
    steps = [vision.Decode(True), vision.Resize(8, vision.Inter.ANTIALIAS), vision.HWC2CHW()]
    expected = np.asarray(Image.fromarray(image).resize((8, 8), Image.Resampling.LANCZOS))
    assert_same(column(data.map(steps)), [expected.transpose(2, 0, 1)])


class TestRandomness:
    """Every row is the same photo, so that the draws alone tell results apart."""

    @pytest.fixture
    def augmented(self, tmp_path):
        photo = {"image": encode(noise(60, 80, 3))}
        path = write(tmp_path / "photos.mindrecord", [photo] * 48, {"image": {"type": "bytes"}})

        def build(workers=2, processes=False, **ranks):
            steps = [
                vision.RandomCropDecodeResize(12),
                transforms.RandomApply([vision.RandomCrop(12, padding=2)]),
                vision.RandomHorizontalFlip(),
            ]
            data = ds.MindDataset(path, **ranks)
            return data.map(steps, num_parallel_workers=workers, python_multiprocessing=processes)

        return build

    @staticmethod
    def pixels(rows):
        return [image.tobytes() for (image,) in rows]

    def test_the_draws_are_pinned(self):
        grid = np.arange(144, dtype="u1").reshape(12, 12)
        nearest = vision.RandomResizedCrop(1, interpolation=vision.Inter.NEAREST)
        flip = vision.RandomHorizontalFlip()
        steps = [
            vision.RandomCrop(1),
            flip,
            nearest,
            transforms.RandomApply([flip]),
            transforms.RandomChoice([flip, nearest]),
            lambda image: flip(image),
        ]
        found = [[int(x[0, 0]) for (x,) in table(x=[grid] * 12).map(step)] for step in steps]
        assert found == [
            [135, 117, 81, 112, 131, 134, 41, 46, 54, 126, 133, 46],
            [0, 0, 0, 0, 0, 0, 11, 11, 11, 0, 0, 11],
            [0, 50, 60, 15, 76, 2, 43, 74, 41, 12, 0, 24],
            [0, 0, 0, 0, 0, 0, 11, 0, 0, 0, 0, 0],
            [48, 15, 4, 72, 1, 38, 11, 0, 0, 27, 0, 0],
            [11, 0, 11, 11, 0, 11, 0, 0, 0, 11, 11, 0],
        ]

    def test_workers_change_nothing(self, augmented):
        expected = self.pixels(augmented(1))
        assert len(set(expected)) == 48
        for arguments in [2], [5], [2, True]:
            assert self.pixels(augmented(*arguments)) == expected

    def test_one_map_draws_as_several_do(self):
        files = [np.frombuffer(encode(noise(60, 80, 3)), "u1")] * 8
        steps = [vision.Decode(), vision.RandomResizedCrop(12), vision.RandomHorizontalFlip()]
        apart = table(image=files).map(steps[0]).map(steps[1]).map(steps[2])
        assert self.pixels(table(image=files).map(steps)) == self.pixels(apart)

    def test_a_resume_changes_nothing(self, augmented):
        first = augmented(1).create_tuple_iterator()
        list(first)
        for _ in range(19):
            next(first)
        second = augmented(3).create_tuple_iterator()
        second.load_state_dict(first.state_dict())
        rest = self.pixels(first)
        assert len(rest) == 29
        assert self.pixels(second) == rest

    def test_epochs_ranks_and_seeds_differ(self, augmented):
        seen = []
        for seed in 1, 2:
            ds.config.set_seed(seed)
            for rank in 0, 1:
                epochs = augmented(num_shards=2, shard_id=rank).create_tuple_iterator()
                seen += self.pixels(epochs) + self.pixels(epochs)
        assert len(set(seen)) == len(seen) == 4 * 48

    @pytest.mark.parametrize("group", [list, transforms.Compose])
    def test_operators_draw_apart(self, group):
        flips = group([vision.RandomHorizontalFlip()] * 2)
        flipped = column(table(image=np.tile([[0, 1]], (400, 1, 1))).map(flips))[:, 0, 0]
        assert flipped.sum() == pytest.approx(200, abs=35)


def test_the_text_example(tmp_path):
    lines = [f"Line {n % 7} has words, 词{n}" for n in range(40)] + ["long " * 70, "  "]
    (tmp_path / "in.txt").write_text("\n".join(lines), "utf-8")
    script = ROOT / "examples" / "text_pipeline.py"
    subprocess.run([sys.executable, script, tmp_path / "in.txt", tmp_path / "out"], check=True)

    vocab = text.Vocab.from_file(tmp_path / "out" / "vocab.txt")
    saved = mindrecord.open(tmp_path / "out" / "batches.mindrecord")
    assert [saved[n]["ids"].shape for n in range(len(saved))] == [(32, 64), (10, 64)]
    ids, mask = (np.concatenate([saved[0][name], saved[1][name]]) for name in ("ids", "mask"))
    assert (
        vocab.ids_to_tokens(ids[39]) == ["line", "4", "has", "words", ",", "词39"] + ["<pad>"] * 58
    )
    assert vocab.ids_to_tokens(ids[40]) == ["long"] * 64
    assert_same(mask, (np.arange(64) < array([6] * 40 + [64, 0])[:, None]).astype("i4"))
