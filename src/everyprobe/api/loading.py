"""`load`."""

from typing import Any

from everyprobe.api.accumulator import Accumulator
from everyprobe.api.comparing import Comparison
from everyprobe.api.result import Audit
from everyprobe.io import records, saved
from everyprobe.io.paths import PathLike


def load(path: PathLike) -> Any:
    """Open whatever `save` wrote: an Audit, a Comparison or an Accumulator. Runs no code."""
    with saved.reading(path) as (header, arrays):
        return _LOADERS[header["kind"]](header, arrays)


def _audit(header: saved.Header, arrays: saved.Arrays) -> Audit:
    return Audit(**records.unpack_scores(header, arrays))


def _comparison(header: saved.Header, arrays: saved.Arrays) -> Comparison:
    stored = enumerate(header["audits"])
    return Comparison(
        {own["name"]: _audit(own, saved.under(str(at), arrays)) for at, own in stored}
    )


def _accumulator(header: saved.Header, arrays: saved.Arrays) -> Accumulator:
    accumulator = Accumulator()
    accumulator._stream = records.unpack_stream(header, arrays)
    return accumulator


_LOADERS = {"audit": _audit, "comparison": _comparison, "accumulator": _accumulator}
