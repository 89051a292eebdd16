"""`--help` leads by question, and shows each command's usual flags before the rest."""

import re
import shlex

import pytest
import typer

from everyprobe.cli import help_pages
from everyprobe.cli.app import app

COMMANDS = typer.main.get_command(app).commands
MOST_USUAL_FLAGS = 7


def boxes(text):
    """By each box's heading, the names that open its rows."""
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    return {
        heading: re.findall(r"^│ (?:\*| {3})? {0,2}([a-z-][\w-]*)  ", rows, re.M)
        for heading, rows in re.findall(r"╭─ (.*?) ─+╮\n(.*?)╰", plain, re.S)
    }


def test_the_audits_come_first_and_the_learners_and_studies_stand_apart(cli):
    listed = boxes(cli("--help").out)
    assert [*listed.values()] == [
        ["audit", "compare", "layers", "transfer", "retention", "curve"],
        ["demo", "embed", "simulate"],
        ["separate", "pretext"],
        ["study"],
    ]
    assert all(COMMANDS[name].help.endswith("?") for name in listed[help_pages.AUDITS])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_few_usual_flags_come_first_and_every_other_has_a_group(cli, name):
    done = cli(name, "-h")
    listed = boxes(done.out)
    del listed["Arguments"]
    assert next(iter(listed)) == help_pages.USUAL
    assert 0 < len(listed[help_pages.USUAL]) <= MOST_USUAL_FLAGS
    assert "Options" not in listed
    flags = [param.opts[0] for param in COMMANDS[name].params if param.opts[0].startswith("-")]
    assert sorted(flag for group in listed.values() for flag in group) == sorted(flags)
    assert "<bool>" not in done.out


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_accepts_the_example_in_its_help(name):
    words = shlex.split(help_pages.PAGES[name].example)
    parsed = COMMANDS[name].make_context(name, [*words]).params
    assert words[0] in str(parsed)


def test_the_hidden_version_flag_is_named_and_works(cli):
    assert "--version" in cli("--help").out
    assert cli("--version").out.startswith("everyprobe ")
