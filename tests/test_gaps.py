"""`missing="available"`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, planted

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")


def masked(z, share, seed=0):
    """Every row keeps a label, so that the folds stay those of the complete rows."""
    gaps = np.random.default_rng(seed).random(z.shape) < share
    gaps[gaps.all(axis=1), 0] = False
    return np.where(gaps, np.nan, z)


def twins(rows=3000, seed=0):
    """The features hold the sum of the first two factors, and nothing of their difference."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(rows, 30)), rng.normal(size=(rows, 3))
    return x, x[:, [0, 0, 1]] + noise @ [[0.7, 0.7, 0], [0.3, -0.3, 0], [0, 0, 0.5]]


def available(x, z, **more):
    return ep.audit(x, z, missing="available", **more)


@pytest.mark.parametrize("more", [{}, {"ridge": 5}, {"ridge": "shared"}, {"cv": None}])
def test_half_the_labels_give_the_same_blind_spot(more):
    x, z = twins()
    complete, result = ep.audit(x, z, **more), available(x, own := masked(z, 0.5), **more)
    assert (result.n_rows, result.n_dropped) == (3000, 0)
    assert_allclose(result.spectrum, complete.spectrum, atol=0.04)
    assert np.dot(*([*each.worst_task_standardized.values()] for each in (result, complete))) > 0.98
    errors = own - result.predictions().values
    assert_allclose([*result.r2.values()], 1 - np.nanmean(errors**2, 0) / np.nanvar(own, 0))
    assert "labels are missing" in result.verdict


@pytest.mark.parametrize("width", [7, 1100])
def test_one_gap_changes_next_to_nothing_with_controls_and_weights(width):
    (x, z), rng = planted(rows=200, d=width), np.random.default_rng(0)
    more = {"controls": z[:, 0] + 20 * rng.normal(size=200), "sample_weight": rng.random(200)}
    more["sample_weight"][0], own = 1e-9, z.copy()
    own[0, 1] = np.nan
    result, complete = (available(x, each, ridge=3, **more) for each in (own, z))
    assert_allclose(result.spectrum, complete.spectrum, 1e-4)
    assert result.controls_r2 == pytest.approx(complete.controls_r2, abs=1e-4)
    assert_allclose(result.predictions().values, complete.predictions().values, atol=1e-3)


def test_without_gaps_or_with_one_factor_it_is_the_usual_audit():
    x, z = planted()
    assert_same_audit(available(x, z), ep.audit(x, z))
    own = np.where(x[:, 0] > 0, z[:, 0], np.nan)
    assert_same_audit(available(x, own), ep.audit(x, own, missing="drop"))


@pytest.mark.parametrize("ridge", ["auto", 0.1])
def test_noise_earns_nothing(ridge):
    x, z = np.split(np.random.default_rng(0).normal(size=(600, 104)), [100], axis=1)
    result = available(x, masked(z, 0.4), ridge=ridge)
    assert result.best_r2 < 0.02
    assert "no_skill" in codes(result)


def test_clean_labels_stay_clean_beside_noise_and_under_many_gaps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 100))
    z = np.c_[x.sum(axis=1) + 0.1 * rng.normal(size=2000), rng.normal(size=(2000, 3))][:, ::-1]
    assert available(x, masked(z, 0.7)).r2["3"] > 0.9995


def test_gaps_that_depend_on_another_label_do_not_bias_the_tasks():
    x, z = twins(8000)
    own = z.copy()
    own[z[:, 0] > 0.3, 1] = np.nan
    assert_allclose(available(x, own).spectrum, ep.audit(x, z).spectrum, atol=0.03)


def test_levels_and_sums_bring_no_phantom_task(tmp_path):
    x, z = twins(1500)
    whole = pd.DataFrame({"a": z[:, 0], "b": z[:, 2], "sum": z[:, 0] + z[:, 2], "same": 1.0})
    whole["kind"] = np.array(["p", "q", "r"])[x[:, 2:5].argmax(axis=1)]
    gaps = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.3)
    result, complete = available(x, gaps), ep.audit(x, whole)
    assert_allclose(result.spectrum, complete.spectrum, atol=0.04)
    assert result.classify().confusion.sum() == gaps["kind"].count()
    result.report(tmp_path / "report.html", classification=True)


def test_comparisons_and_test_sets():
    x, z = twins()
    own = masked(z, 0.4)
    sets = {"all": x, "fewer": x[:, 1:]}
    found, complete = (
        ep.compare(sets, each, missing="available").difference(*sets) for each in (own, z)
    )
    assert_allclose(found.spectrum, complete.spectrum, atol=0.04)
    for train in (z, own):
        tested = available(x[:2000], train[:2000], test=(x[2000:], own[2000:]))
        assert_allclose(tested.spectrum, ep.audit(x, z).spectrum, atol=0.08)


def test_what_cannot_work_says_why():
    x, z = planted()
    own = z.copy()
    own[:150, 0] = own[150:, 2] = np.nan
    with pytest.raises(ep.InputError, match="'0' and '2' are never on the same row"):
        available(x, own)
    own[:9, 0] = z[:9, 0]
    assert "few_shared_rows" in codes(available(x, own))
    own[:, 0] = np.nan
    with pytest.raises(ep.InputError, match="'0' has no value"):
        available(x, own)
    with pytest.raises(ep.InputError, match="accumulator keeps none"):
        ep.Accumulator(missing="available")
    for call in (ep.learning_curve, lambda *a, **k: ep.audit(*a, probe="rbf", **k)):
        with pytest.raises(ep.InputError, match="needs complete rows"):
            call(x, z, missing="available")
