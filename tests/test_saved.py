"""Saved files. The fixtures were written once, and every later release must open them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_audit, refit, spectrum
from safetensors.numpy import save_file
from sklearn.metrics import r2_score

import everyprobe as ep

FIXTURES = Path(__file__).parent / "fixtures"
# No random numbers: their streams may change between NumPy releases, and the fixtures cannot.
X = np.sin(np.outer(np.arange(120), [1, 2.3, 3.7]))
Z = X[:, :2] + np.cos(np.outer(np.arange(120), [0.7, 5.1])) * [0.3, 1]


@pytest.mark.parametrize("cv", [5, None])
def test_round_trips(tmp_path, cv):
    for result in (ep.audit(X, Z, cv=cv, scale="raw"), ep.compare({"a": X, "b": X**2}, Z, cv=cv)):
        result.save(tmp_path / "saved")
        loaded = ep.load(tmp_path / "saved")
        assert loaded.to_dict() == result.to_dict()
        loaded.report(tmp_path / "report.html")


def test_version_1_opens():
    expected = spectrum(Z, refit(X, Z, ep.assign_folds(120), 1), "whitened")
    result = ep.load(FIXTURES / "audit-1.safetensors")
    assert_allclose(result.spectrum, expected, 1e-9)
    assert_allclose(result.predict(X), refit(X, Z, None, 1), atol=1e-9)
    comparison = ep.load(FIXTURES / "comparison-1.safetensors")
    assert comparison.ranking == ["all", "first"]
    assert_same_audit(comparison.audits["all"], result)
    stream = ep.load(FIXTURES / "accumulator-1.safetensors")
    assert_same_audit(stream.update(X[70:], Z[70:]).audit(ridge=1), result)


def test_truncated_foreign_and_newer_files(tmp_path):
    path, whole = tmp_path / "file", (FIXTURES / "audit-1.safetensors").read_bytes()
    for size in (3, 200, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ep.InputError, match="damaged"):
            ep.load(path)
    save_file({"weights": X}, path)
    with pytest.raises(ep.InputError, match="did not save it"):
        ep.load(path)
    save_file({"weights": X}, path, {"everyprobe": json.dumps({"format_version": 99})})
    with pytest.raises(ep.InputError, match="upgrade"):
        ep.load(path)


@pytest.mark.parametrize("method", ["save", "report"])
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch, method):
    def full(_):
        raise OSError("No space left on device")

    path = tmp_path / "file"
    getattr(ep.audit(X[:50], Z[:50]), method)(path)
    old = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        getattr(ep.audit(X, Z), method)(path)
    assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]


def test_nothing_is_saved_over_data(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, X)
    pair = ep.Comparison({name: ep.audit(path, Z) for name in "ab"})
    adapter = ep.retention(path, compress="int8").adapter("int8")
    for write in (ep.Accumulator().update(path, Z).save, adapter.save, pair.save, pair.report):
        with pytest.raises(ep.InputError, match="would be overwritten"):
            write(path)
    assert np.array_equal(np.load(path), X)


def test_a_saved_file_has_the_usual_permissions_and_keeps_changed_ones(tmp_path):
    path, plain, result = tmp_path / "file", tmp_path / "plain", ep.audit(X, Z)
    plain.touch()
    result.save(path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    result.save(path)
    assert path.stat().st_mode & 0o777 == 0o640


def test_version_2_opens():
    z = {"a": Z[:, 0], "b": Z[:, 1], "side": np.where(X[:, 0] > 0, "up", "down")}
    result, expected = ep.load(FIXTURES / "audit-2.safetensors"), ep.audit(X, z, ridge=1)
    assert_same_audit(result, expected)
    with pytest.raises(ep.InputError, match="same folds"):
        ep.Comparison({"saved": result, "other": ep.audit(X, z, random_state=1)})
    assert ep.load(FIXTURES / "comparison-2.safetensors").ranking == ["all", "first"]
    stream = ep.load(FIXTURES / "accumulator-2.safetensors")
    found = stream.update(X[70:], {name: each[70:] for name, each in z.items()}).audit(ridge=1)
    assert_same_audit(found, expected)
    assert ep.Comparison({"batches": found, "saved": result}).ranking


def labelled(rows):
    at = np.arange(120)[rows]
    return {"controls": np.cos(0.3 * at), "sample_weight": 1 + at % 3, "repeats": at // 2}


def test_version_2_opens_with_real_labels():
    z = Z + 3 * np.repeat(Z[::2], 2, axis=0)
    expected = ep.audit(X, z, ridge=1, **labelled(slice(None)))
    stream = ep.load(FIXTURES / "accumulator-labels-2.safetensors")
    stream.update(X[71:], z[71:], **labelled(slice(71, None)))
    for found in (ep.load(FIXTURES / "audit-labels-2.safetensors"), stream.audit(ridge=1)):
        assert_same_audit(found.denoised, expected.denoised)
        assert found.controls_r2 == pytest.approx(expected.controls_r2)
        assert found.best_r2_limit == pytest.approx(expected.best_r2_limit)


def test_version_2_opens_with_layers_retention_and_splines():
    layers = ep.load(FIXTURES / "layers-2.safetensors")
    assert layers.ranking == ["1", "0"]
    assert_same_audit(layers.audits["1"], ep.audit(X, Z, ridge=1))
    kept = ep.load(FIXTURES / "retention-2.safetensors")
    for adapter in (kept.adapter("int4"), ep.load(FIXTURES / "adapter-2.safetensors")):
        assert np.abs(adapter.transform(adapter.compress(X)) - X).max() < np.ptp(X) / 15
    flow, rows = (
        ep.load(FIXTURES / "SegmentFlow-2.safetensors"),
        np.load(FIXTURES / "learner-rows-2.npz"),
    )
    assert "splines" in flow.reason_
    assert_allclose(flow.transform(rows["x"]), rows["SegmentFlow"], atol=1e-4)
    assert_allclose(flow.inverse_transform(rows["SegmentFlow"]), rows["x"], atol=1e-3)


def test_version_2_opens_with_a_kernel_and_keeps_its_shared_penalty():
    kernel = ep.load(FIXTURES / "audit-rbf-2.safetensors")
    expected = ep.audit(X[:30], Z[:30], probe="rbf", bandwidth=2, n_landmarks=30, ridge=1)
    assert_same_audit(kernel, expected, 1e-6)
    assert_same_audit(kernel.linear, expected.linear)
    assert_allclose(kernel.predict(X), expected.predict(X), atol=1e-6)
    tuned = ep.load(FIXTURES / "audit-auto-2.safetensors")
    z = np.c_[X[:, 2] + 0.01 * np.cos(1.4 * np.arange(120)), Z[:, 1], np.cos(0.3 * np.arange(120))]
    expected = ep.audit(X, z, split="shuffled")
    assert tuned.ridge == ep.audit(X, z, ridge="shared", split="shuffled").ridge != expected.ridge
    assert_allclose(tuned.penalties, expected.penalties)


def test_version_3_opens_with_a_flow_of_mixed_evidence_and_a_learner_of_time():
    rows = np.load(FIXTURES / "learner-rows-3.npz")
    flow = ep.load(FIXTURES / "SegmentFlow-mixed-3.safetensors")
    assert flow.mixed_evidence_
    assert_allclose(flow.transform(rows["x"]), rows["linear"], atol=1e-4)
    assert_allclose(flow.nonlinear_transform(rows["x"]), rows["nonlinear"], atol=1e-4)
    learner = ep.load(FIXTURES / "InfoNCE-time-3.safetensors")
    assert learner.window_ == 10
    assert_allclose(learner.transform(rows["counts"]), rows["InfoNCE"], atol=1e-4)


def test_version_3_opens():
    expected = ep.audit(X, Z, ridge=1, split="blocked")
    result = ep.load(FIXTURES / "audit-3.safetensors")
    assert_same_audit(result, expected)
    assert "5 blocked folds" in result.verdict
    assert_allclose(result.predict(X), refit(X, Z, None, 1), atol=1e-9)
    kernel = ep.load(FIXTURES / "audit-rbf-3.safetensors")
    assert_allclose(
        kernel.predict(X), ep.load(FIXTURES / "audit-rbf-2.safetensors").predict(X), 1e-6
    )
    for name, ranking in (("comparison", ["all", "first"]), ("layers", ["1", "0"])):
        compared = ep.load(FIXTURES / f"{name}-3.safetensors")
        assert compared.ranking == ranking
        assert_same_audit(compared.audits[ranking[0]], ep.audit(X, Z, ridge=1))
    stream = ep.load(FIXTURES / "accumulator-3.safetensors")
    assert_same_audit(stream.update(X[70:], Z[70:]).audit(ridge=1), ep.audit(X, Z, ridge=1))
    curve = ep.load(FIXTURES / "curve-3.safetensors")
    assert curve.probe.sizes.tolist() == [10, 90]
    # The first factor is one twelfth noise, and the second is half noise.
    assert_allclose(1 - curve.probe.band()[1, -1], (0.92 + 0.5) / 2, atol=0.1)


@pytest.mark.parametrize("version", [2, 3])
def test_a_retention_by_variance_opens_and_asks_to_be_run_again(version, tmp_path):
    kept = ep.load(FIXTURES / f"retention-{version}.safetensors")
    assert kept.kept == pytest.approx({"pca:2": 0.540206, "int4": 0.996937}, abs=1e-6)
    assert (kept.smallest, kept.settled) == ("int4", False)
    assert kept.warnings[0].code == "outdated_result"
    assert "run the retention again" in kept.verdict
    assert len(kept.worst_rows["pca:2"]["low"]) == 5
    assert kept.adapter("pca:2").compress(X, packed=True).nbytes == 120 * 16
    kept.report(tmp_path / "report.html")
    kept.save(tmp_path / "again")
    assert ep.load(tmp_path / "again").to_dict() == kept.to_dict()


def measured_retention():
    labels = {"size": Z[:, 0], "kind": np.where(X[:, 2] > 0, "high", "low")}
    search = {"queries": X[:20] + 0.1, "relevant": np.arange(20), "decide_by": "ndcg"}
    return ep.retention(X, compress="pca:2,int4", factors=labels, **search)


def test_version_3_opens_with_a_retention_of_labels_and_searches():
    kept = ep.load(FIXTURES / "retention-measured-3.safetensors")
    expected = measured_retention()
    assert (kept.decide_by, kept.settled, kept.smallest) == ("ndcg", True, None)
    for figure in ("reference_mean_r2", "reference_accuracy", "reference_ndcg"):
        assert getattr(kept, figure) == pytest.approx(getattr(expected, figure), abs=1e-6)
    # The file is from when queries were rounded and each fold had its own steps.
    stored = {
        "kept": {"pca:2": 0.5415497, "int4": 0.9969393},
        "kept_labels": {"pca:2": 0.6890157, "int4": 0.9985891},
        "accuracy": {"pca:2": 0.6750000, "int4": 0.9916667},
        "recall_rescored": {"pca:2": 0.9850000, "int4": 1.0000000},
        "ndcg": {"pca:2": 0.6034946, "int4": 0.7997569},
    }
    for figure, by_name in stored.items():
        assert getattr(kept, figure) == pytest.approx(by_name, abs=1e-6)
    assert kept.kept_range["pca:2"] == pytest.approx((0.5393086, 0.5522529))
    assert kept.worst_task["pca:2"] == pytest.approx(
        {"size": 0.1384456, "kind=high": 0.7002974, "kind=low": -0.7002974}, abs=1e-6
    )


def in_runs():
    """Thirty subjects in turn, whose label the features do not hold."""
    at = np.arange(600)
    x = np.sin(np.outer(1 + at // 20, np.arange(1, 13) ** 1.5))
    return x + 0.7 * np.sin(np.outer(at, np.arange(1, 13) ** 1.7 + 0.3)), np.cos(at // 20 * 7.77)


def test_version_3_opens_with_what_the_rows_decided():
    x, y = in_runs()
    numbered = np.c_[x, np.arange(600)]
    result, expected = ep.load(FIXTURES / "audit-decided-3.safetensors"), ep.audit(x, y, ridge=1)
    assert_same_audit(result, expected, differing={"id_column"})
    assert (result.split, result.split_reason) == ("blocked", expected.split_reason)
    assert_allclose(result.predict(numbered), expected.predict(x), atol=1e-9)
    stream = ep.load(FIXTURES / "accumulator-stretches-3.safetensors")
    found = stream.update(x[400:], y[400:]).audit(ridge=1)
    assert found.split == "blocked"
    assert found.mean_r2 == pytest.approx(expected.mean_r2, abs=0.1)


def test_version_2_opens_with_related_rows():
    found = ep.load(FIXTURES / "accumulator-related-2.safetensors").audit(ridge=1)
    assert found.mean_r2 == pytest.approx(ep.audit(*in_runs(), ridge=1, split="shuffled").mean_r2)
    assert not found.settled


def test_a_flow_of_version_1_cleans_and_reports(tmp_path):
    x = np.load(FIXTURES / "learner-rows-1.npz")["x"]
    parts = ep.separate(x, FIXTURES / "SegmentFlow-1.safetensors")
    assert_allclose(parts.flow.transform(parts.clean(0)), parts.components * [0, 1], atol=1e-3)
    parts.report(tmp_path / "page.html")
    assert ", kept" in (tmp_path / "page.html").read_text()


def test_the_subgroups_and_the_transfer_of_version_3_open():
    is_late = np.arange(120) >= 60
    predicted = refit(X, Z, ep.assign_folds(120), 1)
    sliced = ep.load(FIXTURES / "audit-subgroups-3.safetensors")
    expected = r2_score(Z[is_late], predicted[is_late], multioutput="raw_values")
    assert_allclose(list(sliced.slices["late"].r2.values()), expected, atol=1e-9)
    assert_allclose(X @ sliced.coef.T + sliced.intercept, refit(X, Z, None, 1), atol=1e-9)

    transfer = ep.load(FIXTURES / "transfer-3.safetensors")
    early = ep.audit(X[~is_late], Z[~is_late], ridge=1)
    expected = r2_score(-Z[is_late], early.predict(X[is_late]), multioutput="raw_values")
    assert_allclose(list(transfer.audits["early", "late"].r2.values()), expected, atol=1e-9)
    assert transfer.fates["early", "late"] == "inverted"


def test_the_classes_of_version_3_open():
    loaded = ep.load(FIXTURES / "audit-classes-3.safetensors")
    scores = loaded.classify()
    assert (loaded.settings.probe, scores.probe, scores.levels) == ("knn", "knn", ("down", "up"))
    assert scores.confusion.sum(axis=1).tolist() == np.bincount(X[:, 0] > 0).tolist()
    assert f"accuracy of {scores.confusion.trace() / len(X):.3f}" in loaded.verdict
    assert np.mean(loaded.predict(X).argmax(axis=1) == (X[:, 0] > 0)) > 0.8
