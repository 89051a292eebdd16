import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from oracles import assert_same_audit, planted

import everyprobe as ep

X, Z = planted()
HOLED_X, HOLED_Z = X.copy(), pd.DataFrame(Z, columns=["size", "age", "mood"])
HOLED_X[[3, 40], 2] = HOLED_Z.loc[[40, 200], "age"] = np.nan
KEPT = np.delete(np.arange(300), [3, 40, 200])

assert_same_but_dropped = partial(assert_same_audit, differing={"rows_dropped"})


@pytest.mark.parametrize("z", [HOLED_Z, HOLED_Z.astype("Float64"), pl.from_pandas(HOLED_Z)])
def test_an_error_by_default_and_a_count_when_dropped(z, tmp_path):
    with pytest.raises(ep.InputError, match=r"'age' of the factors has no value in row 40.*drop"):
        ep.audit(X, z)
    result = ep.audit(HOLED_X, z, missing="drop", ids=np.arange(300))
    assert_same_but_dropped(result, ep.audit(X[KEPT], Z[KEPT]))
    assert "3 of 300 rows" in str(result)
    assert_array_equal(result.predictions().rows, KEPT)
    assert_array_equal(result.predictions().ids, KEPT)
    result.save(tmp_path / "saved")
    assert ep.load(tmp_path / "saved").n_dropped == result.n_dropped == 3


def test_groups_test_sets_comparisons_and_batches():
    groups = np.where(np.arange(300) == 7, np.nan, np.arange(300) // 10)
    kept = KEPT[KEPT != 7]
    found = ep.audit(HOLED_X, HOLED_Z, groups=groups, missing="drop")
    assert_same_but_dropped(found, ep.audit(X[kept], Z[kept], groups=groups[kept]))
    found = ep.audit(X, Z, test=(HOLED_X, HOLED_Z), missing="drop")
    assert_same_but_dropped(found, ep.audit(X, Z, test=(X[KEPT], Z[KEPT])))
    clean = ep.audit(X[KEPT], Z[KEPT])
    pair = ep.compare({"whole": X, "holed": HOLED_X}, HOLED_Z, missing="drop")
    assert_same_but_dropped(pair.audits["whole"], clean)
    stream = ep.Accumulator(missing="drop")
    for rows in np.split(np.arange(300), [3, 4, 100]):
        stream.update(HOLED_X[rows], HOLED_Z.iloc[rows])
    assert_same_but_dropped(stream.audit(), clean)
    assert stream.audit().n_dropped == 3


def test_infinity_is_not_missing_and_keeps_its_row_number():
    x = HOLED_X.copy()
    x[100, 0] = np.inf
    with pytest.raises(ep.InputError, match="is inf in row 100"):
        ep.audit(x, Z, missing="drop")
    with pytest.raises(ep.InputError, match="All 300 rows"):
        ep.audit(X * np.nan, Z, missing="drop")


@pytest.mark.parametrize("spelling", ["", "NA", "n/a", "NaN", "null", "#N/A", "?"])
def test_in_a_file(cli, spelling):
    np.save("x.npy", X)
    HOLED_Z.to_csv("z.csv", index=False, na_rep=spelling)
    assert "'age' of z.csv has no value on line 42" in cli("audit", "x.npy", "z.csv").err
    flags = ["--missing", "drop", "--json", "-", "--predictions", "p.csv"]
    done, kept = cli("audit", "x.npy", "z.csv", *flags), np.delete(np.arange(300), [40, 200])
    assert json.loads(done.out)["spectrum"] == pytest.approx(ep.audit(X[kept], Z[kept]).spectrum)
    assert "2 of 300 rows" in done.err
    assert_array_equal(pd.read_csv("p.csv").row, kept)
