"""Whatever the command can read, every call of the library can."""

import inspect
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, planted

import everyprobe as ep

X, Z = planted()
IDS, WHO = np.array([f"s{row}" for row in range(300)]), np.arange(300) // 10
ORDER = np.random.default_rng(0).permutation(300)
FEATURES = pd.DataFrame(X).add_prefix("emb_")
FACTORS = pd.DataFrame(Z, columns=["size", "age", "mood"])
BOTH = pd.concat([FEATURES, FACTORS], axis=1).assign(who=WHO, id=IDS)


@pytest.fixture(autouse=True)
def files(cli):
    np.save("x.npy", X)
    FACTORS.to_csv("z.csv", index=False)
    BOTH.to_csv("both.csv", index=False)
    FEATURES.assign(id=IDS).iloc[ORDER].to_parquet("shuffled.parquet", index=False)


@pytest.mark.parametrize("table", ["both.csv", Path("both.csv"), BOTH, BOTH.to_dict("list")])
def test_columns_by_name_in_a_file_or_a_frame(table, caplog):
    expected = ep.audit(X, FACTORS, groups=WHO)
    named = {"factor_columns": ["size", "AGE", "mood"], "groups": "who", "ids": "id"}
    assert_same_audit(ep.audit(table, **named), expected)
    joined = ep.audit("shuffled.parquet", table, **named)
    assert_same_audit(joined, expected)
    assert joined.predictions().ids.tolist() == IDS.tolist()
    assert "Matched 300 rows by id." in caplog.messages


def test_every_call_takes_paths():
    result, chosen = ep.audit("x.npy", "z.csv", cv=None), {"feature_columns": "emb_*"}
    assert result.predict("both.csv", **chosen) == pytest.approx(result.predict(X))
    assert result.loss_bound("x.npy", "z.csv") == pytest.approx(result.loss_bound(X))
    stream = ep.Accumulator().update(
        "both.csv", groups="who", factor_columns="size,age,mood", **chosen
    )
    assert_same_audit(stream.audit(), ep.audit(X, Z, groups=WHO))
    curves = (
        ep.learning_curve(*each, sizes=[50], n_resamples=1) for each in [("x.npy", "z.csv"), (X, Z)]
    )
    assert next(curves).probe.worst_loss == pytest.approx(next(curves).probe.worst_loss)
    for score in (ep.metrics.mig, ep.metrics.sap):
        assert score("both.csv", factor_columns="size,age,mood", **chosen) == pytest.approx(
            score(X, Z)
        )
    assert ep.metrics.mcc("x.npy", "z.csv").score == pytest.approx(ep.metrics.mcc(X, Z).score)
    assert ep.metrics.linear_cka(
        "shuffled.parquet", "both.csv", ids="id", **chosen
    ) == pytest.approx(1)
    assert ep.metrics.effective_rank("x.npy") == ep.metrics.effective_rank(X)
    pooler = ep.WindowPooler(10)
    assert (pooler.transform("x.npy") == pooler.transform(X)).all()
    smoothers = (
        ep.pretext.Smoother(20).fit(*each).predict(X) for each in [("x.npy", "z.csv"), (X, Z)]
    )
    assert next(smoothers) == pytest.approx(next(smoothers))


def test_predictions_are_written_as_the_command_writes_them(cli):
    ep.audit("x.npy", "z.csv").save_predictions("ours.csv")
    cli("audit", "x.npy", "z.csv", "--predictions", "theirs.csv")
    assert Path("ours.csv").read_text() == Path("theirs.csv").read_text()


def test_a_remedy_is_spelled_as_its_reader_would_write_it(cli):
    with pytest.raises(ep.InputError, match="with factor_columns=") as refusal:
        ep.audit("both.csv")
    assert "--" not in str(refusal.value)
    assert "with --factor-columns" in cli("audit", "both.csv").err


def test_a_result_outlives_its_file():
    result = ep.audit("x.npy", "z.csv")
    np.save("x.npy", X[:1])
    assert np.mean(result.predictions().worst_task_error ** 2) == pytest.approx(result.worst_loss)


def test_progress_is_told_in_rows(streaming):
    told = []
    ep.audit("x.npy", "z.csv", progress=lambda *counts: told.append(counts))
    assert told == [(done, 300) for done in (0, 97, 194, 291, 300)]


def test_options_are_real_keywords(cli):
    assert inspect.signature(ep.audit).parameters["ridge"].default == "auto"
    with pytest.raises(TypeError, match="did you mean 'ridge'"):
        ep.audit(X, Z, rigde=1)
    done = cli("audit", "x.npy", "z.csv", "--split", "BLOCKED", "--cv", "None", "--json", "-")
    assert json.loads(done.out)["settings"]["split"] == "blocked"
