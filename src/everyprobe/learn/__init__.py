"""Learners that recover sources from nonlinear mixtures. The only home of JAX."""

from everyprobe.core.errors import require_extra

require_extra("learn", "jax", "optax")

from everyprobe.learn.flow import SegmentFlow  # noqa: E402
from everyprobe.learn.gcl import GCL  # noqa: E402
from everyprobe.learn.infonce import InfoNCE  # noqa: E402
from everyprobe.learn.pcl import PCL  # noqa: E402
from everyprobe.learn.reconstructor import Reconstructor  # noqa: E402
from everyprobe.learn.tcl import TCL  # noqa: E402

__all__ = ["GCL", "PCL", "TCL", "InfoNCE", "Reconstructor", "SegmentFlow"]
