"""The best task, its upper limit, and the gate on it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from leak_limit import CASES, TRUTHS, limits, numbers
from numpy.testing import assert_allclose
from oracles import codes, planted, refit, slow, spectrum
from scipy.signal import lfilter

import everyprobe as ep
from everyprobe.scores.leak_limit import LaterLimit

pytestmark = pytest.mark.usefixtures("one_thread")


def test_the_best_task_is_the_other_end_of_the_spectrum():
    x, z = planted()
    result = ep.audit(x, z, ridge=1, scale="raw")
    expected = 1 - spectrum(z, refit(x, z, ep.assign_folds(300), 1), "whitened")[-1]
    assert_allclose([result.best_r2, result.task_r2(result.best_task)], expected)


@pytest.mark.parametrize(
    ("case", "r2", "trials"),
    [
        ("A class of 2%", 0.3, 40),
        *(slow(case, r2, 200) for case in [*CASES][:8:7] for r2 in TRUTHS),
    ],
)
def test_the_limit_covers_and_is_not_idle(case, r2, trials):
    found = limits(case, r2, trials)
    assert np.mean(found >= r2) >= 0.93
    assert np.median(found) < (r2 + 0.1 if r2 else 0.015 + 0.005 * (case != "One number"))


@pytest.mark.parametrize("rows", [100, 2000])
def test_an_eraser_that_saw_these_rows_is_found_out(rows):
    x, z, _ = numbers(np.random.default_rng(0), 0.5, rows, n=3)
    own = z[:, :1] - z[:, 0].mean()
    result = ep.audit((x - own @ np.linalg.lstsq(own, x)[0]).astype(np.float32), z, leak=True)
    assert result.best_r2_limit is None
    assert "eraser" in result.best_r2_limit_reason
    assert "erased_in_sample" in codes(result)


def test_rows_that_are_few_or_related_give_no_limit():
    x, z, _ = numbers(np.random.default_rng(0), 0)
    assert "add rows" in ep.audit(x[:120], z[:120]).best_r2_limit_reason
    x, z = (lfilter([1], [1, -0.99], each, axis=0) for each in (x, z))
    for split in ("shuffled", "blocked"):
        found = ep.audit(x, z, split=split).best_r2_limit
        assert found is None or found > 0.3


def test_the_gate_and_the_words(cli):
    rng = np.random.default_rng(0)
    for name, r2, rows in (("clean", 0, 2000), ("leaky", 0.3, 2000), ("few", 0, 100)):
        x, z, _ = numbers(rng, r2, rows)
        np.savez(name, x=x, z=z)
    clean, leaky, few = (
        cli(
            "audit",
            f"{name}.npz:x",
            f"{name}.npz:z",
            "--leak",
            "--fail-above",
            0.05,
            "--json",
            "out",
            "--report",
            "out.html",
        )
        for name in ("clean", "leaky", "few")
    )
    assert (clean.status, leaky.status, few.status) == (0, 1, 1)
    assert "No leak shows: no linear probe can pass" in clean.out
    assert "Warning" not in clean.err
    assert "The features leak" in leaky.out
    assert "cannot rule one out" in few.out
    assert "there is no limit" in few.err
    assert json.loads(Path("out").read_bytes())["best_r2_limit"] is None


def test_a_comparison_puts_the_least_leak_first(tmp_path):
    x, z, _ = numbers(np.random.default_rng(0), 0.3)
    result = ep.compare({"whole": x, "cut": x[:, 1:]}, z, leak=True)
    assert result.verdict.startswith("cut leaks least")
    result.report(tmp_path / "report.html")


def test_rounding_error_in_a_dead_unit_counts_only_where_features_are_standardized():
    x, z, _ = numbers(np.random.default_rng(0), 0)
    x[:, 0] = 1e-17 * (z[:, 0] + x[:, 0])
    result = ep.audit(x, z, leak=True)
    assert result.verdict.startswith("This is not settled. Some features are over a million times")
    assert ep.audit(x, z, leak=True, as_is="0").best_r2 == result.best_r2 > 0.4
    assert ep.audit(x, z, standardize=False).best_r2_limit < 0.03


def many_factors():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(900, 40))
    return z[:, :6] + rng.normal(size=(900, 6)), z, rng


@pytest.mark.parametrize("extra", [None, "controls", "sample_weight"])
def test_a_limit_that_waits_is_the_one_that_a_leak_audit_gives_at_once(extra, tmp_path):
    x, z, rng = many_factors()
    options = {extra: rng.uniform(0.5, 2, len(x))} if extra else {}
    at_once = ep.audit(x, z, leak=True, **options).best_r2_limit
    first, second = (ep.audit(x, z, **options) for _ in range(2))
    assert first.verdict
    assert isinstance(first._outcome.limit, LaterLimit)
    x[:], z[:] = 0, 0
    second.save(tmp_path / "audit")
    copies = pickle.loads(pickle.dumps(first)), first, ep.load(tmp_path / "audit")
    assert [one.best_r2_limit for one in copies] == pytest.approx([at_once] * 3, abs=1e-12)
    assert at_once > 0.5  # the true best R²


def test_a_limit_that_could_wait_still_finds_an_erased_direction():
    x, z, _ = many_factors()
    centred = z - z.mean(axis=0)
    x[:, 0] -= centred @ np.linalg.lstsq(centred, x[:, 0], rcond=None)[0]
    assert "erased_in_sample" in [one.code for one in ep.audit(x, z).warnings]


def test_one_erased_factor_is_found_among_more_factors_than_features():
    x, z, _ = many_factors()
    erased = z[:, -1:] - z[:, -1].mean()
    x -= erased @ np.linalg.lstsq(erased, x, rcond=None)[0]
    result = ep.audit(x, z, leak=True)
    assert "erased_in_sample" in [one.code for one in result.warnings]
    assert result.best_r2_limit is None
