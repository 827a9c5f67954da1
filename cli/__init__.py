"""The ``mindrecord`` command. ``main`` is its entry point.

Each subcommand is a module in ``commands``; the modules beside this one hold the flags and output
that they share. The library's errors and warnings are printed here, with flags for its keywords.

It installs as ``mindrecord.cli``. It may import any part of the library, and none imports it.
"""

import sys
import warnings
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules
from typing import Any

import click

import mindrecord
from mindrecord.cli import commands
from mindrecord.cli.keys import KEY_OPTION
from mindrecord.errors import Message, MindRecordException, MindRecordWarning, UsageError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"mindrecord.cli.commands.{cmd_name}").command
        if KEY_OPTION not in command.params and cmd_name != "run":  # A script sets its own key.
            command.params.append(KEY_OPTION)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Turn expected failures into a short message, with status 2 for usage and 1 for data."""
        with warnings.catch_warnings():
            warnings.simplefilter("default", MindRecordWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except UsageError as error:
                raise click.UsageError(_for_terminal(error)) from None
            except BrokenPipeError:
                raise  # Click ends quietly, as `| head` expects.
            except (MindRecordException, OSError) as error:
                raise click.ClickException(_for_terminal(error)) from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {_for_terminal(message)}", err=True)


def _for_terminal(message: object) -> str:
    """With flags for keywords. The file names and values in it must not drive the terminal."""
    from mindrecord.cli.output import printable

    return "\n".join(map(printable, Message(message).on_command_line.split("\n")))


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from mindrecord import kernel

        click.echo(f"mindrecord {mindrecord.__version__} (kernel: {kernel.active.NAME})")
        ctx.exit()


@click.group("mindrecord", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version, and which kernel is in use.",
)
@click.pass_context
def main(ctx: click.Context) -> None:
    """Convert, inspect and look after MindRecord datasets."""
    # A terminal that is not UTF-8 shows `?` for what it lacks. A script's output is its own.
    if ctx.invoked_subcommand != "run" and isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
