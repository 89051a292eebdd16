import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import assert_same_audit, codes, refit
from sklearn.metrics import r2_score

import everyprobe as ep

RNG = np.random.default_rng(0)
CLASS = RNG.integers(3, size=300)
COLOUR = np.array(["blue", "green", "red"])[CLASS]
X = RNG.normal(size=(300, 5)) + 2 * np.eye(5)[CLASS]
SIZE = X[:, 4] + RNG.normal(size=300)
ONE_HOT = np.c_[np.eye(3)[CLASS], SIZE]
FRAME = pd.DataFrame({"colour": COLOUR, "size": SIZE})
EXPECTED = ep.audit(X, ONE_HOT, ridge=1)
AGAINST_ONE_HOT = {"but": "mean_r2", "differing": {"collinear_factors"}}


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype({"colour": object}),
        FRAME.astype({"colour": pd.CategoricalDtype(["red", "unused", "green", "blue"])}),
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).cast({"colour": pl.Categorical}),
        pl.from_pandas(FRAME).cast({"colour": pl.Enum(["red", "green", "blue"])}),
    ],
)
def test_a_category_is_one_hot_under_its_own_name(frame, tmp_path):
    result = ep.audit(X, frame, ridge=1)
    assert_same_audit(result, EXPECTED, **AGAINST_ONE_HOT)
    assert result.factor_names == ("colour=blue", "colour=green", "colour=red", "size")
    predicted = refit(X, ONE_HOT, ep.assign_folds(300), 1)
    pooled = r2_score(ONE_HOT[:, :3], predicted[:, :3], multioutput="variance_weighted")
    assert result.r2 == pytest.approx({"colour": pooled, "size": r2_score(SIZE, predicted[:, 3])})
    assert result.level_r2["colour=red"] == pytest.approx(r2_score(ONE_HOT[:, 2], predicted[:, 2]))
    assert "collinear_factors" not in codes(result)
    result.save(tmp_path / "saved")
    assert ep.load(tmp_path / "saved").to_dict() == result.to_dict()


@pytest.mark.parametrize("labels", [COLOUR, COLOUR.tolist(), pd.Categorical(CLASS)])
def test_a_vector_of_labels(labels):
    assert ep.audit(X, labels).worst_r2 == pytest.approx(ep.audit(X, ONE_HOT[:, :3]).worst_r2)


def test_letter_case_and_spacing():
    typed = FRAME.assign(
        colour=[f" {c.upper()}" if at % 9 == 0 else c for at, c in enumerate(COLOUR)]
    )
    result = ep.audit(X, typed, ridge=1)
    assert_same_audit(result, ep.audit(X, FRAME, ridge=1), differing={"respelled_labels"})
    assert "respelled_labels" in codes(result)
    assert len(ep.audit(X, typed.astype({"colour": "category"})).level_r2) == 6


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([f"id-{row}-x" for row in range(300)], "ids or free text"),
        (["nothing"] * 200 + [f"remark on row {row}" for row in range(100)], "ids or free text"),
        ([f"{name} " * 40 for name in COLOUR], "ids or free text"),
        (pd.Categorical(range(300)), "as ids do"),
        ([*map(str, CLASS[1:]), "oops"], "'oops' in row 299"),
        ([*CLASS[1:].tolist(), "oops"], "'oops' in row 299"),
        ([f"{10 * each}%" for each in CLASS], "plain number"),
        (["a", "A", "b"] * 100, "both 'A' and 'a'"),
        ([*COLOUR[1:], "N/A"], "'c' of the factors has no value in row 299"),
        (pd.date_range("2020", periods=300), "not numeric"),
    ],
)
def test_what_is_no_category(column, cause):
    with pytest.raises(ep.InputError, match=cause):
        ep.audit(X, pd.DataFrame({"c": column}))


def test_a_test_set_may_lack_a_level_or_add_one():
    some = CLASS != 1
    found = ep.audit(X, FRAME, test=(X[some], FRAME[some][["size", "colour"]]))
    assert_same_audit(found, ep.audit(X, ONE_HOT, test=(X[some], ONE_HOT[some])), **AGAINST_ONE_HOT)
    added, test = ep.audit(X[some], FRAME[some], test=(X + 1e-1, FRAME)), (X + 1e-1, ONE_HOT)
    assert_same_audit(added, ep.audit(X[some], ONE_HOT[some], test=test), **AGAINST_ONE_HOT)
    assert "absent_classes" in codes(added)
    assert added.classify().confusion[1].tolist()[1] == 0 < added.classify().confusion[1].sum()
    train, held = (
        ep.Accumulator().update(*each) for each in [(X[some], FRAME[some]), (X + 1e-1, FRAME)]
    )
    assert_same_audit(train.audit(test=held), added)


def test_batches_of_a_declared_category():
    stream, frame = ep.Accumulator(), FRAME.astype({"colour": "category"})
    for rows in np.split(np.arange(300), [0, 1, 2, 50]):
        stream.update(X[rows], frame.iloc[rows])
    assert_same_audit(stream.audit(), ep.audit(X, FRAME))


def test_on_the_command_line(cli):
    np.save("x.npy", X)
    np.save("less.npy", X[:, :2])
    FRAME.assign(digit=CLASS).to_csv("z.csv", index=False)
    for flags in (
        "--factor-columns colour,size",
        "--factor-columns digit,size --categorical digit",
    ):
        done = cli("audit", "x.npy", "z.csv", *flags.split(), "--ridge", 1, "--json", "-")
        assert json.loads(done.out)["spectrum"] == pytest.approx(EXPECTED.spectrum)
    assert "colour" in cli("audit", "x.npy", "z.csv", "--report", "r.html").out
    assert "colour=green" in Path("r.html").read_text()
    assert cli("compare", "x.npy", "less.npy", "z.csv", "--report", "r.html").status == 0
    np.savez("both.npz", x=X, y=COLOUR)
    assert list(json.loads(cli("audit", "both.npz:x", "both.npz:y", "--json", "-").out)["r2"]) == [
        "y"
    ]
