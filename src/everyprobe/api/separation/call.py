"""`separate`: from a recording to its sources, and back to the channels without some of them."""

import logging
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from everyprobe.api.loading import load
from everyprobe.api.separation import wording as words
from everyprobe.core.arguments import real_number, whole_number
from everyprobe.core.errors import InputError, counted
from everyprobe.core.keywords import TextKeywords
from everyprobe.core.options import Names, Reading, accepts, spelled
from everyprobe.core.types import Floats, Mask
from everyprobe.io import cleaned
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.sources.recordings import Recording, as_recording
from everyprobe.metrics.components import Profiles, correlations, spike_rows

if TYPE_CHECKING:
    from everyprobe.learn import SegmentFlow

_WEAK_MATCH = 0.3  # correlation

_log = logging.getLogger("everyprobe.recordings")


@dataclass(frozen=True, eq=False, repr=False)
class Separation:
    """A recording, taken apart. `separate` makes one.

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

    flow: "SegmentFlow"
    components: Floats
    sample_rate: float | None
    _recording: Recording
    _facts: words.Facts

    @property
    def linear_components(self) -> Floats:
        """Those of the linear unmixing, whichever fit was kept.

        Returns:
            An array of (rows, components).

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
            >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
            >>> bool((parts.linear_components == parts.components).all())
            True
        """
        return self.flow.linear_transform(self._recording)

    @property
    def variance_shares(self) -> Floats:
        """How much of the channels' variance each component carries, apart from spikes.

        Returns:
            A share for each component.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
            >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
            >>> round(float(parts.variance_shares.sum()), 3)
            1.0
        """
        return self._profiles.shares

    @property
    def verdict(self) -> str:
        """Which unmixing was kept and why, and how far the restarts agree.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
            >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
            >>> parts.verdict.startswith("Found 3 components")
            True
        """
        return str(words.verdict(self._facts))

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
        signal = self._recording.column(str(channel))
        both = np.c_[self.components, signal]
        kept = self._kept & ~spike_rows(signal[:, None])
        both = self.flow._filtered(both, kept)[kept]
        if not np.ptp(signal[kept]):
            raise InputError(f"Channel {channel!r} is flat, so nothing is like it; name another.")
        alike = correlations(both[:, :-1], both[:, -1])
        best, *others = np.argsort(-alike).tolist()
        rival = f"; the next is {others[0]}, at {alike[others[0]]:.2f}" if others else ""
        weak = " That is a weak match, so check it in the report." * bool(alike[best] < _WEAK_MATCH)
        _log.log(
            logging.WARNING if weak else logging.INFO,
            f"Component {best} is most like {channel!r}, at a correlation of "
            f"{alike[best]:.2f}{rival}.{weak}",
        )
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
        numbers = remove if isinstance(remove, Iterable) else [remove]
        channels = [remove_like] if isinstance(remove_like, str | int) else remove_like
        chosen = [*checked_numbers(numbers, self.components.shape[1]), *map(self.like, channels)]
        left, recording = self.components.copy(), self._recording
        left[:, chosen] = 0
        change = self.flow.inverse_transform(left) - self.flow.inverse_transform(self.components)
        own = recording.channels
        values = (
            own.values
            + replace(own, matrix=change, schema=self.flow._schema).aligned_to(own.schema).values
        )
        if path is not None:
            cleaned.write(Path(path), recording, values)
        return values if recording.raw is None else cleaned.as_raw(recording, values)

    def report(self, path: PathLike) -> None:
        """Write a page that shows each component's channels, variance, spectrum and trace.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
            >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
            >>> parts.report("parts.html")
        """
        shown = np.where(self._plain[:, None], self.components, 0)
        names = self._recording.channels.schema.names
        write_text(path, words.page(self._facts, shown, self._profiles, names, self.sample_rate))

    @cached_property
    def _plain(self) -> Mask:
        return ~spike_rows(self._recording.channels.values)

    @cached_property
    def _kept(self) -> Mask:
        return self._plain & self._recording.unmarked()

    @cached_property
    def _profiles(self) -> Profiles:
        own = self._recording
        kinds = [""] * own.channels.matrix.shape[1]
        kinds = kinds if own.raw is None else own.raw.get_channel_types(own.positions)
        return Profiles.of(self.components[self._kept], own.channels.values[self._kept], kinds)

    def __repr__(self) -> str:
        kind = "nonlinear" if self.flow.n_blocks_ else "linear"
        return f"Separation({counted(self.components.shape[1], f'{kind} component')})"

    def __str__(self) -> str:
        return self.verdict


@accepts
def separate(
    recording: Any,
    flow: "SegmentFlow | PathLike | None" = None,
    *,
    columns: Names = None,
    segment_length: int | None = None,
    sample_rate: float | None = None,
    **options: Unpack[TextKeywords],
) -> Separation:
    """Take a multichannel recording apart into its sources. It needs the extra `learn`.

    Args:
        recording: An array or a frame with a row per sample, an MNE `Raw`, or the path of a
            table, a sound file or a lab's file.
        flow: A `SegmentFlow` with the settings for the fit. One that is fitted already, or the
            path of a saved one, is applied as it is.
        columns: The channels. By default, all but labels, markers, clocks and bad channels.
        segment_length: The rows over which a source's loudness holds. By default, the square root
            of the count of rows, from 16 to 512.
        sample_rate: In hertz. By default, that of the file or of its clock column.

    Returns:
        The components, with the means to choose among them and to clean the channels.

    Example:
        >>> import everyprobe as ep
        >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
        >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
        >>> parts.clean(remove_like="0").shape
        (800, 3)
    """
    model = as_flow(flow)
    found = opened(recording, model, columns, sample_rate, Reading(**options))
    inputs = {"recording": found.channels.describe()}
    inputs["channels"] = ", ".join(found.channels.schema.names)
    cautions = []
    if fitting := not model.__sklearn_is_fitted__():
        from sklearn.base import clone

        segments = _segments(len(found.channels), segment_length)
        inputs["segments"] = f"{segments[-1] + 1:,} of {(segments == 0).sum():,} rows"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            model = clone(model).fit(found, segments)
        cautions = [each.message for each in caught if issubclass(each.category, UserWarning)]
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    inputs |= {
        "high-pass": f"{model.high_pass:g} Hz, for the fit alone" if model.high_pass else "none",
        "lags": str(model.n_lags),
        "symmetric": "assumed" if model.symmetric and model.n_blocks_ else "not assumed",
        "seed": str(model.random_state),
    }
    facts = words.Facts(
        model.n_blocks_,
        model.reason_,
        model.restart_log_likelihoods_,
        model.restart_agreement_,
        model.linear_log_likelihood_,
        model.nonlinear_log_likelihood_,
        not fitting,
        [*map(str, cautions), *found.notes],
        inputs,
    )
    return Separation(model, model.transform(found), found.sample_rate, found, facts)


def as_flow(given: "SegmentFlow | PathLike | None") -> "SegmentFlow":
    from everyprobe.learn import SegmentFlow  # JAX is an extra, and slow to import

    flow = load(given) if isinstance(given, str | os.PathLike) else given
    if not isinstance(flow := SegmentFlow() if flow is None else flow, SegmentFlow):
        raise InputError(f"The model is a {type(flow).__name__}; give a SegmentFlow.")
    return flow


def opened(
    recording: Any, flow: "SegmentFlow", columns: Names, rate: float | None, reading: Reading
) -> Recording:
    if rate is not None and real_number("sample_rate", rate) <= 0:
        raise InputError(f"The sample rate is {rate:g}; give a number of hertz above 0.")
    known = flow._schema if flow.__sklearn_is_fitted__() else None
    return as_recording(recording, columns, reading, known, rate or flow.sample_rate)


def checked_numbers(given: Iterable[Any], count: int) -> list[int]:
    numbers = [whole_number("A component's number", each, least=0) for each in given]
    if max(numbers, default=0) >= count:
        raise InputError(f"There is no component {max(numbers)}; they run from 0 to {count - 1}.")
    return numbers


def _segments(n_rows: int, length: int | None) -> Any:
    from everyprobe.learn.preparing import LEAST_SEGMENT_ROWS, even_segments

    if length is not None and n_rows < 2 * whole_number(
        "segment_length", length, LEAST_SEGMENT_ROWS
    ):
        raise InputError(
            f"The recording has {n_rows:,} rows, too few for two segments of {length:,}; lower "
            f"{spelled('segment_length')}, and check that rows are samples."
        )
    return even_segments(n_rows, length)
