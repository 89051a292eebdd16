"""The audit's time at many shapes, against the arithmetic that each shape cannot avoid.

Usage: python shapes.py [ROWSxFEATURESxFACTORS ...] [--rivals] [--plot FILE]
"""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.linalg import cho_factor
from timing import machine, median_seconds

import everyprobe as ep

GRID = [f"{n}x{d}x9" for d in (256, 1024, 4096) for n in (1_000, 5_000, 20_000)]
GRID += ["1000x8192x9", "5000x8192x9", "20000x2048x9", "50000x4096x9", "200000x256x9"]
GRID += ["200000x512x32", "20000x1024x1", "20000x1024x100", "5000x256x1000"]
FOLDS, RIDGE = 5, 1000.0
RIVALS_UP_TO = 6e9  # rows × features × the smaller of the two


def layer(n_rows, d, n):
    """Variances fall as 1 / rank, as in a network's layers. The factors have R² of 0.2 to 0.8."""
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((n_rows, d), np.float32)
    z = hidden @ (rng.standard_normal((d, n)) / np.arange(1, d + 1)[:, None] ** 0.4).astype("f")
    noise = rng.standard_normal(z.shape, np.float32) * np.linspace(0.5, 2, n, dtype="f")
    x = dct(hidden / np.sqrt(np.arange(1, d + 1, dtype="f")), norm="ortho")  # a quick rotation
    return x, z / z.std(axis=0) + noise


def sides(x, z, rivals):
    wide = x.astype(np.float64)  # the floor is not charged for this conversion
    wide = wide if len(x) >= x.shape[1] else wide.T
    square = np.eye(min(len(wide.T), len(x) * (FOLDS - 1) // FOLDS))
    found = {
        "product": lambda: wide.T @ wide,
        "factor": lambda: cho_factor(square, check_finite=False),
        "fixed": lambda: ep.audit(x, z, ridge=RIDGE).warnings,
        "auto": lambda: ep.audit(x, z).warnings,
    }
    if rivals and x.size * min(x.shape) <= RIVALS_UP_TO:
        from himalaya.kernel_ridge import KernelRidgeCV
        from himalaya.ridge import RidgeCV as Himalaya
        from sklearn.linear_model import Ridge
        from sklearn.model_selection import cross_val_predict
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        probe = make_pipeline(StandardScaler(), Ridge(RIDGE))
        found["scikit-learn"] = partial(cross_val_predict, probe, x, z, cv=FOLDS)
        kind = Himalaya if len(x) >= x.shape[1] else KernelRidgeCV
        found["himalaya"] = partial(kind(np.logspace(-1, 6, 15), cv=FOLDS).fit, x, z)
    return found


def plot(rows, path):
    from matplotlib.figure import Figure

    figure = Figure((7, 0.3 * len(rows) + 1.2), layout="constrained")
    axes = figure.subplots()
    for name, mark in (("fixed", "o"), ("auto", "s"), ("scikit-learn", "+"), ("himalaya", "x")):
        ratios = [own.get(name, np.nan) / own["floor"] for own in rows.values()]
        axes.plot(ratios, [each.replace("x", " × ") for each in rows], mark, label=name)
    axes.set(
        xscale="log", xlabel="Time, as a multiple of the floor", ylabel="Rows × features × factors"
    )
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=GRID)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--rivals", action="store_true", help="needs pip install himalaya")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--plot")
    options, rows = parser.parse_args(), {}
    print(machine())
    for side in sides(*layer(100, 8, 2), options.rivals).values():
        side()  # imports are not timed
    for shape in options.shapes:
        every = sides(*layer(*map(int, shape.split("x"))), options.rivals)
        own = rows[shape] = median_seconds(every, options.rounds)
        own["floor"] = own["product"] + (FOLDS + 1) * own.pop("factor")
        times = ", ".join(f"{name} {each:.2f} s" for name, each in own.items())
        ratios = (
            f"{own['fixed'] / own[k]:.2f} and {own['auto'] / own[k]:.2f} × the {k}"
            for k in ("product", "floor")
        )
        print(f"{shape}: {times}; {', '.join(ratios)}", flush=True)
        if options.memory:
            tracemalloc.start()
            every["auto"]()
            print(f"  {tracemalloc.get_traced_memory()[1] / 1e9:.2f} GB beyond the input")
            tracemalloc.stop()
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
