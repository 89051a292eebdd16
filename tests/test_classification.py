"""Classes against scikit-learn, and thresholds against the Gaussian formula."""

import json

import classes as benchmark
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import codes, lower_limit, slow
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
CODES = RNG.choice(4, 500, p=[0.4, 0.3, 0.2, 0.1])
NAMES = np.array(["<b>", "ant", "bee", "wasp"])[CODES]
X = np.array([[4, 0, 0], [0, 4, 0], [0, 0, 4], [0.7, 0.7, 4]])[CODES] + RNG.normal(size=(500, 3))
FACTORS = pd.DataFrame({"size": X[:, 0] + RNG.normal(size=500), "kind": NAMES})


FOLDS = ep.assign_folds(500)


def many(n_rows, n_classes=6, d=20, seed=0):
    """Classes in a row, so that least squares hides the inner ones behind the outer."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(n_classes, size=n_rows)
    x = rng.normal(size=(n_rows, d))
    x[:, 0] += 2.5 * kind
    return x @ np.random.default_rng(0).normal(size=(d, d)), np.char.add("c", kind.astype(str))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("test_set", [False, True])
def test_every_score_equals_scikit_learns(test_set, weighted):
    weights = RNG.uniform(0.5, 2, 500) if weighted else None
    scored = np.arange(300, 500) if test_set else np.arange(500)
    if test_set:
        beside = {"sample_weight": weights[300:]} if weighted else {}
        training = {"sample_weight": weights[:300]} if weighted else {}
        test = X[300:], FACTORS[300:], beside
        result = ep.audit(X[:300], FACTORS[:300], test=test, ridge=3, **training)
    else:
        result = ep.audit(X, FACTORS, ridge=3, sample_weight=weights)
    scores, true = result.classify("kind", "ridge"), NAMES[scored]
    outputs, by = result.predictions().values[:, 1:], {"sample_weight": None}
    if weighted:
        by["sample_weight"] = weights[scored]
    guessed, one_hot = np.array(scores.levels)[outputs.argmax(1)], true[:, None] == scores.levels
    expected = {
        "confusion": metrics.confusion_matrix(true, guessed, **by),
        "accuracy": metrics.accuracy_score(true, guessed, **by),
        "balanced_accuracy": metrics.balanced_accuracy_score(true, guessed, **by),
        "auroc": metrics.roc_auc_score(one_hot, outputs, **by),
        "average_precision": metrics.average_precision_score(one_hot, outputs, **by),
    }
    for name, value in expected.items():
        assert_allclose(getattr(scores, name), value, 1e-6)
    assert_allclose(
        [*scores.recall.values()], metrics.recall_score(true, guessed, average=None, **by)
    )
    assert scores.hardest_pair == ("bee", "wasp")


def test_the_ridge_classifier_is_scikit_learns():
    pipeline = make_pipeline(StandardScaler(), RidgeClassifier(3))
    guessed = cross_val_predict(pipeline, X, NAMES, cv=PredefinedSplit(FOLDS))
    confusion = ep.audit(X, FACTORS, ridge=3).classify("kind", "ridge").confusion
    assert (confusion == metrics.confusion_matrix(NAMES, guessed)).all()


@pytest.mark.parametrize(
    ("n_rows", "d", "probe"), [(1500, 20, "softmax"), (600, 20, "logistic"), (1500, 3, "logistic")]
)
def test_the_default_matches_a_logistic_regression_where_ridge_does_not(n_rows, d, probe):
    x, kind = many(n_rows, d=d)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=100, max_iter=2000))
    folds = PredefinedSplit(ep.assign_folds(n_rows))
    theirs = np.mean(cross_val_predict(pipeline, x, kind, cv=folds) == kind)
    result = ep.audit(x, kind)
    assert result.classify().probe == probe
    assert result.accuracy == pytest.approx(theirs, abs=0.025)
    assert result.classify(probe="ridge").accuracy < theirs - 0.15


@pytest.mark.parametrize("seed", range(1, 7))
def test_directions_without_skill_do_not_set_the_softmaxs_penalty(seed):
    """By luck they get a huge penalty in place of an infinite one."""
    assert ep.audit(*many(1500, seed=seed)).accuracy > 0.74  # the best possible is 0.82


def test_weak_signal_in_many_features_is_not_overfitted():
    """The softmax must not read a row's label from its own held-out prediction."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 150)) * np.arange(1, 151) ** -0.5 @ rng.normal(size=(150, 150))
    result = ep.audit(x, x @ rng.normal(size=150) / 28 + rng.normal(size=1200) > 0)
    assert result.classify().probe == "softmax"
    assert result.accuracy > result.classify(probe="logistic").accuracy - 0.015


