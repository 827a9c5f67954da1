"""Reads and edits a ``tokenizer.json``, whose format changes less than its library's classes."""

from typing import Any
from uuid import uuid4

import msgspec

# Byte-level models spell these bytes as the same characters, and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = sorted(set(range(0x100)).difference(_PRINTABLE))
_NOT_IN_UTF8 = {0xC0, 0xC1, *range(0xF5, 0x100)}


class TokenizerJson:
    """The document, less all that would cut or pad a row, or draw its tokens at random."""

    def __init__(self, content: bytes) -> None:
        self._document = msgspec.json.decode(content)
        self._model: dict[str, Any] = self._document["model"]
        self._document["truncation"] = self._document["padding"] = None
        if "dropout" in self._model:
            self._model["dropout"] = None
        self._mask = uuid4().hex
        self.version: str = self._document.get("version", "1.0")

    def text(self) -> str:
        return msgspec.json.encode(self._document).decode()

    def special_tokens(self) -> list[str]:
        added = self._document.get("added_tokens") or ()
        return [token["content"] for token in added if token.get("special")]

    def unknown_id(self) -> int | None:
        model = self._model
        found: int | None = model.get("unk_id")
        return model["vocab"].get(model["unk_token"]) if model.get("unk_token") else found

    def dropped_bytes(self) -> bytes:
        """The bytes that a byte-level model has no token for, and leaves out without a trace."""
        splitting = msgspec.json.encode(self._document.get("pre_tokenizer"))
        is_byte_level = self._model.get("byte_level") or b'"type":"ByteLevel"' in splitting
        if not is_byte_level or "merges" not in self._model or self.unknown_id() is not None:
            return b""
        letters = {byte: chr(byte) for byte in _PRINTABLE}
        letters |= {byte: chr(0x100 + number) for number, byte in enumerate(_UNPRINTABLE)}
        lacking = {byte for byte, letter in letters.items() if letter not in self._model["vocab"]}
        return bytes(lacking - _NOT_IN_UTF8)

    def mask_special_tokens(self) -> None:
        """Give them spellings that no text has. Their ids stay, so the template still adds them.

        The library's ``encode_special_tokens`` only hands such text on to the model, and one such
        as T5's then finds ``</s>`` in its own vocabulary. A token of one character stays, as the
        model has no other way to write it.
        """
        model = self._model
        masked = {token: self._mask + token for token in self.special_tokens() if len(token) > 1}
        for token in self._document.get("added_tokens") or ():
            token["content"] = masked.get(token["content"], token["content"])
        if model.get("unk_token") in masked:
            model["unk_token"] = masked[model["unk_token"]]
        if isinstance(vocabulary := model["vocab"], list):
            model["vocab"] = [(masked.get(token, token), score) for token, score in vocabulary]
            return
        for token in masked.keys() & vocabulary.keys():
            vocabulary[masked[token]] = vocabulary.pop(token)
        if "merges" in model:
            prefix = model.get("continuing_subword_prefix") or ""

            def is_ordinary(merge: str | list[str]) -> bool:
                left, right = merge.split(" ") if isinstance(merge, str) else merge
                joined = left + right.removeprefix(prefix)
                return left not in masked and right not in masked and joined not in masked

            model["merges"] = list(filter(is_ordinary, model["merges"]))

    def unmasked(self, vocabulary: dict[str, int]) -> dict[str, int]:
        """The library's vocabulary for this document, with each token's true spelling."""
        for token in self.special_tokens():
            if token.startswith(self._mask):
                vocabulary[token.removeprefix(self._mask)] = vocabulary.pop(token)
        return vocabulary
