"""How often each warning on the input is raised on clean audits of many kinds."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.stats import zscore

import everyprobe as ep

CODES = {
    *("faint_features", "rows_carry_score", "missing_code", "index_order", "respelled_groups"),
    *("duplicate_rows", "collinear_factors", "id_factor", "class_codes", "absent_classes"),
    "packed_bits",
}


def clean_audit(seed: int) -> Any:
    rng = np.random.default_rng(seed)
    n_rows, d = int(rng.choice([100, 400, 1_500])), int(rng.choice([2, 8, 40]))
    normal = rng.normal(size=(n_rows, d))
    features = [
        normal,
        np.maximum(normal - 1, 0),
        normal * 10.0 ** rng.uniform(-2, 2, d) + rng.normal(size=d),
        normal.astype(np.float16),
        np.clip(40 * normal, -127, 127).astype(np.int8),
        rng.standard_t(3, (n_rows, d)),
        normal[:, :1] * rng.normal(size=d) + 0.01 * normal,
    ][seed % 7]
    standard = zscore(features.astype(float))
    signal = standard @ rng.normal(size=(d, 3)) / d**0.5
    z = signal + 0.5 * rng.normal(size=(n_rows, 3))
    factors = [
        z,
        z.round(2),
        np.clip((z + 3).round(), 1, 5),  # ratings
        rng.poisson(np.exp(np.clip(z, -2, 2) / 2)),
        z > 0,
        {"kind": np.array(["a", "b", "c"])[z.argmax(axis=1)], "age": (50 + 10 * z[:, 0]).round()},
    ][seed % 6]
    folds = [{}, {"split": "blocked"}, {}, {"groups": np.arange(n_rows) // 5}, {}][seed % 5]
    return ep.audit(features, factors, **folds)


def alarms(seeds: range) -> Counter[str]:
    return Counter(w.code for seed in seeds for w in clean_audit(seed).warnings if w.code in CODES)


if __name__ == "__main__":
    found = alarms(range(200))
    for code in sorted(CODES):
        print(f"{code}: {found[code]} of 200")
