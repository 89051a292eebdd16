"""The accelerators' path, run on CPU tensors."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, planted, refit, spectrum

import everyprobe as ep
from everyprobe.io.sources import foreign_arrays

X, Z = (each.astype(np.float32) for each in planted(rows=600))


@pytest.fixture(autouse=True)
def copied(monkeypatch):
    """The size of each copy to the host."""
    monkeypatch.setattr(foreign_arrays, "HOST_DEVICES", ())
    sizes = []

    def counting(to_host):
        return lambda array: (sizes.append(np.prod(array.shape)), to_host(array))[1]

    for name in ("from_torch", "from_jax"):
        monkeypatch.setattr(foreign_arrays, name, counting(getattr(foreign_arrays, name)))
    return sizes


@pytest.fixture(params=["torch", "jax.numpy"])
def placed(request):
    return pytest.importorskip(request.param).asarray


def test_an_audit_gives_what_refits_give(placed):
    x = X + np.float32(1e4)  # which products in float32 would not survive
    result = ep.audit(placed(x), placed(Z), ridge=2)
    predicted = refit(x.astype(float), Z.astype(float), ep.assign_folds(600), 2)
    np.testing.assert_allclose(result.spectrum, spectrum(Z, predicted, "whitened"), 1e-9)
    np.testing.assert_allclose(result.predictions().values, predicted, 0, 1e-8)


def test_batches_are_not_copied_to_the_host(placed, copied, monkeypatch):
    monkeypatch.setattr("everyprobe.api.accumulator.batch_buffer._MOST_ROWS", 1_000)
    monkeypatch.setattr("everyprobe.rows.sample.MOST_ROWS", 128)
    x, z = (each.astype(np.float32) for each in planted(rows=6_000))
    stream = ep.Accumulator()
    for start in range(0, 6_000, 100):
        stream.update(placed(x[start : start + 100]), placed(z[start : start + 100]))
    assert sum(copied) < 4 * 128 * 10  # only the rows that join the sample
    assert_same_audit(stream.audit(), ep.audit(x, z))


def test_batches_may_change_their_place(placed, tmp_path):
    stream = ep.Accumulator().update(placed(X[:100]), Z[:100]).update(X[100:200], Z[100:200])
    stream.update(placed(X[200:300]), placed(Z[200:300])).save(tmp_path / "state")
    rest = ep.Accumulator(first_row=300).update(placed(X[300:]), placed(Z[300:]))
    assert_same_audit(ep.load(tmp_path / "state").merge(rest).audit(), ep.audit(X, Z))


def test_autocast_and_gradients_stay_out():
    torch = pytest.importorskip("torch")
    x = torch.asarray(X).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        whole = ep.audit(x, torch.asarray(Z), precision="fast")
        batched = ep.Accumulator().update(x, torch.asarray(Z)).audit()
    for result in (whole, batched):
        assert_same_audit(result, ep.audit(x.detach().float().numpy(), Z))


@pytest.mark.parametrize(
    "keywords",
    [
        {"groups": np.arange(600) // 7},
        {"cv": None, "intercept": False},
        {"test": (X[:90] * 2, Z[:90])},
        {"factor_map": "squares"},
        {"probe": "rbf", "n_landmarks": 16, "bandwidth": 3},
    ],
)
def test_keywords_mean_the_same(keywords, tmp_path, one_thread):
    placed = pytest.importorskip("torch").asarray
    result = ep.audit(placed(X), placed(Z), **keywords)
    assert_same_audit(result, ep.audit(X, Z, **keywords))
    result.report(tmp_path / "report.html")


def test_constant_and_repeated_columns_and_categories():
    placed = pytest.importorskip("torch").asarray
    x = np.column_stack([X, X[:, 0], np.full(600, 0.1)])
    z = pd.DataFrame(Z).assign(kind=np.where(X[:, 0] > X[:, 1], "up", "down"))
    result, expected = ep.audit(placed(x), z, ridge=0), ep.audit(x, z, ridge=0)
    assert_same_audit(result, expected)
    assert result.warnings == expected.warnings
    assert result.classify().accuracy == expected.classify().accuracy


def test_a_missing_value_is_named_or_dropped(placed):
    x = X.copy()
    x[77, 2] = np.nan
    for call in (ep.audit, ep.Accumulator().update):
        with pytest.raises(ep.InputError, match=r"'2' of the features has no value in row 77"):
            call(placed(x), placed(Z))
    dropped = ep.audit(placed(x), placed(Z), missing="drop")
    assert_same_audit(dropped, ep.audit(x, Z, missing="drop"))
