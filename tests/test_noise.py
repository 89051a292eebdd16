"""Noise ceilings, from stated noise and from repeats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, refit
from scipy.linalg import eigh

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

S = np.array([[0.5, 0.2, 0], [0.2, 0.3, 0], [0, 0, 1.0]])


def measured(items, times=1, seed=0):
    """Perfect features, and labels with noise of covariance S."""
    rng = np.random.default_rng(seed)
    item = np.repeat(range(items), times)
    x = rng.normal(size=(items, 6))[item]
    z = x[:, :3] + rng.multivariate_normal(np.zeros(3), S, len(x))
    return x, pd.DataFrame(z, columns=[*"abc"]), item


X, Z, _ = measured(500)


def test_the_figures_are_those_of_r_and_c_less_s():
    result, plain = ep.audit(X[:, 1:], Z, noise=S, ridge=1), ep.audit(X[:, 1:], Z, ridge=1)
    errors, c = (Z - refit(X[:, 1:], Z, ep.assign_folds(500), 1)).to_numpy(), np.cov(Z.T, bias=True)
    losses = eigh(errors.T @ errors / 500 - S, c - S, eigvals_only=True)[::-1]
    assert_allclose(result.denoised.spectrum, np.maximum(losses, 0), atol=1e-9)
    assert_allclose([*result.ceiling.values()], 1 - np.diag(S) / np.diag(c))
    task = np.array([1, -1, 0])
    assert_allclose(result.task_ceiling({"a": 1, "b": -1}), 1 - task @ S @ task / (task @ c @ task))
    assert_same_audit(result, plain)
    assert isinstance(result.denoised, ep.Audit)
    assert plain.ceiling is plain.denoised is None
    assert "may be mostly label noise" in plain.verdict
    assert "may be mostly label noise" not in result.verdict + result.denoised.verdict


def test_every_way_to_state_the_noise_agrees():
    variances, counts = np.diag(S), np.random.default_rng(0).integers(1, 9, (500, 3))
    cells = variances * counts / counts.mean(axis=0)
    ways = [
        list(variances),
        np.diag(variances),
        {"C": 1, "a": 0.5, "b": 0.3},
        pd.Series({"c": 1, "a": 0.5, "b": 0.3}),
        cells,
        pd.DataFrame(cells, columns=[*"abc"])[[*"cab"]],
    ]
    expected = ep.audit(X, Z, noise=variances).ceiling
    for noise in ways:
        assert ep.audit(X, Z, noise=noise).ceiling == pytest.approx(expected)
    table = Z.assign(**{f"sd {at}": (cells * counts)[:, at] ** 0.5 for at in range(3)})
    table = table.assign(**{f"n {at}": counts[:, at] for at in range(3)})
    assert ep.audit(X, table, noise_sd="sd *", noise_count="n *").ceiling == pytest.approx(expected)
    assert ep.Accumulator().update(X, Z).audit(noise=variances).ceiling == pytest.approx(expected)
    assert ep.audit(X, Z["a"], noise=cells[:, 0]).ceiling["a"] == pytest.approx(expected["a"])
    assert ep.audit(
        X, Z.assign(k=np.where(X[:, 0] > 0, "up", "down")), noise=variances
    ).ceiling == pytest.approx(expected | {"k": 1})


@pytest.mark.parametrize("way", ["stated", "repeats", "gaps", "controls"])
def test_a_perfect_embedding_is_perfect_once_denoised(way):
    x, z, item = measured(10_000, 2) if way in ("repeats", "gaps") else measured(20_000)
    more = {"repeats": item} if item[1] == 0 else {"noise": S}
    if way == "gaps":
        z, more["missing"] = z.mask(np.random.default_rng(0).random(z.shape) < 0.2), "available"
    result = ep.audit(x, z, **more, controls=x[:, 0] + x[:, 5] if way == "controls" else None)
    assert result.worst_r2 < 0.6
    assert result.denoised.worst_r2 > 0.95
    assert not {"noise_direction", "noise_overstated", "duplicate_rows"} & codes(result)


def test_repeats_give_the_pooled_covariance_within_items_and_share_a_fold():
    x, z, item = measured(150, np.arange(150) % 4 + 1)
    within = z - z.groupby(item).transform("mean")
    result = ep.audit(x, z, repeats=item)
    stated = ep.audit(x, z, groups=item, noise=(within.T @ within) / (len(z) - 150))
    assert_same_audit(result.denoised, stated.denoised)
    assert pd.Series(result.predictions().folds).groupby(item).nunique().max() == 1


def test_a_direction_of_pure_noise_is_left_out_and_named():
    x, z, item = measured(1000, 3)
    rng = np.random.default_rng(1)
    z = z.assign(again=x[:, 2] + rng.normal(size=3000), junk=rng.normal(size=3000))
    result = ep.audit(x, z, repeats=item)
    assert len(result.denoised.spectrum) == 3
    assert result.denoised.worst_r2 > 0.85
    assert np.isnan(
        [result.denoised.r2["junk"], result.denoised.task_r2({"c": 1, "again": -1})]
    ).all()
    assert "in 2 directions ('junk')" in str(result)
    assert ep.audit(x, z["junk"], repeats=item).denoised is None


def test_noise_that_the_probes_beat_is_reported():
    assert "noise_overstated" in codes(ep.audit(X, Z, noise=[0.9, 0.3, 1]))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"noise": [0.1, 9, 0.1]}, "factor 'b' has the variance 9, which is more"),
        ({"noise": [0.1, -1, 0.1]}, "cannot be negative"),
        ({"noise": [0.1, np.nan, 0.1]}, "has no value"),
        ({"noise": [0.1, 0.1]}, "2 values a row, for 3"),
        ({"noise": {"d": 1}}, "names no factor 'd'"),
        ({"noise": np.triu(S)}, "not symmetric"),
        ({"noise": np.ones((7, 3))}, "shape"),
        ({"noise": S, "repeats": np.arange(500) // 2}, "keep one"),
        ({"noise_count": "a"}, "noise_sd= too"),
        ({"repeats": np.arange(500)}, "measured twice"),
        ({"repeats": np.arange(500) // 2, "groups": np.arange(500) % 7}, "two groups"),
    ],
)
def test_bad_input(more, message):
    with pytest.raises(ep.InputError, match=message):
        ep.audit(X, Z, **more)


def test_the_report_draws_the_ceilings_and_they_follow_the_sliders(tmp_path, open_page):
    ep.audit(X, Z, noise=S).save(tmp_path / "saved")
    result = ep.load(tmp_path / "saved")
    result.report(tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.locator("#factors .ceiling").count() == 3
    assert (
        page.locator("output").last.text_content()
        == f"{result.task_ceiling(result.worst_task):.3f}"
    )
    page.get_by_role("button", name="Clear").click()
    page.locator("input[type=range]").nth(1).fill("1")
    assert page.locator("output").last.text_content() == f"{result.ceiling['b']:.3f}"
