"""A store in memory that counts its requests and fails on demand. tests/services has a real one."""

import hashlib
import io
import threading
import zlib
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from mindrecord.storage.remote import client, retries, store


class Clock:
    """Stands in for ``time``. Only sleeping moves it, so a busy machine changes nothing."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class FakeStore:
    """The part of ``pyarrow.fs.S3FileSystem`` that we use."""

    def __init__(self):
        self.objects = {}
        self.clock = Clock()
        self.bytes_sent = 0
        self._counting = threading.Lock()
        #: Called before each request, with its kind and key.
        self.before = lambda kind, key: None

    def put_folder(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.objects[f"{prefix}/{path.relative_to(folder)}"] = path.read_bytes()

    def get_file_info(self, target):
        if isinstance(target, str):
            self.before("head", target)
            return self._info(target) if target in self.objects else SimpleNamespace(is_file=False)
        prefix = f"{target.base_dir}/"
        self.before("list", prefix)
        return [
            self._info(key)
            for key in list(self.objects)
            if key.startswith(prefix) and (target.recursive or "/" not in key[len(prefix) :])
        ]

    def _info(self, key):
        data = self.objects[key]
        return SimpleNamespace(path=key, is_file=True, size=len(data), mtime_ns=zlib.crc32(data))

    @contextmanager
    def open_input_file(self, key):
        def read_at(size, offset):
            self.before("get", key)
            piece = self.objects[key][offset : offset + size]
            with self._counting:
                self.bytes_sent += len(piece)
            return piece

        self.before("head", key)
        if (data := self.objects.get(key)) is None:
            raise FileNotFoundError(key)
        tags = {"ETag": hashlib.md5(data).digest()}
        yield SimpleNamespace(size=data.__len__, metadata=lambda: tags, read_at=read_at)

    @contextmanager
    def open_output_stream(self, key, compression):
        def write(piece):
            self.before("part", key)
            return stream.write(piece)

        self.before("put", key)
        stream = io.BytesIO()
        yield SimpleNamespace(write=write)
        # As with pyarrow, a failure midway leaves the part that was sent.
        self.objects[key] = stream.getvalue()[: stream.tell() // 2]
        self.before("put", key)
        self.objects[key] = stream.getvalue()

    def copy_file(self, source, key):
        self.before("copy", key)
        self.objects[key] = self.objects[source]

    def delete_file(self, key):
        self.before("delete", key)
        if self.objects.pop(key, None) is None:
            raise FileNotFoundError(key)


@pytest.fixture
def s3(monkeypatch, tmp_path):
    fake = FakeStore()
    monkeypatch.setattr(client, "filesystem", lambda scheme, bucket: fake)
    monkeypatch.setattr(retries, "time", fake.clock)
    monkeypatch.setattr(store, "_PIECE_BYTES", 2**16)
    monkeypatch.setenv("MINDRECORD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "none")  # Or a forked worker would seek a real store.
    monkeypatch.delenv("MINDRECORD_CACHE_GB", raising=False)
    return fake
