"""MindSpore's encryption of whole files. Reading decrypts into memory, never to disk."""

import io
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from mindrecord._extras import require
from mindrecord.errors import DamageError, DataError, Message
from mindrecord.storage.system import MappedFile

KEY_VARIABLE = "MINDRECORD_KEY"

#: A user's own cipher: ``function(source, size, target, key)``.
Cipher = Callable[[BinaryIO, int, BinaryIO, str], object]

_GCM, _CUSTOM, _MARK = "AES-GCM", "UDF-ENC", b"ENCRYPT"
_GCM_MAGIC = bytes.fromhex("d85e3a7f")
_OLD_MODES = {bytes.fromhex("d95e3a7f"): "AES-CBC", bytes.fromhex("da5e3a7f"): "SM4-CBC"}
_LENGTH = 4  # Before each block, big-endian. A length of 0 ends the blocks.
# Magic, tag, the size of the rest, the size of the IV, the IV, the size of the text.
_BLOCK = struct.Struct("<4s16sII16sI")
_NONCE, _IV = 12, 16
_CHUNK = 2**20  # MindSpore writes 64 MiB, and reads any size.


class WrongKey(DataError):
    """Damage to the first block looks the same."""


@dataclass(frozen=True)
class Secrets:
    key: str | None = field(default=None, repr=False)
    encrypt: Cipher | None = None
    decrypt: Cipher | None = None


_secrets = Secrets()


def set_enc_key(enc_key: str | None) -> None:
    """Encrypt what this process writes from now on, and decrypt what it reads.

    Args:
        enc_key: 16, 24 or 32 characters, used directly as the AES key; or None for no encryption.
    """
    if enc_key is not None and not (isinstance(enc_key, str) and len(enc_key) in (16, 24, 32)):
        raise ValueError("A key is a str of 16, 24 or 32 characters.")
    use(replace(_secrets, key=enc_key))


def set_enc_mode(enc_mode: str | Cipher = _GCM) -> None:
    """Choose ``"AES-GCM"``, or a cipher of your own: ``function(source, size, target, key)``."""
    use(replace(_secrets, encrypt=_own_cipher(enc_mode)))


def set_dec_mode(dec_mode: str | Cipher | None = _GCM) -> None:
    """Give the function that undoes a cipher of your own. AES-GCM files are known as such."""
    use(replace(_secrets, decrypt=None if dec_mode is None else _own_cipher(dec_mode)))


def current() -> Secrets:
    return _secrets


def use(secrets: Secrets) -> None:
    global _secrets
    _secrets = secrets


def is_encrypted(stored: memoryview) -> bool:
    """Leaves the end of a plain file untouched unless a key is set, which spares a disk read."""
    magic = bytes(stored[_LENGTH:8])
    if magic == _GCM_MAGIC or magic in _OLD_MODES:
        return True
    might_be = _secrets.key or bytes(stored[8:10]) != b'{"'
    return bool(might_be) and _ends_with(stored, _trailer(_CUSTOM))


def encrypt(plain: Path, sealed: Path, secrets: Secrets) -> None:
    assert secrets.key
    with plain.open("rb") as source, sealed.open("wb") as target:
        if secrets.encrypt:
            secrets.encrypt(source, plain.stat().st_size, target, secrets.key)
        else:
            cipher = _aes(secrets.key)
            while chunk := source.read(_CHUNK):
                iv, size = os.urandom(_IV), len(chunk)
                text = memoryview(cipher.encrypt(iv[:_NONCE], chunk, None))
                head = _BLOCK.pack(_GCM_MAGIC, bytes(text[size:]), size + _IV + 8, _IV, iv, size)
                target.writelines([(len(head) + size).to_bytes(_LENGTH, "big"), head, text[:size]])
        target.write(_trailer(_CUSTOM if secrets.encrypt else _GCM))


class DecryptedFile:
    """Stands in for ``MappedFile``. All of it is decrypted when ``view`` is first used."""

    def __init__(self, path: Path, stored: MappedFile) -> None:
        key = _secrets.key or os.environ.get(KEY_VARIABLE)
        if not key:
            how = Message("set_enc_key", on_command_line="--key-file")
            raise DataError(
                Message(f"{path} is encrypted. Give the key with ", how, f" or {KEY_VARIABLE}.")
            )
        self.secrets = replace(_secrets, key=key)
        self._path, self._stored, self._key = path, stored, key

    @cached_property
    def view(self) -> memoryview:
        return self.start(None)

    def start(self, size: int | None) -> memoryview:
        """At least the first ``size`` bytes, if there are as many."""
        plain = bytearray()
        for chunk in self._chunks():
            plain += chunk
            self._stored.release_pages()
            if size is not None and len(plain) >= size:
                break
        return memoryview(plain).toreadonly()

    def release_pages(self) -> None:
        """There is no other copy to fall back on."""

    def _chunks(self) -> Iterator[bytes]:
        stored = self._stored.view
        if _ends_with(stored, _trailer(_CUSTOM)):
            yield self._decrypt_with_own_cipher()
            return
        if mode := _OLD_MODES.get(bytes(stored[_LENGTH:8])):
            raise DataError(f"{self._path} is encrypted with {mode}. Only {_GCM} can be read.")
        if not _ends_with(stored, _trailer(_GCM)):
            raise DamageError(f"{self._path} is encrypted, and is cut short or damaged at its end.")
        cipher, invalid = _aes(self._key), require("cryptography.exceptions", "crypto").InvalidTag
        blocks, at = stored[: -len(_trailer(_GCM))], 0
        while at < len(blocks):
            damage = DamageError(f"{self._path}: the encrypted block at byte {at:,} is damaged.")
            length = int.from_bytes(blocks[at : at + _LENGTH], "big")
            block = blocks[at + _LENGTH :][:length]
            if not _BLOCK.size <= length == len(block) < 2**31:
                raise damage
            _, tag, _, _, iv, _ = _BLOCK.unpack_from(block)
            try:
                yield cipher.decrypt(iv[:_NONCE], b"".join([block[_BLOCK.size :], tag]), None)
            except invalid:
                wrong = WrongKey(f"{self._path}: the key is wrong, or the file's start is damaged.")
                raise damage if at else wrong from None
            at += _LENGTH + length

    def _decrypt_with_own_cipher(self) -> bytes:
        if not self.secrets.decrypt:
            raise DataError(
                f"{self._path} is encrypted with a custom cipher. Give set_dec_mode its inverse."
            )
        stored, target = self._stored.view, io.BytesIO()
        # As in MindSpore, the size takes in the trailer but for its last word.
        self.secrets.decrypt(io.BytesIO(stored), len(stored) - len(_MARK), target, self._key)
        return target.getvalue()


def _own_cipher(mode: object) -> Cipher | None:
    if callable(mode):
        return mode
    if mode != _GCM:
        raise ValueError(f"A mode is {_GCM!r} or a function, not {mode!r}.")
    return None


def _aes(key: str) -> Any:
    if len(key) not in (16, 24, 32):
        raise DataError(f"{KEY_VARIABLE} must hold 16, 24 or 32 characters.")
    # MindSpore takes as many bytes as the key has characters.
    aead = require("cryptography.hazmat.primitives.ciphers.aead", "crypto")
    return aead.AESGCM(key.encode()[: len(key)])


def _trailer(mode: str) -> bytes:
    return bytes(_LENGTH) + mode.encode() + _MARK


def _ends_with(stored: memoryview, end: bytes) -> bool:
    return stored[-len(end) :] == end
