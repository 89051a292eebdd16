"""The docs' tables of options, made from their declarations. `make docs` runs this file."""

from pathlib import Path

from everyprobe.cli.flags import metavar
from everyprobe.core.keywords import AuditKeywords
from everyprobe.core.options import MODEL, declared, options_of

PAGE = Path(__file__).parents[1] / "docs" / "command-line.md"
_TABLES = {"options": options_of(AuditKeywords), "model options": declared(MODEL)}


def table(options):
    yield "| Keyword and flag | Meaning |\n|---|---|"
    for option in options:
        names = f"`{option.name}`"
        if option.flag:
            written = f"{option.flag} {metavar(option) or ''}".strip().replace("|", "\\|")
            names += f", `{written}`"
        has_default = option.default is not None and bool not in option.kinds
        default = f" Default: `{option.default}`." if has_default else ""
        yield f"| {names} | {option.help}{default} |"


def updated():
    """The page's text, as it should be."""
    text = PAGE.read_text(encoding="utf-8")
    for mark, options in _TABLES.items():
        start = f"<!-- {mark} -->"
        head, rest = text.split(start)
        text = "\n".join([head + start, *table(options), rest[rest.index("<!-- end -->") :]])
    return text


if __name__ == "__main__":
    PAGE.write_text(updated(), encoding="utf-8")
