"""The docs' Python examples run, page by page, and the docs list every name, flag and code."""

import re
import subprocess
import sys
from pathlib import Path

import option_tables
import pytest
import typer

import everyprobe as ep
from everyprobe.checks.codes import CODES
from everyprobe.cli.app import app

pytestmark = pytest.mark.usefixtures("one_thread")

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXT = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
EXAMPLES = {name: re.findall(r"```python\n(.*?)```", text, re.S) for name, text in TEXT.items()}


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), scope)
    assert "ep" in scope


def test_the_readme_runs_without_pandas(tmp_path):
    (tmp_path / "pandas.py").write_text("raise ImportError")  # a plain install has none
    script = "".join(EXAMPLES["README.md"])
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Waist" in done.stdout


def test_links_lead_somewhere():
    for name, text in TEXT.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (PAGES[name].parent / target).exists(), (name, target)


def test_public_names_are_listed():
    results = (
        ep.Audit,
        ep.LayerComparison,
        ep.Retention,
        ep.Transfer,
        ep.Separation,
        ep.Accumulator,
        ep.LearningCurve,
        ep.pretext.Check,
        ep.pretext.Ranking,
    )
    modules = (ep, ep.learn, ep.metrics, ep.pretext, ep.simulate)
    names = [name for module in modules for name in module.__all__]
    names += [name for kind in results for name in dir(kind) if name[0] != "_"]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", TEXT["reference.md"])] == []


def test_flags_are_listed():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for each in commands for p in each.params for flag in p.opts if flag[0] == "-"}
    listed = set(re.findall(r"(?<![\w-])--\w[\w-]*", TEXT["command-line.md"]))
    assert flags == listed


def test_the_tables_of_options_are_current():
    for path, text in option_tables.updated():
        assert path.read_text(encoding="utf-8") == text, "run make docs"


def test_warning_codes_are_listed():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    listed = re.findall(r"^\| `(\w+)` \|", TEXT["warnings.md"], re.M)
    assert set(re.findall(r'Finding\(\s*"(\w+)"', source)) <= set(listed) == set(CODES)
    assert [code for code in CODES if source.count(f'"{code}"') < 2] == []
