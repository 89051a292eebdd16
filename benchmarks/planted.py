"""The rows that the speed benchmarks audit."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

N_ROWS, N_FEATURES, N_FACTORS = 200_000, 512, 32
RIDGE = 100.0
_SHARD_ROWS = 20_000


def rows(n_rows: int = N_ROWS, d: int = N_FEATURES, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Float32 features that carry the factors under noise. All seeds share one mixing."""
    mixing = np.random.default_rng(0).standard_normal((N_FACTORS, d), dtype=np.float32)
    rng = np.random.default_rng([1, seed])
    z = rng.standard_normal((n_rows, N_FACTORS), dtype=np.float32)
    x = rng.standard_normal((n_rows, d), dtype=np.float32)
    x += z @ mixing / 16
    return x, z


def pieces(n_rows: int, d: int = N_FEATURES) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for at, start in enumerate(range(0, n_rows, _SHARD_ROWS)):
        yield rows(min(_SHARD_ROWS, n_rows - start), d, at)


def write_shards(folder: Path, n_rows: int, d: int = N_FEATURES) -> tuple[Path, Path]:
    """Two folders of .npy files: the features and the factors."""
    folders = folder / "x", folder / "z"
    for at, piece in enumerate(pieces(n_rows, d)):
        for own, part in zip(folders, piece, strict=True):
            own.mkdir(parents=True, exist_ok=True)
            np.save(own / f"{at}.npy", part)
    return folders
