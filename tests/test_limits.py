"""Past a limit, the refusal comes before the memory is taken, and says how much that would be."""

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

import everyprobe as ep
from everyprobe.core import limits


def zeros(*shape):
    return np.broadcast_to(0.0, shape)


@pytest.mark.parametrize(
    ("features", "factors"),
    [
        (zeros(100, 10**9), zeros(100)),
        (zeros(100_000, 40_000), zeros(100_000)),
        (zeros(100, 3), zeros(100, 50_000)),
        (zeros(9000, 3), pd.Categorical(np.arange(9000) // 3)),
    ],
    ids=["features", "moments", "factors", "levels"],
)
def test_arrays(features, factors):
    with pytest.raises(ep.InputError, match="GiB") as refusal:
        ep.audit(features, factors)
    assert "limit" in str(refusal.value)


def test_8192_features_work():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(150, 2))
    x = z @ rng.normal(size=(2, 8192)) + rng.normal(size=(150, 8192))
    assert ep.audit(x, z).worst_r2 > 0.99
    limits.check_root_memory(8192 + 1000, [10**6] * 20)


def test_small_files_that_unpack_to_huge_ones(cli):
    np.save("z.npy", np.arange(9))
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (10**8, 512), "f4", chunks=True)
    assert "190.7 GiB" in cli("audit", "x.h5", "z.npy", "--window", 4).err
    assert "100,000,000 rows but z.npy has 9" in cli("audit", "x.h5", "z.npy").err
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save("x.xlsx")
    assert "row 1,000,000 and column 16,384" in cli("audit", "x.xlsx", "z.npy").err


@pytest.mark.parametrize("name", ["x.npz", "x.parquet", "x.feather", "x.csv", "x.jsonl", "?.npy"])
def test_every_format_has_the_limit(cli, monkeypatch, name):
    frame = pd.DataFrame({"a": np.zeros(200_000)})
    writers = {
        "x.npz": lambda: np.savez_compressed(name, frame),
        "x.parquet": lambda: frame.to_parquet(name),
        "x.feather": lambda: frame.to_feather(name),
        "x.csv": lambda: frame.to_csv(name),
        "x.jsonl": lambda: frame.to_json(name, orient="records", lines=True),
        "?.npy": lambda: np.save("1.npy", frame),
    }
    writers[name]()
    monkeypatch.setattr(limits, "MAX_UNPACKED_GIB", 0.001)
    assert "once unpacked" in cli("audit", name, name).err
