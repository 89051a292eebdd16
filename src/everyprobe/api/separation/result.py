"""`Separation`: a recording's sources, and the way back to its channels without some of them."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from everyprobe.api.result import Result
from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import Finding, InputError, counted
from everyprobe.core.types import Floats, Mask
from everyprobe.io import cleaned
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container
from everyprobe.io.sources.recordings import Recording
from everyprobe.metrics.components import Profiles, correlations, spike_rows
from everyprobe.report import export

if TYPE_CHECKING:
    from everyprobe.learn import SegmentFlow

_WEAK_MATCH = 0.3  # correlation

_log = logging.getLogger("everyprobe.recordings")


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Result):
    """A recording, taken apart. `separate` makes one.

    A saved one keeps the flow and the components, but not the recording. So once it is loaded,
    `clean`, `like` and `linear_components` refuse.

    Attributes:
        flow: The fitted `SegmentFlow`. Its `save` keeps it for other recordings.
        components: An array of (rows, components). They are numbered from 0.
        sample_rate: In hertz, or None if it is not known.

    Example:
        >>> import everyprobe as ep
        >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
        >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
        >>> parts.components.shape
        (800, 3)
    """

    _KIND = "separation"

    flow: "SegmentFlow"
    components: Floats
    sample_rate: float | None
    _recording: Recording | None  # None once loaded
    _channel_names: Sequence[str]
    _fitted_earlier: bool
    _inputs: Mapping[str, str]
    _findings: tuple[Finding, ...]

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return self._findings

    @property
    def linear_components(self) -> Floats:
        """The components of the linear unmixing, whichever fit was kept: (rows, components)."""
        return self.flow.linear_transform(self._recording_for("linear_components"))

    @property
    def variance_shares(self) -> Floats:
        """The share of the channels' variance that each component carries, apart from spikes."""
        return self._profiles.shares

    def like(self, channel: str | int) -> int:
        """Find the component that correlates most with a channel, such as one beside the eyes.

        Args:
            channel: Its name, or its place among an array's columns. It need not have been
                among the channels of the fit.

        Returns:
            The component's number.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
            >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
            >>> parts.like(0) in (0, 1, 2)
            True
        """
        signal = self._recording_for("like").column(str(channel))
        kept = self._trusted_rows & ~spike_rows(signal[:, None])
        filtered = self.flow._filtered(np.c_[self.components, signal], kept)[kept]
        if not np.ptp(signal[kept]):
            raise InputError(f"Channel {channel!r} is flat, so nothing is like it; name another.")
        likeness = correlations(filtered[:, :-1], filtered[:, -1])
        best, *others = np.argsort(-likeness).tolist()
        message = (
            f"Component {best} is most like {channel!r}, at a correlation of {likeness[best]:.2f}"
        )
        if others:
            message += f"; the next is {others[0]}, at {likeness[others[0]]:.2f}"
        if likeness[best] < _WEAK_MATCH:
            _log.warning(f"{message}. That is a weak match, so check it in the report.")
        else:
            _log.info(f"{message}.")
        return int(best)

    def clean(
        self,
        remove: int | Iterable[int] = (),
        remove_like: str | Iterable[str] = (),
        path: PathLike | None = None,
    ) -> Any:
        """Give the channels back without some components.

        Args:
            remove: The numbers of the components to remove.
            remove_like: Channels. The component that is most like each is removed too.
            path: A file to write, ending in .csv, .npy, .wav, .edf or .fif.

        Returns:
            A new MNE `Raw` if the recording was one or a lab's file, and else an array of (rows,
            channels). What no component holds stays as it was.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
            >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
            >>> bool(abs(parts.clean() - x).max() == 0 < abs(parts.clean([0]) - x).max())
            True
        """
        recording = self._recording_for("clean")
        numbers = remove if isinstance(remove, Iterable) else [remove]
        names = [remove_like] if isinstance(remove_like, str | int) else remove_like
        removed = [*checked_numbers(numbers, self.components.shape[1]), *map(self.like, names)]
        left = self.components.copy()
        left[:, removed] = 0
        change = self.flow.inverse_transform(left) - self.flow.inverse_transform(self.components)
        channels = recording.channels
        # The flow may know the channels in another order than this recording has them.
        changes = replace(channels, matrix=change, schema=self.flow._schema)
        values = channels.values + changes.aligned_to(channels.schema).values
        if path is not None:
            cleaned.write(self._destination(path), recording, values)
        return values if recording.raw is None else cleaned.as_raw(recording, values)

    def _recording_for(self, need: str) -> Recording:
        if self._recording is None:
            raise InputError(
                f"{need} needs the recording, and a saved separation does not hold it; call "
                "ep.separate(recording, loaded.flow), which fits nothing again."
            )
        return self._recording

    @cached_property
    def _spikeless_rows(self) -> Mask:
        return ~spike_rows(self._recording_for("Finding spikes").channels.values)

    @cached_property
    def _trusted_rows(self) -> Mask:
        return self._spikeless_rows & self._recording_for("Finding bad rows").unmarked()

    @cached_property
    def _profiles(self) -> Profiles:
        recording = self._recording_for("Describing the components")
        if recording.raw is None:
            kinds = [""] * len(self._channel_names)
        else:
            kinds = recording.raw.get_channel_types(recording.positions)
        rows = self._trusted_rows
        return Profiles.of(self.components[rows], recording.channels.values[rows], kinds)

    @property
    def _other_restarts(self) -> slice:
        """The first restart is the result, but a flow of format 1 keeps a linear result apart."""
        first_is_linear = self.flow.restart_log_likelihoods_[0] == self.flow.linear_log_likelihood_
        return slice(1 if self.flow.n_blocks_ or first_is_linear else 0, None)

    @property
    def _agreement(self) -> Floats | None:
        """Each component's mean correlation with its match in the other restarts, if any ran."""
        others = self.flow.restart_agreement_[self._other_restarts]
        return np.asarray(others.mean(axis=0)) if len(others) else None

    def _columns(self) -> dict[str, list[Any]]:
        count = self.components.shape[1]
        strongest = np.abs(self._profiles.patterns).argmax(axis=1)
        peaks = self._profiles.frequencies[self._profiles.spectra.argmax(axis=0)]
        agreement = np.full(count, np.nan) if self._agreement is None else self._agreement
        return {
            "component": list(range(count)),
            "variance_share": self.variance_shares.tolist(),
            "agreement": agreement.tolist(),
            "strongest_channel": [self._channel_names[at] for at in strongest],
            "peak_frequency": (peaks * (self.sample_rate or 1)).tolist(),
        }

    def _document(self) -> dict[str, Any]:
        columns = self._columns()
        rows = zip(*columns.values(), strict=True)
        return export.document(
            verdict=self.verdict,
            components=[dict(zip(columns, row, strict=True)) for row in rows],
            n_rows=len(self.components),
            sample_rate=self.sample_rate,
            n_blocks=self.flow.n_blocks_,
            reason=self.flow.reason_,
            log_likelihood=self.flow.log_likelihood_,
            linear_log_likelihood=self.flow.linear_log_likelihood_,
            nonlinear_log_likelihood=self.flow.nonlinear_log_likelihood_,
            warnings=self.warnings,
            inputs=self._inputs,
        )

    def _pack(self) -> tuple[container.Header, container.Arrays]:
        flow_header, flow_arrays = self.flow._pack()
        header = {
            "flow": flow_header,
            "sample_rate": export.plain(self.sample_rate),
            "channel_names": list(self._channel_names),
            "fitted_earlier": self._fitted_earlier,
            "inputs": dict(self._inputs),
            "warnings": [asdict(finding) for finding in self.warnings],
        }
        return header, {
            "components": self.components,
            "spikeless_rows": self._spikeless_rows,
            **container.prefixed("profiles", asdict(self._profiles)),
            **container.prefixed("flow", flow_arrays),
        }

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        from everyprobe.learn import SegmentFlow  # JAX is an extra, and slow to import

        separation = cls(
            flow=SegmentFlow._unpack(header["flow"], container.under("flow", arrays)),
            components=arrays["components"],
            sample_rate=header["sample_rate"],
            _recording=None,
            _channel_names=header["channel_names"],
            _fitted_earlier=header["fitted_earlier"],
            _inputs=header["inputs"],
            _findings=tuple(Finding(**fields) for fields in header["warnings"]),
        )
        # These two cached properties would need the recording, so the file fills them.
        vars(separation)["_spikeless_rows"] = arrays["spikeless_rows"]
        vars(separation)["_profiles"] = Profiles(**container.under("profiles", arrays))
        return separation

    def __repr__(self) -> str:
        kind = "nonlinear" if self.flow.n_blocks_ else "linear"
        return f"Separation({counted(self.components.shape[1], f'{kind} component')})"


def checked_numbers(given: Iterable[Any], count: int) -> list[int]:
    numbers = [whole_number("A component's number", number, least=0) for number in given]
    if max(numbers, default=0) >= count:
        raise InputError(f"There is no component {max(numbers)}; they run from 0 to {count - 1}.")
    return numbers
