"""Real recordings, separated by everyprobe, FastICA and Picard.

Usage: python separation.py FOETAL_ECG.dat EYE_STATE.csv. It needs `pip install python-picard`.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import butter, filtfilt
from sklearn.decomposition import FastICA
from timing import machine, median_seconds

import everyprobe as ep


def high_passed(x):
    return filtfilt(*butter(2, 3, "highpass", fs=250), x, axis=0)


def periodicity(components):
    """The best component's largest autocorrelation at the lags of a foetal heartbeat."""
    y = high_passed(components)
    y -= y.mean(axis=0)
    return max(((y[lag:] * y[:-lag]).sum(0) / (y * y).sum(0)).max() for lag in range(100, 126))


def ours(x, seed=0):
    return ep.separate(x, ep.learn.SegmentFlow(random_state=seed)).flow.transform


def fastica(x, seed=0):
    return FastICA(random_state=seed, max_iter=1000).fit(x).transform


def picard(x, seed=0):
    from picard import picard

    whitening, unmixing, _ = picard(x.T, ortho=False, random_state=seed)
    return lambda rows: rows @ (unmixing @ whitening).T


def main(ecg_path, eeg_path):
    warnings.simplefilter("ignore")
    ecg, spiked = np.loadtxt(ecg_path)[:, 1:], pd.read_csv(eeg_path).iloc[:, :14].to_numpy(float)
    # The others have no guard against spikes, so all get the rows without them.
    eeg = spiked[(np.abs(spiked - np.median(spiked, axis=0)) < 1000).all(axis=1)]
    methods = {"everyprobe": ours, "FastICA": fastica, "Picard": picard}
    seconds = median_seconds({k: lambda fit=fit: fit(eeg) for k, fit in methods.items()}, 5)
    print(machine())
    for name, fit in methods.items():
        found = [fit(eeg, seed)(eeg) for seed in range(4)]
        alike = min(ep.metrics.mcc(each, found[0]).score for each in found[1:])
        frontal = np.abs(np.corrcoef(found[0].T, eeg[:, 0])[-1, :-1]).max()
        print(
            f"{name}: ECG {periodicity(fit(ecg)(ecg)):.3f}, with a high-pass "
            f"{periodicity(fit(high_passed(ecg))(ecg)):.3f}; EEG {seconds[name]:.2f} s, least MCC "
            f"of four seeds {alike:.3f}, correlation with AF3 {frontal:.3f}"
        )
    for cut in (0, None, 3):
        flow = ep.learn.SegmentFlow(max_blocks=0, high_pass=cut)
        every = (ep.separate(ecg_path, flow, segment_length=n) for n in range(10, 257))
        scores = [periodicity(each.components) for each in every]
        print(f"High-pass {cut}, segments of 10 to 256: {min(scores):.3f} to {max(scores):.3f}")
    with tempfile.TemporaryDirectory() as folder:
        start, out = time.perf_counter(), Path(folder, "out.npy")
        subprocess.run(
            [sys.executable, "-m", "everyprobe", "separate", ecg_path, "--out", out], check=True
        )
        print(
            f"The command: {periodicity(np.load(out)):.3f} in {time.perf_counter() - start:.1f} s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
