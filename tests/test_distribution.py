"""The spread over tasks, against sampled tasks and the arcsine law."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import planted, refit
from scipy import stats

import everyprobe as ep
from everyprobe.scores import distribution


@pytest.mark.parametrize("scale", ["raw", "standardized", "whitened"])
def test_monte_carlo_over_the_sphere(scale):
    x, z = planted(n=5)
    result = ep.audit(x, z, ridge=1, scale=scale)
    tasks = stats.uniform_direction(5).rvs(200_000, random_state=0)
    if scale == "standardized":
        tasks /= z.std(axis=0)
    if scale == "whitened":
        tasks = tasks @ np.linalg.inv(np.linalg.cholesky(np.cov(z.T, bias=True)))
    errors = z - refit(x, z, ep.assign_folds(len(x)), 1)
    losses = np.sum(tasks @ (errors.T @ errors / len(x)) * tasks, axis=1)
    assert_allclose(result.expected_loss, losses.mean(), 0.005)
    assert_allclose(result.loss_variance, losses.var(), 0.015)
    shares = np.array([0.005, 0.1, 0.5, 0.9, 0.995])
    assert_allclose(result.cdf(np.quantile(losses, shares)), shares, atol=0.004)
    assert_allclose(result.task_interval(0.9), np.quantile(losses, [0.05, 0.95]), 0.015)
    assert losses.max() <= result.worst_loss


def test_two_factors_follow_the_arcsine_law():
    result = ep.audit(*planted(n=2))
    law = stats.arcsine(result.spectrum[1], result.spectrum[0] - result.spectrum[1])
    shares = np.array([0.001, 0.2, 0.5, 0.97])
    assert_allclose(result.cdf(law.ppf(shares)), shares, atol=1e-8)
    assert_allclose(result.quantile(shares), law.ppf(shares), 1e-8)


@pytest.mark.parametrize(("high", "low"), [(1, 2), (3, 7), (1, 199), (100, 100)])
def test_two_valued_spectra_follow_a_beta_law(high, low):
    losses, law = np.repeat([1.0, 0.0], [high, low]), stats.beta(high / 2, low / 2)
    for share in (0.01, 0.5, 0.99):
        assert_allclose(distribution.cdf(losses, law.ppf(share)), share, atol=1e-8)
    assert_allclose(distribution.variance(losses), law.var(), 1e-12)


def test_the_thesis_intervals():
    result = ep.audit(*planted(n=4), scale="raw")
    gaussian = stats.norm.interval(0.99, result.expected_loss, result.loss_variance**0.5)
    assert_allclose(result.task_interval(0.99, "gaussian"), gaussian, 1e-10)
    low, high = result.task_interval(0.99, "subgaussian")
    tail = 2 * np.exp(-2 * ((high - low) / 2 / result.worst_loss) ** 2)  # Hoeffding's inequality
    assert_allclose([tail, (low + high) / 2], [0.01, result.expected_loss])


def test_one_factor_is_a_point_mass():
    result = ep.audit(*planted(n=1))
    assert result.task_interval() == (result.worst_loss, result.worst_loss)
    assert result.loss_variance == 0
