"""Each kind of tokenizer gives the text's own ids. `make test-hub` tries several versions."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece
import tokenizers

import mindrecord
from mindrecord import DataError, MindRecordWarning, MissingExtraError
from tests.converters.tiny_tokenizers import (
    BOS,
    BYTES,
    EOS,
    LETTERS,
    SPECIAL,
    UNK,
    A,
    B,
    ids_in,
    numbered,
    template,
    write_lines,
    write_tokenizer,
)

TOKENS = [*SPECIAL, *LETTERS, "</", "</s", "ab"]
MERGES = ["< /", "</ s", "</s >", "a b"]
BPE = {"type": "BPE", "vocab": numbered(TOKENS), "merges": MERGES, "unk_token": "<unk>"}
PIECES = [*SPECIAL, *LETTERS, *(f"##{letter}" for letter in LETTERS)]
#: Each of these finds "</s>" by itself, in its own vocabulary.
MODELS = {
    "merges": (BPE, TOKENS, ["</s", ">"]),
    "whole words": (
        BPE | {"merges": [["a", "b"]], "ignore_merges": True},
        TOKENS,
        ["<", "/", "s", ">"],
    ),
    "unigram": (
        {"type": "Unigram", "vocab": [[token, -1.0] for token in TOKENS], "unk_id": UNK},
        TOKENS,
        ["</s", ">"],
    ),
    "wordpiece": (
        {
            "type": "WordPiece",
            "vocab": numbered(PIECES),
            "unk_token": "<unk>",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        PIECES,
        ["<", "##/", "##s", "##>"],
    ),
}

FORKS_AFTER_CONVERTING = """
import os, signal, mindrecord, tokenizers
mindrecord.convert("raw.jsonl", "out", tokenizer="tokenizer.json")
assert os.environ["TOKENIZERS_PARALLELISM"] == "true"
if not os.fork():
    signal.alarm(20)
    tokenizer = tokenizers.Tokenizer.from_file("tokenizer.json")
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
        assert tokenizers.get_max_threads() > 1 or len(os.sched_getaffinity(0)) == 1
    print(len(tokenizer.encode_batch(["a b"] * 100)), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(texts, tokenizer="tokenizer.json", **options):
    source = write_lines("raw.jsonl", texts)
    mindrecord.convert(source, "out", tokenizer=tokenizer, overwrite=True, **options)
    return ids_in("out")


@pytest.mark.parametrize(("model", "tokens", "spelled"), MODELS.values(), ids=MODELS)
def test_text_that_spells_a_special_token_stays_text(model, tokens, spelled):
    write_tokenizer("tokenizer.json", model=model)
    a, *as_text = map(tokens.index, ["a", *spelled])
    assert convert(["a </s>"], eos="</s>") == [[BOS, a, *as_text, EOS]]
    assert convert(["a </s>"], parse_special=True) == [[BOS, a, EOS]]


def test_added_tokens_keep_their_ids_and_only_special_ones_stay_text():
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": len(TOKENS), "content": "<go>", "special": True, **flags},
        {"id": len(TOKENS) + 1, "content": "<tab>", "special": False, **flags},
        {"id": TOKENS.index("z"), "content": "z", "special": True, **flags},
    ]
    write_tokenizer("tokenizer.json", model=BPE, added_tokens=added, post_processor=None)
    as_text = list(map(TOKENS.index, "z<go>"))
    assert convert(["z<go><tab>"], eos="<go>") == [[*as_text, len(TOKENS) + 1, len(TOKENS)]]


def test_nothing_is_cut_or_padded():
    cut = {"max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": EOS, "pad_type_id": 0, "pad_token": "</s>"}
    write_tokenizer("tokenizer.json", truncation=cut, padding=padding)
    assert convert(["a b a b", "a"]) == [[BOS, A, B, A, B], [BOS, A]]


