"""The ``mindrecord`` command. Each subcommand is a module that parses and prints."""

import warnings
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

import mindrecord
from mindrecord.cli import commands
from mindrecord.cli.keys import KEY_OPTION
from mindrecord.errors import MindRecordException, MindRecordWarning, UsageError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"mindrecord.cli.commands.{cmd_name}").command
        if KEY_OPTION not in command.params:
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
                raise click.UsageError(_safe(error)) from None
            except BrokenPipeError:
                raise  # Click ends quietly, as `| head` expects.
            except (MindRecordException, OSError) as error:
                raise click.ClickException(_safe(error)) from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {_safe(message)}", err=True)


def _safe(message: object) -> str:
    """Messages quote file names and values, which must not drive the terminal."""
    from mindrecord.cli.output import printable

    return "\n".join(map(printable, str(message).split("\n")))


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from mindrecord.format import kernel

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
def main() -> None:
    """Convert, inspect and look after MindRecord datasets."""
