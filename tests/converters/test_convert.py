import json
import subprocess
import sys

import numpy as np
import pytest

import mindrecord
from mindrecord.errors import DataError, MindRecordWarning, UsageError
from mindrecord.sources.formats import format_names
from mindrecord.storage.opening import open_shards
from tests.converters.samples import column, image_folder, untidy_sample
from tests.helpers import snapshot


@pytest.fixture
def raw(tmp_path):
    return image_folder(tmp_path / "raw", splits=("train", "val"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("n,word\n" + "".join(f"{n},w{n}\n" for n in range(200)))
    return path


def test_every_split_is_converted_and_summed_up(raw, out, run):
    lines = run("convert", raw, out, "--shards", 2).stdout.splitlines()
    assert [line.split()[:3] for line in lines[1:3]] == [["train", "12", "2"], ["val", "12", "2"]]
    assert lines[3] == "Files: 24 used, 0 left out, 0 litter."
    assert lines[4].startswith(f"Converted 24 rows from imagefolder to {out} in ")
    for row in mindrecord.open(out, "val"):
        assert row["image"] == (raw / "val" / row["file_name"]).read_bytes()
    assert column(out, "label", "train") == [0] * 6 + [1] * 6


def test_a_split_can_be_chosen(raw, out):
    assert mindrecord.convert(raw, out, split="VAL") == {"val": 12}
    assert sorted(snapshot(out)) == ["val.mindrecord", "val.mindrecord.db"]
    with pytest.raises(UsageError, match=r"no split 'test'.*train, val"):
        mindrecord.convert(raw, out, split=["train", "test"])


@pytest.mark.parametrize(
    ("trainval", "splits"), [("a b", {"train", "val"}), ("a b c", {"train", "val", "trainval"})]
)
def test_trainval_is_left_out_only_if_it_adds_nothing(tmp_path, corpus, out, trainval, splits):
    voc, sample = tmp_path / "voc", corpus / "sources" / "voc"
    for folder in "Annotations", "JPEGImages", "ImageSets/Main":
        (voc / folder).mkdir(parents=True)
    for name in trainval.split():
        (voc / f"Annotations/{name}.xml").write_text("<annotation></annotation>")
        (voc / f"JPEGImages/{name}.jpg").symlink_to(min((sample / "JPEGImages").iterdir()))
    for split, names in {"train": "a", "val": "b", "trainval": trainval}.items():
        (voc / f"ImageSets/Main/{split}.txt").write_text(names.replace(" ", "\n"))
    assert set(mindrecord.convert(voc, out)) == splits
    assert mindrecord.convert(voc, out, split="trainval", overwrite=True) == {
        "trainval": len(trainval.split())
    }


@pytest.mark.parametrize(("source", "key"), [("raw", "file_name"), ("table", "n")])
def test_a_shuffle_follows_from_its_seed_alone(request, tmp_path, source, key):
    def rows(name, **options):
        path = request.getfixturevalue(source)
        split = min(mindrecord.convert(path, tmp_path / name, **options))
        return list(mindrecord.open(tmp_path / name, split))

    plain, shuffled = rows("plain"), rows("a", shuffle=0)
    assert shuffled != plain and sorted(shuffled, key=lambda row: row[key]) == plain
    assert rows("b", shuffle=0, shards=3, workers=1) == shuffled != rows("c", shuffle=1)


def test_a_bad_item_stops_the_run_or_is_listed(raw, out, run):
    for name in "train/ant/001.png", "train/bee/007.png":
        (raw / name).write_bytes(b"")
    stderr = run("convert", raw, out, status=1).stderr
    assert "001.png" in stderr and "--on-error skip" in stderr
    assert not out.exists()
    with pytest.warns(MindRecordWarning, match="train.skipped.txt"):
        assert mindrecord.convert(raw, out, on_error="skip") == {"train": 10, "val": 12}
    first, second = (out / "train.skipped.txt").read_text().splitlines()
    assert "001.png" in first and "007.png" in second
    assert run("count", out).stdout == "22\n"


def test_a_dry_run_writes_nothing(raw, out, run):
    summary = json.loads(run("convert", raw, out, "--dry-run", "--shards", 3, "--json").stdout)
    assert not out.exists()
    assert (summary["format"], summary["splits"]) == ("imagefolder", {"train": 12, "val": 12})
    assert summary["datasets"]["val"]["shards"] == 3
    run("convert", raw, out)
    assert "--overwrite" in run("convert", raw, out, "--dry-run", status=1).stderr


def test_the_shard_size_takes_units(raw, out, run):
    run("convert", raw, out, "--shard-size", "3kB")
    sizes = [shard.header.stored_bytes for shard in open_shards(out, "val").shards]
    assert len(sizes) > 2 and max(sizes) <= 3000


def test_a_format_takes_its_own_options_only(raw, out, run, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("ant 5\nbee 2\n")
    run("convert", raw, out, "--label-map", labels)
    assert column(out, "label", "val") == [5] * 6 + [2] * 6
    assert "--delimiter" in run("convert", raw, out, "--delimiter", ";", status=2).stderr
    assert "--delimiter" in run("count", out, "--delimiter", ";", status=2).stderr


def test_the_format_can_be_named(table, out, run):
    assert run("count", table).stdout == "200\n"
    assert run("count", table, "--format", "text").stdout == "201\n"
    assert "cifar10" in run("convert", table, out, "--format", "nope", status=2).stderr


def test_an_unknown_source_says_what_was_looked_for(tmp_path, raw, out):
    (tmp_path / "odd").mkdir()
    with pytest.raises(DataError, match=r"(?s)Looked for.*IDX.*`format`") as refusal:
        mindrecord.convert(tmp_path / "odd", out)
    assert all(name in str(refusal.value) for name in format_names())
    with pytest.raises(DataError, match="does not exist"):
        mindrecord.convert(tmp_path / "absent", out)
    mindrecord.convert(raw, out)
    with pytest.raises(DataError, match="MindRecord already"):
        mindrecord.convert(out, tmp_path / "again")


@untidy_sample
def test_an_ambiguous_source_names_the_candidates(tmp_path, corpus, out):
    (both := tmp_path / "both").mkdir()
    for name in "mnist-gz", "cifar10-python":
        for file in (corpus / "sources" / name).iterdir():
            (both / file.name).symlink_to(file)
    with pytest.raises(DataError, match=r"mnist or cifar10.*`format`"):
        mindrecord.convert(both, out)
    assert mindrecord.convert(both, out, format="mnist") == {"train": 20, "test": 10}


def test_count_gives_splits_of_raw_and_converted_data(raw, out, run):
    mindrecord.convert(raw, out)
    for path in raw, out:
        counts = json.loads(run("count", path, "--json").stdout)
        assert counts == {"rows": 24, "splits": {"train": 12, "val": 12}}
        assert run("count", path, "--split", "val").stdout == "12\n"


def test_counting_a_dataset_loads_no_reader_of_raw_data(raw, out):
    mindrecord.convert(raw, out)
    command = [sys.executable, "-X", "importtime", "-m", "mindrecord", "count", out]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "24\n" and "mindrecord.storage.shards.discovery" in loaded
    assert not loaded & {"pyarrow", "PIL", "tqdm", "google.protobuf", "mindrecord.storage.source"}


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True},
        {"shuffle": -1},
        {"on_error": "ignore"},
        {"encode": "gif"},
        {"quality": 90},
        {"encode": "jpeg", "quality": 0},
        {"max_side": 0},
    ],
)
def test_wrong_options_are_refused(raw, out, options):
    with pytest.raises(UsageError):
        mindrecord.convert(raw, out, **options)


def test_photos_come_back_byte_for_byte(corpus, out, run):
    photos = corpus / "sources" / "imagenet" / "images"
    run("convert", photos, out)
    assert run("count", out).stdout == "20\n"
    files = sorted(photos.glob("*/*"))
    assert column(out, "image") == [file.read_bytes() for file in files]
    assert np.array_equal(column(out, "label"), np.arange(20) // 5)


def test_a_dry_run_stops_at_a_bad_row_as_the_real_one_would(tmp_path, run):
    (source := tmp_path / "a.csv").write_text("n,text\n" + "1,a\n" * 200 + "2,oh, no\n")
    arguments = "convert", source, tmp_path / "out", "--dry-run"
    assert "line 202: it has 3 cells" in run(*arguments, status=1).stderr
    assert "Would convert 200 rows" in run(*arguments, "--on-error", "skip").stdout
