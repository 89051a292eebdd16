"""Classes too rare to be learned take no part in the worst task, but can still leak."""

import numpy as np
import pytest
from oracles import codes, refit, spectrum

import everyprobe as ep

ROWS = 1200
RNG = np.random.default_rng(0)
CLASS = RNG.choice(3, ROWS, p=[0.6, 0.3, 0.1])
X = 5 * np.eye(3, 5)[CLASS] + RNG.normal(size=(ROWS, 5))
NAMES = np.array(["ash", "elm", "oak"], object)[CLASS]


def mistyped(*labels):
    return np.r_[np.array(labels, object), NAMES[len(labels) :]]


def one_hot(labels):
    return 1.0 * (labels[:, None] == np.unique(labels))


def test_the_spectrum_is_that_of_the_contrasts_among_the_common_classes():
    labels = mistyped("yew", "yew", "yew")
    ash, elm, oak, _ = one_hot(labels).T
    contrasts = np.c_[elm / elm.sum() - ash / ash.sum(), oak / oak.sum() - ash / ash.sum()]
    expected = spectrum(contrasts, refit(X, contrasts, ep.assign_folds(ROWS), 1), "whitened")
    for factors in ({"tree": labels}, one_hot(labels)):
        result = ep.audit(X, factors, ridge=1)
        np.testing.assert_allclose(result.spectrum, expected)
        assert [*result.worst_task.values()].count(0) == 1
        assert result.worst_loss_confirmed == pytest.approx(expected[0], abs=0.05)
        assert result.worst_r2_ci[0] > 1 - expected[0] - 0.1


@pytest.mark.parametrize("as_factors", [lambda labels: {"tree": labels}, one_hot])
def test_it_holds_in_an_accumulator_and_after_saving(as_factors, tmp_path):
    factors = as_factors(mistyped("yew"))
    ep.Accumulator().update(X, factors).save(tmp_path / "state")
    ep.load(tmp_path / "state").audit().save(tmp_path / "result")
    result = ep.load(tmp_path / "result")
    (note,) = [finding for finding in result.warnings if finding.code == "rare_classes"]
    assert (note.rank, "(1 row)" in note.message) == ("note", True)
    assert result.worst_r2 == pytest.approx(ep.audit(X, {"tree": NAMES}).worst_r2, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "standardized"},
        {"intercept": False},
        {"controls": RNG.normal(size=(ROWS, 2))},
        {"sample_weight": RNG.uniform(1, 2, ROWS)},
    ],
)
def test_more_typing_errors_than_classes(options):
    result = ep.audit(X, {"tree": mistyped("ahs", "eml", "oka", "aok", "lem")}, **options)
    clean = ep.audit(X, {"tree": NAMES}, **options)
    assert result.worst_loss == pytest.approx(clean.worst_loss, abs=0.03)
    assert "dominant_rows" not in codes(result)


def test_a_rare_class_does_not_return_as_a_mix_of_nested_categories():
    factors = {"tree": mistyped("yew"), "kind": np.where(CLASS == 0, "first", "other")}
    assert ep.audit(X, factors).worst_r2 > 0.6


def test_the_rarer_of_two_classes_is_named():
    result = ep.audit(X, {"size": X[:, 0], "alive": ["no"] * 2 + ["yes"] * (ROWS - 2)})
    assert result.worst_r2 > 0.99
    assert "'alive=no' (2 rows)" in str(result)


def test_classes_that_are_not_rare_stay():
    assert ep.audit(X, {"tree": mistyped(*["yew"] * 10)}).worst_r2 < 0.05
    all_small = ep.audit(X[:100], {"tree": [f"t{at % 20}" for at in range(100)]})
    assert len(all_small.spectrum) == 19


def test_a_rare_class_can_leak():
    labels, x = mistyped(*["yew"] * 8), RNG.normal(size=(ROWS, 4))
    x[:8, 0] += 40
    result = ep.audit(x, {"tree": labels}, leak=True)
    assert 0.8 < result.best_r2 <= result.best_r2_limit
    assert result.verdict.startswith("The features leak")


def test_a_comparison_ranks_by_the_common_classes():
    noisy = X + 2 * RNG.normal(size=X.shape)
    compared = ep.compare({"noisy": noisy, "clear": X}, {"tree": mistyped("yew", "yew")})
    difference = compared.difference("noisy", "clear")
    assert (difference.winner, len(difference.spectrum)) == ("clear", 2)
