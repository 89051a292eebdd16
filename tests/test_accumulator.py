import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, assert_same_document, codes, planted

import everyprobe as ep

X, Z = planted()


def test_tiny_batches_empty_states_and_a_result_asked_for_twice():
    stream = ep.Accumulator().merge(ep.Accumulator())
    for rows in np.split(np.arange(100), [0, 0, 1, 2]):
        stream.update(X[rows], Z[rows])
    stream.merge(ep.Accumulator())
    assert_same_audit(stream.audit(), ep.audit(X[:100], Z[:100]))
    assert_same_audit(stream.audit(), ep.audit(X[:100], Z[:100]))
    assert_same_audit(stream.update(X[100:], Z[100:]).audit(), ep.audit(X, Z))


@pytest.mark.parametrize("groups", [None, np.arange(300) // 7])
def test_a_saved_state_resumes(tmp_path, groups):
    def batch(rows):
        return X[rows], Z[rows], None, None if groups is None else groups[rows]

    ep.Accumulator(cv=4, random_state=3).update(*batch(slice(111))).save(tmp_path / "state")
    resumed = ep.load(tmp_path / "state").update(*batch(slice(111, None)))
    assert_same_audit(resumed.audit(), ep.audit(X, Z, cv=4, random_state=3, groups=groups))


def test_in_sample_and_on_a_test_state():
    train, test = (
        ep.Accumulator().update(X[:200], Z[:200]),
        ep.Accumulator().update(X[200:], Z[200:]),
    )
    assert_same_audit(train.audit(test=test), ep.audit(X[:200], Z[:200], test=(X[200:], Z[200:])))
    assert_same_audit(ep.Accumulator(cv=None).update(X, Z).audit(), ep.audit(X, Z, cv=None))


def test_a_refused_batch_changes_nothing():
    stream = ep.Accumulator().update(X[:150], Z[:150])
    for bad in [(X * np.nan, Z), (X[:, :3], Z), (X, Z[:5]), (X, Z, np.arange(300) % 2)]:
        with pytest.raises(ep.InputError):
            stream.update(*bad)
    assert_same_audit(stream.update(X[150:], Z[150:]).audit(), ep.audit(X, Z))


def test_a_reused_buffer_and_reordered_columns():
    stream, buffer = ep.Accumulator(), np.empty((100, 7))
    frame = pd.DataFrame(Z, columns=list("abc"))
    for start, order in zip((0, 100, 200), ("abc", "cab", "bca"), strict=True):
        buffer[:] = X[start : start + 100]
        stream.update(buffer, frame[list(order)][start : start + 100])
    assert stream.audit().r2 == pytest.approx(ep.audit(X, frame).r2)


def test_the_state_does_not_grow_with_the_rows():
    x, z = planted(rows=5000)
    stream, sizes = ep.Accumulator(), []
    tracemalloc.start()
    for step in range(30):
        stream.update(x, z, groups=np.arange(5000) + 5000 * step)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[7] < x.nbytes  # the first batches wait in a buffer, with no state yet


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors_with_gradients(dtype):
    torch = pytest.importorskip("torch")
    weight = torch.ones(1, requires_grad=True)
    features = (torch.tensor(X) * weight).to(getattr(torch, dtype))
    stream = ep.Accumulator().update(features, torch.tensor(Z), torch.arange(300) % 5)
    expected = ep.audit(features.detach().double().numpy(), Z, cv=np.arange(300) % 5)
    assert_same_audit(stream.audit(), expected)
    features.sum().backward()
    assert weight.grad is not None


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_under_grad(dtype):
    jax = pytest.importorskip("jax")
    features, stream = jax.numpy.asarray(X, dtype), ep.Accumulator()

    def loss(weight):
        stream.update((features * weight).astype(dtype), Z)
        return weight**2

    assert jax.grad(loss)(1.0) == 2
    assert_same_audit(stream.audit(), ep.audit(np.asarray(features, np.float64), Z))
    with pytest.raises(ep.InputError, match=r"jax\.jit"):
        jax.jit(loss)(1.0)


def test_few_rows_of_very_many_features(tmp_path):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(60, 2))
    x = z @ rng.normal(size=(2, 11_000)) + 9 * rng.normal(size=(60, 11_000))
    ep.Accumulator().update(x[:25], z[:25]).save(tmp_path / "state")
    assert_same_audit(ep.load(tmp_path / "state").update(x[25:], z[25:]).audit(), ep.audit(x, z))


def test_reset_forgets_the_rows_and_the_columns():
    stream = ep.Accumulator(cv=3, first_row=0).update(X[:, :2], Z[:, 0], groups=np.arange(300))
    before = stream.audit().worst_r2
    assert stream.update(X[:5, :2], Z[:5, 0], groups=range(5)).reset().n_rows == 0
    assert_same_audit(stream.update(X, Z).audit(), ep.audit(X, Z, cv=3))
    assert stream.audit().worst_r2 != before


@pytest.mark.parametrize("size", [1, 2, 50])
def test_text_labels_in_small_batches(size):
    labels = np.array(["dog", "cat", "Class 10", "class 9"], object)[np.sort(X[:, :4].argmax(1))]
    labels[[0, 1, 200]], labels[[77, 78]] = ["DOG", "Dog ", labels[200].upper()], ["NA", None]
    factors, stream = {"kind": labels, "size": Z[:, 0]}, ep.Accumulator(missing="drop")
    for at in range(0, 300, size):
        stream.update(X[at : at + size], {name: z[at : at + size] for name, z in factors.items()})
    found, expected = stream.audit(), ep.audit(X, factors, missing="drop")
    assert_same_document(found.to_dict(), expected.to_dict(), 1e-9)
    assert "respelled_labels" in codes(found)
    assert found.predict(X) == pytest.approx(expected.predict(X))


def test_states_with_other_levels_merge_and_test_each_other():
    labels = np.array(["a1", "b1", "c1"])[X[:, :3].argmax(axis=1)]
    order = np.argsort(labels)[::-1]
    x, z = X[order], labels[order].astype(object) + "-kind"
    first, rest = ep.Accumulator().update(x[:20], z[:20]), ep.Accumulator(first_row=20)
    whole = rest.update(x[20:], z[20:]).merge(first)
    assert_same_audit(whole.audit(), ep.audit(x, z))
    test = ep.Accumulator().update(x[:200], z[:200])
    assert_same_audit(whole.audit(test=test), ep.audit(x, z, test=(x[:200], z[:200])))


def test_ids_are_refused_once_enough_rows_show_it():
    stream = ep.Accumulator()
    for at in range(0, 300, 3):
        stream.update(X[at : at + 3], [f"row-{row}-x" for row in range(at, at + 3)])
    with pytest.raises(ep.InputError, match="ids or free text"):
        stream.audit()


def test_an_unknown_keyword_is_never_offered_self():
    with pytest.raises(TypeError, match=r"'sel'; (?!.*self)"):
        ep.Accumulator().audit(sel=1)
