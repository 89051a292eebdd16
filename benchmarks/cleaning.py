"""The blinks of EEGLAB's tutorial recording, removed by the command and by MNE with Picard.

Usage: python cleaning.py eeglab_data.set. It needs `pip install python-picard`.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import mne
import numpy as np
from scipy.signal import butter, find_peaks, sosfiltfilt
from timing import machine

ROUNDS = 3


def in_band(raw, channel, low, high):
    """In microvolts."""
    sections = butter(2, [low, high], "bandpass", output="sos", fs=raw.info["sfreq"])
    return 1e6 * sosfiltfilt(sections, raw.get_data(channel)[0])


def blinks_left(raw, cleaned):
    """The mean of FPz at the peaks of the blinks."""
    peaks, _ = find_peaks(in_band(raw, "FPz", 1, 10), height=100, distance=raw.info["sfreq"] / 2)
    return in_band(cleaned, "FPz", 1, 10)[peaks].mean()


def alpha_kept(raw, cleaned):
    return np.corrcoef(in_band(raw, "Oz", 8, 12), in_band(cleaned, "Oz", 8, 12))[0, 1]


def cpu_seconds(*arguments):
    """Of a whole Python process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(path, folder):
    raw, out = mne.io.read_raw(path), folder / "clean_raw.fif"
    ours = ["-m", "everyprobe", "separate", path, "--cleaned", out]
    commands = {
        "MNE with Picard": [Path(__file__).with_name("mne_cleaning.py"), path, out],
        "--remove-like EOG1": [*ours, "--remove-like", "EOG1"],
        "--remove eyes": [*ours, "--remove", "eyes"],
        "--remove eyes, with the page": [*ours, "--remove", "eyes", "--out", folder / "parts.npy"],
    }
    seconds, figures = {name: [] for name in commands}, {}
    for _ in range(ROUNDS):
        for name, arguments in commands.items():
            seconds[name].append(cpu_seconds(*arguments))
            cleaned = mne.io.read_raw(out)
            figures[name] = blinks_left(raw, cleaned), alpha_kept(raw, cleaned)
    print(f"{path.name}: blinks of {blinks_left(raw, raw):.0f} µV")
    theirs = statistics.median(seconds["MNE with Picard"])
    for name, (left, alpha) in figures.items():
        taken = statistics.median(seconds[name])
        print(
            f"  {name}: {left:.1f} µV left, alpha {alpha:.3f}, {taken:.1f} s of CPU, "
            f"{taken / theirs:.2f} times MNE's"
        )


def main(recording):
    mne.set_log_level("error")
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare(Path(recording), folder)
        averaged = folder / "average_reference_raw.fif"
        mne.io.read_raw(recording, preload=True).set_eeg_reference().save(averaged)
        compare(averaged, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
