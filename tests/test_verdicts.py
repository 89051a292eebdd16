"""A verdict never disagrees with its own intervals, and seldom speaks of noise."""

import re

import numpy as np
import pytest
from oracles import codes, slow
from scipy import stats

import everyprobe as ep
from everyprobe.api.result import verdict_of

pytestmark = pytest.mark.usefixtures("one_thread")


def drawn(seed):
    """Rows whose skill is near one of the borders between two verdicts, and some options."""
    rng = np.random.default_rng(seed)
    rows, n_factors = rng.choice([80, 300]), rng.choice([1, 1, 3, 12])
    x, r2 = rng.normal(size=(rows, 12)), rng.choice([0, 0.05, 0.12, 0.2, 0.55, 0.91])
    z = r2**0.5 * x[:, :n_factors] + (1 - r2) ** 0.5 * rng.normal(size=(rows, n_factors))
    options = [{}, {}, {"ridge": 300}, {"groups": rng.integers(8, size=rows)}, {"cv": None}]
    return x, np.exp(z) if rng.random() < 0.2 else z, options[rng.integers(len(options))]


def above_0(result):
    return any(low > 0 for low, _ in [*result.r2_ci.values(), result.worst_r2_ci])


def f_test(x, y):
    design = np.c_[x, np.ones(len(x))]
    left = np.linalg.lstsq(design, y)[1][0] / (y.var() * len(y))
    freedom = len(x) - design.shape[1]
    return stats.f.sf((1 / left - 1) * freedom / x.shape[1], x.shape[1], freedom)


@pytest.mark.parametrize("trials", [60, slow(600)])
def test_an_audits_verdict_agrees_with_its_intervals(trials):
    for x, z, options in map(drawn, range(trials)):
        result, leak = ep.audit(x, z, **options), ep.audit(x, z, leak=True, **options)
        verdict, (low, high) = verdict_of(result), result.worst_r2_ci
        no_skill = bool(re.search("no (clear )?skill", verdict.headline))
        assert no_skill == ("no_skill" in codes(result))
        assert not (no_skill and above_0(result))
        assert not ("No leak" in leak.verdict and above_0(leak))
        if z.shape[1] == 1 and options.get("cv", 5):
            assert no_skill != above_0(result)
        if verdict.tone == "good" or "served well:" in verdict.headline:
            assert low >= 0.9
        if "served in part:" in verdict.headline:
            assert 0.5 <= low <= high < 0.9
        if verdict.tone == "poor" and not no_skill:
            assert high < 0.5


@pytest.mark.parametrize("trials", [20, slow(200)])
def test_the_verdicts_of_comparisons_agree_with_their_intervals(trials):
    for seed in range(trials):
        x, z, options = drawn(seed)
        rng = np.random.default_rng(seed + trials)
        layers = {str(at): x + 0.2 * at * rng.normal(size=x.shape) for at in range(3)}
        audits = ep.compare(layers, z, **options).audits
        leaks = ep.compare(layers, z, leak=True, **options).audits
        for kind in (ep.Comparison, ep.LayerComparison):
            headline = verdict_of(kind(audits)).headline
            assert not ("no skill" in headline and any(map(above_0, audits.values())))
            headline = verdict_of(kind(leaks)).headline
            assert not ("No leak" in headline and any(map(above_0, leaks.values())))
        compared = ep.Comparison(audits)
        headline, lead = verdict_of(compared).headline, compared.difference(*compared.ranking[:2])
        if f"clearly ahead of {lead.second} on the worst task" in headline:
            assert lead.worst_loss_ci[1] < 0
        if "On the worst task, the lead" in headline:
            assert lead.worst_loss_ci[1] >= 0


@pytest.mark.parametrize("rows", [40, 400])
def test_a_leak_shows_wherever_the_f_test_finds_one(rows):
    rng, n_found = np.random.default_rng(0), 0
    for _ in range(30):
        x = rng.normal(size=(rows, 20))
        y = (20 / rows) ** 0.5 * x[:, 0] + rng.normal(size=rows)
        if f_test(x, y) < 0.05:
            n_found += 1
            assert ep.audit(x, y, leak=True).verdict.startswith("The features leak")
    assert n_found >= 10


@pytest.mark.parametrize(
    ("n_factors", "trials"), [(1, 60), slow(1, 500), slow(5, 500), slow(60, 300)]
)
def test_noise_is_seldom_said_to_leak_or_to_have_skill(n_factors, trials):
    rng, leaks, skills = np.random.default_rng(1), 0, 0
    for _ in range(trials):
        x, z = rng.normal(size=(400, 10)), rng.normal(size=(400, n_factors))
        leaks += "The features leak" in ep.audit(x, z, leak=True).verdict
        skills += "no_skill" not in codes(ep.audit(x, z))
    assert max(leaks, skills) <= stats.binom.ppf(0.99, trials, 0.05)


def test_outliers_that_meet_in_one_row_are_no_leak():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, 10)), rng.normal(size=500)
    x[7, 0] = y[7] = 17
    assert f_test(x, y) < 1e-6
    assert ep.audit(x, y, leak=True).verdict.startswith("No leak shows")


def test_with_fewer_features_than_factors_the_worst_task_is_known():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(800, 60))
    x = z @ rng.normal(size=(60, 40)) + rng.normal(size=(800, 40))
    result = ep.audit(x, z)
    assert result.worst_r2_ci[0] <= result.worst_r2 <= result.worst_r2_ci[1] == 0
    assert result.worst_loss_confirmed >= 1
    assert "40 usable features for 60 independent factors" in verdict_of(result).headline
    assert "R² 0 at best" in verdict_of(result).headline
