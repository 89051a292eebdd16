"""A narrow mix of rounded factors is left out only where rounding explains it."""

import numpy as np
import pytest
from oracles import codes

import everyprobe as ep

ROWS = 1500
RNG = np.random.default_rng(0)
TRUE = RNG.normal(size=(ROWS, 3))
X = np.c_[TRUE + 0.01 * RNG.normal(size=TRUE.shape), RNG.normal(size=(ROWS, 3))]
AGE, HEIGHT = np.round(50 + 12 * TRUE[:, 0]), 170 + 12 * TRUE[:, 1]
PARTS = 40 + 8 * TRUE
SHARES = PARTS / PARTS.sum(axis=1, keepdims=True)
COIN, SELDOM = RNG.integers(2, size=ROWS), RNG.random(ROWS) < 0.05

REAL = {
    "two ages": [AGE, AGE + COIN],
    "ages that seldom differ": [AGE, AGE + SELDOM],
    "three visits": [AGE, AGE + COIN, AGE + COIN + SELDOM],
    "tenths": [AGE / 10, (AGE + COIN) / 10],
    "age and year of birth": [AGE, 2020 - AGE - COIN],
    "a total with a bonus": [AGE, HEIGHT.round(), AGE + HEIGHT.round() + COIN],
}
ROUNDED = {
    "shares": SHARES.round(2).T,
    "percentages, rounded down": np.floor(100 * SHARES).T,
    "centimetres and inches": [HEIGHT.round(), (HEIGHT / 2.54).round()],
    "centimetres and millimetres": [HEIGHT.round(), (10 * HEIGHT).round()],
    "metres and yards": [HEIGHT.round(), (HEIGHT / 0.9144).round()],
    "parts and their total": [*PARTS.round().T, PARTS.sum(axis=1).round()],
}


@pytest.mark.parametrize("case", REAL)
def test_a_count_between_columns_is_the_blind_spot(case):
    result = ep.audit(X, np.column_stack(REAL[case]))
    assert len(result.spectrum) == len(REAL[case])
    assert result.worst_r2 == pytest.approx(0, abs=0.1)
    assert "collinear_factors" not in codes(result)


@pytest.mark.parametrize("case", ROUNDED)
def test_what_only_rounding_moves_is_left_out(case):
    result = ep.audit(X, np.column_stack(ROUNDED[case]))
    assert len(result.spectrum) == len(ROUNDED[case]) - 1
    assert result.worst_r2 > 0.9
    assert "collinear_factors" in codes(result)


def test_the_two_kinds_are_told_apart_in_one_table():
    z = np.column_stack([AGE, AGE + COIN, *(100 * SHARES).round().T])
    for result in (ep.audit(X, z), ep.Accumulator().update(X, z).audit()):
        assert len(result.spectrum) == 4
        assert result.task_r2([-1, 1, 0, 0, 0]) == pytest.approx(0, abs=0.02)