def test_the_unit_of_unscaled_features_does_not_matter():
    x, kind = many(400)
    small, large = (ep.audit(x * unit, kind, standardize=False).accuracy for unit in (1e-6, 1))
    assert small == pytest.approx(large, abs=0.005)


def test_class_numbers_in_a_long_stream_become_classes(monkeypatch):
    lower_limit(monkeypatch, "sample.MOST_ROWS", 512)
    monkeypatch.setattr("everyprobe.api.accumulator.kept_rows.MOST_ROWS", 600)
    kind = RNG.integers(6, size=1500)
    x = RNG.normal(size=(6, 12))[kind] + RNG.normal(size=(1500, 12))

    def fed(start, stop, **more):
        stream = ep.Accumulator(first_row=start)
        for rows in np.split(np.arange(start, stop), (stop - start) // 100):
            stream.update(x[rows], kind[rows], **more)
        return stream

    declared = fed(0, 1500, categorical="0").audit()
    short = fed(0, 200)
    for stream in (fed(0, 1500), fed(200, 1500).merge(short), fed(0, 200).merge(fed(200, 1500))):
        result = stream.audit()
        assert (result.settled, result.accuracy) == (True, declared.accuracy)
        assert result.level_r2 == pytest.approx(declared.level_r2)
    assert short.audit(test=fed(200, 1500)).accuracy > 0.8


def test_a_rare_class_ranks_by_auroc_and_is_not_among_the_confused():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 3000, 8))
    result = ep.compare({"noise": noise, "real": x}, 0.4 * x[:, 0] + rng.normal(size=3000) > 1.9)
    assert (result.rank_by, result.ranking[0]) == ("auroc", "real")
    verdict = ep.audit(X, np.where(np.arange(500) < 1, "odd", NAMES)).verdict
    assert "Most confused: bee and wasp" in verdict


def test_ordered_class_numbers_get_a_hint():
    assert "categorical='0'" in str(ep.audit(*load_iris(return_X_y=True)))


def test_copies_in_one_representation_unsettle_a_comparison():
    item = RNG.permutation(600) % 150
    features = {"copies": RNG.normal(size=(150, 100))[item], "others": RNG.normal(size=(600, 5))}
    result = ep.compare(features, RNG.random(150)[item] < 0.5)
    assert [audit.settled for audit in result.audits.values()] == [False, True]


def test_wide_rows_are_narrowed_without_loss(monkeypatch):
    x, kind = many(60, n_classes=2, d=200)
    narrowed = ep.audit(x, kind, standardize=False).classify()
    monkeypatch.setattr("everyprobe.probes.classifiers.logistic._Span.of", lambda *_: None)
    plain = ep.audit(x, kind, standardize=False).classify()
    assert narrowed.auroc == pytest.approx(plain.auroc, abs=0.01)


def test_classes_too_many_for_a_sample_get_discriminant_analysis(monkeypatch):
    lower_limit(monkeypatch, "classifying.MOST_FITTED_ROWS", 100)
    x, kind = many(1200)
    folds = PredefinedSplit(ep.assign_folds(1200))
    guessed = cross_val_predict(LinearDiscriminantAnalysis(solver="lsqr"), x, kind, cv=folds)
    confusion = ep.audit(x, kind, ridge=0).classify().confusion
    assert (confusion == metrics.confusion_matrix(kind, guessed)).all()


@pytest.mark.parametrize("probe", ["softmax", "logistic", "knn"])
def test_no_classifier_learns_from_the_labels_that_score_it(probe):
    """Swapping two classes in one fold must swap that fold's hits and misses, and no more."""
    x, kind = many(400, n_classes=2)
    prepared = ep.audit(x, kind, ridge=1, split="shuffled")
    held, swapped = ep.assign_folds(400) == 0, np.where(kind == "c0", "c1", "c0")
    changed = ep.audit(x, np.where(held, swapped, kind), ridge=1, split="shuffled")
    (right, rows, _), (right_after, _, _) = (
        one.classify(probe=probe)._by_block[:, :4].sum(axis=1) for one in (prepared, changed)
    )
    assert rows == held.sum()
    assert right + right_after == rows


