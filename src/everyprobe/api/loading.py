"""`load`."""

from typing import Any, NoReturn

from everyprobe.api.accumulator import Accumulator
from everyprobe.api.comparing import Comparison
from everyprobe.api.result import Audit
from everyprobe.core.errors import InputError
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container, records


def load(path: PathLike) -> Any:
    """Open whatever `save` wrote: a result, an accumulator or a learner. Runs no code."""
    with container.reading(path) as (header, arrays):
        return _LOADERS[header["kind"]](header, arrays)


def _audit(header: container.Header, arrays: container.Arrays) -> Audit:
    return Audit(**records.unpack_scores(header, arrays))


def _comparison(header: container.Header, arrays: container.Arrays) -> Comparison:
    stored = enumerate(header["audits"])
    return Comparison(
        {own["name"]: _audit(own, container.under(str(at), arrays)) for at, own in stored}
    )


def _accumulator(header: container.Header, arrays: container.Arrays) -> Accumulator:
    accumulator = Accumulator()
    accumulator._stream = records.unpack_stream(header, arrays)
    return accumulator


def _learner(header: container.Header, arrays: container.Arrays) -> Any:
    from everyprobe import learn

    classes = {name: getattr(learn, name) for name in learn.__all__}
    return classes[header["class"]]._unpack(header, arrays)


def _checkpoint(header: container.Header, arrays: container.Arrays) -> NoReturn:
    raise InputError("This file is an unfinished fit; pass it as checkpoint= to the same fit.")


def _pass(header: container.Header, arrays: container.Arrays) -> NoReturn:
    raise InputError("This file is an unfinished audit; run the same command to finish it.")


def _fit(header: container.Header, arrays: container.Arrays) -> NoReturn:
    raise InputError("This file holds a study's scores of one fit; read the study's results.csv.")


_LOADERS = {
    "audit": _audit,
    "comparison": _comparison,
    "accumulator": _accumulator,
    "learner": _learner,
    "checkpoint": _checkpoint,
    "pass": _pass,
    "fit": _fit,
}
