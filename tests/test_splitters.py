"""Scikit-learn's splitters as `cv`, against its own `cross_val_predict`."""

import numpy as np
import pandas as pd
import pytest
from oracles import planted, probe
from sklearn import model_selection as selection

import everyprobe as ep

X, Z = planted(rows=203)
GROUPS = np.random.default_rng(0).integers(14, size=203)
CLASS = X[:, :3].argmax(axis=1)


def assert_refits(result, cv, z=Z, **more):
    expected = selection.cross_val_predict(probe(2), X, z, cv=cv, **more)
    np.testing.assert_allclose(result.predictions().values, expected.reshape(203, -1), 0, 1e-8)


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (selection.KFold(4), None),
        (selection.KFold(7, shuffle=True, random_state=1), None),
        (selection.LeaveOneOut(), None),
        (selection.PredefinedSplit(np.arange(203) % 3), None),
        (selection.GroupKFold(4), GROUPS),
        (selection.GroupKFold(4), np.char.add("person ", GROUPS.astype(str))),
        (selection.LeaveOneGroupOut(), GROUPS),
    ],
)
def test_a_splitter_its_pairs_and_its_generator(cv, groups):
    result = ep.audit(X, Z, cv=cv, groups=groups, ridge=2)
    assert_refits(result, cv, groups=groups)
    for pairs in (list(cv.split(X, Z, groups)), cv.split(X, Z, groups)):
        same = ep.audit(X, Z, cv=pairs, groups=groups, ridge=2)
        np.testing.assert_allclose(same.predictions().values, result.predictions().values, 0, 1e-12)
    assert (ep.assign_folds(203, cv=cv, groups=groups) == result.predictions().folds).all()


def test_groups_from_a_column_are_ordered_as_numbers():
    groups, cv = np.arange(203) % 29, selection.GroupKFold()
    table = pd.DataFrame(Z, columns=list("abc")).assign(who=groups)
    assert_refits(ep.audit(X, table, cv=cv, groups="who", ridge=2), cv, groups=groups)


@pytest.mark.parametrize("form", ["text", "one-hot", "number", "text beside a number"])
def test_stratified_folds_balance_the_classes(form):
    cv, names = selection.StratifiedKFold(4, shuffle=True, random_state=0), ["ant", "bee", "cat"]
    factors, z = {
        "text": (np.array(names)[CLASS], np.eye(3)[CLASS]),
        "one-hot": (np.eye(3)[CLASS],) * 2,
        "number": (CLASS, CLASS),
        "text beside a number": (
            {"kind": np.array(names)[CLASS], "size": Z[:, 0]},
            np.c_[np.eye(3)[CLASS], Z[:, 0]],
        ),
    }[form]
    assert_refits(ep.audit(X, factors, cv=cv, ridge=2, as_is="*"), list(cv.split(X, CLASS)), z)


def test_pairs_count_the_rows_as_given_and_a_splitter_the_complete_ones():
    x, cv = np.where(np.arange(203)[:, None] < 30, np.nan, X), selection.KFold(3)
    for given, sizes in ((cv, [58, 58, 57]), (list(cv.split(X)), [38, 68, 67])):
        folds = ep.audit(x, Z, cv=given, missing="drop").predictions().folds
        assert np.bincount(folds).tolist() == sizes


@pytest.mark.parametrize(
    ("cv", "cause"),
    [
        (selection.ShuffleSplit(random_state=0), "test sets of ShuffleSplit overlap"),
        (selection.RepeatedKFold(n_repeats=2, random_state=0), "overlap"),
        (selection.TimeSeriesSplit(), 'exactly the rows outside.*split="blocked"'),
        (selection.PredefinedSplit(np.arange(203) % 3 - 1), "leaves 68 rows in no test set"),
        ([(np.arange(100), np.arange(100, 203))], "test= for one split"),
        ([(np.arange(100), np.arange(100, 300))], "rows from 0 to 202"),
        (selection.GroupKFold(), "groups="),
        (selection.StratifiedKFold(), "one factor of classes"),
    ],
)
def test_what_is_no_partition_says_why(cv, cause):
    with pytest.raises(ep.InputError, match=cause):
        ep.audit(X, Z, cv=cv)
