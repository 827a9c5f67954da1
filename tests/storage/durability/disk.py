"""Watches a folder at each file-system step, and works out what a crash there could leave.

A kill leaves the folder as it is. A power cut is worse: any change of names that no ``fsync`` of
its folder followed may be undone, each on its own, and any file that was not synced may have its
old bytes, its new ones, or a part of each.
"""

import os
import random
import stat
import sys
import threading
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

_EVENTS = {"open", "sqlite3.connect"} | {
    f"os.{name}" for name in ("rename", "remove", "mkdir", "rmdir", "link", "chmod", "truncate")
}
_watchers = []


class Content(NamedTuple):
    """A file, less its holes."""

    size: int = 0
    pieces: tuple[tuple[int, bytes], ...] = ()


@contextmanager
def each_step(before, after_sync=lambda descriptor: None):
    """Call ``before()`` ahead of each call that changes the file system, on any thread.

    What a commit leaves to its second thread runs at once, so the steps always come in one order.
    """
    _listen()
    turn, inside = threading.RLock(), threading.local()

    def call(function, *arguments):
        if not getattr(inside, "now", False):
            with turn:
                inside.now = True
                try:
                    function(*arguments)
                finally:
                    inside.now = False

    def fsync(descriptor):
        call(before)
        call(after_sync, descriptor)

    def pwrite(descriptor, data, offset, real=os.pwrite):
        call(before)
        return real(descriptor, data[:300], offset)  # Short writes are allowed, and tear headers.

    _watchers.append(lambda: call(before))
    try:
        with (
            mock.patch("os.fsync", fsync),
            mock.patch("os.pwrite", pwrite),
            mock.patch("mindrecord.storage.commit.publish.ThreadPoolExecutor", lambda _: _AtOnce()),
        ):
            yield
    finally:
        _watchers.pop()


class _AtOnce(Executor):
    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)
        return future


@cache
def _listen():
    def hook(event, arguments):
        if not _watchers or event not in _EVENTS:
            return
        if event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _watchers[-1]()

    sys.addaudithook(hook)


class Recorder:
    """A state is a tuple of (path, inode, content); a folder's content is None."""

    def __init__(self, root):
        self._root = root
        self._random = random.Random(0)
        self._held = {}  # Open descriptors, so that no inode number is used twice.
        self._names, self._contents = self._scan()
        self._safe_names, self._safe_contents = dict(self._names), dict(self._contents)
        self._unsynced = []
        self.after_kill, self.after_power_cut = {}, {}

    def run(self, operation):
        try:
            with each_step(self._note, self._synced):
                operation()
            self._note()
            self.at_worst_afterwards = self._state(self._safe_names, self._safe_contents)
        finally:
            for descriptor in self._held.values():
                os.close(descriptor)

    def _note(self):
        names, self._contents = self._scan()
        change = {
            key: names.get(key)
            for key in names.keys() | self._names.keys()
            if names.get(key) != self._names.get(key)
        }
        if change:
            self._unsynced.append(change)
        self._names = names
        self.after_kill[self._state(names, self._contents)] = None
        for share in 0, 0.3, 0.5, 0.7, 1:
            kept = [change for change in self._unsynced if self._random.random() < share]
            contents = {inode: self._damaged(inode) for inode in self._contents}
            self.after_power_cut[self._state(_applied(self._safe_names, kept), contents)] = None

    def _synced(self, descriptor):
        inode = os.fstat(descriptor).st_ino
        if inode in self._contents:
            self._safe_contents[inode] = self._contents[inode]
        # A rename is atomic, and is safe once the folder of its new name is.
        safe = [change for change in self._unsynced if inode in _folders(change)]
        self._safe_names = _applied(self._safe_names, safe)
        self._unsynced = [change for change in self._unsynced if change not in safe]

    def _damaged(self, inode):
        old, new = self._safe_contents.get(inode, Content()), self._contents[inode]
        if new is None or old == new:
            return new
        torn = Content(new.size, old.pieces + tuple((at, data[:200]) for at, data in new.pieces))
        return self._random.choice([old, new, torn])

    def _state(self, names, contents):
        def walk(folder, prefix):
            for (parent, name), inode in sorted(names.items()):
                if parent == folder and inode:
                    is_folder = self._contents[inode] is None
                    yield (
                        prefix + name,
                        inode,
                        None if is_folder else contents.get(inode, Content()),
                    )
                    yield from walk(inode, f"{prefix}{name}/")

        return tuple(walk(self._root.stat().st_ino, ""))

    def _scan(self):
        names = {}
        for folder, folders, files in os.walk(self._root):
            for name in folders + files:
                with suppress(FileNotFoundError):  # Another thread is at work.
                    descriptor = os.open(os.path.join(folder, name), os.O_RDONLY)
                    inode = os.fstat(descriptor).st_ino
                    if self._held.setdefault(inode, descriptor) != descriptor:
                        os.close(descriptor)
                    names[os.stat(folder).st_ino, name] = inode
        return names, {inode: _read(descriptor) for inode, descriptor in self._held.items()}


def restore(state, root):
    root.mkdir()
    paths = {}
    for name, inode, content in state:
        path = Path(root, name)
        if content is None:
            path.mkdir()
        elif paths.setdefault(inode, path) != path:
            os.link(paths[inode], path)
        else:
            with path.open("wb") as file:
                for offset, data in content.pieces:
                    file.seek(offset)
                    file.write(data)
                file.truncate(content.size)
            os.utime(path, (0, 0))
    return root


def _folders(change):
    return {folder for (folder, _), inode in change.items() if inode} or {f for f, _ in change}


def _applied(names, changes):
    return {key: inode for step in [names, *changes] for key, inode in step.items()}


def _read(descriptor):
    status = os.fstat(descriptor)
    if stat.S_ISDIR(status.st_mode):
        return None
    pieces, end = [], 0
    with suppress(OSError):  # There is no more data.
        while True:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = os.lseek(descriptor, start, os.SEEK_HOLE)
            pieces.append((start, os.pread(descriptor, end - start, start)))
    return Content(status.st_size, tuple(pieces))