def test_the_format_that_version_1_saves():
    if hasattr(tokenizers.Tokenizer, "compile"):
        old = write_tokenizer("old.json", model=MODELS["unigram"][0])
        tokenizers.Tokenizer.from_file(old).save("tokenizer.json")
        assert convert(["a </s>"]) == [[BOS, *map(TOKENS.index, ["a", "</s", ">"])]]
    else:
        with pytest.raises(DataError, match=r"its format, 2\.0, needs tokenizers 1\.0 or later"):
            convert(["a"], write_tokenizer("tokenizer.json", version="2.0"))


def test_dropout_is_not_applied():
    write_tokenizer("tokenizer.json", model=BPE | {"dropout": 0.9})
    assert convert(["ab " * 50]) == [[BOS, *[TOKENS.index("ab")] * 50]]


def test_unknown_tokens_are_counted_but_not_those_that_we_add():
    write_tokenizer("tokenizer.json", post_processor=template("<unk>", "A"))
    assert convert(["a"], eos="<unk>") == [[UNK, A, UNK]]
    with pytest.warns(MindRecordWarning, match="tokenizer.json has no .* gave 3 unknown tokens"):
        assert convert(["z a z", "</s>"]) == [[UNK, UNK, A, UNK], [UNK, UNK]]


def test_bytes_that_a_model_drops_are_counted_and_nul_is_text():
    tokens = [*SPECIAL, *LETTERS, "Ā"]  # The last is the zero byte.
    model = {"type": "BPE", "vocab": numbered(tokens), "merges": []}
    write_tokenizer("tokenizer.json", model=model, pre_tokenizer=BYTES)
    assert convert(["a\0 b\0"]) == [[BOS, *map(tokens.index, "aĀĠbĀ")]]
    with pytest.warns(MindRecordWarning, match="left out 3 bytes of the text"):
        assert convert(["aé\4"]) == [[BOS, tokens.index("a")]]


def test_a_child_can_tokenize_after_a_conversion():
    write_tokenizer("tokenizer.json")
    write_lines("raw.jsonl", ["a b"] * 100)
    done = subprocess.run(
        # From 3.12 on, Python warns of any fork beside a thread, such as Arrow's allocator has.
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKS_AFTER_CONVERTING],
        env=os.environ | {"TOKENIZERS_PARALLELISM": "true"},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("100\n", "")


@pytest.fixture(scope="module")
def pieces():
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the cat sat on a mat", "< / >"]),
        model_writer=(model := io.BytesIO()),
        vocab_size=25,
        model_type="bpe",
        minloglevel=2,
        num_threads=1,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def test_a_sentencepiece_model(pieces):
    Path("pieces").write_bytes(pieces.serialized_model_proto())
    texts = ["the cat </s> sat", ""]
    assert convert(texts, "pieces", eos="</s>") == [[*ids, EOS] for ids in pieces.encode(texts)]
    assert EOS not in pieces.encode(texts[0])
    parsed = [*pieces.encode("the cat"), EOS, *pieces.encode("sat")]
    assert convert(texts, "pieces", parse_special=True) == [parsed, []]
    with pytest.warns(MindRecordWarning, match="gave 2 unknown tokens"):
        assert convert(["the z cat\0sat"], "pieces") == [pieces.encode("the z cat\0sat")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is neither"),
        ("version https://git-lfs.github.com/spec/v1\n", "it is neither"),
        ('{"a": 1}', "it has no 'model'"),
        ('{"model": {"vocab"', "truncated"),
        ('{"model": {"type": "New", "vocab": {}}}', ""),
    ],
)
def test_a_file_that_is_no_tokenizer(content, cause):
    Path("tokenizer.json").write_text(content)
    with pytest.raises(DataError, match=f"Cannot load tokenizer.json as a .*{cause}"):
        convert(["a"])


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(MissingExtraError, match=r"tokenizers is not installed.*\[text\]"):
        convert(["a"], write_tokenizer("tokenizer.json"))
