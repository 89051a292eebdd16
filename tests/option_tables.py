"""The docs' tables of options, made from their declarations. `make docs` runs this file."""

from pathlib import Path

from everyprobe.cli.flags import metavar
from everyprobe.core.keywords import AuditKeywords
from everyprobe.core.options import MODEL, declared, options_of

DOCS = Path(__file__).parents[1] / "docs"
_TABLES = {"options": options_of(AuditKeywords), "model options": declared(MODEL)}


def keywords(options):
    yield "| Keyword | Default | Meaning |\n|---|---|---|"
    for each in options:
        others = [f"`{word!r}`" for word in each.words if word != each.default]
        also = f" It may be {' or '.join(others)}." if others else ""
        yield f"| `{each.name}` | `{each.default!r}` | {each.help}{also} |".replace(
            "`'", '`"'
        ).replace("'`", '"`')


def flags(options):
    yield "| Flag | Default | Meaning |\n|---|---|---|"
    for each in (each for each in options if each.flag):
        written = f"{each.flag} {metavar(each) or ''}".strip().replace("|", "\\|")
        default = "" if each.default is None or bool in each.kinds else f"`{each.default}`"
        yield f"| `{written}` | {default} | {each.help} |"


def updated():
    """Each page's text, as it should be."""
    for name, lines in (("reference.md", keywords), ("command-line.md", flags)):
        text = (DOCS / name).read_text(encoding="utf-8")
        for mark, options in _TABLES.items():
            head, rest = text.split(start := f"<!-- {mark} -->\n")
            text = "\n".join(
                [head + start[:-1], *lines(options), rest[rest.index("<!-- end -->") :]]
            )
        yield DOCS / name, text


if __name__ == "__main__":
    for path, text in updated():
        path.write_text(text, encoding="utf-8")
