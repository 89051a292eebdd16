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
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "studies" / "README.md"]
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
    assert b"digit=8" in done.stdout


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES.values(), *OTHER_PAGES], ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), (file, anchor)


def test_the_readme_leads_to_every_page_and_names_every_question():
    table = TEXT["README.md"].partition("## Docs")[2]
    assert {*re.findall(r"\(docs/(.*?)\)", table), "README.md"} == set(PAGES)
    commands = set(typer.main.get_command(app).commands)
    assert commands - set(re.findall(r"`(\w+)`", table)) == {"demo"}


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
    assert flags | {"--help"} == listed


def test_the_tables_of_options_are_current():
    assert TEXT[option_tables.PAGE.name] == option_tables.updated(), "run make docs"


def test_warning_codes_are_listed():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    listed = re.findall(r"^\| `(\w+)` \|", TEXT["warnings.md"], re.M)
    assert set(re.findall(r'Finding\(\s*"(\w+)"', source)) <= set(listed) == set(CODES)
    assert [code for code in CODES if source.count(f'"{code}"') < 2] == []
