"""Where the sensors lie on the head, seen from above."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from everyprobe.core.types import Floats
from everyprobe.io.lab.names import electrode
from everyprobe.io.lab.reading import Raw

_LEAST_PLACES = 4
_MAPPED = ("eeg", "mag", "grad")  # one map has one unit, so it takes the first kind that there is


def flat_places(names: Sequence[str], raw: Raw | None) -> Floats:
    """(channels, 2), with the nose up and the head's outline at 1. Unknown places are NaN.

    They are the recording's own, or else those of the electrodes' names.
    """
    places = np.full((len(names), 3), np.nan) if raw is None else _stated(names, raw)
    if np.isfinite(places[:, 0]).sum() < _LEAST_PLACES:
        places = _standard(names)
    if len(np.unique(places[np.isfinite(places[:, 0])], axis=0)) < _LEAST_PLACES:
        return np.full((len(names), 2), np.nan)
    # The distance from the centre is the angle from the top of the head.
    x, y, z = places.T
    radii = np.arctan2(np.hypot(x, y), z) / (np.pi / 2)
    radii /= max(np.nanmax(radii), 1)
    bearings = np.arctan2(y, x)
    return np.asarray(radii[:, None] * np.c_[np.cos(bearings), np.sin(bearings)])


def _stated(names: Sequence[str], raw: Raw) -> Floats:
    positions = [raw.ch_names.index(name) for name in names]
    places = np.array([raw.info["chs"][at]["loc"][:3] for at in positions], float)
    kinds = np.array(raw.get_channel_types())[positions]
    mapped = next((kind for kind in _MAPPED if kind in kinds), None)
    places[(kinds != mapped) | ~places.any(axis=1)] = np.nan
    return places


def _standard(names: Sequence[str]) -> Floats:
    unknown = np.full(3, np.nan)
    electrodes = [electrode(name) for name in names]
    # Names such as C1, C2 and C3 may only count the channels.
    if len({name[:-1] for name in electrodes if name}) < 3 or not find_spec("mne"):
        return np.tile(unknown, (len(names), 1))
    import mne

    montage = mne.channels.make_standard_montage("easycap-M1")
    known = {name.lower(): place for name, place in montage.get_positions()["ch_pos"].items()}
    known |= {"t3": known["t7"], "t4": known["t8"], "t5": known["p7"], "t6": known["p8"]}
    return np.array([known.get(name or "", unknown) for name in electrodes])
