"""`load`."""

import pkgutil
from typing import Any

from everyprobe.core.errors import InputError
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container

# The public class of each kind of file. They are imported on use, since some need an extra.
_CLASSES = {
    "audit": "everyprobe:Audit",
    "comparison": "everyprobe:Comparison",
    "layers": "everyprobe:LayerComparison",
    "transfer": "everyprobe:Transfer",
    "curve": "everyprobe:LearningCurve",
    "retention": "everyprobe:Retention",
    "adapter": "everyprobe:Adapter",
    "accumulator": "everyprobe:Accumulator",
    "separation": "everyprobe:Separation",
    "pretext-check": "everyprobe.pretext:Check",
    "pretext-ranking": "everyprobe.pretext:Ranking",
}
_NOT_RESULTS = {
    "checkpoint": "This file is an unfinished fit; pass it as checkpoint= to the same fit.",
    "pass": "This file is an unfinished audit; run the same audit again to finish it.",
    "probe": "This file holds a probe's weights; load it into a torch.nn.Linear.",
    "fit": "This file holds a study's scores of one fit; read the study's results.csv.",
}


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
        if header["kind"] == "learner":
            from everyprobe import learn

            learners = {name: getattr(learn, name) for name in learn.__all__}
            return learners[header["class"]]._unpack(header, arrays)
        return pkgutil.resolve_name(_CLASSES[header["kind"]])._unpack(header, arrays)
