"""Finished fits, a file each, named for all that decides the result."""

from pathlib import Path

from everyprobe.core.errors import InputError
from everyprobe.io import saved
from everyprobe.study.plan import Fit
from everyprobe.study.scoring import Record


def record_path(folder: Path, fit: Fit) -> Path:
    return folder / "fits" / f"{fit.key}.safetensors"


def learner_path(folder: Path, fit: Fit) -> Path:
    return folder / "fits" / f"{fit.key}.learner.safetensors"


def write(folder: Path, fit: Fit, record: Record) -> None:
    header = {"facts": record.facts, "rows": record.rows, "windows": record.windows}
    saved.write(record_path(folder, fit), "fit", header, record.arrays)


def read(folder: Path, fit: Fit) -> Record | None:
    """None for a fit that is still to do."""
    path = record_path(folder, fit)
    if not path.exists():
        return None
    try:
        with saved.reading(path) as (header, arrays):
            return Record(header["facts"], header["rows"], header["windows"], arrays)
    except InputError as error:
        cause = str(error).split(";")[0]
        raise InputError(f"{cause}; delete it, and the study fits it again.") from error
