"""Errors against NIST's certified linear least squares results, beside scikit-learn's."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression

import everyprobe as ep

DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1}
DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    intercept: bool
    r2: float
    residual_squares: float

    def error(self, residual_squares: float) -> float:
        """In R². Without an intercept that is uncentred, so there it is relative, in the sum."""
        if not self.intercept:
            return abs(residual_squares / self.residual_squares - 1)
        return abs(1 - residual_squares / (len(self.y) * self.y.var()) - self.r2)


def read(folder: Path, name: str) -> Problem:
    lines = (folder / f"{name}.dat").read_text().splitlines()
    header, rows = "\n".join(lines[:60]), np.loadtxt(lines[60:])
    x = np.hstack([rows[:, 1:] ** power for power in range(1, DEGREES[name] + 1)])
    (r2,) = re.findall(r"R-Squared +(\S+)", header)
    (squares,) = re.findall(r"^Residual +\d+ +(\S+)", header, re.MULTILINE)
    return Problem(x, rows[:, 0], not name.startswith("NoInt"), float(r2), float(squares))


def audited(problem: Problem) -> float:
    result = ep.audit(problem.x, problem.y, cv=None, ridge=0, intercept=problem.intercept)
    return result.loss([1]) * result.n_rows


def refitted(problem: Problem) -> float:
    model = LinearRegression(fit_intercept=problem.intercept).fit(problem.x, problem.y)
    return float(np.sum((problem.y - model.predict(problem.x)) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the .dat files of NIST's StRD")
    folder = parser.parse_args().folder
    for name in DEGREES:
        problem = read(folder, name)
        ours, theirs = (problem.error(fit(problem)) for fit in (audited, refitted))
        print(f"{name}: everyprobe {ours:.0e}, LinearRegression {theirs:.0e}")


if __name__ == "__main__":
    main()
