"""The record of a tokenizer follows its tokens, and nothing else."""

import pytest

import mindrecord.dataset as ds
from mindrecord.converters.casting import with_schema
from mindrecord.converters.schema_file import load_schema
from mindrecord.errors import DataError
from mindrecord.format.metadata import TokenizerRecord
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.upkeep.reshape import merge, reshard
from tests.inspection.samples import write_with_metadata

SCHEMA = {"ids": {"type": "int32", "shape": [-1]}, "n": {"type": "int32"}}


@pytest.fixture
def made_by(tmp_path):
    def make(name, digest=None):
        record = digest and TokenizerRecord(
            field="ids", name=name, digest=digest, vocabulary_size=9
        )
        return write_with_metadata(
            tmp_path / name, [{"ids": [1], "n": 0}], SCHEMA, tokenizer=record
        )

    return make


def digest_of(path):
    record = open_shards(path).blueprint.metadata.tokenizer
    return record and record.digest


def test_a_merge_keeps_one_tokenizer_and_refuses_two(made_by, tmp_path):
    one, unknown, dest = made_by("one", "a"), made_by("unknown"), tmp_path / "all"
    merge([one, made_by("same", "a")], dest)
    reshard(dest, shards=1)
    assert digest_of(dest) == "a"
    merge([one, unknown], dest, overwrite=True)
    assert digest_of(dest) is None
    with pytest.raises(DataError, match="different tokenizers, one and other"):
        merge([unknown, one, made_by("other", "b")], dest, overwrite=True)


def test_save_keeps_it_while_the_column_holds_its_tokens(made_by, tmp_path):
    def saved(data):
        data.save(tmp_path / "saved", overwrite=True)
        return digest_of(tmp_path / "saved")

    data = ds.MindDataset(made_by("one", "a"))
    assert saved(data.repeat(2).project(["ids"])) == "a"
    assert saved(data.project(["n"])) is None
    assert saved(data.rename("ids", "tokens")) is None
    assert saved(data + ds.MindDataset(made_by("unknown"))) is None


def test_a_schema_that_drops_the_field_drops_it(made_by):
    source = StoredSource(open_shards(made_by("one", "a")))
    kept = [with_schema(source, load_schema({name: SCHEMA[name]}), "") for name in SCHEMA]
    assert [each.metadata.tokenizer for each in kept] == [source.metadata.tokenizer, None]
