"""Estimators that a study names by import path."""

import hashlib
import inspect
import pkgutil
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from everyprobe.core.errors import InputError, MissingExtra, Settled, suggestion
from everyprobe.study.provenance import machine
from everyprobe.study.spec import LearnerSpec


def check_estimator(name: str, learner: LearnerSpec, needed: str) -> None:
    """That it can be imported and built, and has `fit` and the needed method."""
    where = f"Learner {name!r}"
    try:
        maker = pkgutil.resolve_name(learner.estimator)
        parameters = inspect.signature(maker).parameters
    except MissingExtra:
        raise
    except Exception as error:
        raise InputError(
            f"{where}: cannot import {learner.estimator!r} ({error}); give a class's import path, "
            "such as 'sklearn.decomposition.FastICA'."
        ) from error
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in learner.settings:
            if key not in parameters:
                raise InputError(
                    f"{where}: {learner.estimator} has no setting {key!r}; "
                    f"{suggestion(key, list(parameters))}"
                )
    try:
        estimator = build(learner, seed=0)
    except Exception as error:
        raise InputError(f"{where} cannot be built ({error}); mend its settings.") from error
    for method in ("fit", needed):
        if not hasattr(estimator, method):
            raise InputError(
                f"{where}: {learner.estimator} has no {method} method; name one that has."
            )


def build(learner: LearnerSpec, seed: int, **offered: Any) -> Any:
    """It gets those of the offered keywords that it has, unless its settings name them."""
    maker = pkgutil.resolve_name(learner.estimator)
    offered |= {"random_state": seed, "progress": False}
    parameters = inspect.signature(maker).parameters
    accepted = {key: value for key, value in offered.items() if key in parameters}
    return maker(**accepted | learner.settings)


@contextmanager
def watching() -> Iterator[dict[str, Any]]:
    """Once the block ends, the mapping says how the fit within it went."""
    facts: dict[str, Any] = {}
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield facts
    doubts = [record for record in caught if issubclass(record.category, ConvergenceWarning)]
    if not doubts:
        status = "ok"
    elif all(issubclass(doubt.category, Settled) for doubt in doubts):
        status = "at chance"
    else:
        status = "unconverged"
    facts |= {
        "status": status,
        "seconds": round(time.perf_counter() - start, 1),
        "note": " ".join(dict.fromkeys(str(record.message) for record in caught)),
        "machine": machine(),
    }


def source_digest(learner: LearnerSpec) -> str:
    """Of the file that defines a user's estimator, so that an edit to it outdates its fits."""
    if learner.estimator.startswith("everyprobe."):
        return ""
    module = inspect.getmodule(pkgutil.resolve_name(learner.estimator))
    path = getattr(module, "__file__", None)
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else ""
