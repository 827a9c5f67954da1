"""docs/commands.md says what the commands really do."""

import re

import click
import pytest

from docs.make_commands import PAGE, commands, current_page
from mindrecord.cli import main


@pytest.mark.parametrize("command", [main, *commands().values()], ids=lambda command: command.name)
def test_every_command_and_option_has_help(command):
    params = command.get_params(click.Context(command))
    options = [param for param in params if isinstance(param, click.Option)]
    assert [item.name for item in [command, *options] if not (item.help or "").strip()] == []


def test_the_reference_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "Run: python docs/make_commands.py"


def test_the_overview_links_every_command():
    overview = PAGE.read_text("utf-8").partition("\n## ")[0]
    assert sorted(re.findall(r"\]\(#(\w+)\)", overview)) == sorted(commands())
