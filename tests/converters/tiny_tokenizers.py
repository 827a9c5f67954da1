"""Tokenizers written out as JSON, which every version of the library reads."""

import json
import string
from pathlib import Path

import mindrecord

SPECIAL = ["<unk>", "<s>", "</s>"]
UNK, BOS, EOS = range(3)
#: For the models that know every letter. To a byte-level model, "Ġ" is a space.
LETTERS = [*string.ascii_lowercase, *"</>Ġ"]
WORDS = [*SPECIAL, "a", "b", "c", "."]
A, B, C, STOP = range(3, 7)
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def template(*pieces):
    """``"A"`` stands for the text."""
    single = [
        {"Sequence" if piece == "A" else "SpecialToken": {"id": piece, "type_id": 0}}
        for piece in pieces
    ]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {
            token: {"id": token, "ids": [number], "tokens": [token]}
            for token, number in numbered(SPECIAL).items()
        },
    }


def write_tokenizer(path, **parts):
    """By default it knows ``WORDS``, and its template starts a row with BOS."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    document = {
        "version": "1.0",
        **dict.fromkeys(["truncation", "padding", "normalizer", "decoder"]),
        "added_tokens": [
            {"id": number, "content": token, "special": True, **flags}
            for token, number in numbered(SPECIAL).items()
        ],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": template("<s>", "A"),
        "model": {"type": "WordLevel", "vocab": numbered(WORDS), "unk_token": "<unk>"},
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(document | parts))
    return path


def write_lines(path, rows):
    """JSON Lines. A row that is no dict is the value of ``text``."""
    rows = (row if isinstance(row, dict) else {"text": row} for row in rows)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def ids_in(path, split=None):
    return [row["input_ids"].tolist() for row in mindrecord.open(path, split)]
