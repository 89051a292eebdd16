"""What must change nothing."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import assert_same_audit, codes, planted

import everyprobe as ep

seeds = st.integers(0, 10_000)
ridges = st.sampled_from([0, 3.0, "auto"])
cuts = st.lists(st.integers(0, 300), max_size=8).map(sorted)
FOLDS = np.arange(300) % 5


@given(seeds, ridges)
def test_row_order(seed, ridge):
    x, z = planted(seed)
    order = np.random.default_rng(seed).permutation(300)
    assert_same_audit(
        ep.audit(x[order], z[order], cv=FOLDS[order], ridge=ridge),
        ep.audit(x, z, cv=FOLDS, ridge=ridge),
    )


@given(seeds, ridges, cuts)
def test_batch_sizes_and_merge_order(seed, ridge, cuts):
    x, z = planted(seed)
    batches = np.split(np.arange(300), cuts)
    states = [ep.Accumulator().update(x[rows], z[rows], FOLDS[rows]) for rows in batches]
    rng = np.random.default_rng(seed)
    while len(states) > 1:
        taken = states.pop(rng.integers(len(states)))
        states[rng.integers(len(states))].merge(taken)
    assert_same_audit(states[0].audit(ridge=ridge), ep.audit(x, z, cv=FOLDS, ridge=ridge))


@given(seeds, cuts, st.sampled_from([None, 6, 20, 21, 150]))
def test_batches_get_the_folds_of_the_whole_input(seed, cuts, n_groups):
    x, z = planted(seed)
    groups = n_groups and np.random.default_rng(seed).permutation(300) % n_groups
    stream, merged = ep.Accumulator(random_state=seed), ep.Accumulator(random_state=seed)
    for first, rows in zip([0, *cuts], np.split(np.arange(300), cuts), strict=True):
        batch = x[rows], z[rows], None, n_groups and groups[rows]
        stream.update(*batch)
        merged.merge(ep.Accumulator(random_state=seed, first_row=first).update(*batch))
    whole = ep.audit(x, z, groups=groups, random_state=seed)
    assert_same_audit(stream.audit(), whole)
    assert_same_audit(merged.audit(), whole)


@given(seeds)
def test_an_invertible_remix_at_ridge_0(seed):
    x, z = planted(seed)
    rng = np.random.default_rng(seed)
    remix = np.linalg.qr(rng.normal(size=(7, 7)))[0] * rng.uniform(0.1, 10, 7)
    assert_same_audit(ep.audit(x @ remix + 5, z, ridge=0), ep.audit(x, z, ridge=0), 1e-8)


@given(seeds, ridges)
def test_units_in_the_whitened_scale(seed, ridge):
    x, z = planted(seed)
    units = 10.0 ** np.random.default_rng(seed).uniform(-9, 9, 10)
    scaled, plain = ep.audit(x * units[:7], z * units[7:], ridge=ridge), ep.audit(x, z, ridge=ridge)
    assert_same_audit(scaled, plain, 1e-8, differing=codes(scaled) & {"faint_features"})
    weights = [list(each.worst_task_standardized.values()) for each in (scaled, plain)]
    assert_allclose(*weights, atol=1e-7)
