"""Finds the file of the tokenizer that a user names: on the disk, or on the Hugging Face hub."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from mindrecord import _arguments as check
from mindrecord._extras import require
from mindrecord.errors import DataError, Message, UsageError, keyword
from mindrecord.storage.shards.discovery import PathLike

#: What a model's folder may call its tokenizer, the best first. `sentencepiece.bpe.model` is not
#: among them, because the models that have one shift its ids.
FILE_NAMES = ("tokenizer.json", "tokenizer.model", "spiece.model")
_NO_FILE = f"has none of {', '.join(FILE_NAMES)}."
_MODEL_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".json", ".model", ".spm", ".txt")


class TokenizerFile(NamedTuple):
    #: Of the file or the folder, or of the model on the hub.
    name: str
    content: bytes


def find_tokenizer(given: PathLike) -> TokenizerFile:
    location = check.path(keyword("tokenizer"), given)
    path = Path(location)
    if path.is_dir():
        file = next((path / name for name in FILE_NAMES if (path / name).is_file()), None)
        if file is None:
            raise UsageError(f"The tokenizer's folder {location} {_NO_FILE}")
        return TokenizerFile(Path(os.path.abspath(path)).name, _read(file))
    if isinstance(given, str) and _may_be_on_hub(location):
        return TokenizerFile(location, _read(_download(location)))
    return TokenizerFile(path.name, _read(path))


def _may_be_on_hub(location: str) -> bool:
    """A mistyped path must not fetch a stranger's model of that name."""
    return bool(
        _MODEL_NAME.fullmatch(location)
        and not location.lower().endswith(_FILE_SUFFIXES)
        and not os.path.lexists(location.partition("/")[0])
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the tokenizer {path}: {error.strerror}.") from None


def _download(model: str) -> Path:
    hub, errors = require("huggingface_hub", "text"), require("huggingface_hub.errors", "text")
    start = Message(keyword("tokenizer", model), " is no file or folder, and the Hugging Face hub ")
    unreachable = None
    for name in FILE_NAMES:
        try:
            return Path(hub.hf_hub_download(model, name))
        except errors.LocalEntryNotFoundError as error:  # The cache may have one of the others.
            unreachable = unreachable or error.__cause__ or error
        except errors.EntryNotFoundError:
            continue
        except errors.GatedRepoError:
            remedy = "Ask for access on the model's page, and set HF_TOKEN."
            raise UsageError(Message(start, "has it only for some users. ", remedy)) from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            remedy = "For a private one, set HF_TOKEN."
            raise UsageError(Message(start, "has no such model. ", remedy)) from None
        except Exception as error:  # Each version of the client has its own for the network.
            unreachable = error
            break
    if unreachable:
        cause = str(unreachable).strip().partition("\n")[0].rstrip(".")
        raise DataError(Message(start, f"did not give it: {cause}.")) from unreachable
    raise UsageError(f"The model {model} on the Hugging Face hub {_NO_FILE}")