@pytest.mark.parametrize("design", [(1_500, 20, 2), slow((1_500, 0, 2)), slow((600, 40, 2))])
def test_no_signal_scores_chance(design):
    accuracies = [benchmark.trial(seed, *design, signal=0)[0].accuracy for seed in range(20)]
    assert np.mean(accuracies) <= 0.52


def test_the_interval_of_independent_rows_is_no_narrower_than_wilsons():
    scores = ep.audit(X, FACTORS).classify()
    wilson = binomtest(scores.confusion.trace(), 500).proportion_ci(method="wilson")
    assert scores.accuracy_ci[0] < wilson.low < wilson.high < scores.accuracy_ci[1]
    assert np.ptp(scores.accuracy_ci) < 2 * np.ptp(wilson)


def test_booleans_numbers_and_one_hot_columns_are_classes():
    by_text = ep.audit(X, NAMES).classify()
    for same in (np.eye(4, dtype=int)[CODES], CODES):
        assert (ep.audit(X, same).classify().confusion == by_text.confusion).all()
    assert (ep.audit(X, CODES, as_is="*").classify().confusion == by_text.confusion).all()
    flags = ep.audit(X, {"ant": CODES == 1, "winged": (CODES > 1).astype(int)})
    both = flags.classify()
    precisions = [flags.classify(name).average_precision for name in ("ant", "winged")]
    assert both.mean_average_precision == pytest.approx(np.mean(precisions))
    assert f"mean average precision of {both.mean_average_precision:.3f}" in flags.verdict


def test_what_has_no_classes_is_explained():
    result = ep.audit(X, FACTORS.assign(same="a", few=np.where(np.arange(500) < 2, "odd", NAMES)))
    with pytest.raises(ep.InputError, match="holds fractions"):
        result.classify("size")
    with pytest.raises(ep.InputError, match="only one class"):
        result.classify("same")
    assert (
        "too few to judge, of odd"
        in ep.audit(X, np.where(np.arange(500) < 2, "odd", NAMES)).verdict
    )
    with pytest.raises(ep.InputError, match="accuracy"):
        ep.compare({"a": X, "b": X[:, :2]}, FACTORS["size"], rank_by="accuracy")


def test_the_verdict_speaks_of_classes_everywhere(cli, open_page, tmp_path):
    np.save("x.npy", X)
    FACTORS[["kind"]].to_csv("z.csv", index=False)
    done = cli("audit", "x.npy", "z.csv", "--json", "-", "--report", "r.html")
    result = ep.audit(X, FACTORS[["kind"]])
    result.save("saved")
    opening = f"accuracy of {result.accuracy:.3f}, against {np.mean(CODES == 0):.3f}"
    page = open_page(tmp_path / "r.html").inner_text("body")
    for text in (done.err, json.loads(done.out)["verdict"], ep.load("saved").verdict, page):
        text = " ".join(text.split())
        assert text.index(opening) < text.index("bee and wasp are taken") < text.index("Telling")
    assert (ep.load("saved").classify().confusion == result.classify().confusion).all()


def test_a_rare_class_that_is_ranked_well_is_skill():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 20))
    result = ep.audit(x, 0.3 * x[:, 0] + rng.normal(size=3000) > 1.8)
    assert result.classify().auroc > 0.6
    assert "no skill" not in result.verdict
    assert "no_skill" not in codes(result)


def test_a_comparison_of_classes_ranks_by_accuracy():
    """One column orders the classes but gives a poor R², and the other is the reverse."""
    rng = np.random.default_rng(0)
    kind = rng.integers(6, size=900)
    ordered = (kind + 0.2 * rng.normal(size=900))[:, None]
    blurred = np.eye(6)[kind] + 0.55 * rng.normal(size=(900, 6))
    features, labels = {"blurred": blurred, "ordered": ordered}, pd.Categorical(kind)
    for result in (ep.compare(features, labels), ep.audit_layers(features, factors=labels)):
        assert (result.rank_by, result.ranking[0]) == ("accuracy", "ordered")
        assert (result.best("mean"), result.tied("auroc")) == ("blurred", ["ordered"])
        gap = result.audits["ordered"].accuracy - result.audits["blurred"].accuracy
        low, high = result.lead("ordered", "blurred")
        assert 0 < low < gap < high < gap + 0.1


