import hard_intervals
import interval_coverage as coverage
import numpy as np
import pytest
from oracles import codes, planted, refit, slow
from scipy import stats

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("name", ["tied at 0.5", "spread, 0.8 to 0.1"])
@pytest.mark.parametrize("trials", [50, slow(300)])
def test_the_interval_holds_the_true_worst_loss(name, trials):
    found = coverage.worst_loss(coverage.SPECTRA[name], trials=trials)
    assert found.share >= 0.9
    assert found.median_width < 0.1


@pytest.mark.parametrize("trials", [30, slow(100)])
def test_paired_intervals_hold_the_true_differences(trials):
    spectra = coverage.SPECTRA["tied at 0.5"], coverage.SPECTRA["spread, 0.8 to 0.1"]
    assert all(found.share >= 0.9 for found in coverage.difference(*spectra, trials=trials))


@pytest.mark.parametrize("trials", [30, slow(300)])
def test_the_intervals_hold_where_the_penalties_are_chosen(trials):
    assert all(found.share >= 0.9 for found in coverage.with_auto([1, 0.1] * 2, trials, 600, 20))


def test_factor_intervals_hold_the_true_r2():
    rng, truth, held = np.random.default_rng(0), 1 - coverage.fitted_loss(0.5, 1000, 10), []
    for _ in range(100):
        (x,), z = coverage.sample(rng, [[0.5] * 4], 1000, 10)
        held += [low <= truth <= high for low, high in ep.audit(x, z, ridge=0).r2_ci.values()]
    assert 0.9 <= np.mean(held) <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "least"),
    [
        ("30 groups of near copies", 0.9),
        ("30 uneven groups", 0.9),
        ("6 groups, in features and noise", 0.9),
        ("Lognormal label, heavier", 0.85),
        ("Lognormal signal", 0.85),
    ],
)
def test_intervals_hold_with_few_groups_or_heavy_tails(case, least):
    assert hard_intervals.of_r2(hard_intervals.CASES[case], trials=200, seed=3).share >= least


@pytest.mark.parametrize(
    ("case", "widening"), [("Gaussian rows", 1), ("Lognormal label, heavier", 1.9)]
)
def test_only_uneven_blocks_widen_the_interval_of_the_delta_method(case, widening):
    x, y, _ = hard_intervals.CASES[case](np.random.default_rng(4))
    blocks = np.arange(len(y)) % 20
    errors = np.bincount(blocks, (y - refit(x, y, blocks, 1)) ** 2)
    spreads = np.bincount(blocks, (y - y.mean()) ** 2)
    pulls = errors - spreads * errors.sum() / spreads.sum()
    plain = 2 * stats.t.ppf(0.975, 19) * stats.sem(pulls) / spreads.mean()
    low, high = ep.audit(x, y, cv=blocks, ridge=1).r2_ci["0"]
    assert high - low == pytest.approx(widening * plain)


@pytest.mark.parametrize("cv", [5, None])
@pytest.mark.parametrize("seed", range(5))
def test_shuffled_features_have_no_skill(seed, cv):
    x, z = planted(seed, rows=500, d=40)
    result = ep.audit(np.random.default_rng(seed).permutation(x), z, cv=cv)
    assert "no_skill" in codes(result)
    assert "no skill" in result.verdict
    assert "no skill" not in ep.audit(x, z, cv=cv).verdict


def test_with_many_factors_the_verdict_leads_with_the_interval():
    (x,), z = coverage.sample(np.random.default_rng(0), [[0.5] * 60], 2000, 60)
    result = ep.audit(x, z, ridge=0)
    assert result.worst_loss > 0.65
    assert result.worst_loss_confirmed == pytest.approx(0.52, abs=0.05)
    low, high = result.worst_r2_ci
    assert result.verdict.startswith(
        f"The worst task is uncertain: its R² lies within {low:.2f} to {high:.2f}"
    )
    assert f"read {1 - result.worst_loss_confirmed:.2f}, which errs upward" in result.verdict
