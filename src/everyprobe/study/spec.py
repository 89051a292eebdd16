"""What a study file may say, and how one is read."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.limits import MAX_PRETEXT_ROWS
from everyprobe.io.paths import check_readable
from everyprobe.simulate.scenes import SceneMixing
from everyprobe.simulate.sources import Distribution

PRESETS = ("theory", "depth", "fixed-extractor", "noise", "audio", "learners", "pretext", "quick")
SENSORS = "sensors"

Sources = Literal["segments", "autocorrelated", "sphere-pairs", "instruments"]

_T = TypeVar("_T")
Values = Annotated[
    list[_T], Field(min_length=1), BeforeValidator(lambda v: v if isinstance(v, list) else [v])
]
_Positive = Annotated[int, Field(ge=1)]
_Several = Annotated[int, Field(ge=2)]
_Seed = Annotated[int, Field(ge=0, lt=2**32)]
_Noise = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_FileName = Annotated[str, Field(pattern=r"^[\w -]{1,60}$")]  # it starts its figures' names


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class LearnerSpec(_Table):
    estimator: str
    settings: dict[str, Any] = {}
    fit_with: Literal["segments", "pairs", "nothing"] = "segments"
    stretch: Annotated[int, Field(ge=16)] | None = None
    ica: bool = False
    # Not in the digest, since it changes no fit.
    n_seeds: Annotated[_Positive | None, Field(exclude=True)] = None


class Grid(_Table):
    """The keys that may hold a list. A sweep has a cell for each combination."""

    sources: Values[Sources] = ["segments"]
    n_sources: Values[_Several] = [20]
    mixing: Values[SceneMixing] = ["thesis"]
    layers: Values[_Positive] = [3]
    segments: Values[_Several] = [64]
    noise: Values[_Noise] = [0.0]


class Sweep(Grid):
    segment_length: Annotated[int, Field(ge=32)] = 512
    distribution: Distribution = "laplace"
    theory: bool = False
    full: Grid = Grid()
    learners: dict[str, LearnerSpec] = {}

    @property
    def recorded(self) -> bool:
        return "instruments" in self.sources

    def in_full(self) -> "Sweep":
        return self.model_copy(update=self.full.model_dump(exclude_unset=True))


class PretextSweep(_Table):
    examples: Values[Literal["regression", "classification"]] = ["regression", "classification"]
    dials: Values[Annotated[float, Field(ge=0, le=1)]] = [0.0, 0.5, 1.0]
    labels: Values[Annotated[int, Field(ge=2, le=MAX_PRETEXT_ROWS)]] = [50, 1_000]
    pairs: Annotated[int, Field(ge=32, le=MAX_PRETEXT_ROWS)] = 10_000


class Study(_Table):
    title: str = "Study"
    seeds: Values[_Seed] = [1]
    learners: dict[str, LearnerSpec] = {}
    sweeps: dict[_FileName, Sweep] = {}
    pretext: PretextSweep | None = None


def study_text(source: str) -> str:
    """The TOML of a preset or a file."""
    if source in PRESETS:
        return (resources.files(__package__) / "presets" / f"{source}.toml").read_text("utf-8")
    path = Path(source)
    if path.suffix.lower() != ".toml" and not path.is_file():
        raise InputError(f"{source!r} is no preset or .toml file; {suggestion(source, PRESETS)}")
    check_readable(path)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, which TOML must be; save it as UTF-8.") from error


def read_study(source: str) -> Study:
    try:
        study = Study.model_validate(tomllib.loads(study_text(source)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source} is not valid TOML: {error}; mend that line.") from error
    except ValidationError as error:
        problems = " ".join(_problem(problem) for problem in error.errors()[:5])
        raise InputError(f"In {source}: {problems}") from error
    if bool(study.sweeps) == bool(study.pretext):
        raise InputError(f"{source} must hold one kind of study; give [sweeps.NAME] or [pretext].")
    return study


def _problem(error: Any) -> str:
    place = [part for part in error["loc"] if isinstance(part, str)]
    key = ".".join(place)
    if error["type"] == "extra_forbidden":
        return f"{key} is not a key; {suggestion(place[-1], _keys_beside(place))}"
    if error["type"] == "string_pattern_mismatch":
        return f"{error['input']!r} cannot name a sweep; use up to 60 letters, digits and hyphens."
    if error["type"] == "missing":
        return f"{key} is missing; add it."
    if error["type"] in ("dict_type", "model_type"):
        named = ".NAME" if place[-1] in ("sweeps", "learners") else ""
        return f"{key} must be a table; head it with [{key}{named}]."
    return f"{key} is {listing([error['input']])}; {error['msg'][0].lower()}{error['msg'][1:]}."


def _keys_beside(place: list[str]) -> list[str]:
    """The keys that the table around this place may hold."""
    if len(place) == 1:
        return list(Study.model_fields)
    if len(place) == 2:  # pretext.KEY
        return list(PretextSweep.model_fields)
    if len(place) == 4:  # sweeps.NAME.full.KEY
        return list(Grid.model_fields)
    return list((LearnerSpec if place[-3] == "learners" else Sweep).model_fields)
