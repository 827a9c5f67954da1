from pathlib import Path

import pytest
from huggingface_hub import errors

from mindrecord import DataError, UsageError
from mindrecord.converters.tokenizer_files import find_tokenizer


def error(kind, text="404"):
    """Made without its constructor, which wants a response in some versions of the client."""
    made = kind.__new__(kind)
    made.args = (text,)
    return made


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """For each file's name, its content or an error. The hub has one model, ``org/model``."""

    def download(model, name):
        if model != "org/model":
            raise error(errors.RepositoryNotFoundError)
        if isinstance(found := files.get(name, error(errors.EntryNotFoundError)), Exception):
            raise found
        (tmp_path / "cached").write_bytes(found)
        return str(tmp_path / "cached")

    files = {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return files


def test_a_file_or_a_folder_comes_before_the_hub(hub):
    hub["tokenizer.json"] = b"remote"
    (folder := Path("org/model")).mkdir(parents=True)
    with pytest.raises(UsageError, match=r"folder org/model has none of tokenizer\.json, "):
        find_tokenizer("org/model")
    (folder / "spiece.model").write_bytes(b"pieces")
    assert find_tokenizer("org/model") == ("model", b"pieces")
    (folder / "tokenizer.json").write_bytes(b"json")
    assert find_tokenizer(folder) == ("model", b"json")
    assert find_tokenizer("org/model/spiece.model") == ("spiece.model", b"pieces")


@pytest.mark.parametrize(
    "path",
    ["tokeniser.json", "llama/spm.model", "./gpt2", "/gpt2", "a/b/c", "models/gtp2", Path("x")],
)
def test_a_mistyped_path_is_not_sought_on_the_hub(path):
    Path("models").mkdir()
    with pytest.raises(UsageError, match=f"Cannot read the tokenizer {Path(path)}: No such file"):
        find_tokenizer(path)


def test_a_model_on_the_hub(hub):
    with pytest.raises(UsageError, match="org/model on the Hugging Face hub has none of"):
        find_tokenizer("org/model")
    hub["spiece.model"] = b"pieces"
    assert find_tokenizer("org/model") == ("org/model", b"pieces")
    hub["tokenizer.json"] = error(errors.LocalEntryNotFoundError)
    assert find_tokenizer("org/model") == ("org/model", b"pieces")
    hub["tokenizer.json"] = b"json"
    assert find_tokenizer("org/model") == ("org/model", b"json")


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (error(errors.RepositoryNotFoundError), UsageError, "has no such model"),
        (error(errors.GatedRepoError), UsageError, "Ask for access"),
        (error(errors.LocalEntryNotFoundError, "Offline."), DataError, "did not give it: Offline"),
        (TimeoutError("timed out"), DataError, "did not give it: timed out"),
    ],
)
def test_a_failure_says_that_both_places_were_tried(hub, fault, kind, message):
    hub["tokenizer.json"] = fault
    with pytest.raises(kind, match=f"is no file or folder, and the Hugging Face hub .*{message}"):
        find_tokenizer("org/model")
