"""Float32 moves no R² by more than its precision allows, or gives way to float64."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_json, codes, planted, refit, spectrum
from shapes import layer

import everyprobe as ep
from everyprobe.run.runner import Runner
from everyprobe.run.state import State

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


def largest_change(result, exact):
    return max(abs(result.r2[name] - exact.r2[name]) for name in exact.r2)


def normalised(x):
    """As a normalisation layer leaves it: one direction holds only the rounding."""
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True) + 3


LAYERS = {
    "plain": lambda x: x,
    "normalised": normalised,
    "half precision": lambda x: normalised(x).astype(np.float16),
    "relu": lambda x: np.maximum(x - x.std(), 0),
    "loud columns": lambda x: x + 3 * x[:, :1] * (np.arange(x.shape[1]) < 4),
}
SHAPES = {"squares": (6_000, 200), "folds as rows": (1_500, 300), "among rows": (900, 1_000)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_takes_float32_by_default_and_scores_as_refits_do(kind, shape):
    x, z = layer(*SHAPES[shape], 3)
    x, z = LAYERS[kind](x), z.astype(float)
    fixed = ep.audit(x, z, ridge=300)
    predicted = refit(x.astype(float), z, ep.assign_folds(len(x)), 300)
    np.testing.assert_allclose(fixed.spectrum, spectrum(z, predicted, "whitened"), 0, 1e-6)
    result, exact = ep.audit(x, z), ep.audit(x, z, precision="exact")
    assert (result.arithmetic, exact.arithmetic) == ("float32", "float64")
    assert largest_change(result, exact) < 1e-6
    # Only float64 can tell that the faint direction of a normalised layer is empty, and say so.
    assert codes(result) == codes(exact) - {"collinear_features"}


@pytest.mark.parametrize("loudness", [10, 30, 300, 3_000])
def test_louder_columns_move_no_figure_whichever_arithmetic_they_get(loudness):
    x, z = layer(6_000, 200, 3)
    x[:, :4] += loudness * x[:, :1]
    assert largest_change(ep.audit(x, z), ep.audit(x, z, precision="exact")) < 1e-6


def test_float64_whole_and_narrow_inputs_stay_in_float64():
    x, z = layer(2_000, 200, 3)
    assert ep.audit(x.astype(float), z).arithmetic == "float64"
    assert ep.audit((100 * x).astype(np.int8), z).arithmetic == "float64"
    assert ep.audit(x[:, :20], z).arithmetic == "float64"


@pytest.mark.parametrize("shape", [(6_000, 200), (1_500, 300)])
@pytest.mark.parametrize("size", [1e-2, 1e-3, 1e-4, 1e-5])
def test_a_signal_in_a_faint_direction_is_found_without_a_word(shape, size):
    x, z = layer(*shape, 3)
    z[:, 0] = np.random.default_rng(1).normal(size=len(z))
    x[:, 1] = x[:, 0] + size * x[:, 0].std() * z[:, 0]
    result, exact = ep.audit(x, z), ep.audit(x, z, precision="exact")
    assert result.r2["0"] > 0.99
    assert largest_change(result, exact) < 1e-6
    assert codes(result) == codes(exact)


def test_a_faint_signal_among_wide_features_of_low_rank_is_found():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(1_000, 30))
    x = (hidden * np.r_[3e-4, np.ones(29)] @ rng.normal(size=(30, 1_100))).astype(np.float32)
    assert ep.audit(x, hidden[:, 0]).mean_r2 > 0.9


def test_a_normalised_layer_can_supply_its_own_intercept():
    x, z = layer(6_000, 200, 3)
    x, z = normalised(x), z + 50
    result, exact = (ep.audit(x, z, intercept=False, precision=one) for one in ("auto", "exact"))
    assert largest_change(result, exact) < 1e-6
    assert result.mean_r2 == pytest.approx(ep.audit(x, z).mean_r2, abs=0.05)


def test_nearly_equal_factors_keep_their_difference():
    x, z = layer(6_000, 200, 3)
    z = z.astype(float)
    z[:, 1] = z[:, 0] + 1e-4 * z[:, 1]
    exact = ep.audit(x, z, precision="exact")
    np.testing.assert_allclose(ep.audit(x, z).spectrum, exact.spectrum, 0, 1e-6)


@pytest.mark.parametrize(("size", "forms"), [(0, ["single"]), (1e-3, ["smallest"])])
def test_the_sample_decides_so_that_a_stream_is_read_once(
    size, forms, streaming, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    x, z = layer(9_000, 130, 2)
    x[:, 1] = x[:, 0] + size * x[:, 0].std() * z[:, 0] if size else x[:, 1]
    np.save("x.npy", x)
    passes, first_pass = [], Runner._first_pass

    def counted(runner, rows, form):
        passes.append(form)
        return first_pass(runner, rows, form)

    monkeypatch.setattr(Runner, "_first_pass", counted)
    assert ep.audit("x.npy", z).r2["0"] > (0.99 if size else 0.75)
    assert [form for form in passes if form != "qr"] == forms


def test_the_arithmetic_is_saved(tmp_path):
    ep.audit(*layer(2_000, 200, 3)).save(tmp_path / "audit")
    assert ep.load(tmp_path / "audit").arithmetic == "float32"


def test_a_transfer_reads_its_rows_once(monkeypatch):
    x, z = layer(4_000, 130, 2)
    rows_read, update = [], State.update
    monkeypatch.setattr(
        State, "update", lambda state, batch: rows_read.append(len(batch)) or update(state, batch)
    )
    ep.transfer(x, z, by=np.arange(4_000) % 2)
    assert rows_read == [4_000]


def test_a_second_reading_tries_float32_on_its_own_columns():
    x, z = layer(2_000, 256, 2)
    result, exact = (ep.audit(x, np.c_[z, x[:, 5]], precision=kind) for kind in ("auto", "exact"))
    assert result.arithmetic == "float32"
    assert "copied_factor" in codes(result) == codes(exact)


@pytest.mark.parametrize(
    ("n_rows", "spread", "options", "arithmetic"),
    [
        (500, 0, {"ridge": 1}, "float64"),
        (500, 0, {"ridge": 100, "standardize": False}, "float64"),
        (500, 0, {"ridge": 100}, "float32"),
        (6_000, 3, {}, "float64"),
        (6_000, 0.3, {}, "float32"),
    ],
)
def test_a_probe_that_may_overfit_takes_float64(n_rows, spread, options, arithmetic):
    x, z = layer(n_rows, 300, 3)
    if spread:
        options = {"sample_weight": np.random.default_rng(0).lognormal(0, spread, n_rows)}
    result = ep.audit(x, z, **options)
    assert result.arithmetic == arithmetic
    assert largest_change(result, ep.audit(x, z, precision="exact", **options)) < 1e-6


@pytest.mark.parametrize("on_test_set", [False, True])
def test_a_fixed_ridge_beside_a_unit_that_seldom_fires_takes_float64(on_test_set):
    x, z = layer(4_000, 200, 2)
    x[:, 0] = 0
    x[[*range(10), -1], 0] = [0.3] * 10 + [3]
    rows = (x[:3_000], z[:3_000]) if on_test_set else (x, z)
    test = {"test": (x[3_000:], z[3_000:])} if on_test_set else {}
    assert ep.audit(*rows, ridge=30, **test).arithmetic == "float64"
