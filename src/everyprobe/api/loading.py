"""`load`."""

import pkgutil
from typing import Any

from everyprobe.api.accumulator.accumulator import Accumulator
from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.result import Comparison, unpack_audits
from everyprobe.api.layers.result import LayerComparison
from everyprobe.api.retention.call import Retention
from everyprobe.core.errors import InputError
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container, records


def load(path: PathLike) -> Any:
    """Open whatever a `save` method wrote. It runs no code from the file.

    Args:
        path: The file.

    Returns:
        The result, accumulator, adapter or learner that was saved.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> result = ep.audit(data.x, data.sources)
        >>> result.save("audit.safetensors")
        >>> ep.load("audit.safetensors").worst_r2 == result.worst_r2
        True
    """
    with container.reading(path) as (header, arrays):
        if header["kind"] in _NOT_RESULTS:
            raise InputError(_NOT_RESULTS[header["kind"]])
        if header["kind"] in _IMPORTED_ON_USE:
            return pkgutil.resolve_name(_IMPORTED_ON_USE[header["kind"]])._unpack(header, arrays)
        return _LOADERS[header["kind"]](header, arrays)


def _audit(header: container.Header, arrays: container.Arrays) -> Audit:
    return Audit._of(records.unpack_scores(header, arrays))


def _comparison(header: container.Header, arrays: container.Arrays) -> Comparison:
    return Comparison(unpack_audits(header, arrays, "audits"), header.get("rank_by", "worst"))


def _adapter(header: container.Header, arrays: container.Arrays) -> Any:
    from everyprobe.api.retention.adapter import Adapter  # scikit-learn is slow to import

    return Adapter(records.unpack_candidate(header, arrays))


def _learner(header: container.Header, arrays: container.Arrays) -> Any:
    from everyprobe import learn

    classes = {name: getattr(learn, name) for name in learn.__all__}
    return classes[header["class"]]._unpack(header, arrays)


_LOADERS = {
    "audit": _audit,
    "comparison": _comparison,
    "layers": LayerComparison._unpack,
    "retention": Retention._unpack,
    "adapter": _adapter,
    "accumulator": Accumulator._unpack,
    "learner": _learner,
}
# These are slow to import, and the pretext package builds on this one.
_IMPORTED_ON_USE = {
    "separation": "everyprobe.api.separation:Separation",
    "pretext-check": "everyprobe.pretext:Check",
    "pretext-ranking": "everyprobe.pretext:Ranking",
}
_NOT_RESULTS = {
    "checkpoint": "This file is an unfinished fit; pass it as checkpoint= to the same fit.",
    "pass": "This file is an unfinished audit; run the same audit again to finish it.",
    "fit": "This file holds a study's scores of one fit; read the study's results.csv.",
}
