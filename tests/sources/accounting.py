"""What every format owes the account. test_account.py holds a sample of each to it."""

import io
import shutil
import warnings
import zipfile
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from mindrecord.errors import DataError
from mindrecord.sources.opening import open_raw
from tests.helpers import plain
from tests.sources.contract import rows_of
from tests.sources.images.samples import picture

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%b\nsize 12345\n" % (b"4d" * 32)


def _zip():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("about.txt", "An archive.")
    return file.getvalue()


#: These must not hide the format either, if they lie at the top.
STRAYS = {
    "overview.png": picture("overview"),
    "assets/figure.png": picture("figure"),
    "prepare.py": b"print()\n",
    "raw.zip": _zip(),
}
OTHERS = {
    "unknown.bin": bytes(range(64)),
    "aside/unknown.dat": bytes(range(64)),
    "notes.txt": b"Some words.\n",
    "extra.csv": b"a,b\n1,2\n",
    "extra.json": b'{"a": 1}\n',
}


class Result(NamedTuple):
    format: str
    rows: dict
    #: The files that were left out and the warnings. The count of used files is not part of it: a
    #: file that is said to be used has to change the rows.
    report: list


@contextmanager
def _warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def result_of(source, **options):
    with (
        _warnings() as caught,
        open_raw(source, options.pop("format", None), options) as raw,
    ):
        rows = {name: (plain(rows_of(s)), s.metadata) for name, s in raw.splits.items()}
    left_out = [(group.reason, group.files) for group in raw.account.left_out]
    return Result(raw.format.name, rows, [left_out, [str(each.message) for each in caught]])


def check_account(sample, tmp_path, **options):
    """A file that is added anywhere changes the rows or the report, unless it is litter."""
    root = shutil.copytree(sample, tmp_path / "accounted", copy_function=shutil.copyfile)
    folders = [root, *sorted(path for path in root.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o755)
    kinds = {(file.parent, file.suffix): file for file in sorted(root.rglob("*")) if file.is_file()}
    before = result_of(root, **options)

    def with_file(path, content):
        """The result, or the refusal."""
        is_new_folder, old = not path.parent.exists(), path.exists() and path.read_bytes()
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        try:
            return result_of(root, **options)
        except DataError as error:
            return error
        finally:
            path.unlink() if old is False else path.write_bytes(old)
            if is_new_folder:
                path.parent.rmdir()

    alike = {f"added{suffix}": file.read_bytes() for (_, suffix), file in kinds.items()}
    for folder in folders:
        for name, content in (STRAYS | OTHERS | alike).items():
            after = with_file(folder / name, content)
            assert after != before, f"{folder / name} goes unnoticed"
            if folder == root and name in STRAYS:
                assert getattr(after, "format", after) == before.format, f"{name} hides the format"
        assert with_file(folder / ".DS_Store", bytes(9)) == before

    for file in kinds.values():
        after = with_file(file, POINTER)
        if isinstance(after, DataError):
            assert "Git LFS" in str(after), file
        elif after.rows != before.rows:
            pytest.fail(f"a pointer in the place of {file} changes the rows")
