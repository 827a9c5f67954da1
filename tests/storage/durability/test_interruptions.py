"""Whenever an operation stops, the old datasets or the new ones are there, whole."""

import errno
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count

import pytest
from tqdm import tqdm

import mindrecord
from mindrecord.storage import commit_plan
from mindrecord.storage.commit import transaction
from tests.helpers import ROOT, unavailable
from tests.storage.durability.disk import Recorder, each_step, restore
from tests.storage.durability.operations import (
    OPERATIONS,
    check_done,
    check_next_run,
    check_whole,
    prepared,
)

each_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)


@pytest.fixture
def quick_sync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def recorded(operation, root):
    recorder = Recorder(prepared(operation, root))
    recorder.run(lambda: operation.run(root))
    return recorder


def is_published(path):
    return path.name == "plan.json" or commit_plan.WORK_FOLDER not in path.parts


def distinct(states, by_names=False):
    """Until a plan or a finished task vouches for staged files, nothing reads their bytes."""

    def what_matters(state):
        if any(name.endswith(("plan.json", ".done")) for name, _, _ in state):
            return state
        hidden = [name for name, _, _ in state if commit_plan.WORK_FOLDER in name]
        visible = tuple(entry for entry in state if entry[0] not in hidden)
        return visible, by_names and tuple(hidden)

    return {what_matters(state): state for state in states}.values()


@each_operation
def test_a_kill_or_a_power_cut_at_every_step(operation, tmp_path, quick_sync):
    recorder = recorded(operation, tmp_path / "run")
    check_done(operation, restore(recorder.at_worst_afterwards, tmp_path / "returned"))
    for number, state in enumerate(distinct(recorder.after_kill, by_names=True)):
        check_next_run(operation, restore(state, tmp_path / f"kill{number}"))
    needed_repair = {
        check_whole(operation, restore(state, tmp_path / f"cut{number}"))[1]
        for number, state in enumerate(distinct(recorder.after_power_cut))
    }
    assert needed_repair == {False, True}


@pytest.mark.parametrize("skipped", [".part", ".staged", "out"])
def test_the_simulation_notices_a_missing_fsync(skipped, tmp_path, monkeypatch, quick_sync):
    sync, operation = transaction.sync, OPERATIONS["overwrite"]
    for module in transaction, commit_plan:
        monkeypatch.setattr(module, "sync", lambda p: p.name.endswith(skipped) or sync(p))
    recorder = recorded(operation, tmp_path / "run")
    with pytest.raises((AssertionError, mindrecord.DataError, mindrecord.MindRecordWarning)):
        check_done(operation, restore(recorder.at_worst_afterwards, tmp_path / "returned"))
        for number, state in enumerate(distinct(recorder.after_power_cut)):
            check_whole(operation, restore(state, tmp_path / f"cut{number}"))


@each_operation
def test_an_error_at_every_step(operation, tmp_path, quick_sync):
    """Unlike a kill, an error runs the clean-up, which must not make things worse."""
    template, root = prepared(operation, tmp_path / "template"), tmp_path / "run"
    checked = set()
    for failing in count():
        steps = count()

        def fail(steps=steps, failing=failing):
            if next(steps) == failing:
                raise KeyboardInterrupt if failing % 3 == 0 else OSError(errno.EIO, "I/O error")

        shutil.copytree(template, root)
        with each_step(fail), suppress(KeyboardInterrupt, OSError, mindrecord.DataError):
            operation.run(root)
        if next(steps) <= failing:
            break
        files = (path for path in root.glob("out/**/*") if path.is_file())
        state = frozenset((path, hash(path.read_bytes())) for path in files if is_published(path))
        if state not in checked:
            check_whole(operation, root)
            checked.add(state)
        shutil.rmtree(root)
    assert failing > 20
    check_done(operation, root)


@each_operation
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_real_kills_at_random_moments(operation, tmp_path):
    def run_in_child(root):
        # tqdm's own lock is shared across a fork. A child that was killed while it held that would
        # hang the next conversion in this process.
        tqdm.set_lock(threading.RLock())
        operation.run(root)

    def run_for(seconds):
        root = prepared(operation, tmp_path / "run")
        child = multiprocessing.get_context("fork").Process(target=run_in_child, args=[root])
        child.start()
        start = time.monotonic()
        child.join(seconds)
        child.kill()
        child.join()
        duration = time.monotonic() - start
        check_next_run(operation, root)
        return duration

    duration, moments = run_for(None), random.Random(0)
    for _ in range(3):
        run_for(moments.uniform(0.1, 1) * duration)


def test_a_really_full_file_system(tmp_path):
    private = ["unshare", "--mount", "--map-root-user"]
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run(private + mount).returncode:
        unavailable("a private mount is not allowed here")
    script = '"$@" && exec "$PYTHON" -m tests.storage.durability.full_disk "$MOUNT"'
    environment = {**os.environ, "PYTHON": sys.executable, "MOUNT": str(tmp_path)}
    result = subprocess.run(
        [*private, "sh", "-c", script, "sh", *mount],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == list(OPERATIONS)