@pytest.mark.parametrize("related", [False, True])
def test_an_accumulator_gives_the_accuracy_of_its_sample(related, monkeypatch, tmp_path):
    lower_limit(monkeypatch, "sample.MOST_ROWS", 1024)
    monkeypatch.setattr("everyprobe.api.accumulator.kept_rows.MOST_ROWS", 1100)
    x, kind = many(4000, n_classes=3)
    if related:  # subjects in turn, whose features tell only who they are
        who = np.arange(4000) // 50
        x = 3 * RNG.normal(size=(80, 60))[who] + RNG.normal(size=(4000, 60))
        kind = np.array([*"abc"])[who % 3]
    stream = ep.Accumulator()
    for rows in np.split(np.arange(4000), 16):
        stream.update(x[rows], kind[rows])
    scores = stream.audit().classify()
    assert scores.n_rows <= 1024
    assert (
        scores.accuracy < 0.5
        if related
        else scores.accuracy == pytest.approx(ep.audit(x, kind).accuracy, abs=0.03)
    )
    stream.save(tmp_path / "state")
    assert ep.load(tmp_path / "state").update(x[:100], kind[:100]).audit().accuracy is None


@pytest.mark.parametrize("d", [2, 12])
def test_the_neighbours_probe_is_scikit_learns_for_every_task(d, monkeypatch):
    monkeypatch.setattr("everyprobe.probes.nonlinear.knn._COUNTS", (7,))
    x = RNG.normal(size=(500, d))
    z = np.c_[np.sin(3 * x[:, 0]), x[:, 1] ** 2] + 0.1 * RNG.normal(size=(500, 2))
    result = ep.audit(x, z, probe="knn", standardize=False)
    label = z @ [*result.worst_task.values()]
    guessed = cross_val_predict(KNeighborsRegressor(7), x, label, cv=PredefinedSplit(FOLDS))
    assert result.worst_r2 == pytest.approx(metrics.r2_score(label, guessed))


def test_a_few_curved_features_get_the_neighbours_figure(monkeypatch):
    x = RNG.normal(size=(500, 2))
    rings = np.where(np.hypot(*x.T) > 1.2, "outer", "inner")
    by_neighbours = ep.audit(x, rings, probe="knn")
    assert f"an accuracy of {by_neighbours.accuracy:.3f}" in ep.audit(x, rings).verdict
    assert by_neighbours.accuracy > 0.9
    assert "nearest rows" not in ep.audit(x, x[:, 0] + RNG.normal(size=500)).verdict
    lower_limit(monkeypatch, "MAX_TREE_ROWS", 100)
    with pytest.raises(ep.InputError, match="100"):
        ep.audit(x, rings, probe="knn")


def test_the_gaussian_error_holds_only_for_gaussian_data():
    noise = RNG.normal(size=(40_000, 2))
    z = RNG.normal(size=noise.shape)
    found = ep.audit(z + noise * [1, 0.3], z + 9).threshold_errors()
    assert found.gaussian[0] == pytest.approx(0.25, abs=0.005)  # rho is the root of a half
    assert np.abs(found.measured - found.gaussian).max() < 0.01
    signs = ep.audit(np.sign(z) + 0.3 * noise, np.sign(z)).threshold_errors(["0"])
    assert signs.measured[0] < 0.002 < 0.08 < signs.gaussian[0]


def test_the_command_shows_both(cli, open_page, tmp_path):
    np.save("x.npy", X)
    FACTORS.to_csv("z.csv", index=False)
    done = cli("audit", "x.npy", "z.csv", "--classification", "--json", "-", "--report", "r.html")
    expected = ep.audit(X, FACTORS).classify(probe="logistic")
    assert (
        json.loads(done.out)["classes"]["kind"]["logistic"]["confusion"]
        == expected.confusion.tolist()
    )
    for text in (done.err, open_page(tmp_path / "r.html").inner_text("#classification")):
        assert "bee and wasp" in text
        assert "Gaussian" in text
