"""A folder of any format may come as one archive."""

import io
import shutil
import socket
import tarfile
import zipfile

import pytest

import mindrecord
from mindrecord import DataError
from mindrecord.sources import archives
from tests.helpers import snapshot
from tests.sources.images.samples import picture, tree

FOLDERS = {
    "imagefolder": ["train/猫/1.png", "train/b/2.png", "val/b/3.png"],
    "pairs": ["images/1.png", "masks/1.png"],
    "csv": [{"train.csv": "n\n1\n", "test.csv": "n\n2\n"}],
    "metadata": ["train/1.png", {"train/metadata.csv": "file_name,text\n1.png,x\n"}],
}


def tar(path, *members):
    """Each member is a name with its bytes, or with a link's type and target."""
    with tarfile.open(path, "w") as archive:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 1:
                info.size = len(rest[0])
            else:
                info.type, info.linkname = rest
            archive.addfile(info, io.BytesIO(rest[0]) if info.size else None)
    return path


@pytest.mark.parametrize(("kind", "inner"), [("zip", "raw"), ("tar", None), ("gztar", "raw")])
@pytest.mark.parametrize("name", FOLDERS)
def test_an_archive_gives_what_its_folder_does(tmp_path, name, kind, inner):
    raw = tree(tmp_path / "raw", *FOLDERS[name])
    archive = shutil.make_archive(tmp_path / "packed/set", kind, tmp_path if inner else raw, inner)
    mindrecord.convert(raw, tmp_path / "one")
    for source in archive, tmp_path / "packed":
        mindrecord.convert(source, tmp_path / "two", overwrite=True)
        assert snapshot(tmp_path / "two") == snapshot(tmp_path / "one")
    assert not list(tmp_path.rglob(".mindrecord-unpacked*"))


def test_messages_name_the_archive_and_not_the_scratch_folder(tmp_path, run):
    source = tar(tmp_path / "set.tar", ("a/1.png", picture("1")), ("b/2.png", b"<html>"))
    assert (
        f"{source}/b/2.png: it is not" in run("convert", source, tmp_path / "out", status=1).stderr
    )
    assert "2" in run("count", source).stdout


@pytest.mark.parametrize(
    "members",
    [
        [("../../../victim/new.png", b"x")],
        [("a", tarfile.SYMTYPE, "../../../victim"), ("a/new.png", b"x")],
        [("a/1.png", tarfile.LNKTYPE, "../../../victim/secret")],
        [("a/1.png", tarfile.SYMTYPE, "{victim}/secret")],
        [("a/1.png", tarfile.FIFOTYPE, "")],
        [("a/1.png", b"x"), ("a/1.png", b"y")],
    ],
)
def test_nothing_outside_is_written_or_read(tmp_path, members):
    victim = tree(tmp_path / "victim", {"secret": "x"})
    members = [
        [m.format(victim=victim) if isinstance(m, str) else m for m in each] for each in members
    ]
    with pytest.raises(DataError, match=r"leads out of it|no file of the archive|two members"):
        mindrecord.convert(tar(tmp_path / "set.tar", *members), tree(tmp_path, "out/") / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == [
        "out",
        "secret",
        "set.tar",
        "victim",
    ]


def test_a_link_within_the_archive_is_its_target(tmp_path):
    members = ("b/2.png", tarfile.SYMTYPE, "../a/1.png"), ("a/1.png", picture("1"))
    mindrecord.convert(tar(tmp_path / "set.tar", *members), tmp_path / "out")
    assert [row["image"] for row in mindrecord.open(tmp_path / "out")] == [picture("1")] * 2


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MIN_ALLOWANCE", 2**20)
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1.png", bytes(2**21))
    with pytest.raises(DataError, match="more than its limit of 1,048,576 bytes"):
        mindrecord.convert(tmp_path / "set.zip", tmp_path / "out")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("share", [0.3, 0.6])
def test_a_cut_archive_is_refused(tmp_path, kind, share):
    raw = tree(tmp_path / "raw", *(f"{name}/{n}.png" for name in "ab" for n in range(20)))
    archive = tmp_path / shutil.make_archive(tmp_path / "set", kind, raw)
    content = archive.read_bytes()
    archive.write_bytes(content[: int(share * len(content)) // 512 * 512])
    with pytest.raises(DataError, match="damaged"):
        mindrecord.convert(archive, tmp_path / "out")


def test_what_a_killed_run_unpacked_is_cleared(tmp_path):
    tree(tmp_path / ".mindrecord-scratch-x", {"lock": socket.gethostname(), "set.tar/1": "x"})
    mindrecord.convert(tar(tmp_path / "set.tar", ("n.csv", b"n\n1\n")), tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "set.tar"]


def test_a_folder_of_several_archives_names_them(tmp_path):
    for name in "train.zip", "test.zip":
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("cat/1.png", picture(name))
    with pytest.raises(DataError, match=r"has archives in it: test\.zip.*train\.zip"):
        mindrecord.convert(tmp_path, tmp_path / "out")
