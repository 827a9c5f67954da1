"""The flags that say how to read a raw source. They are built from the formats' declarations."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from mindrecord.sources.format import Option

_HAS_ONLY_OWN_FLAGS = "mindrecord.has_only_own_flags"

format_option = click.option(
    "--format", metavar="NAME", help="The source's format, in place of detection."
)


class SourceCommand(click.Command):
    """A command that also takes the formats' options, as keywords that may be absent or None.

    Importing every format would slow ``mindrecord count DATASET`` by a third. So it is left undone
    when the command line has no flag but the command's own.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = {word.partition("=")[0] for word in args if word.startswith("-")}
        own = {flag for param in self.params for flag in param.opts}
        ctx.meta[_HAS_ONLY_OWN_FLAGS] = given <= own and not ctx.resilient_parsing
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        params, own = super().get_params(ctx), len(self.params)
        if ctx.meta.get(_HAS_ONLY_OWN_FLAGS):
            return params
        return [*params[:own], *_flags(), *params[own:]]  # --help stays last.


def refuse_for_dataset(path: str, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            flag = next(flag.opts[0] for flag in _flags() if flag.name == name)
            raise click.UsageError(f"{flag} is for raw sources, and {path} is MindRecord.")


@cache
def _flags() -> list[click.Option]:
    from mindrecord.sources.formats import declared_options

    return list(map(_flag, declared_options().values()))


def _flag(by_format: Mapping[str, "Option"]) -> click.Option:
    option = next(iter(by_format.values()))
    flag = option.keyword().on_command_line
    settings: dict[str, Any] = {"metavar": option.metavar, "help": _help(by_format)}
    if option.type is bool:
        flag += f"/{option.keyword(False).on_command_line}"
        settings["default"] = None
    elif option.type in (list, dict):
        settings |= {"multiple": True, "callback": _as_dict if option.type is dict else _or_none}
        settings["help"] += " Repeatable."
    elif option.type is Path:
        settings["type"] = click.Path(exists=True, path_type=Path)
    else:
        settings["type"] = option.type
    return click.Option([flag, option.name], **settings)


def _help(by_format: Mapping[str, "Option"]) -> str:
    from mindrecord.sources.formats import format_names

    formats_by_text: dict[str, list[str]] = {}
    for format, option in by_format.items():
        formats_by_text.setdefault(option.help, []).append(format)
    return " ".join(
        f"For {'any format' if names == format_names() else ', '.join(names)}: {text}"
        for text, names in formats_by_text.items()
    )


def _as_dict(_: Any, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str] | None:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not of the form {param.metavar}.")
    return dict(pair.split("=", 1) for pair in pairs) or None


def _or_none(_: Any, __: Any, values: tuple[str, ...]) -> tuple[str, ...] | None:
    return values or None
