import pytest

import mindrecord
from tests.converters.tiny_tokenizers import BOS, EOS, UNK, A, ids_in, write_lines, write_tokenizer

pytestmark = pytest.mark.services


def test_ray_tokenizes_and_reports_unknown_tokens(ray, tmp_path):
    (raw := tmp_path / "raw").mkdir()
    for name in "1.jsonl", "2.jsonl":
        write_lines(raw / name, ["a z"])
    tokenizer = write_tokenizer(tmp_path / "tokenizer.json")
    with pytest.warns(mindrecord.MindRecordWarning, match="gave 2 unknown tokens"):
        mindrecord.convert(
            raw, tmp_path / "out", tokenizer=tokenizer, eos="</s>", shards=2, ray=True
        )
    assert ids_in(tmp_path / "out") == [[BOS, A, UNK, EOS]] * 2
