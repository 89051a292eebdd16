import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, planted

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
    assert sizes[-1] - sizes[3] < x.nbytes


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
