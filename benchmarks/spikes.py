"""Whether spikes change what `everyprobe separate` finds more than a change of seed does."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import everyprobe as ep
from everyprobe.cli.app import run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="eye_state.csv, from UCI's EEG Eye State")
    parser.add_argument("--segment-length", default="256")
    options = parser.parse_args()
    table = pd.read_csv(options.recording)
    channels = table.select_dtypes("number")
    spiked = ((channels - channels.median()).abs() > 1000).any(axis=1).to_numpy()
    with tempfile.TemporaryDirectory() as folder:
        clean, out = Path(folder, "clean.csv"), Path(folder, "out.npy")
        table[~spiked].to_csv(clean, index=False)

        def separate(path: Path, seed: int) -> np.ndarray:
            flags = ["--segment-length", options.segment_length, "--seed", str(seed)]
            if run(["separate", str(path), "--out", str(out), *flags]):
                raise SystemExit(1)
            return np.load(out)

        with_spikes = separate(options.recording, 0)[~spiked]
        first, second = separate(clean, 0), separate(clean, 1)
    print(f"{spiked.sum()} rows with spikes")
    print(f"MCC, with and without them: {ep.metrics.mcc(with_spikes, first).score:.3f}")
    print(f"MCC, two seeds without them: {ep.metrics.mcc(second, first).score:.3f}")


if __name__ == "__main__":
    main()
