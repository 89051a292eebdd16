"""The docs' tables of options, made from their declarations. `make docs` runs this file."""

import re
from pathlib import Path

from everyprobe.cli.flags import metavar
from everyprobe.core.options import EVERY, declared

DOCS = Path(__file__).parents[1] / "docs"
_TABLE = re.compile(r"(?<=<!-- options -->\n).*?(?=<!-- end -->)", re.S)


def keywords():
    yield "| Keyword | Default | Meaning |\n|---|---|---|"
    for each in declared(*EVERY):
        others = [f"`{word!r}`" for word in each.words if word != each.default]
        also = f" It may be {' or '.join(others)}." if others else ""
        yield f"| `{each.name}` | `{each.default!r}` | {each.help}{also} |".replace(
            "`'", '`"'
        ).replace("'`", '"`')


def flags():
    yield "| Flag | Default | Meaning |\n|---|---|---|"
    for each in (each for each in declared(*EVERY) if each.flag):
        written = f"{each.flag} {metavar(each) or ''}".strip().replace("|", "\\|")
        default = "" if each.default is None or bool in each.kinds else f"`{each.default}`"
        yield f"| `{written}` | {default} | {each.help} |"


def updated():
    """Each page's text, as it should be."""
    for name, lines in (("reference.md", keywords()), ("command-line.md", flags())):
        table, text = "\n".join(lines) + "\n", (DOCS / name).read_text(encoding="utf-8")
        assert _TABLE.search(text)
        yield DOCS / name, _TABLE.sub(lambda _, table=table: table, text)


if __name__ == "__main__":
    for path, text in updated():
        path.write_text(text, encoding="utf-8")
