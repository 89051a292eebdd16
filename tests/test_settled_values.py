"""Columns whose numbers are no quantities give the audit that declaring them would have given."""

import json

import false_alarms
import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit, codes, planted, slow
from sklearn.datasets import load_digits
from sklearn.preprocessing import PolynomialFeatures

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

X, Z = planted(rows=600)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(600, 12))
SHUFFLED = RNG.permutation(600)


@pytest.mark.parametrize("count", [60, slow(200)])
def test_ordinary_input_is_left_alone(count):
    found = false_alarms.alarms(range(count))
    assert found["refused"] == 0
    assert found["not settled"] + found["class_codes"] < 0.02 * count


@pytest.mark.parametrize("values", [[0, 1, 2], [10, 20, 30, 40], [7, 3, 11, 90, 2], range(1, 13)])
def test_class_numbers_are_classes(values):
    label = {"site": np.array(values)[NOISE[:, : len(values)].argmax(axis=1)]}
    declared = ep.audit(NOISE, label, categorical="site")
    for found in (ep.audit(NOISE, label), ep.Accumulator().update(NOISE, label).audit()):
        assert_same_audit(found, declared, differing={"class_codes"})
        assert found.factor_names == declared.factor_names
    assert ep.audit(NOISE, label, as_is="site").factor_names == ("site",)


def test_class_numbers_beside_others_with_gaps_and_a_test_set():
    z = pd.DataFrame({"kind": NOISE[:, :4].argmax(axis=1), "size": NOISE[:, 5] + NOISE[:, 11]})
    z.loc[::9, "kind"] = np.nan
    given = {"test": (NOISE[400:, :8], z[400:]), "missing": "available", "ridge": 1}
    found, declared = (
        ep.audit(NOISE[:400, :8], z[:400], categorical=c, **given) for c in (None, "kind")
    )
    assert found.level_r2 == pytest.approx(declared.level_r2)
    assert found.r2 == pytest.approx(declared.r2)


@pytest.mark.parametrize("kind", ["rating", "count", "hour", "bent age", "stage of subjects"])
def test_quantities_stay_numbers(kind):
    rng, x = np.random.default_rng(1), NOISE.copy()
    if kind == "rating":
        y = np.clip(np.round(3 + x[:, 0]), 1, 5)
        x[:, 1] += np.abs(y - 3)
    elif kind == "count":
        y = rng.poisson(np.exp(x[:, 0] / 2 + 1))
    elif kind == "hour":
        y = rng.integers(24, size=600)
        x[:, :2] += 3 * np.c_[np.sin(y * np.pi / 12), np.cos(y * np.pi / 12)]
    elif kind == "bent age":
        y = rng.integers(18, 80, 600)
        x[:, 0] += (y - 45) ** 2 / 150
    else:
        y, x = np.repeat(rng.integers(1, 6, 40), 15), x + 2 * np.repeat(x[:40], 15, axis=0)
    assert ep.audit(x, y).factor_names == ("0",)


