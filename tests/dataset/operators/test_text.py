import pickle
import sys

import numpy as np
import pytest
import sentencepiece
from numpy import array

from mindrecord import MindRecordWarning, MissingExtraError
from mindrecord import dtype as mstype
from mindrecord.dataset.text import (
    JiebaMode,
    JiebaTokenizer,
    Lookup,
    Ngram,
    PythonTokenizer,
    SentencePieceModel,
    SentencePieceTokenizer,
    SentencePieceVocab,
    SlidingWindow,
    SPieceTokenizerOutType,
    ToNumber,
    TruncateSequencePair,
    UnicodeCharTokenizer,
    Vocab,
    WordpieceTokenizer,
    to_bytes,
    to_str,
)
from tests.dataset.operators.checks import assert_same

CITY = Vocab.from_list(["Beijing", "Welcome", "to"])
PIECES = Vocab.from_list(
    ["book", "cholera", "era", "favor", "##ite", "my", "is", "love", "dur", "##ing", "the"]
)
PLACES = ["WildRose Country", "Canada's Ocean Playground", "Land of Living Skies"]
STRING, INT = SPieceTokenizerOutType


def spans(tokens, starts, ends):
    return tokens, array(starts, "u4"), array(ends, "u4")


@pytest.mark.parametrize(
    ("operator", "value", "expected"),
    [
        (Lookup(CITY), ["Welcome", "to", "Beijing"], array([1, 2, 0], "i4")),
        (Lookup(Vocab.from_list(list("深圳欢迎您"))), ["深", "您"], array([0, 4], "i4")),
        (Lookup(CITY, "to", mstype.int64), [["Paris"], ["Welcome"]], [[2], [1]]),
        (Lookup(CITY, "Beijing"), "Paris", array(0, "i4")),
        (Lookup(CITY, {}), [], array([], "i4")),
        (Lookup(Vocab.from_dict({"a": 300}), None, "uint8"), ["a"], array([44], "u1")),
        (PythonTokenizer(str.split), "Welcome to Beijing", ["Welcome", "to", "Beijing"]),
        (PythonTokenizer(str.split), "é b".encode(), ["é", "b"]),
        (PythonTokenizer(str.split), ["a b", "c d"], [["a", "b"], ["c", "d"]]),
        (PythonTokenizer(str.split), "", array([], str)),
        (UnicodeCharTokenizer(), "a😀", ["a", "😀"]),
        (UnicodeCharTokenizer(True), "a 中", spans(["a", " ", "中"], [0, 1, 2], [1, 2, 5])),
        (UnicodeCharTokenizer(True), "", spans([""], [0], [0])),
        (
            WordpieceTokenizer(PIECES, with_offsets=True),
            ["my", "favorite", "during", "zzz"],
            spans(
                ["my", "favor", "##ite", "dur", "##ing", "[UNK]"],
                [0, 0, 5, 0, 3, 0],
                [2, 5, 8, 3, 6, 3],
            ),
        ),
        (WordpieceTokenizer(PIECES), "my book", ["[UNK]"]),
        (WordpieceTokenizer(PIECES), "", [""]),
        (WordpieceTokenizer(PIECES, unknown_token=""), ["favors"], ["favors"]),
        (WordpieceTokenizer(PIECES, ""), "mybook", ["my", "book"]),
        (WordpieceTokenizer(PIECES, with_offsets=True), "favors", spans(["[UNK]"], [0], [6])),
        (WordpieceTokenizer(PIECES, "##", 7, "?", True), "favorite", spans(["?"], [0], [8])),
        (WordpieceTokenizer(Vocab.from_list(["中", "é"]), "##", 2), ["中", "é"], ["[UNK]", "é"]),
        (Ngram(3, separator="-"), PLACES, ["-".join(PLACES)]),
        (Ngram([3, 2, 1]), ["a", "b"], ["", "a b", "a", "b"]),
        (Ngram(2, ("<", 5), (">", 1)), ["a", "b"], ["< a", "a b", "b >"]),
        (Ngram(2, None, None, None), ["a", "b"], ["a b"]),
        (SlidingWindow(3), [1, 2, 3, 4, 5], [[1, 2, 3], [2, 3, 4], [3, 4, 5]]),
        (SlidingWindow(2, -1), ["a", "b"], [["a", "b"]]),
        (SlidingWindow(3), [1, 2], array([], int)),
        (ToNumber(mstype.int8), ["1", "2", "3"], array([1, 2, 3], "i1")),
        (ToNumber(np.int64), [" 12x", "1.9", "0x10", "-7"], [12, 1, 0, -7]),
        (ToNumber("uint64"), str(2**64 - 1), array(2**64 - 1, "u8")),
        (ToNumber("float64"), ["0x10", "nan", "-1.5e2x", ".5e", "0.0"], [16, np.nan, -150, 0.5, 0]),
        (to_str, [b"a"], ["a"]),
        (to_str, "a", "a"),
        (to_bytes, ["a", "é"], [b"a", b"\xc3\xa9"]),
    ],
)
def test_examples(operator, value, expected):
    assert_same(pickle.loads(pickle.dumps(operator))(array(value)), expected)


