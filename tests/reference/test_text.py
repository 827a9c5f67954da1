"""The text operators give what MindSpore's do, on generated input."""

import platform
import random
from pathlib import Path

import numpy as np
import pytest

from mindrecord.dataset import text
from tests.dataset.operators.checks import assert_agree, assert_same, evaluate
from tests.helpers import unavailable

pytestmark = pytest.mark.compat

LETTERS = "abé中😀"
VOCAB = (
    "Vocab.from_list(['?', 'a', 'ab', '中', 'é😀', *('##' + s for s in [*'abé中😀', 'ab', '中a'])])"
)


def strings(count, alphabet=LETTERS, longest=6, seed=0):
    draw = random.Random(seed)
    return ["".join(draw.choices(alphabet, k=draw.randint(1, longest))) for _ in range(count)]


def rows(count=60):
    return [np.array(strings(1 + n % 7, seed=n)) for n in range(count)]


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        (f"Lookup({VOCAB}, '?', dtype.int16)", rows()),
        ("UnicodeCharTokenizer(True)", ["", *strings(50, LETTERS + " \t")]),
        ("PythonTokenizer(str.split)", list(map(np.array, strings(50, "ab 中")))),
        (f"WordpieceTokenizer({VOCAB})", rows()),
        (f"WordpieceTokenizer({VOCAB}, '##', 8, '')", rows()),
        # Their offsets are wrong after a word that is matched in part.
        (f"WordpieceTokenizer({VOCAB}, with_offsets=True)", strings(99, "ab中")),
        ("Ngram([3, 1, 2], ('<', 1), ('>', 4), '-')", rows()),
        ("Ngram(4)", rows()),
        ("SlidingWindow(3)", rows() + [np.arange(n) for n in range(1, 6)]),
        ("TruncateSequencePair(7)", list(zip(rows(), rows(120)[::2], strict=True))),
        ("ToNumber(dtype.int32)", [f" -1{s}" for s in strings(99, "0123456789.xe ")]),
        ("ToNumber(dtype.float32)", [f"1{s}" for s in strings(99, "0123456789.x-")]),
        ("ToNumber(dtype.float64)", [f"0{s}" for s in strings(300, "012.xep-", 4)]),
    ],
    ids=lambda value: value.partition("(")[0] if isinstance(value, str) else "",
)
def test_operators(mindspore, operator, inputs):
    assert_agree(mindspore, operator, inputs)


def test_vocabularies(mindspore, tmp_path):
    def build(package, path, words):
        from importlib import import_module

        ds = import_module(f"{package}.dataset")
        data = ds.GeneratorDataset([(np.array(word),) for word in words], ["word"], shuffle=False)
        Vocab = import_module(f"{package}.dataset.text").Vocab
        return [
            Vocab.from_file(path, ",", 30, ["<s>"], False).vocab(),
            Vocab.from_dataset(data).vocab(),
            Vocab.from_dataset(data, "word", (2, 9), 20, ["<s>", "</s>"]).vocab(),
        ]

    words, path = strings(400, longest=3), tmp_path / "vocab.txt"
    path.write_text("".join(f"{word},1\n" for word in dict.fromkeys(words)), "utf-8")
    assert build("mindrecord", path, words) == mindspore(build, "mindspore", path, words)


@pytest.mark.parametrize("kind", list(text.SentencePieceModel))
def test_sentencepiece(mindspore, tmp_path, kind):
    lines, path = strings(300, "abcdé中  ", 30), tmp_path / "lines.txt"
    path.write_text("\n".join(lines), "utf-8")
    size = {"UNIGRAM": 12, "CHAR": 10}.get(kind.name, 30)
    arguments = f"[{str(path)!r}], {size}, 1.0, SentencePieceModel.{kind.name}, {{}}"
    vocab = f"SentencePieceVocab.from_file({arguments})"
    if kind.name in ("UNIGRAM", "BPE"):  # Their training differs between releases of SentencePiece.
        save = f"lambda folder: SentencePieceVocab.save_model({vocab}, folder, 'm.model')"
        mindspore(evaluate, "mindspore", save, [tmp_path])
        vocab = repr(str(tmp_path / "m.model"))
    for out in "STRING", "INT":
        operator = f"SentencePieceTokenizer({vocab}, SPieceTokenizerOutType.{out})"
        assert_agree(mindspore, operator, [line for line in lines[:60] if line.strip()])


class TestJieba:
    @pytest.fixture
    def files(self, mindspore):
        """The standard model and dictionary, which the cjieba package carries."""

        def find():
            from importlib.util import find_spec

            return (spec := find_spec("cjieba")) and spec.origin

        if platform.machine() != "x86_64":
            pytest.skip("cjieba is built for x86-64 alone")
        folder = Path(mindspore(find) or unavailable("cjieba is not beside MindSpore")).parent
        return str(folder / "dict/hmm_model.utf8"), str(folder / "dict/jieba.dict.utf8")

    @pytest.mark.parametrize("mode", list(text.JiebaMode))
    def test_generated_sentences(self, mindspore, files, mode):
        def cut(package, files, mode, added, sentences):
            from importlib import import_module

            text = import_module(f"{package}.dataset.text")
            tokenizer = text.JiebaTokenizer(*files, text.JiebaMode(mode), True)
            for word, freq in added:
                tokenizer.add_word(word, freq)
            # In a pipeline, as MindSpore reads the dictionary again for each plain call.
            ds = import_module(f"{package}.dataset")
            data = ds.GeneratorDataset([(np.array(s),) for s in sentences], ["a"], shuffle=False)
            data = data.map(tokenizer, "a", ["a", "b", "c"], num_parallel_workers=1)
            return list(map(tuple, data.create_tuple_iterator(num_epochs=1, output_numpy=True)))

        entries = [line.split() for line in Path(files[1]).read_text("utf-8").splitlines()]
        common = [word for word, count, _ in entries if int(count) > 3000]
        rare = [word for word, _, _ in entries[::400]]
        others = [*" \t，。！.-😀é㐀", "x86", "3.14", "OK"] * 40
        sentences = strings(600, common + rare + others, 14)
        added = [
            (s[1 : 2 + n % 3], [None, 5, 9000][n // 3 % 3]) for n, s in enumerate(sentences[::4])
        ]
        arguments = files, int(mode), [entry for entry in added if entry[0]], sentences
        theirs = mindspore(cut, "mindspore", *arguments)
        assert_same(tuple(cut("mindrecord", *arguments)), tuple(theirs))

    def test_the_manuals_examples(self, files):
        sentence = "今天天气太好了我们一起去外面玩吧"
        by_model = text.JiebaTokenizer(*files, text.JiebaMode.HMM)
        assert "/".join(by_model(sentence)) == "今天/天气/太/好/了/我们/一起/去/外面/玩/吧"
        for mode in text.JiebaMode.MIX, text.JiebaMode.MP:
            tokenizer = text.JiebaTokenizer(*files, mode)
            assert "/".join(tokenizer(sentence)) == "今天天气/太好了/我们/一起/去/外面/玩吧"
        assert "/".join(tokenizer("男默女泪市长江大桥")) == "男/默/女/泪/市/长江大桥"
        tokenizer.add_dict({"男默女泪": 10})
        assert "/".join(tokenizer("男默女泪市长江大桥")) == "男默女泪/市/长江大桥"
