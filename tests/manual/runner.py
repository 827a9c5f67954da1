"""Runs the examples of a page of the manual, in order, in the working directory.

- ``python`` blocks share their variables. A ``text`` block right after one is what it prints.
- ``pycon`` blocks are doctests.
- ``sh`` blocks hold commands that must succeed.
- ``console`` blocks hold commands after ``$``, each with its output. One may fail only if the
  next is ``echo $?``.

In shown output, ``...`` matches anything. A comment on the line above a block changes its use:

- ``<!-- file: PATH -->``: the block is the content of that file.
- ``<!-- test: TAG -->``: the block needs more than plain Python, so it is left to the test that
  names this page and this tag in a call of ``run_page`` or ``code_of``.
"""

import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from click.testing import CliRunner

from mindrecord.cli import main
from tests.helpers import ROOT

RUNNABLE = {"python", "pycon", "sh", "console"}
_BLOCK = re.compile(
    r"^(?:<!-- (?:test: (?P<tag>\S+)|file: (?P<file>\S+)) -->\n)?"
    r"```(?P<language>\w*)\n(?P<code>.*?)^```\n(?=\n```text\n(?P<shown>.*?)^```|)",
    re.M | re.S,
)


class Block(NamedTuple):
    language: str
    code: str
    shown: str | None = None
    tag: str | None = None
    file: str | None = None


def blocks_of(page):
    text = (ROOT / page).read_text("utf-8")
    return [Block(**match.groupdict()) for match in _BLOCK.finditer(text)]


def code_of(page, tag):
    """For a test that runs a block in its own way."""
    (code,) = (block.code for block in blocks_of(page) if block.tag == tag)
    return code


def run_page(page, tag=None, *, names=None, edit=str):
    """Runs the blocks that have no tag, and those that have ``tag``. Returns the variables."""
    names = {} if names is None else names
    for block in blocks_of(page):
        if block.tag in (None, tag):
            run_block(block._replace(code=edit(block.code)), names)
    return names


def run_block(block, names):
    if block.file:
        Path(block.file).parent.mkdir(parents=True, exist_ok=True)
        Path(block.file).write_text(block.code, "utf-8")
    elif block.language == "python":
        with redirect_stdout(io.StringIO()) as printed:
            exec(block.code, names)
        if block.shown is not None:
            compare(block.code, block.shown, printed.getvalue())
    elif block.language == "pycon":
        test, report = doctest.DocTestParser().get_doctest(block.code, names, "", "", 0), []
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
        assert not runner.run(test, out=report.append).failed, "".join(report)
    elif block.language == "sh":
        _run_commands([(line, None) for line in block.code.splitlines() if line])
    elif block.language == "console":
        _run_commands(re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.code, re.M))


def compare(code, shown, printed):
    printed = re.sub(r" +\n", "\n", printed)
    is_same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert is_same, f"{code}\nThe page shows:\n{shown}\nIt printed:\n{printed}"


def _run_commands(commands):
    status, failure = 0, ""
    with patch.dict(os.environ, COLUMNS="100"), patch("webbrowser.open", return_value=True):
        for command, shown in commands:
            if command == "echo $?":
                status, printed = 0, f"{status}\n"
            else:
                assert status == 0, failure
                status, printed = _run_command(command)
                failure = f"{command}\nexited with {status}:\n{printed}"
            if shown is not None:
                compare(command, shown, printed)
    assert status == 0, failure


def _run_command(command):
    """Our own commands run in this process, which is faster and keeps the tests' guards."""
    words = shlex.split(command, comments=True)
    if words[0] == "export":
        words.pop(0)
    while words and re.match(r"[A-Z_]+=", words[0]):
        name, _, os.environ[name] = words.pop(0).partition("=")
    if not words:
        return 0, ""
    if words[0] == "mindrecord" and words[1] != "run":  # `run` would replace this process.
        target = words[-1] if words[-2] == ">" else None
        result = CliRunner().invoke(main, words[1 : -2 if target else None], catch_exceptions=False)
        if target:
            Path(target).write_text(result.stdout, "utf-8")
        return result.exit_code, result.stderr if target else result.output
    python = shlex.quote(sys.executable)
    shell = f'python() {{ {python} "$@"; }}; mindrecord() {{ python -m mindrecord "$@"; }}; '
    done = subprocess.run(shell + command, shell=True, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr
