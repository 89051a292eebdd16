"""A lab's recording: its samples through MNE, and what its file says of each channel."""

import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, counted, require_extra
from everyprobe.core.files_read import files_read
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.types import Floats, Mask
from everyprobe.io.lab import edf_reading, epochs
from everyprobe.io.lab.edf_reading import Edf
from everyprobe.io.lab.epochs import Epochs
from everyprobe.io.lab.names import kind_by_name
from everyprobe.io.lab.units import Unit, unit_named, units_of
from everyprobe.io.paths import check_readable

Raw = Any  # mne.io.BaseRaw

SUFFIXES = (*edf_reading.SUFFIXES, ".set", ".vhdr", ".fif", ".fif.gz")
# EEGLAB and BrainVision keep a recording in several files of one stem.
_COMPANIONS = (".set", ".fdt", ".vhdr", ".vmrk", ".eeg")
_WITHOUT_KINDS = ("RawEDF", "RawBDF", "RawBrainVision")  # MNE takes their channels for EEG


@dataclass(frozen=True, eq=False)
class Lab:
    raw: Raw
    units: list[Unit]
    original: Edf | None = None  # if the recording is an EDF or BDF file
    header: bytes = b""  # of that file. edfio would mend a count of records such as -1
    n_pauses: int = 0
    notes: list[str] = field(default_factory=list)
    epochs: Epochs | None = None  # if `raw` is these, end to end

    @property
    def joins(self) -> list[int]:
        """The rows at which one epoch follows another."""
        if self.epochs is None:
            return []
        length = len(self.epochs.times)
        return list(range(length, self.raw.n_times, length))

    def less_baselines(self, change: Floats) -> Floats:
        return change if self.epochs is None else epochs.less_baselines(self.epochs, change)

    @cached_property
    def kinds(self) -> list[str]:
        """MNE's, but a channel is not EEG if its name or its unit says otherwise."""
        kinds = list(self.raw.get_channel_types())
        states_kinds = type(self.raw).__name__ not in _WITHOUT_KINDS
        has_voltages = any(unit.is_voltage for unit in self.units)
        for at, (name, unit) in enumerate(zip(self.raw.ch_names, self.units, strict=True)):
            named = kind_by_name(name)
            # An electrode at the eye that is declared as EEG shares its reference, and so helps.
            if kinds[at] != "eeg" or (named == "eog" and states_kinds):
                continue
            if named:
                kinds[at] = named
            elif has_voltages and not unit.is_voltage:
                kinds[at] = "misc"
        return kinds

    @cached_property
    def marked_rows(self) -> Mask:
        """Those within an annotation that starts with BAD."""
        marked = np.zeros(self.raw.n_times, bool)
        for mark in self.raw.annotations:
            if mark["description"].lower().startswith("bad"):
                times = mark["onset"] - self.raw.first_time + np.array([0, mark["duration"]])
                start, end = self.raw.time_as_index(times, use_rounding=True).clip(0)
                marked[start:end] = True
        return marked

    @property
    def rates(self) -> list[float]:
        """Of each channel in its file. MNE resamples them all to the highest."""
        if self.original is None:
            return [self.raw.info["sfreq"]] * len(self.units)
        return [signal.sampling_frequency for signal in self.original.signals]

    def signal_channels(self) -> list[int]:
        """The brain's channels that are not marked bad, at the rate that most of them have.

        Failing two of those, it takes all but the triggers.
        """
        import mne

        info, rates = self.raw.info, self.rates
        wanted = dict.fromkeys(("meg", "eeg", "seeg", "ecog", "dbs", "fnirs"), True)
        declared = self.raw.get_channel_types()
        picked = mne.pick_types(info, ref_meg=False, **wanted).tolist()
        picked = [at for at in picked if self.kinds[at] == declared[at]]
        if len(picked) < 2:
            good = (at for at, name in enumerate(info["ch_names"]) if name not in info["bads"])
            picked = [at for at in good if self.kinds[at] != "stim"]
        counts = Counter(rates[at] for at in picked)
        usual = max(counts, key=lambda rate: (counts[rate], rate), default=None)
        return [at for at in picked if rates[at] == usual]


def is_mne(given: object) -> bool:
    """Whether it is a `Raw` or `Epochs`."""
    is_raw = "mne" in sys.modules and isinstance(given, sys.modules["mne"].io.BaseRaw)
    return is_raw or epochs.is_epochs(given)


def given_lab(given: Raw | Epochs) -> Lab:
    if epochs.is_epochs(given):
        return _of_epochs(given, None)
    _note_files([*given.filenames])
    return Lab(given, units_of(given))


def _of_epochs(given: Epochs, path: Path | None) -> Lab:
    source = getattr(given, "_raw", None)  # a `Raw` from which they are still to be cut
    _note_files([path, given.filename, *getattr(source, "filenames", ())])
    loaded = epochs.loaded(given)
    return Lab(epochs.end_to_end(loaded), units_of(loaded), epochs=loaded)


def read_lab(path: Path) -> Lab:
    require_extra("recordings", "mne")
    import mne

    check_readable(path)
    with warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("always", RuntimeWarning)
        warnings.filterwarnings("ignore", "This filename .* naming conventions")
        try:
            raw = mne.io.read_raw(path)
            check_unpacked_size(path, 8 * raw.n_times * len(raw.ch_names))
            raw.load_data()
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each of MNE's readers fails in its own way
            if (found := epochs.read_epochs(path)) is not None:
                return _of_epochs(found, path)
            raise InputError(
                f"Cannot read {path} ({error}); check that it is one whole recording, "
                "with any files that belong to it beside it."
            ) from error
    notes = [str(said.message) for said in caught if said.category is RuntimeWarning]
    _note_files([path, *raw.filenames])
    if path.suffix.lower() in edf_reading.SUFFIXES:
        return _with_original(path, raw, notes)
    return Lab(raw, units_of(raw), notes=notes)


def _with_original(path: Path, raw: Raw, notes: list[str]) -> Lab:
    original = edf_reading.read_original(path, raw)
    if original is None:
        units, n_pauses = [unit_named(unit.name) for unit in units_of(raw)], 0
        notes.append(f"The header of {path} breaks the standard, so a cleaned file gets a new one.")
    else:
        units = edf_reading.stated_units(original, raw)
        n_pauses = edf_reading.close_pauses(original, raw)
    edf_reading.mend_volts(raw, units)
    if n_pauses:  # MNE dropped the last events for lying past the end, and they are back
        notes = [note for note in notes if "annotation" not in note]
        notes.append(f"The recording has {counted(n_pauses, 'pause')}, and its rows run across.")
    with path.open("rb") as file:
        header = file.read(edf_reading.HEADER_BYTES)
    lab = Lab(raw, units, original=original, header=header, n_pauses=n_pauses, notes=notes)
    kinds = dict(zip(raw.ch_names, lab.kinds, strict=True))
    raw.set_channel_types(kinds, on_unit_change="ignore", verbose="error")
    return lab


def _note_files(names: list[Any]) -> None:
    """Every file of the recording is an input. MNE lists only those that hold its samples."""
    paths = [Path(name) for name in names if name]
    for path in paths.copy():
        if path.suffix.lower() in _COMPANIONS:
            paths += map(path.with_suffix, _COMPANIONS)
    for header in {path for path in paths if path.suffix.lower() == ".vhdr" and path.is_file()}:
        markers = re.findall(r"(?im)^MarkerFile=(.+)", header.read_text(errors="replace"))
        paths += [header.parent / name.strip() for name in markers]
    for path in filter(Path.is_file, paths):
        files_read().add(path)
