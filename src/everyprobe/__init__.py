"""Score every linear probe of a representation at once, and name its worst task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from everyprobe._version import __version__
from everyprobe.core.errors import InputError, TrainingError

if TYPE_CHECKING:
    from everyprobe import learn as learn
    from everyprobe import metrics, pretext, simulate
    from everyprobe.api.accumulator.accumulator import Accumulator
    from everyprobe.api.audit.call import assign_folds, audit
    from everyprobe.api.audit.result import Audit
    from everyprobe.api.compare.call import compare
    from everyprobe.api.compare.result import Comparison
    from everyprobe.api.curves.call import learning_curve
    from everyprobe.api.curves.result import LearningCurve
    from everyprobe.api.estimator import RidgeProbe, worst_r2_score
    from everyprobe.api.layers.call import audit_layers, embed
    from everyprobe.api.layers.result import LayerComparison
    from everyprobe.api.loading import load
    from everyprobe.api.retention.adapter import Adapter
    from everyprobe.api.retention.call import retention
    from everyprobe.api.retention.result import Retention
    from everyprobe.api.separation import Separation, separate
    from everyprobe.api.transfer.call import transfer
    from everyprobe.api.transfer.result import Transfer
    from everyprobe.api.windows import WindowPooler

# `learn` is left out, so that `import *` works without its extra.
__all__ = [
    "Accumulator",
    "Adapter",
    "Audit",
    "Comparison",
    "InputError",
    "LayerComparison",
    "LearningCurve",
    "Retention",
    "RidgeProbe",
    "Separation",
    "TrainingError",
    "Transfer",
    "WindowPooler",
    "__version__",
    "assign_folds",
    "audit",
    "audit_layers",
    "compare",
    "embed",
    "learning_curve",
    "load",
    "metrics",
    "pretext",
    "retention",
    "separate",
    "simulate",
    "transfer",
    "worst_r2_score",
]

# Names are imported on first use, so that `everyprobe --help` does not wait for SciPy.
_PACKAGES = ("learn", "metrics", "pretext", "simulate")
_MODULES_IN_API = {
    "Accumulator": "accumulator.accumulator",
    "Adapter": "retention.adapter",
    "Audit": "audit.result",
    "Comparison": "compare.result",
    "LayerComparison": "layers.result",
    "LearningCurve": "curves.result",
    "Retention": "retention.result",
    "RidgeProbe": "estimator",
    "Separation": "separation",
    "Transfer": "transfer.result",
    "WindowPooler": "windows",
    "assign_folds": "audit.call",
    "audit": "audit.call",
    "audit_layers": "layers.call",
    "compare": "compare.call",
    "embed": "layers.call",
    "learning_curve": "curves.call",
    "load": "loading",
    "retention": "retention.call",
    "separate": "separation",
    "transfer": "transfer.call",
    "worst_r2_score": "estimator",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"everyprobe.{name}")
        if name not in _MODULES_IN_API:
            raise AttributeError(f"module 'everyprobe' has no attribute {name!r}")
        return getattr(import_module(f"everyprobe.api.{_MODULES_IN_API[name]}"), name)


def __dir__() -> list[str]:
    return __all__
