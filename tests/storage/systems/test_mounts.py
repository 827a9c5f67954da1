"""On real FUSE mounts. Like NFS, they only hide an open file that is deleted."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack

import pyarrow as pa
import pytest

import mindrecord
import mindrecord.dataset as ds
from mindrecord import DataError
from tests.helpers import FIXTURES, make_rows, plain, unavailable, write
from tests.storage.durability.operations import OPERATIONS, check_done, prepared

pytestmark = pytest.mark.mounts

ROWS = make_rows(30)


@pytest.fixture
def mount(tmp_path):
    """``mount(*options)`` gives a folder that shows ``tmp_path / "disk"`` through bindfs."""
    disk, point = tmp_path / "disk", tmp_path / "mount"
    disk.mkdir(), point.mkdir()

    def start(*options):
        if not shutil.which("bindfs"):
            unavailable("bindfs is not installed")
        command = ["bindfs", "-f", "--no-allow-other", *options, disk, point]
        server = running.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
        running.callback(server.terminate)  # It unmounts as it ends.
        while not os.path.ismount(point):
            if server.poll() is not None:
                pytest.skip(f"FUSE is not allowed here: {server.stderr.read().decode()}")
            time.sleep(0.01)
        return point

    with ExitStack() as running:
        yield start


def hidden(folder):
    return list(folder.rglob(".*"))


@pytest.mark.parametrize(
    "options", [[], ["-o", "direct_io"], ["-o", "hard_remove"], ["--chmod-deny"]], ids=str
)
def test_every_operation_works_and_leaves_nothing_behind(mount, options):
    folder = mount(*options)
    for name, operation in OPERATIONS.items():
        root = prepared(operation, folder / name)
        operation.run(root)
        check_done(operation, root)


@pytest.mark.parametrize("options", [[], ["-o", "hard_remove"]], ids=str)
def test_a_shuffled_conversion_equals_that_on_a_local_disk(mount, tmp_path, options):
    source = tmp_path / "rows.csv"
    source.write_text("n,text\n" + "".join(f"{n},row {n}\n" for n in range(500)))
    folder = mount(*options)
    for dest in tmp_path / "local", folder / "out":
        mindrecord.convert(source, dest, shuffle=3)
    assert hidden(tmp_path / "disk") == []
    rows = list(mindrecord.open(folder / "out"))
    assert rows == list(mindrecord.open(tmp_path / "local"))
    assert sorted(row["n"] for row in rows) == list(range(500)) != [row["n"] for row in rows]


def test_reading_with_direct_io(mount, tmp_path):
    write(tmp_path / "disk" / "d", ROWS)
    path = mount("-o", "direct_io") / "d"
    assert plain(mindrecord.open(path)) == plain(ROWS)
    assert plain(mindrecord.open(path).where(label=7)) == plain(ROWS[7:8])
    loaded = ds.MindDataset(str(path), ["label"], shuffle=False)
    assert [int(label) for (label,) in loaded] == list(range(30))


def test_converting_from_a_mount_with_direct_io(mount, tmp_path):
    disk, table = tmp_path / "disk", pa.table({"n": [3, 1, 2]})
    with pa.ipc.new_file(disk / "rows.arrow", table.schema) as file:
        file.write(table)
    shutil.make_archive(disk / "shapes", "zip", FIXTURES / "shapes")
    folder = mount("-o", "direct_io")
    for source in "rows.arrow", "shapes.zip":
        local, mounted = tmp_path / f"{source}.out", folder / f"{source}.out"
        mindrecord.convert(disk / source, local)
        mindrecord.convert(folder / source, mounted)
        split = "train" if source == "shapes.zip" else None
        assert plain(mindrecord.open(mounted, split=split)) == plain(
            mindrecord.open(local, split=split)
        )
    assert hidden(disk) == []


def test_without_chmod_a_private_dataset_is_not_made_public(mount, tmp_path):
    write(tmp_path / "disk" / "d", ROWS).chmod(0o600)
    path, umask = mount("--chmod-deny") / "d", os.umask(0o022)
    try:
        with pytest.raises(DataError, match=r"chmod.* 644 in place of 600\. Set a stricter umask"):
            write(path, ROWS[:1], overwrite=True)
        assert plain(mindrecord.open(path)) == plain(ROWS)
        os.umask(0o077)
        write(path, ROWS[:1], overwrite=True)
    finally:
        os.umask(umask)
    assert plain(mindrecord.open(path)) == plain(ROWS[:1])
    assert path.stat().st_mode & 0o777 == 0o600
