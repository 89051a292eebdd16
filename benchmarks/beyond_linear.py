"""The nonlinear probe, learning curves and thresholds, on the words and the digits."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.manifold import Isomap, SpectralEmbedding
from timing import machine

import everyprobe as ep

SCALES = "Arousal Valence Dominance Concreteness Imageability Familiarity AOA Size Gender"


def words(folder: Path) -> None:
    x, z = np.load(folder / "minilm.npy"), pd.read_csv(folder / "glasgow_norms.csv")[SCALES.split()]
    start = time.perf_counter()
    result = ep.audit(x, z, probe="rbf")
    middle = time.perf_counter()
    curve = ep.learning_curve(x, z, r2=0.4)
    print(f"Words: audit {middle - start:.1f} s, curve {time.perf_counter() - middle:.1f} s")
    print(result.verdict, result.blind_spots[0], curve, sep="\n")
    found = ep.audit(x, z).threshold_errors()
    for name in ("gaussian", "measured"):
        errors = getattr(found, name)
        print(
            f"Threshold error, {name}: worst task {errors[0]:.3f}, sampled {errors[1:].mean():.3f}"
        )


def digits(report: Path | None) -> None:
    pixels, digit = load_digits(return_X_y=True)
    classes = pd.Categorical(digit)
    # Neither embedding sees a label.
    isomap = Isomap(n_neighbors=10, n_components=20).fit_transform(pixels)
    print("Isomap:", repr(ep.learning_curve(isomap, classes, r2=0.6)))
    features = SpectralEmbedding(20, n_neighbors=10, random_state=0).fit_transform(pixels)
    curve = ep.learning_curve(features, classes, raw=pixels, r2=0.6)
    print(
        curve, *(1 - each.band()[1].round(2) for each in (curve.probe, curve.supervised)), sep="\n"
    )
    if report:
        curve.report(report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--words", type=Path, help="the folder of the words; without it, the digits"
    )
    parser.add_argument("--report", type=Path, help="for the digits' learning curve")
    options = parser.parse_args()
    print(machine())
    if options.words:
        words(options.words)
    else:
        digits(options.report)


if __name__ == "__main__":
    main()
