"""Times a function in fresh processes, in our environment or in a peer's."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
OURS = Path(sys.executable)
MINDSPORE = Path(os.environ.get("MINDSPORE_PYTHON", ROOT / ".venv-mindspore/bin/python"))
BESIDE_MINDSPORE = ROOT / ".venv-projects/bin/python"
PEERS = ROOT / ".venv-peers/bin/python"
REPEATS = 3

_CALL = """
import importlib, json, sys
module, name, arguments = json.loads(sys.argv[1])
print("\\nresult:", json.dumps(getattr(importlib.import_module(module), name)(*arguments)))
"""


def call(python: Path, function: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """Run ``function`` in a fresh process. Arguments and the result travel as JSON.

    Its module is imported there, so it must import nothing at the top that ``python`` lacks.
    """
    request = json.dumps([function.__module__, function.__name__, arguments], default=str)
    done = subprocess.run(
        [python, "-c", _CALL, request],
        cwd=ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{function.__name__}{arguments} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.rpartition("\nresult:")[2].splitlines()[0])


def best(python: Path, timer: Callable[..., float], *arguments: Any, **environment: str) -> float:
    """The least of the seconds that ``timer`` reports: a first touch of memory can be slow."""
    return float(min(call(python, timer, *arguments, **environment) for _ in range(REPEATS)))


def print_table(title: str, head: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print Markdown, ready for docs/performance.md."""
    lines = [head, ["---"] + ["--:"] * (len(head) - 1), *([_cell(v) for v in row] for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
    return str(value)