def test_plain_strings_and_other_encodings():
    assert_same(PythonTokenizer(str.split)("a b"), ["a", "b"])
    assert_same(to_bytes(array(["中"]), "gbk"), [b"\xd6\xd0"])
    assert_same(to_str(array([b"\xd6\xd0"], object), "gbk"), ["中"])
    with pytest.raises(TypeError):
        to_str([b"a"])


def test_wordpiece_offsets_add_to_those_of_the_words():
    result = WordpieceTokenizer(PIECES, with_offsets=True)(
        *spans(["my", "during"], [2, 5], [4, 11])
    )
    assert_same(result, spans(["my", "dur", "##ing"], [2, 5, 8], [4, 8, 11]))


def test_truncating_a_pair():
    assert_same(TruncateSequencePair(4)([1, 2, 3], [4, 5]), ([1, 2], [4, 5]))
    for limit, left, right in np.ndindex(8, 6, 6):
        first, second = list(range(left)), list(range(right))
        found = TruncateSequencePair(limit)(first, second)
        while len(first) + len(second) > limit:
            (first if len(first) > len(second) else second).pop()
        assert [part.tolist() for part in found] == [first, second]


@pytest.mark.parametrize(
    ("operator", "value", "message"),
    [
        (Lookup(CITY), ["to", "Paris"], "'Paris' is not in"),
        (Lookup(CITY, "<unk>"), ["to"], "'<unk>' is not in"),
        (Lookup(CITY), [b"to"], "to_str"),
        (PythonTokenizer(str.split), ["a", "b c"], "unequal"),
        (UnicodeCharTokenizer(), ["a"], "one string"),
        (WordpieceTokenizer(PIECES), [["a"]], "1-D"),
        (Ngram(1), "a", "1-D"),
        (SlidingWindow(1), [[1]], "1-D"),
        (ToNumber("int8"), "128", "'128'"),
        (ToNumber("uint8"), "-1", "uint8"),
        (ToNumber("int32"), "x1", "not a number"),
        (ToNumber("int32"), "１", "not a number"),
        (ToNumber("float64"), "inf", "not a number"),
        (ToNumber("float32"), "1e39", "float32"),
        (ToNumber("float32"), "1e-50", "float32"),
        (ToNumber("float64"), "0x1p9999", "float64"),
    ],
)
def test_bad_input(operator, value, message):
    with pytest.raises(RuntimeError, match=message):
        operator(array(value))


@pytest.mark.parametrize(
    ("error", "function", "arguments"),
    [
        (ValueError, Vocab.from_list, [["a", "a"]]),
        (ValueError, Vocab.from_list, [["a"], ["a"]]),
        (TypeError, Vocab.from_list, ["abc"]),
        (TypeError, Vocab.from_list, [[1]]),
        (ValueError, Vocab.from_dict, [{"a": -1}]),
        (RuntimeError, Vocab.from_file, ["no such file"]),
        (ValueError, JiebaTokenizer, ["no such file", "nor this"]),
        (TypeError, Lookup, [{"a": 0}]),
        (ValueError, Ngram, [0]),
        (ValueError, Ngram, [2, "_"]),
        (RuntimeError, SlidingWindow, [2, 1]),
        (TypeError, ToNumber, [mstype.bool_]),
        (RuntimeError, SentencePieceTokenizer, [__file__, INT]),
        (RuntimeError, SentencePieceTokenizer, ["no such file", INT]),
    ],
)
def test_bad_arguments(error, function, arguments):
    with pytest.raises(error):
        function(*arguments)


class TestVocab:
    def test_from_list(self):
        words = ["w1", "w2", "w3"]
        assert Vocab.from_list(words, ["<unk>"]).vocab() == {"<unk>": 0, "w1": 1, "w2": 2, "w3": 3}
        assert Vocab.from_list(["w"], ["<unk>"], False).vocab() == {"w": 0, "<unk>": 1}

    def test_from_dict(self):
        ids = {"home": 3, "behind": 2, "the": 4, "world": 5, "<unk>": 6, "earth": 5}
        assert Vocab.from_dict(ids).vocab() == ids

    def test_lookups(self):
        assert CITY.tokens_to_ids(["to", "Paris"]) == [2, -1]
        assert CITY.tokens_to_ids(["to"]) == CITY.tokens_to_ids("to") == 2
        assert CITY.ids_to_tokens(array([2, 9])) == ["to", ""]
        assert CITY.ids_to_tokens(0) == "Beijing"

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
    @pytest.mark.parametrize("newline", ["\n", "\r\n"])
    @pytest.mark.parametrize("end", ["", "\n"])
    def test_from_file_however_saved(self, tmp_path, encoding, newline, end):
        path = tmp_path / "vocab.txt"
        path.write_text(f"home,1,2\n a\u2028b \n\n中{end}", encoding, newline=newline)
        ids = Vocab.from_file(path, ",", None, ["<pad>", "<unk>"], True).vocab()
        assert ids == {"<pad>": 0, "<unk>": 1, "home": 2, " a\u2028b ": 3, "": 4, "中": 5}
        assert Vocab.from_file(path, "", 1, ["<s>"], False).vocab() == {"home,1,2": 0, "<s>": 1}

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            (b"a\nb\na\n", "line 3: 'a' is also on line 1"),
            (b"a\n<s>\n", "line 2: '<s>' is also in special_tokens"),
            ("a\n".encode("utf-16"), "not UTF-8"),
        ],
    )
    def test_a_bad_file_is_named(self, tmp_path, content, message):
        (tmp_path / "vocab.txt").write_bytes(content)
        with pytest.raises(RuntimeError, match=f"vocab.txt.*{message}"):
            Vocab.from_file(tmp_path / "vocab.txt", special_tokens=["<s>"])


class TestJieba:
    """With a tiny dictionary and model. The compatibility tests use the standard ones."""

    SENTENCE = "今天天气太好了我们一起去外面玩吧"
    WORDS = "今天天气 今天 天气 太好了 我们 一起 去 外面 玩吧 市 市长 长江 大桥 长江大桥"

    @pytest.fixture(params=["\n", "\r\n"])
    def jieba(self, tmp_path, request):
        def write(name, lines):
            encoding = "utf-8" if request.param == "\n" else "utf-8-sig"
            (tmp_path / name).write_text("\n".join(lines), encoding, newline=request.param)
            return tmp_path / name

        never = "-3.14e+100"
        moves = ["-1 X X -1", "X -1 -1 X", "-1 X X -1", "X -1 -1 X", "-1 X X -1"]
        emissions = ["今天我一外小", "天气们起面明", "晓", "太好了去玩吧"]
        model = [
            "# A comment",
            *(row.replace("X", never) for row in moves),
            *(",".join(f"{character}:-2" for character in row) for row in emissions),
        ]
        words = ["罕 1 a", "常 900 a", *(f"{word} 50 n" for word in self.WORDS.split())]
        paths = write("hmm.txt", model), write("words.txt", words)
        return lambda *options: JiebaTokenizer(*paths, *options)

    @staticmethod
    def cut(tokenizer, sentence):
        return "/".join(tokenizer(sentence))

    @pytest.mark.parametrize("mode", [JiebaMode.MP, JiebaMode.MIX])
    def test_the_dictionary(self, jieba, mode):
        words = ["今天天气", "太好了", "我们", "一起", "去", "外面", "玩吧"]
        edges = [0, 12, 21, 27, 33, 36, 42, 48]
        tokenizer = pickle.loads(pickle.dumps(jieba(mode, True)))
        assert_same(tokenizer(self.SENTENCE), spans(words, edges[:-1], edges[1:]))
        assert_same(tokenizer(""), spans([""], [], []))

    def test_the_model(self, jieba):
        expected = "今天/天气/太/好/了/我们/一起/去/外面/玩/吧"
        assert self.cut(jieba(JiebaMode.HMM), self.SENTENCE) == expected

    def test_what_the_dictionary_lacks(self, jieba):
        sentence = "小晓明 x86，3.5kg"
        assert self.cut(jieba(JiebaMode.MP), sentence) == "/".join(sentence)
        assert self.cut(jieba(), sentence) == "小晓明/ /x86/，/3.5/kg"

    def test_added_words(self, jieba):
        tokenizer, sentence = jieba(JiebaMode.MP), "男默女泪市长江大桥"
        assert self.cut(tokenizer, sentence) == "男/默/女/泪/市/长江大桥"
        tokenizer.add_dict({"男默女泪": 10})
        assert self.cut(tokenizer, sentence) == "男默女泪/市/长江大桥"
        tokenizer.add_word("江大桥", 10)
        assert self.cut(tokenizer, sentence) == "男默女泪/市/长江大桥"
        tokenizer.add_word("江大桥", 100)
        assert self.cut(tokenizer, sentence) == "男默女泪/市长/江大桥"
        with pytest.raises(ValueError, match="freq"):
            tokenizer.add_word("江", -1)

    def test_a_user_dictionary_reports_the_lines_it_skips(self, jieba, tmp_path):
        path, tokenizer = tmp_path / "user.txt", jieba(JiebaMode.MP)
        path.write_text("男默\r\n\r\n江大桥 100\r\n女泪 None\r\nwin10\r\n", "utf-8-sig")
        with pytest.warns(MindRecordWarning, match="1 in all. The first is line 4"):
            tokenizer.add_dict(path)
        assert self.cut(tokenizer, "男默女泪市长江大桥win10") == "男默/女/泪/市长/江大桥/win10"

    def test_swapped_files_are_named(self, jieba, tmp_path):
        model, words = tmp_path / "hmm.txt", tmp_path / "words.txt"
        with pytest.raises(RuntimeError, match=r"words\.txt is not a Jieba HMM model"):
            JiebaTokenizer(words, model)
        with pytest.raises(RuntimeError, match=r"hmm\.txt, line 1"):
            JiebaTokenizer(model, model)


