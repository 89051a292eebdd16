"""Finished fits, a file each, named for all that decides the result."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray
from everyprobe.io.saved import container
from everyprobe.study.spec import LearnerSpec


class Job(Protocol):
    """A fit of any kind."""

    @property
    def key(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def n_rows(self) -> int: ...


@dataclass
class Record:
    """All that a study keeps of one fit."""

    facts: dict[str, Any] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    windows: list[dict[str, Any]] = field(default_factory=list)
    arrays: dict[str, AnyArray] = field(default_factory=dict)  # for the figures


def key_of(
    cell: dict[str, Any],
    learner: LearnerSpec,
    seed: int,
    code: str,
    recipe: str,
    arrays: Iterable[AnyArray] = (),
) -> str:
    """A digest of all that decides a fit. Names play no part, so equal fits are done once."""
    facts = [cell, learner.model_dump(exclude_none=True), seed, code, recipe]
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:20]


def record_path(folder: Path, fit: Job) -> Path:
    return folder / f"{fit.key}.safetensors"


def learner_path(folder: Path, fit: Job) -> Path:
    return folder / f"{fit.key}.learner.safetensors"


def checkpoint_path(folder: Path, fit: Job) -> Path:
    return folder / f"{fit.key}.checkpoint.safetensors"


def write(folder: Path, fit: Job, record: Record) -> None:
    header = {"facts": record.facts, "rows": record.rows, "windows": record.windows}
    container.write(record_path(folder, fit), "fit", header, record.arrays)


def read(folder: Path, fit: Job) -> Record | None:
    """None for a fit that is still to do."""
    path = record_path(folder, fit)
    if not path.exists():
        return None
    try:
        with container.reading(path) as (header, arrays):
            return Record(header["facts"], header["rows"], header["windows"], arrays)
    except InputError as error:
        cause = str(error).split(";")[0]
        raise InputError(f"{cause}; delete it, and the study fits it again.") from error
