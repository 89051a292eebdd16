"""The audit's time and memory, against one matrix product and against scikit-learn."""

import argparse
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
import sklearn
from planted import N_FACTORS, N_FEATURES, N_ROWS, RIDGE, rows
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import machine, median_seconds

import everyprobe as ep


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=N_ROWS)
    parser.add_argument("--features", type=int, default=N_FEATURES)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--rival-rounds", type=int, default=1, help="0 skips scikit-learn")
    options = parser.parse_args()

    x, z = rows(options.rows, options.features)
    wide = x.astype(np.float64)  # the floor is not charged for this conversion
    folds = PredefinedSplit(ep.assign_folds(options.rows))
    worst: dict[str, float] = {}

    def ours(name: str, ridge: Any) -> object:
        result = ep.audit(x, z, ridge=ridge)
        worst[name] = result.worst_loss
        return result.worst_loss_ci, result.r2_ci, result.warnings

    def rival(name: str, model: Any) -> None:
        errors = (z - cross_val_predict(model, x, z, cv=folds)).astype(np.float64)
        ratio = np.linalg.solve(np.cov(z.T, bias=True), errors.T @ errors / len(z))
        worst[name] = np.linalg.eigvals(ratio).real.max()

    audits = {"ridge=100": RIDGE, "ridge=0": 0, "ridge='auto'": "auto"}
    sides = {name: partial(ours, name, ridge) for name, ridge in audits.items()}
    sides["ridge=100"]()  # imports are not timed
    seconds = median_seconds({"X'X": lambda: wide.T @ wide, **sides}, options.rounds)
    print(f"{machine()}, scikit-learn {sklearn.__version__}")
    print(f"N = {options.rows:,}, d = {options.features}, n = {N_FACTORS}, float32, 5 folds")
    floor = seconds["X'X"]
    print(f"float64 X'X: {floor:.3f} s")
    for name, side in sides.items():
        tracemalloc.start()
        side()
        extra = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"audit, {name}: {seconds[name]:.3f} s, {seconds[name] / floor:.2f}x X'X, "
            f"{extra:.0f} MB extra, worst loss {worst[name]:.6f}"
        )

    rivals = {
        "StandardScaler + Ridge": (make_pipeline(StandardScaler(), Ridge(RIDGE)), "ridge=100"),
        "Ridge alone": (Ridge(RIDGE), "ridge=100"),
        "LinearRegression": (LinearRegression(), "ridge=0"),
        "RidgeCV, 20 penalties": (RidgeCV(np.logspace(-2, 6, 20)), "ridge='auto'"),
    }
    for name, (model, match) in rivals.items() if options.rival_rounds else ():
        taken = median_seconds({name: partial(rival, name, model)}, options.rival_rounds)[name]
        print(
            f"{name}: {taken:.2f} s, {taken / seconds[match]:.1f}x the audit with {match}, "
            f"worst loss {worst[name]:.6f}"
        )


if __name__ == "__main__":
    main()
