import re
import shlex

import pytest
from typer.main import get_command

from partita.cli.app import COMMANDS, make_app
from tests.support.project import ROOT

EVERYWHERE = {"--pipeline", "--json"}


def parsed(name):
    return get_command(make_app([name])).commands[name]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    reference = (ROOT / "docs" / "commands.md").read_text()
    [section] = re.findall(rf"^### (?:\w+, )?{name}\b.*?(?=^##|\Z)", reference, re.MULTILINE | re.DOTALL)
    parameters = parsed(name).params
    flags = {flag for each in parameters for flag in each.opts + each.secondary_opts if flag.startswith("--")}

    assert flags >= EVERYWHERE
    assert flags - EVERYWHERE - set(re.findall(r"--[a-z-]+", section)) == set()
    assert all(parameter.help for parameter in parameters)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_examples_that_the_command_takes(partita, name):
    examples = re.findall(rf"^ +partita {name}\b(.*?)(?: && .*| > .*)?$", partita(name, "--help").out, re.MULTILINE)

    assert examples
    for example in examples:
        parsed(name).make_context(name, shlex.split(example))


def test_the_version_and_the_list_of_commands_need_no_pipeline(partita):
    assert re.fullmatch(r"partita \d+\.\d+\S*\n", partita("--version").out)
    assert all(f"\n  {name} " in partita().out for name in COMMANDS)
