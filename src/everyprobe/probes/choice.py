"""Which probes the settings ask for."""

from importlib import import_module

from everyprobe.core.options import Settings
from everyprobe.probes.gaps.probe import GapProbe
from everyprobe.probes.interface import Probe
from everyprobe.probes.ridge.probe import LinearProbe
from everyprobe.rows import Batch


def linear_probe(
    settings: Settings, has_gaps: bool, sample: Batch | None = None
) -> LinearProbe | GapProbe:
    """Every audit has one, since the checks and the limit on a leak rest on it."""
    return GapProbe(settings) if has_gaps else LinearProbe(settings, sample)


def nonlinear_probe(settings: Settings) -> Probe | None:
    """The `PROBE` of the file in `nonlinear/` that the option `probe` names."""
    if settings.probe == "linear":
        return None
    probe: Probe = import_module(f"everyprobe.probes.nonlinear.{settings.probe}").PROBE(settings)
    return probe
