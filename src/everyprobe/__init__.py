"""Score every linear probe of a representation at once, and name its worst task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from everyprobe._version import __version__
from everyprobe.core.errors import InputError, TrainingError

if TYPE_CHECKING:
    from everyprobe import learn as learn
    from everyprobe import metrics, pretext, simulate
    from everyprobe.api.accumulator import Accumulator
    from everyprobe.api.adapter import Adapter
    from everyprobe.api.auditing import assign_folds, audit, compare
    from everyprobe.api.comparison import Comparison
    from everyprobe.api.curves import LearningCurve, learning_curve
    from everyprobe.api.layer_comparison import LayerComparison
    from everyprobe.api.layers import audit_layers, embed
    from everyprobe.api.loading import load
    from everyprobe.api.result import Audit
    from everyprobe.api.retention import Retention, retention
    from everyprobe.api.separation import Separation, separate
    from everyprobe.api.windows import WindowPooler

__all__ = ["Accumulator", "Audit", "Comparison", "InputError", "LearningCurve", "TrainingError"]
__all__ += ["WindowPooler", "__version__", "assign_folds", "audit", "compare", "learning_curve"]
__all__ += ["LayerComparison", "audit_layers", "embed", "load", "metrics", "pretext", "simulate"]
__all__ += ["Adapter", "Retention", "Separation", "retention", "separate"]

# Names are imported on first use, so that `everyprobe --help` does not wait for SciPy. They are
# looked for in this order, in which only the last two need scikit-learn.
_HOMES = (
    "auditing",
    "accumulator",
    "loading",
    "layers",
    "retention",
    "curves",
    "separation",
    "windows",
    "adapter",
)
# `learn` is not in __all__, so that `import *` works without its extra.
_PACKAGES = ("learn", "metrics", "pretext", "simulate")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"everyprobe.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'everyprobe' has no attribute {name!r}")
        homes = (import_module(f"everyprobe.api.{each}") for each in _HOMES)
        return next(getattr(home, name) for home in homes if hasattr(home, name))


def __dir__() -> list[str]:
    return __all__
