import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

import everyprobe as ep
from everyprobe import metrics

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(1000, 3))
MIXED = Z @ RNG.normal(size=(3, 4)) + RNG.normal(size=(1000, 4))
NOISE = RNG.normal(size=(1000, 3))


@pytest.mark.parametrize(
    ("method", "pair"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)]
)
def test_mcc_is_the_best_of_all_matchings(method, pair):
    x = MIXED.round()  # with ties
    table = np.abs([[pair(feature, factor)[0] for factor in Z.T] for feature in x.T])
    best = max(table[order, range(3)].mean() for order in permutations(range(4), 3))
    assert metrics.mcc(x, Z, method).score == pytest.approx(best)


def test_rdc_sees_what_correlation_misses():
    assert metrics.mcc(Z**2, Z, "rdc").score > 0.95
    assert metrics.mcc(Z**2, Z, "spearman").score < 0.1
    assert metrics.mcc(NOISE, Z, "rdc").score < 0.2


def test_unmatched_and_constant_factors():
    found = metrics.mcc(np.c_[-Z[:, 1], np.ones(1000)], np.c_[Z, np.ones(1000)])
    assert (found.score, found.matches) == (pytest.approx(1 / 3), {"1": 0})
    assert np.isnan(found.correlations["3"])


def test_matching_noise_is_exposed_by_a_test_set_and_by_shuffling():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 50, 200)), rng.normal(size=(2, 50, 3))
    found = metrics.mcc(x[0], z[0], n_permutations=20)
    assert found.score > 0.35
    assert found.chance == pytest.approx(0.41, abs=0.04)
    assert metrics.mcc(x[0], z[0], test=(x[1], z[1])).score < 0.25


def test_dci_of_planted_codes():
    evenly = Z @ [[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1]]
    clean, blended = metrics.dci(np.exp(Z[:, ::-1]), Z), metrics.dci(evenly, Z)
    assert min(clean.disentanglement, clean.completeness, clean.informativeness) > 0.98
    assert max(blended.disentanglement, blended.completeness) < 0.05
    assert metrics.dci(NOISE, Z).informativeness < 0.05


def test_mig_and_sap_against_their_definitions():
    def binned(column):
        return np.digitize(column, np.histogram_bin_edges(column, 20)[:-1])

    table = np.sort([[mutual_info_score(binned(x), binned(z)) for z in Z.T] for x in MIXED.T], 0)
    entropies = [mutual_info_score(binned(z), binned(z)) for z in Z.T]
    assert metrics.mig(MIXED, Z) == pytest.approx(np.mean((table[-1] - table[-2]) / entropies))
    squared = np.sort(np.corrcoef(MIXED.T, Z.T)[:4, 4:] ** 2, 0)
    assert metrics.sap(MIXED, Z) == pytest.approx(np.mean(squared[-1] - squared[-2]))


def test_effective_rank_and_cka_against_their_definitions():
    x, z = MIXED - MIXED.mean(0), Z - Z.mean(0)
    rank = np.exp(stats.entropy(np.linalg.svd(x, compute_uv=False)))
    assert metrics.effective_rank(np.c_[MIXED + 1e6, np.ones(1000)]) == pytest.approx(rank)
    first, second = x @ x.T, z @ z.T
    cka = np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)
    assert metrics.linear_cka(MIXED, Z) == pytest.approx(cka)


def test_no_score_builds_a_matrix_of_rows_by_rows():
    x = np.random.default_rng(0).normal(size=(50_000, 2))
    tracemalloc.start()
    scores = metrics.mcc(x, x, "rdc").score, metrics.linear_cka(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores == pytest.approx((1, 1))
    assert peak < 2000 * len(x)


def test_the_report_shows_recovery(cli, tmp_path, open_page):
    np.save("x.npy", Z[:, ::-1] + 0.1 * NOISE)
    np.save("z.npy", Z)
    assert "--report" in cli("audit", "x.npy", "z.npy", "--recovery").err
    assert cli("audit", "x.npy", "z.npy", "--recovery", "--report", "r.html").status == 0
    page = open_page(tmp_path / "r.html")
    assert "MCC, RDC" in page.inner_text("#recovery")
    shades = page.eval_on_selector_all(".matrix i", "cells => cells.map(c => +c.style.opacity)")
    np.testing.assert_allclose(np.reshape(shades, (3, 3)), np.eye(3), atol=0.1)
    with pytest.raises(ep.InputError, match="does not hold its rows"):
        ep.audit(Z, Z).without_rows().report("r.html", recovery=True)


def test_dci_stays_between_0_and_1_on_near_perfect_features():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        z = np.c_[np.eye(3)[rng.integers(3, size=100)], rng.normal(size=100)]
        found = ep.metrics.dci(z + 1e-3 * rng.normal(size=z.shape), z)
        assert 0 <= found.disentanglement <= 1
        assert 0 <= found.completeness <= 1


@pytest.mark.parametrize("declared", [False, True])
def test_a_category_counts_as_its_levels(declared):
    x = np.random.default_rng(0).normal(size=(200, 4))
    classes = x[:, :3].argmax(axis=1)
    given = pd.Categorical(classes) if declared else np.array(["a", "b", "c"])[classes]
    for score in (ep.metrics.sap, ep.metrics.mig, lambda *both: ep.metrics.mcc(*both).score):
        assert score(x, given) == pytest.approx(score(x, np.eye(3)[classes]))


def test_debiased_cka_equals_the_unbiased_hsic_of_the_gram_matrices():
    x, other = np.random.default_rng(0).normal(size=(2, 100, 768))

    def hsic(a, b):
        k, m = (each @ each.T * (1 - np.eye(100)) for each in (a, b))
        return np.sum(k * m) + k.sum() * m.sum() / (99 * 98) - 2 * (k @ m).sum() / 98

    for y in (other, x[:, :300] + other[:, :300] + 5):
        expected = hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y))
        assert ep.metrics.linear_cka(x, y, debiased=True) == pytest.approx(expected, abs=1e-8)
    assert (
        abs(ep.metrics.linear_cka(x, other, debiased=True))
        < 0.05
        < 0.8
        < ep.metrics.linear_cka(x, other)
    )
