"""References whose columns are seldom active, in mixed units, or of a narrow type of number."""

import ml_dtypes
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

X = np.random.default_rng(0).normal(size=(300, 10)).astype(np.float32)


def like_pixels(seed):
    """Bytes, with 30 columns that only one to three rows use, some of them faintly."""
    rng = np.random.default_rng(seed)
    common = 100 + 20 * rng.normal(size=(600, 4)) @ rng.normal(size=(4, 20))
    rare = np.zeros((600, 30))
    for column in range(30):
        rows = rng.choice(600, 1 + column % 3, replace=False)
        rare[rows, column] = [255, 1, 40][: len(rows)]
    return np.c_[common + 5 * rng.normal(size=common.shape), rare].clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(3))
def test_rare_columns_cost_a_lossless_candidate_nothing(seed):
    x = like_pixels(seed)
    codes = (255.0 * (x - x.min(axis=0)) / np.ptp(x, axis=0)).round()
    same = {"copy": x.copy(), "scaled": x / 255, "reversed": x[:, ::-1]}
    result = ep.retention(x, same | {"codes": codes}, compress="float16,int8,first:20")
    for name in (*same, "float16"):
        figures = result.kept[name], *result.kept_ci[name], *result.kept_range[name]
        assert [*figures, result.kept_back[name]] == pytest.approx([1] * 6, abs=1e-6)
        assert result.worst_drop[name] < 1e-6
    for name in ("int8", "codes"):
        assert min(result.kept_ci[name][0], result.kept_back[name]) > 0.99
        assert result.passes[name]
    assert not result.passes["first:20"]


def test_with_fewer_rows_than_columns_a_copy_keeps_all_and_noise_nothing():
    x, noise = np.random.default_rng(0).normal(size=(2, 60, 100))
    result = ep.retention(x, {"copy": x.copy(), "noise": noise})
    assert result.kept["copy"] == pytest.approx(1, abs=1e-6)
    assert result.kept["noise"] < 0.05


def test_steps_span_every_row():
    x = np.random.default_rng(0).lognormal(sigma=2, size=(12_000, 8))
    codes = ep.retention(x, compress="int8").adapter("int8").compress(x, packed=True)
    assert (codes == (255 * (x - x.min(axis=0)) / np.ptp(x, axis=0)).round()).all()


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_diabetes])
def test_the_range_holds_what_the_labels_of_a_small_table_keep(load):
    x, labels = load(return_X_y=True)
    tried = "int8,int4,first:5,pca:1,pca:3,pca:5,pca:9"
    result = ep.retention(x, compress=tried, factors=labels, decide_by="kept")
    # The diagnosis follows a tumour's size, which even these keep. No range can know that.
    lucky = ("first:5", "pca:1") if load is load_breast_cancer else ()
    for name, (low, high) in result.kept_range.items():
        assert result.kept_labels[name] > low - 0.05, name
        assert result.kept_labels[name] < high + 0.05 or name in lucky, name
    assert result.passes["int8"]


@pytest.mark.parametrize(("name", "size"), [("bfloat16", 2), ("float16", 2), ("float8_e5m2", 1)])
def test_narrow_floats_take_their_own_room(name, size, cli):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    tensor = torch.tensor(X).to(getattr(torch, name))
    save_file({"rows": tensor}, "x.safetensors")
    torch.save(tensor, "x.pt")
    array = X.astype(getattr(ml_dtypes, name, name))
    forms = {"tensor": tensor, "array": array}
    for given in (forms, forms | {"safe": "x.safetensors", "pt": "x.pt"}):
        assert ep.retention(X, given).bytes_per_row == dict.fromkeys(given, 10 * size)
    for reference in (tensor, "x.safetensors"):
        ep.retention(reference, compress="first:4,pca:4").save("saved")
        result = ep.load("saved")
        assert (result.reference_bytes, result.bytes_per_row["first:4"]) == (10 * size, 4 * size)
        for candidate, n_bytes in result.bytes_per_row.items():
            adapter = result.adapter(candidate)
            packed = adapter.compress(reference, packed=True)
            assert packed.nbytes == n_bytes * len(X)
            restored = adapter.transform(adapter.compress(reference))
            np.testing.assert_allclose(adapter.transform(packed), restored, atol=0.05)
