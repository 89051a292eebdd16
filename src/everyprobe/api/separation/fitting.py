"""The fit of a recording: a linear one without the drift, and a nonlinear one where it may pay."""

from typing import TYPE_CHECKING

import numpy as np

from everyprobe.api.separation.nonlinearity import may_be_nonlinear
from everyprobe.core.errors import on_command_line
from everyprobe.core.types import Ints, Mask
from everyprobe.io.lab.names import are_on_a_scalp
from everyprobe.io.sources.recordings import Recording
from everyprobe.metrics.components import spike_rows
from everyprobe.metrics.filtering import band_passed, drift_cut

if TYPE_CHECKING:
    from everyprobe.learn import SegmentFlow

# Of the variance in some direction. White noise has 2% at most below the cut, and the rest of this
# allows for chance.
_DRIFT_SHARE = 0.15


def fitted(
    settings: "SegmentFlow", recording: Recording, segments: Ints, force_search: bool
) -> "SegmentFlow":
    """A fitted copy of the flow.

    | `high_pass` | The linear fit          | The nonlinear search                       |
    |-------------|-------------------------|--------------------------------------------|
    | None        | without drift, if any   | if it is forced or may pay, with the drift |
    | 0           | on the rows as they are | if it is forced or may pay                 |
    | above 0     | without what lies below | never                                      |
    """
    from sklearn.base import clone

    def fit(**changes: float | None) -> "SegmentFlow":
        flow = clone(settings).set_params(**changes).fit(recording, segments)
        return flow.set_params(**settings.get_params())  # type: ignore[no-any-return]

    rate = recording.sample_rate
    if settings.high_pass:
        return fit(sample_rate=rate)
    clone(settings)._begin(recording)  # it refuses rows that are not fit to look for drift in
    cut = drift_cut(rate)
    drifts = settings.high_pass is None and _drifts(recording, cut)
    is_forced = force_search or settings.max_blocks != type(settings)().max_blocks
    if is_forced and not drifts:
        return fit(high_pass=None)
    linear = fit(max_blocks=0, high_pass=cut if drifts else None, sample_rate=1)
    if not settings.max_blocks:
        return linear
    if not is_forced and not search_may_pay(linear, recording, segments):
        option = "--max-blocks" if on_command_line.get() else "force_search=True"
        linear.reason_ = f"Nothing points to a nonlinear mixing; {option} searches for one anyway."
        return linear
    searched = fit(high_pass=None)
    if searched.n_blocks_ or not drifts:
        return searched
    linear._take_search_of(searched)
    return linear


def search_may_pay(linear: "SegmentFlow", recording: Recording, segments: Ints) -> bool:
    # A head mixes linearly. Among a few of its components, blinks alone would pass for a bend.
    if are_on_a_scalp(recording.channels.schema.names):
        return False
    kept = _usable_rows(recording)
    components = linear._filtered(linear.transform(recording), kept)
    return may_be_nonlinear(components[kept], segments[kept], recording.sample_rate)


def _usable_rows(recording: Recording) -> Mask:
    return recording.unmarked() & ~spike_rows(recording.channels.values)


def _drifts(recording: Recording, cut: float) -> bool:
    """Whether some weighted sum of the channels is slow, however faint it is beside the others."""
    from everyprobe.learn.preparing import Whitening

    channels, kept = recording.channels.values, _usable_rows(recording)
    whitening = Whitening.of(channels[kept])
    fast = band_passed(channels, kept, cut)[kept] @ whitening.forward
    return bool(np.linalg.eigvalsh(fast.T @ fast / len(fast))[0] < 1 - _DRIFT_SHARE)
