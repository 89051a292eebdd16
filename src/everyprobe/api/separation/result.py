"""`Separation`: a recording's sources, and the way back to its channels without some of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from everyprobe.api.result import Result
from everyprobe.api.separation import artefacts
from everyprobe.api.separation.cleaning import Cleaning, Request, measured
from everyprobe.api.separation.matching import match
from everyprobe.api.separation.traces import Traces
from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import Finding, InputError, counted, listing, require_extra
from everyprobe.core.options import spelled
from everyprobe.core.types import Floats, Mask
from everyprobe.io import cleaned
from everyprobe.io.lab.places import flat_places
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container
from everyprobe.io.sources.recordings import Recording
from everyprobe.io.tables.table import listed
from everyprobe.metrics.components import Profiles
from everyprobe.report import export

if TYPE_CHECKING:
    from everyprobe.learn import SegmentFlow


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Result):
    """A recording, taken apart. `separate` makes one.

    A saved one keeps the flow and the components, but not the recording. So once it is loaded,
    `clean`, `like` and `linear_components` refuse. The verdict and the report describe the latest
    cleaning.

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
        """The share of the channels' variance in each component, without spikes and drift."""
        return self._profiles.shares

    @property
    def artefacts(self) -> dict[str, list[int]]:
        """The components that are clearly "eyes", "heart", "muscle" or "mains", by those names."""
        return {name: list(components) for name, components in self._artefacts.items()}

    def like(self, channel: str | int) -> int:
        """Find the component that correlates most with a channel, such as one beside the eyes.

        They are compared in the band of the artefact that the channel's name or kind tells of, and
        otherwise without their drift. A correlation under 0.3 is refused.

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
        self._recording_for("like")
        return match(self._traces, str(channel), {}).components[0]

    def clean(
        self,
        remove: int | str | Iterable[int | str] = (),
        remove_like: str | Iterable[str] = (),
        path: PathLike | None = None,
    ) -> Any:
        """Give the channels back without some components.

        Args:
            remove: The numbers of components, or the names of `artefacts`, such as "eyes". With
                "mains", only the hum of its components goes.
            remove_like: Channels. The components that stand out for being like one go too.
            path: A file to write, ending in .csv, .npy, .wav, .edf, .bdf or .fif.

        Returns:
            A new MNE `Raw` or `Epochs` if the recording was one or a lab's file, and else an array
            of (rows, channels). What no component holds stays, and so do rows with a spike.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(3, 8, 100, mixing="linear").x
            >>> parts = ep.separate(x, ep.learn.SegmentFlow(max_blocks=0))
            >>> bool(abs(parts.clean() - x).max() == 0 < abs(parts.clean([0]) - x).max())
            True
        """
        recording = self._recording_for("clean")
        change = self._change(remove, remove_like)
        if path is not None:
            cleaned.write(self._destination(path), recording, change)
        return cleaned.as_object(recording, change)

    def _change(
        self, remove: int | str | Iterable[int | str], remove_like: str | Iterable[str]
    ) -> Floats:
        """What a removal adds to the channels. From now on the result describes that cleaning."""
        recording = self._recording_for("clean")
        numbers, names = checked_removal(remove, recording, self.components.shape[1])
        if names and not self._artefacts.keys() & set(names):
            raise InputError(
                f"No component is clearly {' or '.join(names)}; choose by number from the report, "
                f"or name a channel with {spelled('remove_like')}."
            )
        like = [remove_like] if isinstance(remove_like, str | int) else remove_like
        matches = [match(self._traces, str(channel), self._artefacts) for channel in like]
        request = Request(numbers=numbers, names=names, matches=matches)
        channels = recording.channels
        change, cleaning = np.zeros(channels.values.shape), None
        if removed := request.components(self._artefacts):
            left = self.components.copy()
            left[:, removed] = 0
            shares = self.variance_shares.copy()
            for at in request.hums(self._artefacts):
                hum = artefacts.hum_in(self._traces, at)
                left[:, at] = self.components[:, at] - hum
                rows = self._traces.trusted_rows
                shares[at] *= min(hum[rows].var() / self._traces.steady[rows, at].var(), 1)
            moved = self.flow.inverse_transform(left) - self.flow.inverse_transform(self.components)
            # The flow may know the channels in another order than this recording has them.
            in_flow_order = replace(channels, matrix=moved, schema=self.flow._schema)
            change = in_flow_order.aligned_to(channels.schema).values
            if recording.lab:
                change = recording.lab.less_baselines(change)
            change[~self._spikeless_rows] = 0  # a spike is in no component, and would spread
            share = float(shares[removed].sum())
            cleaning = measured(self._traces, change, request, self._artefacts, share)
        vars(self)["_cleaning"] = cleaning
        return change

    def _recording_for(self, need: str) -> Recording:
        if self._recording is None:
            raise InputError(
                f"{need} needs the recording, and a saved separation does not hold it; call "
                "ep.separate(recording, loaded.flow), which fits nothing again."
            )
        return self._recording

    @cached_property
    def _cleaning(self) -> Cleaning | None:
        """The latest, which `_change` puts here."""
        return None

    @cached_property
    def _traces(self) -> Traces:
        recording = self._recording_for("Describing the components")
        return Traces(recording, self.components, fit_cut=self.flow._cut)

    @cached_property
    def _spikeless_rows(self) -> Mask:
        return self._traces.spikeless_rows

    @cached_property
    def _artefacts(self) -> dict[str, list[int]]:
        return artefacts.named(self._traces)

    @cached_property
    def _places(self) -> Floats:
        lab = self._traces.recording.lab
        return flat_places(self._channel_names, lab.raw if lab else None)

    @cached_property
    def _profiles(self) -> Profiles:
        traces, recording = self._traces, self._traces.recording
        if recording.lab is None:
            kinds = [""] * len(self._channel_names)
        else:
            kinds = [recording.lab.kinds[at] for at in recording.positions]
        return Profiles.of(
            self.components,
            recording.channels.values,
            kinds=kinds,
            kept=traces.trusted_rows,
            cut=traces.cut,
            fit_cut=traces.fit_cut,
            beats=traces.beats,
        )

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
        rates = self._profiles.rates
        peaks = np.where(np.isnan(rates), self._profiles.peaks, rates)
        names = {at: name for name, components in self._artefacts.items() for at in components}
        agreement = np.full(count, np.nan) if self._agreement is None else self._agreement
        return {
            "component": list(range(count)),
            "variance_share": self.variance_shares.tolist(),
            "agreement": agreement.tolist(),
            "strongest_channel": [self._channel_names[at] for at in strongest],
            "peak_frequency": (peaks * (self.sample_rate or 1)).tolist(),
            "rhythmic": np.isfinite(rates).tolist(),
            "artefact": [names.get(at, "") for at in range(count)],
        }

    def _document(self) -> dict[str, Any]:
        columns = self._columns()
        rows = zip(*columns.values(), strict=True)
        return export.document(
            verdict=self.verdict,
            components=[dict(zip(columns, row, strict=True)) for row in rows],
            artefacts=self.artefacts,
            removed=self._cleaning.removed if self._cleaning else [],
            sizes=self._cleaning.sizes if self._cleaning else [],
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
            "artefacts": self.artefacts,
        }
        cleaning_arrays: container.Arrays = {}
        if self._cleaning:
            header["cleaning"], cleaning_arrays = self._cleaning.pack()
        return header, {
            "places": self._places,
            **container.prefixed("cleaning", cleaning_arrays),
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
        # These cached properties would need the recording, so the file fills them.
        profiles = container.under("profiles", arrays)
        unknown = np.full(len(profiles["shares"]), np.nan)
        highest = profiles["frequencies"][profiles["spectra"].argmax(axis=0)]
        vars(separation).update(
            _spikeless_rows=arrays["spikeless_rows"],
            _profiles=Profiles(**{"beats": unknown, "waves": unknown, "peaks": highest} | profiles),
            _artefacts=header.get("artefacts", {}),
            _places=arrays.get("places", np.full((len(header["channel_names"]), 2), np.nan)),
        )
        if "cleaning" in header:
            cleaning = Cleaning.unpack(header["cleaning"], container.under("cleaning", arrays))
            vars(separation)["_cleaning"] = cleaning
        return separation

    def __repr__(self) -> str:
        kind = "nonlinear" if self.flow.n_blocks_ else "linear"
        return f"Separation({counted(self.components.shape[1], f'{kind} component')})"


def checked_removal(
    given: int | str | Iterable[int | str], recording: Recording, count: int
) -> tuple[list[int], list[str]]:
    """The numbers of components, and the names of artefacts."""
    numbers, names = [], []
    if isinstance(given, str):
        given = listed(given)
    for item in given if isinstance(given, Iterable) else [given]:
        if not isinstance(item, str):
            numbers.append(whole_number("A component's number", item, least=0))
        elif item.isdecimal():
            numbers.append(int(item))
        elif item.lower() in artefacts.ARTEFACTS:
            names.append(item.lower())
        else:
            raise InputError(
                f"Cannot remove {item!r}; give numbers such as 1,5 or any of "
                f"{listing(artefacts.ARTEFACTS, show=str)}, or name a channel with "
                f"{spelled('remove_like')}."
            )
    if max(numbers, default=0) >= count:
        raise InputError(f"There is no component {max(numbers)}; they run from 0 to {count - 1}.")
    if names and not recording.sample_rate:
        raise InputError(
            f"Finding the {names[0]} needs a sample rate, and the recording states none; give "
            f"{spelled('sample_rate')} in hertz."
        )
    if set(names) - {"mains"}:
        require_extra("recordings", "mne")
    return numbers, list(dict.fromkeys(names))
