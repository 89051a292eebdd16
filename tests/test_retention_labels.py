"""What candidates keep of the user's labels, against refits and plain audits."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import everyprobe as ep
from everyprobe.api.retention.wording import table

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 12)) * 0.8 ** np.arange(12)
NOISE = 0.3 * RNG.normal(size=(900, 2))
# One label lies along the loudest column, and the other along the faintest.
LABELS = pd.DataFrame(NOISE + X[:, [0, 11]] / X[:, [0, 11]].std(axis=0), columns=["loud", "faint"])
KINDS = np.array(["ant", "bee", "wasp"])[(X[:, :3] / X[:, :3].std(axis=0)).argmax(axis=1)]
TRIED = "int8,pca:4,first:11"


def test_the_share_is_that_of_refits():
    def mean_r2(x):
        folds = PredefinedSplit(ep.assign_folds(900))
        return r2_score(LABELS, cross_val_predict(LinearRegression(), x, LABELS, cv=folds))

    result = ep.retention(X, {"signs": np.sign(X)}, compress=TRIED, factors=LABELS)
    others = {"signs": np.sign(X), "pca:4": PCA(4).fit_transform(X), "first:11": X[:, :11]}
    for name, x in others.items():
        share = mean_r2(x) / mean_r2(X)
        assert result.kept_labels[name] == pytest.approx(share, abs=0.01)  # ridge shrinks a little
        assert result.kept_labels_ci[name][0] < share < result.kept_labels_ci[name][1]
    pca = PCA(4).fit(X)
    restored = pca.inverse_transform(pca.transform(X)) / X.std(axis=0)
    audits = {name: ep.audit(others[name], LABELS) for name in ("signs", "first:11")}
    audits["pca:4"] = ep.audit(restored, LABELS, standardize=False)
    for name, audit in audits.items():
        assert result.mean_r2[name] == pytest.approx(audit.mean_r2, abs=1e-8)
    assert result.worst_task["int8"] is None
    assert result.worst_task["first:11"]["faint"] > 0.99
    assert result.worst_task_drop["first:11"] == pytest.approx(1 / 1.09, abs=0.05)
    assert result.accuracy is None
    plain = ep.retention(X, {"signs": np.sign(X)}, compress=TRIED)
    assert result.kept == pytest.approx(plain.kept)
    assert plain.kept_labels is None


def test_the_interval_holds_the_planted_share():
    def interval(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(600, 2))
        labels = x @ [2, 1] + rng.normal(size=600)
        return ep.retention(x, compress="first:1", factors=labels).kept_labels_ci["first:1"]

    ends = np.array([interval(seed) for seed in range(20)])
    assert np.mean((ends[:, 0] < 0.8) & (ends[:, 1] > 0.8)) >= 0.85
    assert np.ptp(ends, axis=1).max() < 0.25


def test_the_advice_rests_on_the_labels():
    assert ep.retention(X, compress="int8,pca:1").smallest == "int8"
    assert ep.retention(X, compress="int8,first:1", factors=LABELS.loud).smallest == "first:1"
    faint = ep.retention(X, compress="first:11", factors=LABELS.faint, fail_below=0.9)
    assert faint.kept["first:11"] > 0.9
    assert faint.smallest is None
    forced = ep.retention(X, compress="int8,first:1", factors=LABELS.loud, decide_by="kept")
    assert forced.smallest == "int8"


def test_classes_have_the_accuracy_of_an_audit():
    result = ep.retention(X, compress="first:3,first:1", factors=KINDS, decide_by="accuracy")
    assert result.reference_accuracy == ep.audit(X, KINDS).accuracy
    assert result.accuracy["first:1"] == ep.audit(X[:, :1], KINDS).accuracy < 0.7
    assert result.smallest == "first:3"
    assert f"accuracy is {result.accuracy['first:3']:.3f} against" in result.verdict


def test_accuracy_counts_only_above_the_commonest_class():
    rare = np.where(X[:, 5] > np.quantile(X[:, 5], 0.96), "yes", "no")
    result = ep.retention(X, compress="float16,first:1", factors=rare, decide_by="accuracy")
    assert result.accuracy["first:1"] == pytest.approx(0.96)
    assert result.kept_accuracy == pytest.approx({"float16": 1, "first:1": 0}, abs=1e-9)
    assert result.passes == {"float16": True, "first:1": False}


def test_no_share_is_kept_of_the_accuracy_of_chance():
    shuffled = np.random.default_rng(0).permutation(KINDS)
    result = ep.retention(X, compress=TRIED, factors=shuffled, decide_by="accuracy")
    assert not any(result.passes.values())
    assert "shows no skill" in result.verdict


def test_all_the_principal_components_keep_the_accuracy():
    """The columns share a few factors, so most components are noise that must stay faint."""
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(300, 3))
    x = sources @ rng.normal(size=(3, 80)) + 0.2 * rng.normal(size=(300, 80))
    x = np.c_[x * 10 ** rng.uniform(-2, 2, 80), np.ones(300)]
    kinds = np.array(["ant", "bee", "wasp"])[sources.argmax(axis=1)]
    result = ep.retention(x, compress="pca:81", factors=kinds)
    assert result.accuracy["pca:81"] == pytest.approx(result.reference_accuracy, abs=0.011)
    assert result.kept_labels["pca:81"] == pytest.approx(1, abs=0.005)


def test_the_two_drops_have_their_own_titles():
    def titles(**options):
        return {*table(ep.retention(X, compress="int8", **options))[0]}

    assert titles() & {"Worst drop", "Labels' drop"} == {"Worst drop"}
    assert titles(factors=LABELS) & {"Worst drop", "Labels' drop"} == {"Labels' drop"}


def test_no_share_is_kept_of_no_skill(tmp_path):
    result = ep.retention(X, compress="int8", factors=NOISE)
    assert (result.smallest, result.to_dict()["kept_labels"]) == (None, {"int8": None})
    assert "no_skill" in {warning.code for warning in result.warnings}
    result.report(tmp_path / "report.html")


def test_a_copy_of_a_label_in_a_candidate_is_found():
    result = ep.retention(X, {"cheat": np.c_[X[:, :2], LABELS]}, factors=LABELS)
    assert [w.message[:6] for w in result.warnings if w.code == "copied_factor"] == ["cheat:"]


@pytest.mark.parametrize("way", ["memory", "streaming", "cluster"])
def test_files_are_joined_by_id_and_have_the_groups(way, cli, request):
    ids, groups = [f"row {at}" for at in range(900)], np.arange(900) // 3
    labels = LABELS.assign(kind=np.unique(KINDS, return_inverse=True)[1])
    options = {"compress": TRIED, "categorical": "kind"}
    expected = ep.retention(X, factors=labels, groups=groups, **options)
    pd.DataFrame({"id": ids, "vector": [*X]})[::-1].to_parquet("x.parquet", index=False)
    labels.assign(id=ids, who=groups).to_parquet("labels.parquet")
    if way == "streaming":
        request.getfixturevalue(way)
    elif way == "cluster":
        options["cluster"] = request.getfixturevalue("client")
    found = ep.retention("x.parquet", factors="labels.parquet", ids="id", groups="who", **options)
    for figure in ("kept", "kept_labels", "accuracy", "recall"):
        assert getattr(found, figure) == pytest.approx(getattr(expected, figure), abs=1e-6)


def test_labels_in_the_table_of_the_reference_with_gaps_and_packed_bits():
    frame = pd.DataFrame(X).add_prefix("x").assign(loud=LABELS.loud)
    expected = ep.retention(X, {"bits": X[:, :8] > 0}, factors=LABELS.loud)
    packed = {"bits": np.packbits(X[:, :8] > 0, axis=1)}
    found = ep.retention(frame, packed, factor_columns="loud", unpack_bits=True)
    assert found.kept_labels == pytest.approx(expected.kept_labels)
    assert found.reference_bytes == expected.reference_bytes
    gaps = LABELS.assign(faint=LABELS.faint.where(np.arange(900) % 3 > 0))
    for missing, n_rows in (("drop", 600), ("available", 900)):
        result = ep.retention(X, compress="first:11", factors=gaps, missing=missing)
        assert result.n_rows == n_rows
        assert result.kept_labels["first:11"] == pytest.approx(0.5, abs=0.03)


def test_the_command_gates_on_the_labels(cli, tmp_path, open_page):
    np.save("x.npy", X)
    LABELS.rename(columns={"faint": "<b>faint"}).to_csv("labels.csv", index=False)
    line = "retention", "x.npy", "--try", "first:1", "--factors", "labels.csv", "--fail-below", 0.95
    done = cli(*line, "--factor-columns", "loud", "--json", "-")
    assert (done.status, json.loads(done.out)["decide_by"]) == (0, "labels")
    done = cli(*line, "--report", "keep.html")
    assert (done.status, "of the labels' mean R²" in done.err) == (1, True)
    page = open_page(tmp_path / "keep.html", 390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "<b>faint" in page.locator("#tasks").text_content()
    assert "would be overwritten" in cli(*line, "--json", "labels.csv").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decide_by": "labels"}, "needs labels"),
        ({"decide_by": "best"}, "choose from"),
        ({"categorical": "kind"}, "names labels"),
        ({"factors": LABELS[1:]}, "900 rows in the reference but 899"),
        ({"factors": LABELS, "decide_by": "accuracy"}, "no accuracy"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ep.InputError, match=message):
        ep.retention(X, compress="int8", **options)
