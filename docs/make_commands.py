"""Rewrites the reference in commands.md from the commands: python docs/make_commands.py."""

import inspect
import re
from collections import Counter
from pathlib import Path

import click

from mindrecord.cli import main

PAGE = Path(__file__).with_name("commands.md")
MARK = "<!-- docs/make_commands.py writes the rest of this page. -->\n"
SHARED_BY = 3  # An option that so many commands have is described once.


def commands():
    context = click.Context(main)
    return {name: main.get_command(context, name) for name in main.list_commands(context)}


def options(command):
    """Each option's flags and description, as --help has them."""
    context = click.Context(command, help_option_names=[])
    shown = [p for p in command.get_params(context) if isinstance(p, click.Option) and not p.hidden]
    return [option.get_help_record(context) for option in shown]


def prose(text):
    """Help text as Markdown: outside backticks, no character may turn into markup."""
    return re.sub(r"`[^`]*`|[\\<*]", lambda m: m[0] if m[0][0] == "`" else f"\\{m[0]}", text)


def table(records):
    rows = [[f"`{flags}`", prose(" ".join(text.split()))] for flags, text in records]
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    return "\n".join(f"| {line} |" for line in ["Option | Effect", "--- | ---", *lines])


def reference():
    uses = Counter(record for command in commands().values() for record in options(command))
    shared = [record for record, count in uses.items() if count >= SHARED_BY]
    blocks = ["## Reference", "Before a command:", table(options(main))]
    for name, command in commands().items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        blocks += [f"### {name}", f"```\nmindrecord {name} {usage}\n```"]
        blocks.append(prose(inspect.cleandoc(command.help)))
        if own := [record for record in options(command) if record not in shared]:
            blocks.append(table(own))
        flags = [f"`{record[0].split()[0]}`" for record in options(command) if record in shared]
        if flags:
            blocks.append(f"[Shared options](#shared-options): {', '.join(flags)}.")
    return "\n\n".join([*blocks, "### Shared options", table(shared)]) + "\n"


def current_page():
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "\n" + reference()


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
