"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

_COLUMNS, _PROBES, _OUTPUT = "Columns", "Folds and probes", "Output"
_TEXT, _SCALE = "Reading text and sheets", "Large inputs"


def _option(name: str, metavar: str | None, panel: str, text: str, **more: Any) -> Any:
    return Option(name, metavar=metavar, rich_help_panel=panel, help=text, **more)


FactorColumns = Annotated[
    str | None,
    _option("--factor-columns", "A,B", _COLUMNS, "The factors, by name or pattern. Default: all."),
]
FeatureColumns = Annotated[
    str | None,
    _option(
        "--feature-columns", "A,B", _COLUMNS, "The features, as in 'emb_*'. Default: the rest."
    ),
]
Groups = Annotated[
    str | None,
    _option("--groups", "COLUMN", _COLUMNS, "Keep rows with the same value in one fold."),
]
Id = Annotated[
    str | None,
    _option("--id", "COLUMN", _COLUMNS, "Name the rows by it, and join tables that both have it."),
]
Categorical = Annotated[
    str | None,
    _option(
        "--categorical", "A,B", _COLUMNS, "Factors to take as classes, though they are numbers."
    ),
]
Missing = Annotated[
    Literal["error", "drop"],
    _option(
        "--missing", "error|drop", _COLUMNS, "What an empty cell leads to.", case_sensitive=False
    ),
]
Cv = Annotated[str, _option("--cv", "N|none", _PROBES, "How many folds; none scores in sample.")]
Split = Annotated[
    Literal["shuffled", "blocked"],
    _option(
        "--split", "NAME", _PROBES, "shuffled, or blocked for a time series.", case_sensitive=False
    ),
]
Ridge = Annotated[
    str, _option("--ridge", "X|auto", _PROBES, "The penalty on standardized features.")
]
Scale = Annotated[
    Literal["whitened", "standardized", "raw"],
    _option("--scale", "NAME", _PROBES, "whitened, standardized or raw.", case_sensitive=False),
]
Probe = Annotated[
    Literal["linear", "rbf"],
    _option(
        "--probe", "linear|rbf", _PROBES, "rbf tells missing from nonlinear.", case_sensitive=False
    ),
]
Bandwidth = Annotated[
    str, _option("--bandwidth", "X|auto", _PROBES, "The kernel's, on standardized features.")
]
Landmarks = Annotated[
    int | None, _option("--landmarks", "N", _PROBES, "The rows that stand in for the kernel.")
]
FactorMap = Annotated[
    Literal["squares", "quadratic"] | None,
    _option(
        "--factor-map",
        "NAME",
        _COLUMNS,
        "Also score squares, or quadratic: products too.",
        case_sensitive=False,
    ),
]
Window = Annotated[
    int | None, _option("--window", "N", _COLUMNS, "Pool the rows over windows this long.", min=1)
]
Hop = Annotated[
    int | None,
    _option("--hop", "N", _COLUMNS, "Rows between windows. Default: their length.", min=1),
]
PoolFactors = Annotated[
    str | None,
    _option(
        "--pool-factors", "A,B", _COLUMNS, "Of mean, spread, min, max and energy. Default: mean."
    ),
]
Classification = Annotated[
    bool, _option("--classification", None, _OUTPUT, "Add accuracies and threshold errors.")
]
Seed = Annotated[int, _option("--seed", "N", _PROBES, "The seed of the folds.", min=0)]
NoIntercept = Annotated[bool, _option("--no-intercept", None, _PROBES, "Fit no constant term.")]
TestFeatures = Annotated[
    Path | None, _option("--test-features", "FILE", _PROBES, "Score on these rows, not on folds.")
]
TestFeatureList = Annotated[
    list[Path] | None,
    _option("--test-features", "FILE", _PROBES, "Rows to score on: once per representation."),
]
TestFactors = Annotated[
    Path | None, _option("--test-factors", "FILE", _PROBES, "The factors of the test rows.")
]
Json = Annotated[
    Path | None,
    _option("--json", "PATH|-", _OUTPUT, "Write the result as JSON; - is standard output."),
]
Report = Annotated[Path | None, _option("--report", "PATH", _OUTPUT, "Write an HTML report.")]
Predictions = Annotated[
    Path | None,
    _option("--predictions", "PATH", _OUTPUT, "Write each row's predictions (.csv or .parquet)."),
]
Recovery = Annotated[
    bool, _option("--recovery", None, _OUTPUT, "Add MCC, DCI, MIG and more to the report.")
]
FailBelow = Annotated[
    float | None,
    _option("--fail-below", "R2", _OUTPUT, "Exit with status 1 if a worst R² is below this."),
]
Precision = Annotated[
    Literal["exact", "fast"],
    _option(
        "--precision", "exact|fast", _SCALE, "fast multiplies in float32.", case_sensitive=False
    ),
]
Cluster = Annotated[
    str | None,
    _option("--cluster", "local|ADDRESS", _SCALE, "Share the work out among Dask workers."),
]
Checkpoint = Annotated[
    Path, _option("--checkpoint", "DIR", _SCALE, "Where a long run keeps its progress.")
]
CHECKPOINTS = Path(".everyprobe-checkpoints")
Encoding = Annotated[str, _option("--encoding", "NAME", _TEXT, "The text encoding.")]
Decimal = Annotated[
    str | None, _option("--decimal", ".|,", _TEXT, "The decimal mark, where it is ambiguous.")
]
SkipRows = Annotated[
    int | None, _option("--skip-rows", "N", _TEXT, "How many lines precede the header.", min=0)
]
