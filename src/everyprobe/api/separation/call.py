"""`separate`: from a recording to its sources."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from everyprobe.api.result import frame_kind_of
from everyprobe.api.separation.fitting import fitted
from everyprobe.api.separation.result import Separation
from everyprobe.core.arguments import real_number, whole_number
from everyprobe.core.errors import Finding, InputError, counted
from everyprobe.core.keywords import TextKeywords
from everyprobe.core.options import Names, Reading, accepts, spelled
from everyprobe.core.types import Ints
from everyprobe.io.paths import PathLike, check_readable
from everyprobe.io.saved import container
from everyprobe.io.sources.recordings import Recording, as_recording

if TYPE_CHECKING:
    from everyprobe.learn import SegmentFlow

_LEAST_ROWS = 4  # for a spectrum of two bands


@accepts
def separate(
    recording: Any,
    flow: "SegmentFlow | PathLike | None" = None,
    *,
    columns: Names = None,
    segment_length: int | None = None,
    sample_rate: float | None = None,
    force_search: bool = False,
    **options: Unpack[TextKeywords],
) -> Separation:
    """Take a multichannel recording apart into its sources. It needs the extra `learn`.

    Args:
        recording: An array or a frame with a row per sample, an MNE `Raw` or `Epochs`, or the
            path of a table, a sound file or a lab's file.
        flow: A `SegmentFlow` with the settings for the fit. One that is fitted already, or the
            path of a saved one, is applied as it is.
        columns: The channels. By default, all but labels, markers, clocks and bad channels.
        segment_length: The rows over which a source's loudness holds. By default, the square root
            of the count of rows, from 16 to 512.
        sample_rate: In hertz. By default, that of the file or of its clock column.
        force_search: Look for a nonlinear unmixing even where the linear components show no sign
            of one. A flow whose `max_blocks` is not the default does so too.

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
    source = opened(recording, model, columns, sample_rate, Reading(**options))
    names = source.channels.schema.names
    inputs = {"recording": source.channels.describe(), "channels": ", ".join(names)}
    fitted_earlier = model.__sklearn_is_fitted__()
    cautions: list[Warning | str] = []
    if fitted_earlier and len(source.channels) < _LEAST_ROWS:
        raise InputError(
            f"The recording has {counted(len(source.channels), 'row')}, too few to describe; give "
            f"{_LEAST_ROWS} or more, and check that rows are samples."
        )
    if not fitted_earlier:
        segments = _segments(len(source.channels), segment_length)
        inputs["segments"] = f"{segments[-1] + 1:,}, each of {(segments == 0).sum():,} rows"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            model = fitted(model, source, segments, force_search)
        said = [record.message for record in caught if issubclass(record.category, UserWarning)]
        cautions = list({str(caution): caution for caution in said}.values())  # of either fit
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    inputs |= {
        "high-pass": _high_pass(model._cut, source.sample_rate),
        "lags": str(model.n_lags),
        "symmetric": "assumed" if model.symmetric and model.n_blocks_ else "not assumed",
        "seed": str(model.random_state),
    }
    return Separation(
        flow=model,
        components=model.transform(source),
        sample_rate=source.sample_rate,
        _recording=source,
        _channel_names=names,
        _fitted_earlier=fitted_earlier,
        _inputs=inputs,
        _findings=tuple(map(_finding, [*cautions, *source.notes])),
        _frame_kind=frame_kind_of([recording]),
    )


def as_flow(given: "SegmentFlow | PathLike | None") -> "SegmentFlow":
    from everyprobe.learn import SegmentFlow  # JAX is an extra, and slow to import

    if given is None:
        return SegmentFlow()
    if isinstance(given, SegmentFlow):
        return given
    kind = type(given).__name__
    if isinstance(given, str | os.PathLike):
        check_readable(Path(given))
        with container.reading(given) as (header, arrays):
            kind = header.get("class", header["kind"])
            if kind == "SegmentFlow":
                return SegmentFlow._unpack(header, arrays)
    raise InputError(f"The model is a {kind}; give a SegmentFlow.")


def opened(
    recording: Any, flow: "SegmentFlow", columns: Names, rate: float | None, reading: Reading
) -> Recording:
    """Read the recording. A flow that is fitted already picks its channels by name."""
    if rate is not None and real_number("sample_rate", rate) <= 0:
        raise InputError(f"The sample rate is {rate:g}; give a number of hertz above 0.")
    known = flow._schema if flow.__sklearn_is_fitted__() else None
    source = as_recording(recording, columns, reading, known, rate)
    if source.sample_rate or not flow.sample_rate:
        return source
    return replace(source, sample_rate=flow.sample_rate)


def _high_pass(cut: float, rate: float | None) -> str:
    if not cut:
        return "none"
    return f"{cut * (rate or 1):g} {'Hz' if rate else 'cycles a row'}, for the fit alone"


def _segments(n_rows: int, length: int | None) -> Ints:
    from everyprobe.learn.preparing import LEAST_SEGMENT_ROWS, even_segments

    if length is not None:
        whole_number("segment_length", length, LEAST_SEGMENT_ROWS)
        if n_rows < 2 * length:
            raise InputError(
                f"The recording has {n_rows:,} rows, too few for two segments of {length:,}; lower "
                f"{spelled('segment_length')}, and check that rows are samples."
            )
    return even_segments(n_rows, length)


def _finding(caution: Warning | str) -> Finding:
    """A warning of the fit, or a note on how the recording was read."""
    from sklearn.exceptions import ConvergenceWarning

    from everyprobe.learn.base import SpikeWarning

    if isinstance(caution, ConvergenceWarning):
        return Finding("unconverged_fit", str(caution))
    if isinstance(caution, SpikeWarning):
        return Finding("spike_rows", str(caution))
    return Finding("recording_note", str(caution), "note")
