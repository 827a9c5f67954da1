import json

import mindrecord
from tests.converters.tiny_tokenizers import write_lines, write_tokenizer


def test_inspect_names_the_tokenizer_and_downloads_no_shard(s3, run, tmp_path):
    source, url = write_lines(tmp_path / "raw.jsonl", ["a b"]), "s3://bucket/set"
    mindrecord.convert(source, url, tokenizer=write_tokenizer(tmp_path / "words.json"))
    summary = json.loads(run("inspect", url, "--json").stdout)["splits"]["data"]
    assert (summary["tokenizer"]["name"], summary["tokens"]) == ("words.json", None)
    assert "Tokens from words.json, vocabulary of 7" in run("inspect", url).stdout