@pytest.mark.parametrize("values", [[10, 20, 30], [101, 205, 330, 331, 900, 950, 1234]])
def test_the_larger_reading_of_a_leak_counts(values):
    site, x = RNG.integers(len(values), size=600), NOISE.copy()
    x[:, 0] += 6 * (site == len(values) // 2)
    assert ep.audit(x, np.array(values)[site], leak=True).best_r2 > 0.7


def test_classify_takes_whole_numbers():
    stars = np.clip(np.round(3 + NOISE[:, 0]), 1, 5)
    result, declared = (ep.audit(NOISE, {"stars": stars}, categorical=c) for c in (None, "stars"))
    assert result.factor_names == ("stars",)
    assert result.classify().accuracy == declared.classify().accuracy
    assert ep.audit(NOISE, {"up": NOISE[:, 0] > 0, "x": Z[:, 0]}).classify("up").accuracy > 0.9


IDS = {
    "subject": 1000 + SHUFFLED,
    "level_0": np.sort(RNG.choice(5000, 600, replace=False)),
    "subject_id": 1000 + SHUFFLED // 2,
}


@pytest.mark.parametrize("name", IDS)
def test_an_id_is_no_factor(name):
    factors = pd.DataFrame(Z).add_prefix("z").assign(**{name: IDS[name]})
    for found in (ep.audit(X, factors), ep.Accumulator().update(X, factors).audit()):
        assert_same_audit(found, ep.audit(X, Z), differing={"id_column"})
    assert name in ep.audit(X, factors, factor_columns="*").factor_names


def test_ranks_that_the_features_predict_are_a_factor():
    factors = {"rank": Z[:, 0].argsort().argsort(), "other": Z[:, 1]}
    assert ep.audit(X, factors).factor_names == ("rank", "other")


@pytest.mark.parametrize("form", ["frame", "array", "streamed"])
def test_an_id_is_no_feature(form, cli, request):
    y, x = np.sort(Z[:, 0]), np.c_[NOISE, np.arange(600)]
    given = pd.DataFrame(x).add_prefix("f") if form == "frame" else x
    if form == "streamed":
        request.getfixturevalue("streaming")
        np.save(given := "x.npy", x)
    result, expected = ep.audit(given, y), ep.audit(NOISE, y)
    assert_same_audit(result, expected, differing={"id_column"})
    result.save("saved")
    assert ep.load("saved").predict(given) == pytest.approx(expected.predict(NOISE))
    assert ep.audit(given, y, as_is="*", split="shuffled").mean_r2 > 0.9


def test_an_id_is_no_part_of_a_reference():
    result = ep.retention(numbered := np.c_[np.arange(600), NOISE], compress="pca:2")
    assert result.kept == pytest.approx(ep.retention(NOISE, compress="pca:2").kept)
    assert result.adapter("pca:2").compress(numbered).shape == (600, 2)


@pytest.mark.parametrize("kind", ["unsigned", "signed", "sparse"])
def test_packed_bits_are_unpacked(kind):
    bits = RNG.random((600, 64)) < (0.04 if kind == "sparse" else 0.5)
    z = bits @ RNG.normal(size=(64, 2)) + 0.3 * RNG.normal(size=(600, 2))
    packed = np.packbits(bits, axis=1)
    packed = packed.view(np.int8) if kind == "signed" else packed
    result, expected = ep.audit(packed, z), ep.audit(bits, z)
    assert_same_audit(result, expected, differing={"packed_bits"})
    assert result.predict(packed) == pytest.approx(expected.predict(bits))
    assert ep.audit(packed, z, as_is="*").n_features == 8
    reference = bits + 0.1 * RNG.normal(size=bits.shape)
    kept = ep.retention(reference, {"packed": packed, "plain": bits})
    assert kept.kept["packed"] == pytest.approx(kept.kept["plain"])
    assert kept.adapter("packed").transform(packed) == pytest.approx(
        kept.adapter("plain").transform(bits)
    )


def test_quantized_numbers_are_not_unpacked():
    assert (
        ep.audit((40 * NOISE).clip(-127, 127).astype("i1"), NOISE[:, 0], leak=True).n_features == 12
    )


@pytest.mark.parametrize("form", ["frames", "csv", "parquet"])
def test_frames_pair_in_the_way_that_has_skill(form, cli):
    def given(*frames):
        if form == "frames":
            return frames
        for name, frame in zip("xz", frames, strict=True):
            getattr(frame, f"to_{form}")(f"{name}.{form}", index=True)
        return f"x.{form}", f"z.{form}"

    x, z, expected = (
        pd.DataFrame(X).add_prefix("e"),
        pd.DataFrame(Z).add_prefix("z"),
        ep.audit(X, Z),
    )
    for features in (x.iloc[SHUFFLED], x.set_axis(SHUFFLED)):
        assert_same_audit(ep.audit(*given(features, z)), expected, differing={"index_order"})
    unrelated = given(pd.DataFrame(NOISE, SHUFFLED).add_prefix("e"), z)
    assert not ep.audit(*unrelated, leak=True).settled
    assert ep.audit(*unrelated, leak=True, ids="index").settled


def test_groups_follow_the_features_that_have_their_index():
    x, z = pd.DataFrame(X).iloc[SHUFFLED], pd.DataFrame(Z)
    groups = pd.Series(np.arange(600) // 9)
    found, expected = ep.audit(x, z, groups=groups.iloc[SHUFFLED]), ep.audit(X, Z, groups=groups)
    assert_same_audit(found, expected, differing={"index_order"})
    with pytest.raises(ep.InputError, match="index of groups"):
        ep.audit(X, z, groups=groups[::-1])


@pytest.mark.parametrize("code", [-999, 9999, -1e6, -999.9])
def test_a_code_for_missing_is_refused_and_both_remedies_work(code, cli):
    z, kept = Z.copy(), RNG.random(600) > 0.15
    z[~kept, 1] = code
    np.save("x.npy", X), np.save("z.npy", z.astype(np.float32))
    refusal = cli("audit", "x.npy", "z.npy", "--leak", "--fail-above", 0.1)
    assert refusal.status == 2
    remedy = refusal.err.split("; pass ")[1].split(" if")[0].split()
    done = cli("audit", "x.npy", "z.npy", *remedy, "--json", "-")
    assert json.loads(done.out)["mean_r2"] == pytest.approx(ep.audit(X[kept], Z[kept]).mean_r2)
    assert ep.audit(X, z, as_is="1").n_rows == 600
    assert not ep.Accumulator().update(X, z).audit().settled


def test_a_code_among_the_features_or_the_classes():
    x, labels = X.copy(), NOISE[:, :4].argmax(axis=1)
    x[:30, 2], labels[30:50] = -999, -1
    with pytest.raises(ep.InputError, match="'2' of the features holds -999"):
        ep.audit(x, Z)
    found = ep.audit(x, labels, categorical="0", missing_value=[-999, -1], missing="drop")
    expected = ep.audit(X[50:], labels[50:], categorical="0")
    assert_same_audit(found, expected, differing={"rows_dropped"})


def test_many_zeros_are_no_code():
    assert "missing_code" not in codes(ep.audit(X, np.where(Z[:, 0] > 0, 500 + Z[:, 0], 0)))


def test_as_is_must_name_a_column():
    with pytest.raises(ep.InputError, match="did you mean 'age'"):
        ep.audit(X, {"age": Z[:, 0]}, as_is="agee")


@pytest.mark.parametrize("marks", [[-99, -88], [-9, -8, -7], [99, 98, 97], [888], [999999.375]])
def test_every_missing_code_is_named_as_it_must_be_typed(marks):
    label = 6 + X[:, 0] / X[:, 0].std() / 2
    label[:60] = np.resize(marks, 60)
    with pytest.raises(ep.InputError, match="missing_value=") as refusal:
        ep.audit(X, label, leak=True)
    typed = json.loads(str(refusal.value).split("missing_value=")[1].split(" and ")[0])
    assert np.ravel(typed).tolist() == marks
    assert ep.audit(X, label, missing_value=typed, missing="drop").mean_r2 > 0.99


def test_a_year_that_looks_like_a_code_is_taken():
    assert ep.audit(np.column_stack([X, np.resize([92, 95, 99], 600)]), Z).settled


def test_packed_masks_are_unpacked_and_grey_images_are_not():
    place = np.arange(96) - RNG.uniform(10, 86, (600, 1))
    grey = (400 * np.exp(-((place / 3) ** 2))).clip(0, 253).astype(np.uint8)
    assert "packed_bits" not in codes(ep.audit(grey, place[:, 0]))
    assert "packed_bits" in codes(ep.audit(np.packbits(grey > 127, axis=1), place[:, 0]))


def test_a_subset_of_the_classes_is_still_classes():
    kind = RNG.integers(7, size=600)
    x = 2 * RNG.normal(size=(7, 12))[kind] + NOISE
    assert "class_codes" in codes(ep.audit(x, np.array([0, 2, 3, 5, 6, 8, 9])[kind]))


def test_tables_that_are_out_of_step_are_refused_though_no_columns_are_named():
    x, z = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Z).add_prefix("z")
    ids = np.arange(600) + 1000
    with pytest.raises(ep.InputError, match="join them with ids='id'"):
        ep.audit(x.assign(id=ids), z.assign(id=ids).iloc[SHUFFLED].reset_index(drop=True))
    with pytest.raises(ep.InputError, match="out of step"):
        ep.audit(x.drop(5), z.drop(400))
    assert ep.audit(x.drop(5), z.drop(400), ids="index", missing="drop").n_rows == 598
    assert ep.audit(x.iloc[1:-1], z.iloc[2:]).n_rows == 598  # a forecast


def test_among_thousands_of_counts_a_chance_98_is_no_code_but_minus_999_is():
    pixels, digit = load_digits(return_X_y=True)
    products = PolynomialFeatures(2).fit_transform(pixels[:, :40]).astype(np.float32)
    products[:, 1] = np.r_[98, 96, 98, np.arange(len(digit) - 3) % 20]
    assert ep.audit(products, pixels[:, 10], ridge=10).mean_r2 > 0.9
    products[:5, 7] = -999
    with pytest.raises(ep.InputError, match="-999"):
        ep.audit(products, pixels[:, 10], ridge=10)
