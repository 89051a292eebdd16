"""HTML from the templates, with escaping on."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from everyprobe.core.errors import by_rank, counted
from everyprobe.report import phrases
from everyprobe.report.abbreviations import spelled_out

if TYPE_CHECKING:
    from jinja2 import Environment

# A sign with its weight, and a flag. A line that broke within one would be misread.
_UNBREAKABLE = re.compile(r"([-+] \d+\.\d+ ×|(?<![\w-])--[a-z][a-z0-9-]{0,24})")


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("everyprobe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "say": phrases,
        "counted": counted,
        "by_rank": by_rank,
        "spelled_out": spelled_out,
        "split_unbreakable": _UNBREAKABLE.split,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
