"""Pooled and learned features of windows."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import everyprobe as ep

X = np.random.default_rng(0).normal(size=(1_000, 2))


@given(st.integers(1, 40), st.integers(1, 60), st.integers(1, 5), st.integers(200, 1_000))
def test_windows_are_pooled_and_no_two_folds_share_a_row(window, hop, cv, n_rows):
    pooler, x = ep.WindowPooler(window, hop, cv=cv), X[:n_rows]
    owners, expected = {}, []
    for start, fold in zip(pooler.starts(n_rows), pooler.folds(n_rows), strict=True):
        assert all(owners.setdefault(row, fold) == fold for row in range(start, start + window))
        own = x[start : start + window]
        expected.append(np.r_[own.mean(0), own.std(0), own.min(0), own.max(0), (own**2).mean(0)])
    assert set(owners.values()) == set(range(cv))
    assert_allclose(pooler.fit_transform(x), expected, atol=1e-12)
    assert_allclose(pooler.windows(x).mean(axis=1), np.array(expected)[:, :2], atol=1e-12)


def test_windows_that_do_not_overlap_lose_no_row():
    assert ep.WindowPooler(30).starts(1_000).tolist() == list(range(0, 971, 30))


def test_the_command_audits_windows(cli):
    np.save("x.npy", X), np.save("z.npy", X[:, :1] ** 3)
    done = cli(
        "audit",
        "x.npy",
        "z.npy",
        "--window",
        20,
        "--hop",
        5,
        "--pool-factors",
        "Max,mean",
        "--json",
        "-",
    )
    pooler, labeller = ep.WindowPooler(20, 5), ep.WindowPooler(20, 5, statistics=["max", "mean"])
    expected = ep.audit(
        pooler.transform(X), labeller.transform(X[:, :1] ** 3), cv=pooler.folds(1_000)
    )
    assert json.loads(done.out)["r2"] == pytest.approx(
        {"0 max": expected.r2["0"], "0 mean": expected.r2["1"]}
    )
    assert "give --window too" in cli("audit", "x.npy", "z.npy", "--hop", 5).err
    assert "shorter windows" in cli("audit", "x.npy", "z.npy", "--window", 500).err


@pytest.mark.slow
def test_tcl_learns_what_no_single_row_shows(tmp_path):
    """The segments differ only in pitch, so every row has the same distribution."""
    pytest.importorskip("jax")
    rng, segments = np.random.default_rng(0), np.repeat(np.arange(6), 60)
    pitch = 0.3 + 0.25 * segments
    windows = np.sin(pitch[:, None] * np.arange(32) + rng.uniform(0, 2 * np.pi, (360, 1)))[
        :, :, None
    ]
    learner = ep.learn.TCL(4, max_steps=500).fit(windows[::2], segments[::2])
    assert learner.score(windows[1::2], segments[1::2]) > 0.9
    pooled = ep.WindowPooler(32, cv=1).transform(windows.reshape(-1, 1))
    assert (
        ep.audit(learner.transform(windows), pitch).worst_r2
        > 0.8
        > ep.audit(pooled, pitch).worst_r2
    )
    learner.save(tmp_path / "saved")
    assert_allclose(ep.load(tmp_path / "saved").transform(windows), learner.transform(windows))
    with pytest.raises(ep.InputError, match="windows as in the fit"):
        learner.transform(windows[:, 0])
