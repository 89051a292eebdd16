"""Does the check rank targets on the digits as their downstream error does?

The input is the top three rows of pixels. Each seed splits the images three ways: the check and
the pretraining use the first two parts, and only the third is scored.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import everyprobe as ep

N_LABELLED, N_TEST = 300, 500


def targets(images: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    below = images[:, 3:].reshape(len(images), -1)
    found = {
        "all the rows below": below,
        "rows 4 and 5": images[:, 3:5],
        "rows 7 and 8": images[:, 6:],
        "row 4": images[:, 3],
        "row 8": images[:, 7],
        "lower left": images[:, 4:, :4],
        "lower right": images[:, 4:, 4:],
        "four central pixels": images[:, 3:5, 3:5],
        "total ink below": below.sum(axis=1),
        "the rows below, shuffled": rng.permutation(below),
        "8 columns of noise": rng.normal(size=(len(images), 8)),
        "128 columns of noise": rng.normal(size=(len(images), 128)),
    }
    return {name: each.reshape(len(images), -1) for name, each in found.items()}


def measure(seed: int, models: list[str]) -> dict[str, dict[str, float]]:
    digits, rng = load_digits(), np.random.default_rng(seed)
    order = rng.permutation(len(digits.target))
    images, y = digits.images[order], digits.target[order]
    x1, candidates = images[:, :3].reshape(len(y), -1), targets(images, rng)
    few, pairs, test = slice(N_LABELLED), slice(-N_TEST), slice(-N_TEST, None)
    ranked = ep.pretext.check(
        x1[few],
        {name: each[few] for name, each in candidates.items()},
        y[few],
        unlabelled=(x1[pairs], {name: each[pairs] for name, each in candidates.items()}),
        random_state=seed,
    )
    figures = {"gap": {name: ranked.checks[name].gap for name in candidates}}
    figures["place"] = {name: ranked.ranking.index(name) + 1 for name in candidates}
    for model in models:
        learner, figures[model] = ep.pretext.TwoStepClassifier(model, random_state=seed), {}
        for name, x2 in candidates.items():
            learner.fit(x1[few], y[few], (x1[pairs], x2[pairs]))
            figures[model][name] = 1 - learner.score(x1[test], y[test])
    return figures


def draw(path: Path, medians: dict[str, dict[str, float]], models: list[str]) -> None:
    from matplotlib.figure import Figure

    names = sorted(medians["place"], key=medians["place"].__getitem__, reverse=True)
    figure = Figure((9, 3.8), layout="constrained")
    titles = {"gap": "Match gap, before pretraining"}
    titles |= {model: f"Test error after the {model}" for model in models}
    for axes, (key, title) in zip(
        figure.subplots(1, len(titles), sharey=True), titles.items(), strict=True
    ):
        bars = axes.barh(
            names,
            [medians[key][name] for name in names],
            color="#d55e00" if key == "gap" else "#0072b2",
        )
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.set(xlim=(0, 1.15), xticks=[0, 0.5, 1])
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103, 104, 105])
    parser.add_argument("--models", nargs="+", default=["smoother", "network"])
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # a network learns nothing from noise
    runs = [measure(seed, options.models) for seed in options.seeds]
    names = list(runs[0]["gap"])
    medians = {
        k: {n: float(np.median([run[k][n] for run in runs])) for n in names} for k in runs[0]
    }
    for name in names:
        print(f"{name:28}", *(f"{key} {each[name]:.3f}" for key, each in medians.items()), sep="  ")
    real = [name for name in names if "noise" not in name and "shuffled" not in name]
    sets = {"all the targets": names, "the image's own regions": real}
    for key, model, label in product(("place", "gap"), options.models, sets):
        pairs = [[[run[each][n] for n in sets[label]] for each in (key, model)] for run in runs]
        low, middle, high = np.quantile([spearmanr(*each)[0] for each in pairs], [0, 0.5, 1])
        print(f"Spearman of {key} and {model}, {label}: {middle:.2f} ({low:.2f} to {high:.2f})")
    if options.figure:
        draw(options.figure, medians, options.models)


if __name__ == "__main__":
    main()
