"""Every option of an audit, declared once.

The keywords, the flags, the saved settings and the docs' tables all follow from these fields.
`everyprobe --help` imports this file, so it must not import NumPy.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Number, Real
from pathlib import Path
from pkgutil import iter_modules
from types import NoneType
from typing import Any, Literal, get_args

from everyprobe.core.declaring import Arguments, Option, Result, declared_in, option, with_keywords
from everyprobe.core.errors import InputError, on_command_line
from everyprobe.core.limits import MAX_LANDMARKS, check_fold_count

Scale = Literal["whitened", "standardized", "raw"]
Missing = Literal["error", "drop", "available"]
FactorMap = Literal["squares", "quadratic"]
Pooling = Literal["mean", "last", "first", "max"]
Split = Literal["auto", "shuffled", "blocked"]
OUTPUT = "output"  # the layer that is a sentence model's embedding
SPACE_AFTER = "space_after", "space after", "spaceafter"  # names of a column beside words

Names = str | Sequence[str] | None

DEFAULT_FOLDS = 5
# Each file of this folder is a probe. Listing them imports none.
_NONLINEAR_PROBES = [
    module.name for module in iter_modules([str(Path(__file__).parents[1] / "probes/nonlinear")])
]

# The headings of --help, in its order.
GROUPS = (
    MODEL := "The model",
    COLUMNS := "Columns",
    MISSING := "Missing values",
    FOLDS := "Folds",
    PROBES := "Probes",
    SCORES := "Scores",
    LABELS := "Real labels",
    NONLINEAR := "Beyond linear probes",
    WINDOWS := "Windows",
    LARGE := "Large inputs",
    TEXT := "Reading text and sheets",
)


class _Checked:
    def __post_init__(self: Any) -> None:
        for declaration in declared_in(self.__class__):
            name = declaration.name
            value = getattr(self, name)
            if value is not declaration.default and (name != "cv" or value != "labels"):
                object.__setattr__(self, name, declaration.checked(value))


@dataclass(frozen=True)
class Settings(_Checked):
    """The options that define an audit. A result keeps them, and so does its file."""

    cv: int | Literal["labels"] | None = option(
        FOLDS,
        DEFAULT_FOLDS,
        "The number of folds. An audit also takes none, and then scores the rows that it fitted.",
        metavar="N|none",
        kinds=(int, NoneType),
        least=2,
    )
    split: Split = option(
        FOLDS,
        "auto",
        "Blocked folds keep neighbouring rows together. Auto takes them where neighbours are alike,"
        " and keeps copies in one fold.",
    )
    grouped: bool = False
    test_set: bool = False
    ridge: float | Literal["auto", "shared"] = option(
        PROBES,
        "auto",
        "The penalty. Auto chooses one for each direction of the factors, and shared one for all.",
    )
    intercept: bool = option(
        PROBES, True, "Whether the probes fit a constant term. By default they do."
    )
    scale: Scale = option(SCORES, "whitened", "Which tasks count as having unit size.")
    random_state: int = option(FOLDS, 0, "The seed of every random choice.", flag="--seed")
    missing: Missing = option(
        MISSING,
        "error",
        "A row that lacks a value is an error, or is dropped. An audit can also use its available"
        " factors.",
    )
    probe: str = option(
        NONLINEAR,
        "linear",
        "An rbf or a knn probe tells what is missing from what is only not linear.",
        kinds=(Literal[("linear", *_NONLINEAR_PROBES)],),
    )
    bandwidth: float | Literal["auto"] = option(
        NONLINEAR, "auto", "The width of the rbf kernel, on standardized features.", least=1e-6
    )
    n_landmarks: int | None = option(
        NONLINEAR,
        None,
        "How many rows stand in for the rbf kernel. By default, 1,024 or twice the features.",
        flag="--landmarks",
        least=1,
    )
    factor_map: FactorMap | None = option(
        NONLINEAR, None, "Also score the factors' squares or, with quadratic, their products too."
    )
    precision: Literal["auto", "exact", "fast"] = option(
        LARGE,
        "auto",
        "Auto multiplies float32 input in float32 where no R² moves by 1e-6. Exact never "
        "does. Fast tries it on any input, and allows 1e-5.",
    )
    standardize: bool = option(
        PROBES, True, "Whether each feature is scaled to a variance of 1. By default it is."
    )
    leak: bool = option(
        SCORES, False, "Ask whether the features leak the factors, so that no skill is good news."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.cv, int):
            check_fold_count(self.cv)
        if self.precision == "fast" and self.probe == "rbf":
            raise InputError("The rbf probe needs float64; leave precision at 'auto'.")
        if self.missing == "available" and self.probe != "linear":
            raise InputError(
                f"The {self.probe} probe needs complete rows; give {spelled('missing', 'drop')}."
            )
        if (self.n_landmarks or 0) > MAX_LANDMARKS:
            raise InputError(
                f"n_landmarks is {self.n_landmarks:,}; give at most {MAX_LANDMARKS:,}."
            )
        if self.probe != "rbf" and (self.n_landmarks or self.bandwidth != "auto"):
            name = "n_landmarks" if self.n_landmarks else "bandwidth"
            raise InputError(f"{name} belongs to the rbf probe; set probe to 'rbf'.")

    def check_no_gaps(self, who: str) -> None:
        if self.missing == "available":
            raise InputError(
                f"{who} needs complete rows; give {spelled('missing', 'drop')}, or use an audit."
            )

    def as_linear(self) -> "Settings":
        return replace(self, probe="linear", bandwidth="auto", n_landmarks=None)


@dataclass(frozen=True)
class Reading(_Checked):
    """The options that turn files and frames into rows."""

    factor_columns: Names = option(
        COLUMNS, None, "The factors, by name or by a pattern such as 'rating_*'. By default, all."
    )
    feature_columns: Names = option(
        COLUMNS, None, "The features. By default, a column of vectors, or else all that are left."
    )
    categorical: Names = option(
        COLUMNS, None, "Factors that are classes, even if they are numbers."
    )
    as_is: Names = option(
        COLUMNS,
        None,
        "Columns whose numbers are just numbers, though they look like classes, ids, codes or"
        " spikes. '*' is all.",
    )
    ids: object = option(
        COLUMNS,
        None,
        "The column that names the rows. Two tables that both have it are joined by it.",
        metavar="COLUMN",
        flag="--id",
    )
    groups: object = option(
        FOLDS, None, "The column whose equal values must share a fold.", metavar="COLUMN"
    )
    by: object = option(
        SCORES,
        None,
        "Columns whose values put the rows in subgroups. A quantity is cut into quartiles.",
        metavar="A,B|FILE",
    )
    input_column: str | None = option(
        MODEL, None, "The column of texts, or of paths of images or sound.", metavar="COLUMN"
    )
    sequence: object = option(
        MODEL,
        None,
        "The column that names each word's sentence. A sentence is run as one text.",
        metavar="COLUMN",
    )
    span: object = option(
        MODEL,
        None,
        "The two columns of character offsets that mark each row's part of its text.",
        metavar="START,END",
    )
    keeps_spaces: bool = False  # at the ends of a CSV's cells, where offsets count them
    missing_value: object = option(
        MISSING,
        None,
        "A number that stands for a missing value, such as -999, or several.",
        metavar="X,Y",
    )
    unpack_bits: bool = option(COLUMNS, False, "Unpack each feature's byte into its eight bits.")
    controls: object = option(
        LABELS,
        None,
        "Confounds, as columns or a file. Every R² is then a share of what they leave.",
        metavar="A,B|FILE",
    )
    sample_weight: object = option(
        LABELS,
        None,
        "The column that says how much each row counts.",
        metavar="COLUMN",
        flag="--weights",
    )
    noise: object = option(
        LABELS,
        None,
        "The labels' noise: a variance for each factor or for each cell, or a covariance matrix.",
        flag=None,
    )
    noise_sd: Names = option(
        LABELS, None, "The columns of each label's standard deviation, in the factors' order."
    )
    noise_count: Names = option(
        LABELS,
        None,
        "The columns of how many ratings each label is the mean of. One may serve all.",
    )
    repeats: object = option(
        LABELS,
        None,
        "The column whose equal values mark repeated measurements, which show the noise.",
        metavar="COLUMN",
    )
    window: int | None = option(
        WINDOWS, None, "Audit windows of this many rows in time order, not single rows.", least=1
    )
    hop: int | None = option(
        WINDOWS,
        None,
        "The rows from one window's start to the next. By default, its length.",
        least=1,
    )
    pool_factors: Names = option(
        WINDOWS, None, "A window's factors, of mean, spread, min, max and energy. By default, mean."
    )
    encoding: str = option(TEXT, "utf-8", "The encoding of text files.", metavar="NAME")
    decimal: Literal[".", ","] | None = option(TEXT, None, "The decimal mark, if it is ambiguous.")
    skip_rows: int | None = option(TEXT, None, "How many lines stand above the header.")
    header: Literal["auto", "yes", "no"] = option(
        TEXT, "auto", "Whether a first row that holds only numbers is a header."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"There is no encoding {self.encoding!r}; give one such as utf-8, utf-16 or cp1252."
            ) from None
        ways = [n for n in ("noise", "noise_sd", "repeats") if getattr(self, n) is not None]
        if len(ways) > 1:
            raise InputError(f"{' and '.join(map(spelled, ways))} each give the noise; keep one.")
        if self.noise_count and not self.noise_sd:
            raise InputError(
                f"{spelled('noise_count')} divides a variance; give {spelled('noise_sd')} too."
            )
        if self.window and (self.beside or self.by is not None):
            raise InputError(
                f"{spelled(next(iter(self.beside), 'by'))} describes single rows, and not "
                f"windows; pool the rows first, or leave out {spelled('window')}."
            )
        if self.window is None and (self.hop or self.pool_factors):
            raise InputError(
                f"{spelled('hop')} and {spelled('pool_factors')} are for windows; give "
                f"{spelled('window')} too."
            )

    @property
    def beside(self) -> dict[str, Any]:
        """What was given beside the labels."""
        given = {option.name: getattr(self, option.name) for option in declared(LABELS)}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def missing_codes(self) -> list[float]:
        given: Any = self.missing_value
        given = given.split(",") if isinstance(given, str) else given
        try:
            if isinstance(given, Real):
                return [float(given)]
            return [] if given is None else [*map(float, given)]
        except (TypeError, ValueError):
            raise InputError(f"{spelled('missing_value')} takes numbers, such as -999.") from None


@dataclass(frozen=True)
class Execution(_Checked):
    """The options that say how a long pass is run. They never change its result."""

    cluster: object = option(
        LARGE,
        None,
        "Read the files on Dask workers: local, or a scheduler's address, tcp://HOST:PORT.",
        metavar="local|ADDRESS",
    )
    checkpoint: object = option(
        LARGE, None, "A folder in which a long pass keeps its progress.", metavar="DIR"
    )
    progress: object = option(
        LARGE, None, "A function that is told the rows done and the rows in all.", flag=None
    )


@dataclass(frozen=True)
class Embedding(_Checked):
    """The options that turn a model's inputs into features."""

    layers: object = option(
        MODEL, "all", "Numbers of hidden states, or names of submodules.", metavar="all|A,B"
    )
    pooling: Pooling = option(
        MODEL, "mean", "How a row's tokens, patches, pixels or frames become one vector."
    )
    template: str | None = option(
        MODEL, None, "Text around each input, which takes the place of {}.", metavar="TEXT"
    )
    max_length: int | None = option(
        MODEL, None, "The most tokens of a text. By default, all that the model takes.", least=1
    )
    features_axis: int | None = option(
        MODEL, None, "The axis of a layer that holds its features, if the model does not show it."
    )
    batch_size: int | None = option(
        MODEL, None, "The most rows in a batch. By default, it follows their length.", least=1
    )
    device: object = option(
        MODEL, None, "By default, where a loaded model is, or else any CUDA GPU.", metavar="NAME"
    )
    cache: object = option(
        MODEL, None, "A folder that keeps the features for the next question.", metavar="DIR|none"
    )
    processor: object = option(
        MODEL, None, "The tokenizer or processor, where the model's own will not do.", flag=None
    )
    trust_remote_code: bool = option(MODEL, False, "Let the model's repository run its own code.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template is not None and "{}" not in self.template:
            raise InputError(
                f"The template {self.template!r} has no {{}}; put that where the input goes."
            )

    def named_layers(self, every: Sequence[str]) -> list[str]:
        """A negative number counts from the end, though not from a sentence model's output."""
        layers: Any = self.layers
        if isinstance(layers, str):
            layers = every if layers.strip().lower() == "all" else layers.split(",")
        elif not hasattr(layers, "__iter__"):
            layers = [layers]
        names = [str(layer).strip() for layer in layers]
        if not names:
            raise InputError(f"There are no layers to take; name some with {spelled('layers')}.")
        counted = [name for name in every if name != OUTPUT] or every
        from_the_end = {str(at - len(counted)): name for at, name in enumerate(counted)}
        return [from_the_end.get(name, name) for name in names]

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Embedding":
        return cls(**_declared_among(cls, given))


@dataclass(frozen=True)
class Options:
    settings: Settings
    reading: Reading
    execution: Execution
    folds: Any = None  # what `cv` was, unless it was a count

    @classmethod
    def of(cls, given: Mapping[str, Any], test_set: bool = False) -> "Options":
        reading = Reading(**_declared_among(Reading, given))
        settings = _declared_among(Settings, given)
        settings["grouped"] = reading.groups is not None or reading.repeats is not None
        settings["test_set"] = test_set
        cv, folds = given.get("cv"), None
        if isinstance(cv, str):
            declared("cv")[0].checked(cv)
        if cv is not None and not isinstance(cv, Number) and type(cv).__name__ != "bool":
            folds, settings["cv"] = cv, "labels"
        split = settings.get("split", "auto")
        if split != "auto" and folds is not None and not test_set:
            raise _ignored_split("cv", split)
        if split == "shuffled" and reading.window:
            raise _ignored_split("window", split)
        execution = Execution(**_declared_among(Execution, given))
        return cls(Settings(**settings), reading, execution, folds)


def _ignored_split(maker: str, split: str) -> InputError:
    return InputError(
        f"{spelled(maker)} makes the folds, so {spelled('split', split)} would be ignored; leave "
        "one of the two out."
    )


def _declared_among(owner: type, given: Mapping[str, Any]) -> dict[str, Any]:
    names = (option.name for option in declared_in(owner))
    return {name: given[name] for name in names if name in given}


@cache
def declared(*wanted: str) -> list[Option]:
    """The options with these names, and all those of these groups, in the order of --help."""
    every = declared_in(Reading, Settings, Execution, Embedding)
    chosen = [option for option in every if option.name in wanted or option.group in wanted]
    return sorted(chosen, key=lambda option: GROUPS.index(option.group))


def options_of(*keywords: Any) -> list[Option]:
    """The options that these classes of `keywords.py` name."""
    return declared(*(name for typed in keywords for name in typed.__annotations__))


def accepts(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Check and document the keywords of a public call's `**options: Unpack[...]`."""
    (keywords,) = get_args(function.__annotations__["options"])
    return with_keywords(options_of(keywords))(function)


def spelled(name: str, value: str | None = None) -> str:
    """An option as the caller would write it, for a remedy: `--id word`, or `ids='word'`."""
    if not on_command_line.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    return _as_flag(name, value)


def spelled_both_ways(name: str, value: str | None = None) -> str:
    """The same for a warning, which is saved and may be read anywhere: `ids='word' (--id word)`."""
    return f"{name}={'' if value is None else repr(value)} ({_as_flag(name, value)})"


def _as_flag(name: str, value: str | None) -> str:
    flag = next((option.flag for option in declared(name)), f"--{name.replace('_', '-')}")
    return f"{flag} {shlex.quote(value)}" if value else str(flag)
