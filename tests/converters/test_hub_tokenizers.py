"""Published tokenizers, downloaded from the Hugging Face hub."""

import json
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download

import mindrecord
from tests.converters.tiny_tokenizers import ids_in, write_lines
from tests.helpers import ROOT

pytestmark = [pytest.mark.hub, pytest.mark.filterwarnings("ignore:.* has no tokens for some of")]

GPT2, MINILM, T5 = (
    "openai-community/gpt2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-t5/t5-small",
)
TEXTS = [
    *(ROOT / "LICENSE").read_text().split("\n\n"),
    (ROOT / "LICENSE").read_text(),
    *["", " ", "a\0b", "naïve café ﬁ 数据集 🙂\r\n\t", "<|endoftext", "</", "[SEP"],
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(texts, tokenizer, **options):
    source = write_lines("raw.jsonl", texts)
    mindrecord.convert(source, "out", tokenizer=tokenizer, overwrite=True, **options)
    return ids_in("out")


def librarys_own(model):
    """The model's tokenizer, less its truncation and padding."""
    document = json.loads(Path(hf_hub_download(model, "tokenizer.json")).read_bytes())
    document |= {"truncation": None, "padding": None}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@pytest.mark.parametrize(
    ("model", "special"), [(GPT2, "<|endoftext|>"), (MINILM, "[SEP]"), (T5, "</s>")]
)
def test_the_ids_are_the_librarys_own_unless_text_spells_a_special_token(model, special):
    own, texts = librarys_own(model), [*TEXTS, f"one {special} two"]
    expected = [encoding.ids for encoding in own.encode_batch(texts)]
    assert max(map(len, expected)) > 1000
    assert convert(texts, model, parse_special=True) == expected
    *ordinary, spelled = convert(texts, model)
    assert ordinary == expected[:-1]
    number = own.token_to_id(special)
    assert spelled.count(number) == expected[-1].count(number) - 1


def test_a_sentencepiece_model():
    file = hf_hub_download(T5, "spiece.model")
    own = sentencepiece.SentencePieceProcessor(model_file=file)
    assert convert(TEXTS, file, eos="</s>") == [[*ids, own.eos_id()] for ids in own.encode(TEXTS)]
