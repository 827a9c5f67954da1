"""``mindrecord run``."""

import os
import sys
from pathlib import Path

import click

import mindrecord
from mindrecord.frameworks.mindspore import hook, startup


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT names a module, as for python -m.")
@click.option("--strict", is_flag=True, help="Fail where something would come from MindSpore.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(script: str, arguments: tuple[str, ...], is_module: bool, strict: bool) -> None:
    """Run a MindSpore script on our loader, with no edits.

    mindspore.dataset and mindspore.mindrecord are ours, in the script and in the Pythons that it
    starts. What we lack comes from MindSpore, and is named on standard error.
    """
    folders = [*startup.__path__, *filter(None, [os.environ.get("PYTHONPATH")])]
    if (home := Path(mindrecord.__path__[0]).parent) == Path.cwd():
        folders.append(str(home))  # It was found only because Python was started here.
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    os.environ[hook.VARIABLE] = "strict" if strict else "fall back"
    # A new Python takes this one's place, so that the script meets nothing of ours on its stack.
    python = [sys.executable, *_options_of_python(), *["-m"] * is_module]
    os.execv(sys.executable, [*python, script, *arguments])


def _options_of_python() -> list[str]:
    """Such as -u in `python -u -m mindrecord run`. None, if they would keep the hook out."""
    if sys.flags.ignore_environment or sys.flags.no_site:
        return []
    options = sys.orig_argv[1 : -len(sys.argv)]
    if sys.argv[0].endswith("__main__.py") and options:
        options[-1] = options[-1].removesuffix("m")
    return [option for option in options if option != "-"]
