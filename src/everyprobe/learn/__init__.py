"""Learners that recover sources from nonlinear mixtures. The only home of JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from everyprobe.core.errors import require_extra

require_extra("learn", "jax", "optax")

from everyprobe.learn.flow import SegmentFlow  # noqa: E402

__all__ = ["GCL", "PCL", "TCL", "InfoNCE", "Reconstructor", "SegmentFlow"]

if TYPE_CHECKING:
    from everyprobe.learn.gcl import GCL
    from everyprobe.learn.infonce import InfoNCE
    from everyprobe.learn.pcl import PCL
    from everyprobe.learn.reconstructor import Reconstructor
    from everyprobe.learn.tcl import TCL
else:
    # The others load much of scikit-learn, which a separation need not wait for.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'everyprobe.learn' has no attribute {name!r}")
        return getattr(import_module(f"everyprobe.learn.{name.lower()}"), name)


def __dir__() -> list[str]:
    return __all__
