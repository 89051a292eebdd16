"""InfoNCE on a series: its own pairs, its held-out time, and its window."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import everyprobe as ep
from everyprobe.learn import InfoNCE, time_pairs

RNG = np.random.default_rng(0)
ANGLE = np.cumsum(RNG.normal(0.02, 0.05, 6_000))
RATES = 0.5 * np.exp(4 * np.cos(ANGLE[:, None] - np.linspace(0, 2 * np.pi, 20, endpoint=False)) - 4)
COUNTS, PLACE = RNG.poisson(RATES), np.c_[np.cos(ANGLE), np.sin(ANGLE)]


def unseen_r2(transform, x, target, cut):
    probe = LinearRegression().fit(transform(x[:cut]), target[:cut])
    return probe.score(transform(x[cut:]), target[cut:])


def test_sparse_counts_give_the_place_that_drives_them():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*learned nothing")
        learner = InfoNCE(3, time_offset=10).fit(COUNTS[:4_500])
    assert learner.window_ == 10
    with pytest.raises(ep.InputError, match="longer stretch"):
        learner.transform(COUNTS[:1])
    assert unseen_r2(learner.transform, COUNTS, PLACE, 4_500) > 0.9
    assert unseen_r2(np.asarray, COUNTS, PLACE, 4_500) < 0.7


def test_shuffled_time_teaches_nothing():
    with pytest.warns(UserWarning, match="learned nothing.*time order"):
        InfoNCE(3, time_offset=10).fit(RNG.permutation(COUNTS))


def test_clean_rows_and_quick_rhythms_are_not_averaged():
    assert time_pairs.best_window(RATES, 10) == 1
    phases = 2 * np.pi * np.arange(6_000)[:, None] / 5 + np.arange(2)
    assert time_pairs.best_window(np.sin(phases) + RNG.normal(0, 0.3, phases.shape), 10) == 1


@pytest.mark.parametrize("window", [1, 4, 7])
def test_no_row_serves_both_sides(window):
    kept = np.arange(3_000) != 1_234
    starts, held = time_pairs.pairs(kept, 7, window, 0.15, seed=0)
    reaches = time_pairs.averaged(np.eye(3_000), window) > 1e-6
    training, held_out = (
        (reaches[rows] | reaches[rows + 7]).any(axis=0) for rows in (starts[~held], starts[held])
    )
    assert not (training & held_out).any()
    assert not (training | held_out)[1_234]
    assert np.count_nonzero(np.diff(held)) >= 6


@pytest.mark.parametrize(
    ("settings", "paired", "cause"),
    [
        ({}, None, "set time_offset"),
        ({"time_offset": 2}, COUNTS, "its own pairs"),
        ({"time_offset": 0}, None, "1 or more"),
        ({"time_offset": 500}, None, "smaller offset"),
        ({"time_offset": 2, "window": 3}, None, "share rows"),
        ({"window": 3}, COUNTS, "only with time_offset"),
    ],
)
def test_bad_settings_name_their_cause(settings, paired, cause):
    with pytest.raises(ep.InputError, match=cause):
        InfoNCE(**settings).fit(COUNTS, paired)


def test_real_place_cells(real_data):
    table = pd.read_csv(real_data / "spikes/linear_track.csv")[::-1]
    x, position = table.filter(like="unit").to_numpy(), table["pos"].to_numpy()
    learner = InfoNCE(8, time_offset=10).fit(x[:7_200])
    assert learner.converged_
    assert unseen_r2(learner.transform, x, position, 7_200) > 0.43
