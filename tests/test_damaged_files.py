"""A damaged file gives a result or our own error, and never a traceback."""

import os
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from oracles import planted
from safetensors.numpy import save_file
from scipy import sparse
from scipy.io import savemat

import everyprobe as ep

X, Z = planted(rows=40, d=3, n=2)
FRAME = pd.DataFrame({"a": Z[:, 0].round(3), "b": Z[:, 1].round(3), "c": ["red", "blue"] * 20})
TRIALS = int(os.environ.get("EVERYPROBE_TRIALS", "25"))


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("z", data=Z, compression="gzip")


WRITERS = {
    "z.npy": lambda path: np.save(path, Z),
    "z.npz": lambda path: np.savez_compressed(path, Z),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csr_array(Z), compressed=False),
    "z.safetensors": lambda path: save_file({"z": Z}, path),
    "z.h5": hdf5,
    "z.mat": lambda path: savemat(path, {"z": Z}, do_compression=True),
    "z.dat": lambda path: np.savetxt(path, Z, "%.3f", header="a b"),
    "z.parquet": lambda path: FRAME.assign(v=list(Z)).to_parquet(path, compression=None),
    "z.feather": lambda path: FRAME.assign(v=list(Z)).to_feather(path, compression="uncompressed"),
    "z.csv": FRAME.to_csv,
    "z.xlsx": FRAME.to_excel,
    "z.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
}


def damaged(whole):
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        at, size = rng.integers(len(whole)), int(rng.choice([1, 1, 4, 60]))
        marks = bytes(rng.choice(list(b',;"\n\r\t\0-e{[ 9'), size).tolist())
        patch = [rng.bytes(size), bytes(size), marks, b""][seed % 4]
        yield whole[:at] + (b"" if seed % 7 == 0 else patch + whole[at + size :])


@pytest.mark.parametrize("name", WRITERS)
def test_inputs(cli, name):
    np.save("x.npy", X)
    WRITERS[name](name)
    assert cli("audit", "x.npy", name).status == 0
    for content in damaged(Path(name).read_bytes()):
        Path(name).write_bytes(content)
        done = cli("audit", "x.npy", name, "--ridge", 1, "--cv", 2, "--missing", "drop")
        assert done.status == 0 or (done.status, done.err[:7]) == (2, "Error: ")


@pytest.mark.parametrize(
    ("name", "helper"),
    [
        ("z.npy", "npy.read_header"),
        ("z.npz", "npy.read_header"),
        ("z.parquet", "parquet.flat_batches"),
        ("z.feather", "arrow.flat"),
        ("z.xlsx", "xlsx._choose"),
        ("z.jsonl", "json_lines._fields"),
    ],
)
@pytest.mark.parametrize("fault", [AttributeError, IndexError, TypeError])
def test_a_fault_in_a_reader_is_not_blamed_on_the_file(cli, monkeypatch, name, helper, fault):
    def broken(*_):
        raise fault("ours")

    WRITERS[name](name)
    monkeypatch.setattr(f"everyprobe.io.formats.{helper}", broken)
    with pytest.raises(fault, match="ours"):
        ep.audit(X, name)


@pytest.mark.parametrize("kind", ["audit", "accumulator"])
def test_a_saved_file_is_refused_or_unchanged(tmp_path, kind):
    path, stream = tmp_path / "saved", ep.Accumulator().update(X, FRAME)
    (stream if kind == "accumulator" else stream.audit()).save(path)
    for content in damaged(path.read_bytes()):
        path.write_bytes(content)
        try:
            loaded = ep.load(path)
        except ep.InputError:
            continue
        result = loaded.audit() if kind == "accumulator" else loaded
        assert result.spectrum == pytest.approx(stream.audit().spectrum, 1e-12)
