"""The units in which a file states its values. MNE holds volts, whatever those were."""

import re
from pathlib import Path
from typing import Any, NamedTuple

_PREFIXES = {"": 1.0, "m": 1e-3, "µ": 1e-6, "n": 1e-9}
# The last two of µ are what its UTF-8 and Shift JIS bytes look like in an EDF header.
_SPELLINGS = {"": "", "m": "m|milli", "µ": "u|µ|μ|micro|âµ|î¼|\x83ê", "n": "n|nano"}
_EEGLAB = 1e-6  # it states no unit, and means microvolts


class Unit(NamedTuple):
    name: str
    size: float  # of one such unit, among the values that MNE holds

    @property
    def is_voltage(self) -> bool:
        return self.name in (f"{prefix}V" for prefix in _PREFIXES)


NO_UNIT = Unit("", 1.0)
MICROVOLT = Unit("µV", 1e-6)


def unit_named(name: str, size: float = 1.0) -> Unit:
    """A voltage in any spelling, or else a unit of that name and size."""
    for prefix, spellings in _SPELLINGS.items():
        if re.fullmatch(f"({spellings})v(olts?)?", name.strip().lower()):
            return Unit(f"{prefix}V", _PREFIXES[prefix])
    return Unit("" if name == "n/a" else name.strip(), size)


def units_of(raw: Any) -> list[Unit]:
    """Those of the file that MNE read, or else those that MNE holds."""
    from mne.io.constants import FIFF

    stated = getattr(raw, "_orig_units", None) or {}
    held = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m"}
    reader = type(raw).__name__
    if reader == "RawBrainVision":
        stated = _with_header_units(stated, raw)
    gains = edf_gains(raw)
    units = []
    for channel, kind in zip(raw.info["chs"], raw.get_channel_types(), strict=True):
        name = stated.get(channel["ch_name"], held.get(channel["unit"], ""))
        if reader.endswith("EEGLAB") and channel["cal"] == _EEGLAB:
            units.append(MICROVOLT if name == "V" and kind != "stim" else Unit("", _EEGLAB))
        elif kind == "stim":
            units.append(NO_UNIT)
        elif reader == "RawBrainVision":
            units.append(unit_named(name, channel["range"]))
        else:
            unit = unit_named(name)
            units.append(unit._replace(size=gains.get(channel["ch_name"], unit.size)))
    return units


def _with_header_units(stated: dict[str, str], raw: Any) -> dict[str, str]:
    """MNE keeps only the units of the SI, so any other comes from BrainVision's header."""
    header = Path(raw.filenames[0]).with_name(Path(raw._init_kwargs["vhdr_fname"]).name)
    if "n/a" not in stated.values() or not header.is_file():
        return stated
    content = header.read_bytes()
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    found = re.findall(r"(?im)^Ch\d+=([^,\n]*),[^,\n]*,[^,\n]*,([^,\r\n]+)", text)
    units = {name.replace(r"\1", ","): unit for name, unit in found}
    return {name: units.get(name, unit) if unit == "n/a" else unit for name, unit in stated.items()}


def edf_gains(raw: Any) -> dict[str, float]:
    """By what MNE multiplied each signal. It is 1 for a unit that MNE does not know, such as UV."""
    if type(raw).__name__ not in ("RawEDF", "RawBDF"):
        return {}
    header = raw._raw_extras[0]
    return dict(zip(header["ch_names"], map(float, header["units"]), strict=True))


def readable(unit: Unit, largest: float) -> Unit:
    """One in which the values are of a handy size. `largest` is the furthest from 0, in MNE."""
    if unit.name == "nV" or (unit.name == "V" and largest < 1):
        return Unit("µV", unit.size * (1e3 if unit.name == "nV" else 1e-6))
    return {"T": Unit("fT", 1e-15), "T/m": Unit("fT/cm", 1e-13)}.get(unit.name, unit)
