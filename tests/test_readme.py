"""The README's commands run as printed, on a plain install, and print what it shows."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
SET_UP, *QUESTIONS = re.findall(r"```console\n\$ everyprobe (.*?)\n(.*?)```", README, re.S)
NOT_IN_A_PLAIN_INSTALL = ("dask", "jax", "matplotlib", "pandas", "polars", "torch", "transformers")


def printed(arguments, folder):
    done = subprocess.run(
        [sys.executable, "-m", "everyprobe", *shlex.split(arguments)],
        cwd=folder,  # which comes first on the path of imports
        env=os.environ | {"PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def without_end_spaces(text):
    return re.sub(" +\n", "\n", text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    for package in NOT_IN_A_PLAIN_INSTALL:
        (folder / f"{package}.py").write_text("raise ImportError")
    arguments, shown = SET_UP
    assert printed(arguments, folder) == shown
    return folder


def test_it_asks_three_questions():
    assert [arguments.split()[0] for arguments, _ in QUESTIONS] == ["audit", "layers", "audit"]


@pytest.mark.parametrize(("arguments", "shown"), QUESTIONS, ids=["classes", "layer", "blind spot"])
def test_a_question_prints_what_the_readme_shows(folder, arguments, shown):
    excerpts = shown.split("...\n")
    assert any(excerpts)
    left_out = r"(?:.*\n)+"
    output = without_end_spaces(printed(arguments, folder))
    assert re.fullmatch(left_out.join(map(re.escape, excerpts)), output), output
