"""What the library accepts, and how it refuses the rest."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_same_audit, planted
from scipy import sparse

import everyprobe as ep

X, Z = planted()
NAMED = dict(zip(("size", "age", "mood"), Z.T, strict=True))
HOLED = np.where((np.arange(300) == 17)[:, None] & (np.arange(7) == 4), np.nan, X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_their_names(frame):
    result = ep.audit(X, frame(NAMED))
    assert list(result.r2) == list(result.worst_task) == list(NAMED)
    assert_same_audit(result, ep.audit(X.tolist(), Z))
    assert result.task_r2("age") == pytest.approx(result.r2["age"])
    with pytest.raises(ep.InputError, match="did you mean 'mood'"):
        result.loss({"mod": 1})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": HOLED}, r"'4' of the features .* row 17"),
        ({"features": X * 1e200}, "rescale"),
        ({"features": X.T}, "transpose"),
        ({"features": X[:, :, None] * [1, 2]}, "two dimensions"),
        ({"features": X + 0j}, "not real numbers"),
        ({"features": sparse.csr_array(HOLED)}, r"'4' of the features .* row 17"),
        ({"features": {"a": X[:, 0], "b": X[1:, 1]}}, "300 in 'a', 299 in 'b'"),
        ({"features": np.ma.masked_invalid(HOLED)}, "has no value in row 17"),
        ({"features": "x.npy"}, "does not exist"),
        ({"factors": np.ones(300)}, "constant"),
        ({"features": X[:3], "factors": Z[:3]}, "3 rows cannot fill 5 folds"),
        ({"cv": 1}, "2 or more"),
        ({"cv": 5000}, "limit"),
        ({"cv": np.zeros(300)}, "one fold"),
        ({"groups": np.arange(300) % 3}, "3 groups"),
        ({"groups": [None] * 300}, "no label"),
        ({"groups": np.arange(300) // 2, "cv": np.arange(300) % 2}, "share a group"),
        ({"ridge": -1}, "0 or more"),
        ({"scale": "white"}, "choose from"),
        ({"test": X}, "pair"),
        ({"test": (X[:, :2], Z)}, "same columns"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ep.InputError, match=message):
        ep.audit(**{"features": X, "factors": Z} | change)


def test_an_audit_loads_no_heavy_library():
    code = (
        "import sys, everyprobe as ep; ep.audit([[i] for i in range(9)], range(9));"
        "print([m for m in ('jax', 'sklearn', 'matplotlib', 'dask', 'torch') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
