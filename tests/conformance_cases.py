"""The inputs of the conformance test: every option, every warning and every solver has one."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from oracles import planted
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, KFold

N = 240
RNG = np.random.default_rng(0)
X, Z = (each.round(6) for each in planted(rows=N, d=6))  # every format holds these exactly
GROUPS = np.arange(N) // 8
FOLDS = np.arange(N) % 4
SERIES = lfilter([1], [1, -0.98], RNG.normal(size=(N, 9)), axis=0).round(6)
TWICE = np.tile(np.arange(N // 2), 2)
COLOURS = np.array(["blue", "green", "red"])[X[:, :3].argmax(axis=1)]
RESPELLED = np.where(np.arange(N) % 11 == 0, np.char.upper(COLOURS), COLOURS)


def column_changed(values, column, value):
    return changed(values, (slice(None), column), value)


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@dataclass(frozen=True)
class Case:
    options: dict = field(default_factory=dict)
    x: np.ndarray = field(default_factory=lambda: X)
    z: np.ndarray = field(default_factory=lambda: Z)
    labels: np.ndarray | None = None  # a further factor, of text
    warns: str = ""  # codes, with spaces between them
    route: str | None = None  # the solver that must run
    limits: dict = field(default_factory=dict)  # lowered, so that a small input passes them
    tolerance: float = 1e-9

    def factors(self, rows=slice(None)):
        frame = pd.DataFrame(self.z[rows]).rename(columns=str)
        return frame if self.labels is None else frame.assign(colour=self.labels[rows])


NEARLY_COLLINEAR = column_changed(X, 1, X[:, 0] + 1e-9 * Z[:, 0])
CODED = changed(Z, (slice(None, None, 7), 1), -999)
CONTROLS = pd.DataFrame({"age": X[:, 0] + RNG.normal(size=N), "site": np.sort(COLOURS)[::-1]})
WEIGHTS, CELLS = RNG.integers(0, 4, N) / 2, RNG.random(Z.shape) / 9
GAPS = np.where(np.arange(N)[:, None] % 5 == [0, 1, 2], np.nan, Z)
OPTIONS = {
    "defaults": Case(),
    "cv and random_state": Case({"cv": 3, "random_state": 4}),
    "in sample": Case({"cv": None}, warns="in_sample"),
    "fold labels": Case({"cv": FOLDS}, warns="few_rows"),
    "splitter": Case({"cv": KFold(4, shuffle=True, random_state=1)}),
    "splitter with groups": Case({"cv": GroupKFold(4), "groups": GROUPS}),
    "blocked": Case({"split": "blocked"}),
    "groups": Case({"groups": GROUPS}),
    "few groups": Case({"groups": GROUPS // 5}),
    "test": Case({"test": slice(170, None)}),
    "subgroups": Case({"by": GROUPS % 3, "sample_weight": WEIGHTS}, labels=COLOURS),
    "probe settings": Case({"ridge": 2.0, "intercept": False, "scale": "raw"}),
    "unscaled": Case({"standardize": False}),
    "a factor of noise": Case(z=column_changed(Z, 1, RNG.normal(size=N).round(6))),
    "a rare unit": Case(x=column_changed(X, 5, changed(np.zeros(N), [0, 1], [1, 0.01]))),
    "as_is": Case({"as_is": "1"}, z=CODED),
    "missing_value": Case({"missing_value": -999, "missing": "drop"}, z=CODED),
    "unpack_bits": Case(
        {"unpack_bits": True}, np.packbits(np.c_[X, X, X] > RNG.normal(size=(N, 18)), 1)
    ),
    "rounded shares": Case(
        z=(abs(Z) / abs(Z).sum(1, keepdims=True)).round(2), warns="collinear_factors no_skill"
    ),
    "respelled groups": Case(
        {"groups": np.where(GROUPS % 2, "Pat", "pat").astype(object) + (GROUPS // 2).astype(str)},
        warns="respelled_groups",
    ),
    "missing": Case({"missing": "drop"}, changed(X, ([3, 90], 2), np.nan), warns="rows_dropped"),
    "rbf": Case({"probe": "rbf", "bandwidth": 3.0, "n_landmarks": 20}, tolerance=1e-7),
    "knn": Case({"probe": "knn"}),
    "factor_map": Case({"factor_map": "quadratic"}),
    "fast": Case({"precision": "fast", "ridge": 1.0}, tolerance=1e-4),
    "windows": Case(
        {"window": 4, "hop": 2, "pool_factors": "mean,max", "ridge": 9.0},
        warns="few_rows unstable_worst_task",
    ),
    "chosen columns": Case({"feature_columns": "0,2,3", "factor_columns": "2,0"}),
    "categorical": Case({"categorical": "2"}, z=column_changed(Z, 2, X[:, :3].argmax(1))),
    "ordered numbers": Case(
        z=np.digitize(X[:, :1], np.quantile(X[:, 0], [0.3, 0.7])), warns="few_values"
    ),
    "text": Case(labels=COLOURS),
    "softmax": Case(labels=COLOURS, limits={"classifying._FEW_ROWS": 10}, tolerance=1e-4),
    "a rare class": Case(labels=np.where(np.arange(N) < 2, "teal", COLOURS), warns="rare_classes"),
    "respelled text": Case(labels=RESPELLED, warns="respelled_labels"),
    "series": Case(x=SERIES[:, :6], z=SERIES[:, 6:], warns="dependent_rows"),
    "copied rows": Case(x=X[TWICE], z=Z[TWICE], warns="duplicate_rows"),
    "copied factor": Case(x=column_changed(X, 5, Z[:, 0]), warns="copied_factor"),
    "constant": Case(x=column_changed(X, 4, 3), warns="constant_features"),
    "spike": Case(z=changed(Z, (7, 1), -9_999), warns="dominant_rows"),
    "controls, weights and noise": Case(
        {"controls": CONTROLS, "sample_weight": WEIGHTS, "noise": CELLS}
    ),
    "many controls, and repeats": Case(
        {"controls": RNG.normal(size=(N, 40)), "repeats": GROUPS, "leak": True},
        z=Z + 9 * Z[8 * GROUPS],
    ),
    "gaps": Case({"missing": "available", "sample_weight": WEIGHTS}, z=GAPS, tolerance=1e-6),
    "nearly collinear": Case({"ridge": 0}, NEARLY_COLLINEAR, tolerance=1e-4),
}


NOISE = RNG.normal(size=(N, 20)).round(6)
BITS = RNG.normal(size=(N, 64)) > 0
ERASED = X - (Z - Z.mean(axis=0)) @ np.linalg.lstsq(Z - Z.mean(axis=0), X)[0]
BARELY_SHARED = changed(changed(Z, np.s_[20:130, 0], np.nan), np.s_[130:, 2], np.nan)
CLOSE = column_changed(X, 1, X[:, 0] + 3e-6 * NOISE[:, 0])
SHUFFLED = np.random.default_rng(1).permutation(N)
WARNINGS = {
    "erased": Case({"leak": True}, ERASED, warns="erased_in_sample"),
    "a class in one group": Case(
        {"groups": GROUPS // 5},
        labels=np.where(GROUPS < 5, "grey", COLOURS),
        warns="absent_classes",
    ),
    "an id and class numbers": Case(
        z=np.c_[Z[:, 0], np.arange(N), X[:, :3].argmax(axis=1)], warns="id_column class_codes"
    ),
    "needless columns": Case(
        x=X[:, [0, 1, 0]],
        z=np.c_[Z, Z[:, 0], X[:, 3], np.ones(N)],
        warns="collinear_features collinear_factors constant_factors",
    ),
    "very many factors": Case(warns="shared_penalty", limits={"MAX_OWN_PENALTIES": 2}),
    "interpolation": Case(
        {"cv": None, "ridge": 1.0},
        NOISE[:16],
        Z[:16, :1],
        warns="in_sample few_rows",
    ),
    "a code on both sides": Case(
        x=changed(NOISE[:, :5], np.s_[:4, 0], 80),
        z=changed(NOISE[:, 5:6], np.s_[:4], 80),
        warns="dominant_rows",
    ),
    "packed bits": Case(
        x=np.packbits(BITS, axis=1),
        z=(BITS @ NOISE[:64, :2] + NOISE[:, 2:4] * [1, 3]).round(6),
        warns="packed_bits",
    ),
    "hidden subjects": Case(
        x=(NOISE[SHUFFLED // 8] + 0.7 * NOISE[::-1]).round(6),
        z=NOISE[100 + SHUFFLED // 8, :1],
        warns="hidden_groups",
    ),
    "random walks": Case(
        x=NOISE[:, :6].cumsum(axis=0).round(6),
        z=NOISE[:, 7:8].cumsum(axis=0).round(6),
        warns="drifting_rows",
    ),
    "a leak in a series": Case(
        {"leak": True}, SERIES[:, :6], SERIES[:, 6:], warns="dependent_rows"
    ),
    "a series in shuffled folds": Case(
        {"split": "shuffled"}, SERIES[:, :6], SERIES[:, 6:], warns="dependent_rows"
    ),
    "a faint feature": Case(
        x=np.c_[NOISE[:, :3], 1e-17 * X[:, 0]], z=X[:, :1] + NOISE[:, 3:4], warns="faint_features"
    ),
    "too much noise": Case(
        {"noise": np.tile([0.9, 0.3, 0.999] * Z.var(axis=0), (N, 1))},
        warns="noise_direction noise_overstated",
    ),
    "barely shared rows": Case(
        {"missing": "available", "ridge": 1.0},
        z=BARELY_SHARED,
        warns="few_shared_rows",
        tolerance=1e-6,
    ),
    "too collinear for float32": Case(
        {"precision": "fast", "ridge": 0},
        column_changed(X, 1, X[:, 0] + 1e-3 * NOISE[:, 0]),
        warns="float64_used",
        tolerance=1e-6,
    ),
    "too wide for QR": Case(
        {"ridge": 0},
        CLOSE,
        warns="collinear_features",
        limits={"MAX_QR_COLUMNS": 2},
        tolerance=1e-2,
    ),
}


def wide(n_rows, n_features):
    """One factor, which every feature holds a little of."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n_rows, 1))
    x = z @ rng.normal(size=(1, n_features)) + 4 * rng.normal(size=(n_rows, n_features)) + 1
    z += 0.5 * rng.normal(size=z.shape)
    return x.round(6), z.round(6)


SOLVERS = {
    "cholesky": Case({"ridge": 2.0}, route="cholesky"),
    "eigenvectors": Case({"ridge": "shared"}, route="eigenvectors"),
    "subspace": Case(
        {"ridge": "shared", "cv": 3}, *wide(N, 80), route="subspace", limits={"subspace._WIDE": 1}
    ),
    "tridiagonal": Case(
        {"ridge": "shared", "cv": 3},
        *wide(N, 60),
        route="tridiagonal",
        limits={"tridiagonal._WIDE": 1},
    ),
    "dual cholesky": Case({"ridge": 30.0, "cv": 3}, *wide(30, 256), route="dual cholesky"),
    "dual eigenvectors": Case(
        {"ridge": "shared", "cv": 3}, *wide(60, 256), route="dual eigenvectors"
    ),
    "svd": Case(
        {"ridge": 0, "cv": 3, "split": "shuffled"},
        *(part[np.arange(30) % 27] for part in wide(30, 256)),
        route="svd",
    ),
}
CASES = OPTIONS | WARNINGS | SOLVERS
