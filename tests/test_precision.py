"""precision="fast" is within 1e-5 of the exact audit, or falls back on it."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_json, codes, planted, refit, spectrum

import everyprobe as ep

X, Z = planted(rows=3_000, d=20)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int16])
def test_it_gives_what_refits_give(dtype):
    x = (10 * X).astype(dtype)
    result = ep.audit(x, Z, ridge=30, precision="fast")
    predicted = refit(x.astype(float), Z, ep.assign_folds(3_000), 30)
    error = np.abs(result.spectrum - spectrum(Z, predicted, "whitened")).max()
    assert 1e-13 < error < 1e-5  # float32 was used
    assert "float64_used" not in codes(result)


@pytest.mark.parametrize(
    ("size", "offset"), [(1, 1e9), (1e-25, 0), (1e25, 0), (1e-60, 0), (1e60, 0)]
)
def test_units_and_offsets_do_not_matter(size, offset):
    for x, z in ((X * size + offset, Z), (X, Z * size + offset)):
        fast = ep.audit(x, z, precision="fast")
        np.testing.assert_allclose(fast.spectrum, ep.audit(x, z).spectrum, 0, 1e-5)


@pytest.mark.parametrize("ridge", [0, 1e-3, "shared", "auto"])
def test_it_falls_back_before_conditioning_can_move_a_loss(ridge):
    fell_back = []
    for gap in 10.0 ** -np.arange(0, 7, 0.5):
        x = X.copy()
        x[:, 1] = x[:, 0] + gap * Z[:, 0] + gap * X[:, 1]
        fast = ep.audit(x, Z, ridge=ridge, precision="fast")
        exact = ep.audit(x, Z, ridge=fast.ridge if ridge == "shared" and gap > 1e-3 else ridge)
        np.testing.assert_allclose(fast.spectrum, exact.spectrum, 0, 1e-5)
        fell_back.append("float64_used" in codes(fast))
    assert (fell_back[0], fell_back[-1]) == (False, True)


def test_categories_constants_and_perfect_fits():
    x = np.column_stack([X, np.full(3_000, 0.1)])
    # A loss below 0 is shown as 0, so only the close fit shows an error to that side.
    close = X[:, 2] + 0.01 * X[:, 2].std() * np.random.default_rng(1).normal(size=3_000)
    kind = np.where(Z[:, 0] > 2, "up", "down")
    z = pd.DataFrame({"copy": X[:, 0] - X[:, 1], "close": close, "kind": kind})
    fast, exact = (ep.audit(x, z, ridge=0, precision=each) for each in ("fast", "exact"))
    np.testing.assert_allclose(fast.spectrum, exact.spectrum, 0, 1e-5)
    assert exact.r2["copy"] == pytest.approx(1, abs=1e-12)
    assert 1 - fast.r2["close"] == pytest.approx(0.01**2, rel=0.1)
    assert fast.r2 == pytest.approx(exact.r2, abs=1e-5)
    assert codes(fast) == codes(exact)


def test_the_flag_and_the_saved_setting(cli, streaming):
    np.save("x.npy", X)
    np.save("z.npy", Z)
    done = cli(
        "audit", "x.npy", "z.npy", "--precision", "fast", "--json", "-", "--report", "r.html"
    )
    assert_same_json(done, ep.audit(X, Z), 1e-3)
    document = json.loads(done.out)
    assert document["settings"]["precision"] == "fast"
    assert np.abs(document["spectrum"] - ep.audit(X, Z).spectrum).max() > 1e-13  # float32 was used
    ep.audit(X, Z, precision="fast").save("audit")
    assert ep.load("audit").settings.precision == "fast"
    with pytest.raises(ep.InputError, match="precision"):
        ep.audit(X, Z, precision="half")
