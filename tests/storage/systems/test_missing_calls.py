"""File systems and platforms that lack a call. No mount at hand does, so the errors are made up."""

import errno
import fcntl
import os
import stat

import numpy as np
import pytest

import mindrecord
import mindrecord.dataset as ds
from mindrecord import DataError
from mindrecord.format.values import cast_exactly
from tests.helpers import make_rows, plain, snapshot, write

ROWS = make_rows(5)


def failing(number):
    def call(*_):
        raise OSError(number, os.strerror(number))

    return call


def fail_fsync(monkeypatch, is_kind, number):
    real = os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda fd: (failing(number) if is_kind(os.fstat(fd).st_mode) else real)(fd)
    )


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks_reading_works_and_writing_names_the_remedy(tmp_path, monkeypatch, number):
    path = write(tmp_path / "d", ROWS)
    before = snapshot(tmp_path)
    monkeypatch.setattr(fcntl, "flock", failing(number))
    with pytest.raises(DataError, match=r"has no locks \(flock\).*Mount it with them"):
        write(path, ROWS[:1], overwrite=True)
    assert snapshot(tmp_path) == before
    assert sorted(os.listdir(tmp_path)) == ["d", "d.db"]
    assert plain(mindrecord.open(path)) == plain(ROWS)


def test_without_chmod_only_a_private_dataset_stops_an_overwrite(tmp_path, monkeypatch):
    shared, private = (write(tmp_path / name, ROWS) for name in ("shared", "private"))
    shared.chmod(0o666), private.chmod(0o600)
    monkeypatch.setattr("pathlib.Path.chmod", failing(errno.EOPNOTSUPP))
    umask = os.umask(0o022)
    try:
        write(shared, ROWS[:1], overwrite=True)
        with pytest.raises(DataError, match=r"644 in place of 600\. Set a stricter umask"):
            write(private, ROWS[:1], overwrite=True)
    finally:
        os.umask(umask)
    assert [len(mindrecord.open(path)) for path in (shared, private)] == [1, len(ROWS)]


def test_a_folder_that_cannot_be_synced_is_no_fault(tmp_path, monkeypatch):
    fail_fsync(monkeypatch, stat.S_ISDIR, errno.EINVAL)
    assert plain(mindrecord.open(write(tmp_path / "d", ROWS))) == plain(ROWS)


def test_a_folder_whose_sync_fails_is_one(tmp_path, monkeypatch):
    fail_fsync(monkeypatch, stat.S_ISDIR, errno.EIO)
    with pytest.raises((OSError, DataError), match="Input/output error"):
        write(tmp_path / "d", ROWS)


def test_a_file_that_cannot_be_synced_is_not_published(tmp_path, monkeypatch):
    fail_fsync(monkeypatch, stat.S_ISREG, errno.EINVAL)
    with pytest.raises(DataError, match=r"cannot sync a file.*Write to another disk"):
        write(tmp_path / "d", ROWS)
    assert os.listdir(tmp_path) == []


def test_a_full_disk_under_a_cache_names_the_remedy(monkeypatch):
    rows = ds.NumpySlicesDataset(np.zeros((40, 2**17), np.uint8))
    cached = rows.map(abs, cache=ds.DatasetCache(size=1))
    monkeypatch.setattr(os, "pwrite", failing(errno.ENOSPC))
    with pytest.raises(DataError, match=r"No space left on device\. Set TMPDIR"):
        list(cached)


@pytest.mark.parametrize("is_offered", [True, False])
def test_on_macos_a_commit_asks_for_a_full_sync(tmp_path, monkeypatch, is_offered):
    synced = {"fully": set(), "plainly": set()}

    def control(descriptor, command):
        assert command == 51
        if not is_offered:
            raise OSError(errno.ENOTSUP, "as on an SMB mount")
        synced["fully"].add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda fd: synced["plainly"].add(os.fstat(fd).st_ino))
    write(tmp_path / "d", ROWS)
    files = {path.stat().st_ino for path in [tmp_path, *tmp_path.iterdir()]}
    assert synced["fully" if is_offered else "plainly"] >= files
    assert not synced["plainly" if is_offered else "fully"]


@pytest.mark.parametrize(
    ("value", "dtype", "is_exact"),
    [
        (np.int64(2**53), np.float64, True),
        (np.int64(2**53 + 1), np.float64, False),
        (np.int64(2**63 - 1), np.float64, False),
        (np.int64(-(2**63)), np.float64, True),
        (np.uint64(2**64 - 1), np.float64, False),
        (np.float64(2**63), np.int64, False),
        (np.float64(-(2**63)), np.int64, True),
        (np.float64(0.5), np.int64, False),
    ],
)
def test_a_rounding_is_seen_where_longdouble_has_64_bits(monkeypatch, value, dtype, is_exact):
    monkeypatch.setattr(np, "longdouble", np.float64)
    assert (cast_exactly(np.array([value]), dtype) is not None) == is_exact
