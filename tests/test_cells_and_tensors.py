"""AnnData, as a file and as an object, and tensors in .pt files."""

import os
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, planted
from scipy import sparse

import everyprobe as ep

CELLS = Path(__file__).parent / "fixtures" / "cells.h5ad"  # anndata 0.12 wrote it, from these
X = np.sin(np.outer(np.arange(60), [1, 2.3, 3.7, 4.1])).astype("f4")
OBS = pd.DataFrame(
    {"size": X[:, 0] + np.cos(np.arange(60) * 0.7), "kind": np.where(X[:, 1] > 0, "T", "B")}
)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("obsm/X_pca", X),
        ("x_pca", X),
        ("X", np.maximum(X, 0)),
        ("layers/dense", X),
        ("layers/by_column", X),
        ("obsm/table", X[:, :2]),
    ],
)
def test_every_kind_of_matrix(key, values):
    expected = ep.audit(values, OBS)
    assert_same_audit(
        ep.audit(f"{CELLS}:{key}", f"{CELLS}:obs", factor_columns="size,kind"), expected
    )
    assert_same_audit(ep.audit(f"{CELLS}:{key}", factor_columns="size,kind"), expected)


def test_every_kind_of_column_keeps_its_missing_values():
    result = ep.audit(f"{CELLS}:X_pca", f"{CELLS}:obs/size", by="batch,count,kept,donor")
    labels = {"batch": "bé", "count": "13", "kept": [False, True], "donor": "pq"}
    assert [*result.slices] == [
        f"{column}={label}" for column, of in labels.items() for label in [*of, "(missing)"]
    ]


@pytest.mark.parametrize("release", ["0.6", "0.7"])
def test_the_older_layouts(release, tmp_path):
    codes, levels = (OBS["kind"] == "T").to_numpy("i1"), np.array([b"B", b"T"])
    names, rows = np.arange(60).astype("S2"), sparse.csr_matrix(X)
    with h5py.File(path := tmp_path / "cells.h5ad", "w") as file:
        for part in ("data", "indices", "indptr"):
            file[f"X/{part}"] = getattr(rows, part)
        if release == "0.6":
            file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=X.shape)
            file["obs"] = np.rec.fromarrays([names, OBS["size"], codes], names="index,size,kind")
            file["obsm"] = X.view([("X_pca", "f4", 4)])[:, 0]
            file["uns/kind_categories"] = levels
        else:
            file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": X.shape})
            file["obs/_index"], file["obs/size"], file["obs/kind"] = names, OBS["size"], codes
            file["obs/__categories/kind"], file["obsm/X_pca"] = levels, X
            file["obs/kind"].attrs["categories"] = file["obs/__categories/kind"].ref
            file["obs"].attrs.update({"_index": "_index", "column-order": ["size", "kind"]})
    for key in ("X", "obsm/X_pca"):
        result = ep.audit(f"{path}:{key}", f"{path}:obs")
        assert result.factor_names == ("size", "kind=B", "kind=T")
        assert_same_audit(result, ep.audit(X, OBS))


def test_real_cells(real_data):
    path = real_data / "cells/pbmc.h5ad"
    result = ep.audit(f"{path}:obsm/X_pca", f"{path}:obs", factor_columns="bulk_labels", by="phase")
    assert (result.n_features, [*result.slices]) == (50, ["G1", "G2M", "S"])
    assert "bulk_labels=CD14+ Monocyte" in result.factor_names


@pytest.mark.parametrize(
    ("key", "message"), [("", "pick one, as in .*obsm/X_pca"), (":obsm/X_pac", "did you mean")]
)
def test_a_part_must_be_named(key, message):
    with pytest.raises(ep.InputError, match=message):
        ep.audit(f"{CELLS}{key}", OBS)


class Cells:
    """What is read of an AnnData. NumPy would walk through one without end."""

    X, obs, obsm, var_names = sparse.csr_matrix(X), OBS, {"X_pca": X[:, :2]}, [*"wxyz"]

    def __getitem__(self, at):
        raise AssertionError


def test_an_object_gives_its_matrix_or_an_embedding():
    assert_same_audit(ep.audit(Cells(), OBS), ep.audit(X, OBS))
    result = ep.audit(Cells(), feature_columns="X_pca", factor_columns="size,kind")
    assert_same_audit(result, ep.audit(X[:, :2], OBS))


@pytest.mark.parametrize("zipped", [True, False])
def test_tensors_in_a_dict(zipped, tmp_path):
    torch = pytest.importorskip("torch")
    x, z = planted()
    features, names = torch.tensor(x, requires_grad=True).bfloat16(), [*"ab"] * 150
    saved = {"hidden": {"last": features}, "z": torch.tensor(z), "names": names, "step": 3}
    torch.save(saved, path := tmp_path / "run.pt", _use_new_zipfile_serialization=zipped)
    result = ep.audit(f"{path}:hidden/last", f"{path}:z", by="names")
    assert_same_audit(result.slices["a"], ep.audit(features, z, by=names).slices["a"])


@pytest.mark.parametrize("size", [1, 64])
def test_a_list_of_rows_or_of_batches_is_one_matrix(size, tmp_path):
    torch = pytest.importorskip("torch")
    x, z = planted()
    torch.save([batch.squeeze() for batch in torch.tensor(x).split(size)], tmp_path / "x.pt")
    assert_same_audit(ep.audit(tmp_path / "x.pt", z), ep.audit(x, z))


def test_hidden_states_are_saved_layers(tmp_path):
    torch = pytest.importorskip("torch")
    x, z = planted()
    torch.save((torch.tensor(x[:, :2]), torch.tensor(x)), tmp_path / "states.pt")
    assert ep.audit_layers(tmp_path / "states.pt", z).best() == "1"


def test_a_file_that_would_run_code_is_refused_unrun(tmp_path):
    torch = pytest.importorskip("torch")

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"x": torch.ones(3), "more": MakesAFolder()}, tmp_path / "x.pt")
    with pytest.raises(ep.InputError, match="holds more than tensors"):
        ep.audit(tmp_path / "x.pt", OBS)
    assert not (tmp_path / "ran").exists()
