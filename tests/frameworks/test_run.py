"""`mindrecord run` runs a script as plain Python does. None of this needs MindSpore."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mindrecord
from tests.helpers import ROOT

RUN = [sys.executable, "-m", "mindrecord", "run"]
SHOW = """
import os, pickle, sys
def own(): ...
print(sys.argv, __name__, __file__, sys.path[0], sys.modules["__main__"].own is own)
print(pickle.loads(pickle.dumps(own)) is own, "numpy" in sys.modules, input())
"""


def outcome(command, folder, **options):
    done = subprocess.run(
        command, cwd=folder, input="typed\n", capture_output=True, text=True, timeout=60, **options
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("start", [["sub/train.py"], ["-m", "sub.train"]])
@pytest.mark.parametrize(
    ("ending", "status"), [("", 0), ("sys.exit(7)", 7), ("raise KeyError('lost')", 1)]
)
def test_a_script_cannot_tell(tmp_path, start, ending, status):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/train.py").write_text(SHOW + ending)
    words = [*start, "--strict", "-h", "-m", "two words", "--", "--key-file"]
    plain = outcome([sys.executable, *words], tmp_path)
    assert plain[0] == status
    assert "'two words'" in plain[1]
    assert outcome([*RUN, *words], tmp_path) == plain


def test_the_installed_command_runs_a_script_too(tmp_path):
    (tmp_path / "train.py").write_text(SHOW)
    command = [Path(sys.executable).with_name("mindrecord"), "run", "--strict", "train.py", "-x"]
    assert outcome(command, tmp_path) == outcome([sys.executable, "train.py", "-x"], tmp_path)


def test_ctrl_c_ends_it_by_the_signal(tmp_path):
    (tmp_path / "train.py").write_text("import time; print(flush=True); time.sleep(60)")
    with subprocess.Popen(
        [*RUN, "train.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith(b"KeyboardInterrupt\n")
        assert process.wait() == -signal.SIGINT


def test_pythons_own_options_and_sitecustomize_still_hold(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("mark = 'theirs'")
    code = "import sys, sitecustomize; print(sitecustomize.mark, sys.flags.optimize, sys._xoptions)"
    (tmp_path / "train.py").write_text(code)
    command = [sys.executable, "-X", "mine", "-Om", "mindrecord", "run", "train.py"]
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}/site:{ROOT}"}
    assert outcome(command, tmp_path, env=environment) == (0, "theirs 1 {'mine': True}\n", "")


def test_there_must_be_something_to_patch():
    with pytest.raises(mindrecord.MissingExtraError, match="MindSpore is not installed"):
        mindrecord.patch_mindspore()
