"""The layout of `--help`: commands by their kind of question, and each one's usual flags first."""

from dataclasses import dataclass
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from everyprobe.cli.flags import OUTPUT
from everyprobe.core.options import GROUPS

AUDITS = "Ask about a representation"
EXAMPLES = "Get something to ask about"
LEARNERS = "Learn a representation"
STUDIES = "Run a study"
USUAL = "Usual options"

CLOSING = (
    "Start with: everyprobe demo. For a command's flags, run: everyprobe COMMAND --help. "
    "For the release, run: everyprobe --version."
)


@dataclass(frozen=True)
class HelpPage:
    heading: str  # under which `everyprobe --help` lists the command
    usual_flags: str
    example: str


# In the order of `everyprobe --help`.
PAGES = {
    "audit": HelpPage(
        heading=AUDITS,
        usual_flags="--factor-columns --feature-columns --id --groups --by --report --json",
        example="features.npy labels.csv --factor-columns age,size --report report.html",
    ),
    "compare": HelpPage(
        heading=AUDITS,
        usual_flags="--factor-columns --names --rank-by --groups --report --json",
        example="first.npy second.npy labels.csv --report report.html",
    ),
    "layers": HelpPage(
        heading=AUDITS,
        usual_flags="--input-column --factor-columns --layers --baseline --report --json",
        example="distilbert/distilgpt2 words.csv --input-column word --factor-columns size",
    ),
    "transfer": HelpPage(
        heading=AUDITS,
        usual_flags="--by --factor-columns --groups --report --json",
        example="features.npy labels.csv --by site",
    ),
    "retention": HelpPage(
        heading=AUDITS,
        usual_flags="--try --names --factors --fail-below --report --json",
        example="features.npy --try int8,binary,pca:128",
    ),
    "curve": HelpPage(
        heading=AUDITS,
        usual_flags="--factor-columns --raw --r2 --report --json",
        example="features.npy labels.csv --raw inputs.npy",
    ),
    "demo": HelpPage(heading=EXAMPLES, usual_flags="--report --json", example="files"),
    "embed": HelpPage(
        heading=EXAMPLES,
        usual_flags="--out --input-column --layers --pooling",
        example="distilbert/distilgpt2 words.csv --input-column word --out layers",
    ),
    "simulate": HelpPage(
        heading=EXAMPLES,
        usual_flags="--kind --sources --mixing --layers --seed",
        example="mixture --sources 5 --layers 2",
    ),
    "separate": HelpPage(
        heading=LEARNERS,
        usual_flags="--remove --remove-like --cleaned --out --columns --seed --report",
        example="eeg.edf --remove eyes --cleaned clean.edf --report report.html",
    ),
    "pretext": HelpPage(
        heading=LEARNERS,
        usual_flags="--factor-columns --unlabelled --names --seed --report --json",
        example="input.npy first.npy second.npy labels.csv",
    ),
    "study": HelpPage(
        heading=STUDIES, usual_flags="--out --seeds --print", example="quick --out quick"
    ),
}


class ProgramHelp(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return _without_help_row(super().get_params(ctx))


class CommandHelp(TyperCommand):
    """Typer shows the groups in the order of their first flags, so this sorts the flags."""

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        usual_flags = PAGES[name].usual_flags.split()
        arguments = [param for param in self.params if not isinstance(param, TyperOption)]
        options = {param.opts[0]: param for param in self.params if isinstance(param, TyperOption)}
        for option in options.values():
            if option.is_flag:
                option.metavar = ""  # or it would seem to take a value, <bool>
        usual = [options.pop(flag) for flag in usual_flags]
        for option in usual:
            option.rich_help_panel = USUAL
        self.params = [*arguments, *usual, *sorted(options.values(), key=_place_of_group)]

    def get_params(self, ctx: Any) -> Any:
        return _without_help_row(super().get_params(ctx))


def _without_help_row(params: list[Any]) -> list[Any]:
    """Typer would give `--help` a box of its own, above all that the reader came for."""
    for param in params:
        if "--help" in param.opts:
            param.hidden = True
    return params


def _place_of_group(option: TyperOption) -> int:
    """A command's own groups come before those that it shares with the others."""
    shared = (OUTPUT, *GROUPS)
    return shared.index(option.rich_help_panel) if option.rich_help_panel in shared else -1