class TestSentencePiece:
    @pytest.fixture
    def corpus_file(self, tmp_path):
        path = tmp_path / "a, b.txt"
        path.write_text("I saw a girl with a telescope\nthe girl saw the sea\n" * 5, "utf-8-sig")
        return path

    def test_characters(self, corpus_file):
        vocab = SentencePieceVocab.from_file([corpus_file], 100, 1.0, SentencePieceModel.CHAR, {})
        tokenizer = pickle.loads(pickle.dumps(SentencePieceTokenizer(vocab, STRING)))
        for value in "I saw", array(["I", "saw"]):
            assert_same(tokenizer(value), ["▁", "I", "▁", "s", "a", "w"])
        assert_same(tokenizer(""), array([], str))

    @pytest.mark.parametrize(
        ("kind", "size"), list(zip(SentencePieceModel, [20, 40, 18, 11], strict=True))
    )
    def test_a_saved_model_is_standard(self, corpus_file, tmp_path, kind, size):
        vocab = SentencePieceVocab.from_file([corpus_file], size, 0.9995, kind, {})
        SentencePieceVocab.save_model(vocab, tmp_path, "m.model")
        standard = sentencepiece.SentencePieceProcessor(str(tmp_path / "m.model"))
        assert len(standard) == size
        for mode in vocab, tmp_path / "m.model":
            ids = SentencePieceTokenizer(mode, INT)("the girl saw")
            assert_same(ids, array(standard.encode("the girl saw"), "i4"))
            assert standard.decode(ids.tolist()) == "the girl saw"

    def test_params_reach_the_trainer(self, corpus_file):
        def longest(params):
            vocab = SentencePieceVocab.from_file(
                [corpus_file], 36, 1, SentencePieceModel.BPE, params
            )
            return max(map(len, SentencePieceTokenizer(vocab, STRING)("the girl")))

        assert longest({"max_sentencepiece_length": 2}) == 2
        assert longest({"max_sentencepiece_length": "2"}) == 2
        with pytest.warns(MindRecordWarning, match="model_prefix"):
            assert longest({"model_prefix": "m"}) > 2

    def test_training_errors(self, corpus_file):
        arguments = 5000, 0.9995, SentencePieceModel.UNIGRAM, {}
        with pytest.raises(RuntimeError, match="size too high"):
            SentencePieceVocab.from_file([corpus_file], *arguments)
        for files in ["absent.txt"], [corpus_file, "absent.txt"]:
            with pytest.raises(RuntimeError, match=r"Cannot read absent\.txt"):
                SentencePieceVocab.from_file(files, *arguments)
        with pytest.raises(TypeError, match="list"):
            SentencePieceVocab.from_file(corpus_file, *arguments)

    def test_an_unknown_parameter(self, corpus_file):
        with pytest.raises(RuntimeError, match=r"could not train.*zz"):
            SentencePieceVocab.from_file([corpus_file], 18, 1, SentencePieceModel.CHAR, {"zz": 1})

    def test_ctrl_c_while_the_text_is_read(self, corpus_file):
        class Interrupting:
            def __fspath__(self):
                raise KeyboardInterrupt

        files = [corpus_file, Interrupting()]
        with pytest.raises(KeyboardInterrupt):
            SentencePieceVocab.from_file(files, 18, 1, SentencePieceModel.CHAR, {})

    def test_without_the_extra(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "sentencepiece", None)
        with pytest.raises(MissingExtraError, match=r"\[text\]"):
            SentencePieceTokenizer("m.model", INT)
