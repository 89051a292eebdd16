"""Score every linear probe of a representation at once, and name its worst task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from everyprobe._version import __version__

if TYPE_CHECKING:
    from everyprobe import learn as learn
    from everyprobe import metrics, pretext, simulate
    from everyprobe.api.accumulator import Accumulator
    from everyprobe.api.auditing import assign_folds, audit, compare
    from everyprobe.api.comparison import Comparison
    from everyprobe.api.curves import LearningCurve, learning_curve
    from everyprobe.api.loading import load
    from everyprobe.api.result import Audit
    from everyprobe.api.windows import WindowPooler
    from everyprobe.core.errors import InputError, TrainingError

__all__ = [
    "Accumulator",
    "Audit",
    "Comparison",
    "InputError",
    "LearningCurve",
    "TrainingError",
    "WindowPooler",
    "__version__",
    "assign_folds",
    "audit",
    "compare",
    "learning_curve",
    "load",
    "metrics",
    "pretext",
    "simulate",
]

# Names are imported on first use, so that `everyprobe --help` does not wait for SciPy.
_HOMES = {
    "Accumulator": "api.accumulator",
    "Audit": "api.result",
    "Comparison": "api.comparison",
    "InputError": "core.errors",
    "TrainingError": "core.errors",
    "LearningCurve": "api.curves",
    "WindowPooler": "api.windows",
    "learning_curve": "api.curves",
    "assign_folds": "api.auditing",
    "audit": "api.auditing",
    "compare": "api.auditing",
    "load": "api.loading",
}
# `learn` is not in __all__, so that `import *` works without its extra.
_PACKAGES = ("learn", "metrics", "pretext", "simulate")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"everyprobe.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'everyprobe' has no attribute {name!r}")
        return getattr(import_module(f"everyprobe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
