"""What a candidate keeps of a reference, against refits with scikit-learn."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_document, refit
from retention import FACTORS, foretold_and_real, with_loud_columns
from scipy.linalg import eigh
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
TURN = np.linalg.qr(RNG.normal(size=(16, 16)))[0]
X = RNG.normal(size=(800, 16)) * 0.85 ** np.arange(16) @ TURN + 0.1
OTHER = np.c_[X @ TURN.T[:, 1:] + 0.05 * RNG.normal(size=(800, 15)), RNG.normal(size=800)]
FOLDS = ep.assign_folds(800)


def figures(reference, predicted):
    """Kept, the worst drop, and the two ends of the range."""

    def scores(pca):
        true, found = pca.fit(reference).transform(reference), pca.transform(predicted)
        return r2_score(true, found, multioutput="raw_values").clip(0)

    ranks = np.arange(reference.shape[1])
    narrow = (ranks + 4 * (len(ranks) / 384) ** 0.5) ** -2
    profiles = (ranks + 16.0) ** -1.5, (ranks + 64.0) ** -1.5, narrow
    shares = [np.average(scores(PCA()), weights=weights) for weights in profiles]
    shares.append(np.average(scores(make_pipeline(StandardScaler(), PCA())), weights=narrow))
    errors, c = reference - predicted, np.cov(reference.T, bias=True)
    floor = np.median(np.linalg.eigvalsh(c)) * np.eye(len(c))
    drop = eigh(errors.T @ errors / len(errors), c + floor, eigvals_only=True)[-1]
    return shares[0], drop, min(shares), max(shares)


def probed(x, z):
    return refit(x, z, FOLDS, ep.audit(x, z, ridge="shared").ridge)


def test_the_figures_are_those_of_refits():
    result = ep.retention(X, {"other": OTHER}, compress="PCA:4,first:5,binary,int4", fail_below=0.9)
    projected, low, step = np.empty_like(X), X.min(axis=0), np.ptp(X, axis=0) / 15
    rounded = low + step * ((X - low) / step).round()
    for held in (fold == FOLDS for fold in range(5)):
        pca = PCA(4).fit(X[~held])
        projected[held] = pca.inverse_transform(pca.transform(X[held]))
    made = {"other": OTHER, "first:5": X[:, :5], "binary": np.sign(X), "int4": rounded}
    for name, predicted in (
        {k: probed(x, X) for k, x in made.items()} | {"pca:4": projected}
    ).items():
        found = result.kept[name], result.worst_drop[name], *result.kept_range[name]
        assert_allclose(found, figures(X, predicted), 1e-8)
    assert_allclose(result.kept_back["other"], figures(OTHER, probed(X, OTHER))[0], 1e-8)
    near = [
        NearestNeighbors(n_neighbors=10, metric="cosine").fit(x).kneighbors()[1] for x in (X, OTHER)
    ]
    shared = np.mean([len({*ours} & {*theirs}) for ours, theirs in zip(*near, strict=True)])
    assert result.recall["other"] == pytest.approx(shared / 10, abs=1e-3)
    assert result.bytes_per_row == {
        "other": 128,
        "pca:4": 32,
        "first:5": 40,
        "binary": 2,
        "int4": 8,
    }
    assert result.smallest == "int4"
    assert "other: The reference keeps only" in result.verdict
    lost = (X @ TURN[0]).argsort()
    ends = {*result.worst_rows["other"]["low"], *result.worst_rows["other"]["high"]}
    assert len(ends & {*lost[:6], *lost[-6:]}) >= 8


def test_many_values_choose_the_penalty_of_the_way_back_on_one_fold():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 90)) * 0.97 ** np.arange(90)
    other = x + 0.3 * rng.normal(size=x.shape)
    predicted = refit(x, other, ep.assign_folds(6000), ep.audit(x, other, ridge="shared").ridge)
    found = ep.retention(x, {"other": other}).kept_back["other"]
    assert found == pytest.approx(figures(other, predicted)[0], abs=1e-3)


def test_a_rotation_keeps_all_and_noise_nothing():
    others = {"turned": X @ TURN, "scaled": X * 10.0 ** np.arange(-8, 8), "same": X}
    result = ep.retention(X, others | {"noise": RNG.normal(size=X.shape), "flat": 0 * X})
    assert min(result.kept[name] for name in others) > 0.999
    assert max(result.kept["noise"], result.kept["flat"]) < 0.02
    named = {(str(warning).split()[0], warning.code) for warning in result.warnings}
    assert named == {("noise", "no_skill"), ("flat", "no_skill"), ("flat:", "constant_features")}


def test_the_interval_holds_what_many_rows_show():
    variances = np.array([9, 6, 4, 2, 1, 0.5])

    def sample(seed, rows):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rows, 6)) * np.sqrt(variances)
        return ep.retention(x, {"b": x + 2 * rng.normal(size=x.shape)})

    truth = np.average(variances / (variances + 4), weights=(np.arange(6) + 16.0) ** -1.5)
    ends = np.array([sample(seed, 1000).kept_ci["b"] for seed in range(20)])
    assert np.mean((ends[:, 0] < truth) & (truth < ends[:, 1])) >= 0.9
    assert np.ptp(ends, axis=1).max() < 0.2


def test_adapters_carry_probes_over(tmp_path):
    result = ep.retention(X, {"turned": X @ TURN}, compress="pca:15,binary")
    probe = Ridge().fit(X, X @ TURN[0])
    result.save(tmp_path / "all")
    assert ep.load(tmp_path / "all").to_dict() == result.to_dict()
    ep.load(tmp_path / "all").adapter("turned").save(tmp_path / "one")
    for adapter in (
        ep.load(tmp_path / "one"),
        pickle.loads(pickle.dumps(result.adapter("turned"))),
    ):
        assert_allclose(
            make_pipeline(adapter, probe).predict(X @ TURN), probe.predict(X), atol=1e-8
        )
    axes, signs = result.adapter("pca:15"), result.adapter("binary")
    assert_allclose(probe.predict(axes.transform(axes.compress(X))), probe.predict(X), atol=0.01)
    assert_allclose(signs.transform(X > 0), signs.transform(signs.compress(X)))
    with pytest.raises(ep.InputError, match="same columns"):
        axes.transform(X)


@pytest.mark.parametrize("way", ["files", "streaming", "cluster"])
def test_ids_groups_shards_and_clusters(way, cli, request, tmp_path):
    ids, groups, more = [f"row {at}" for at in range(800)], np.arange(800) // 4, {}
    tried = {"compress": "int8,pca:3,first:2", "missing": "drop"}
    gaps = np.where(np.arange(800)[:, None] == 7, np.nan, OTHER)
    expected = ep.retention(X, {"new": gaps}, ids=ids, groups=groups, **tried).to_dict()
    (tmp_path / "old").mkdir()
    old = pd.DataFrame({"id": ids, "who": groups, "vector": [*X]})
    for at in range(2):
        old[400 * at : 400 * at + 400].to_parquet(f"old/{at}.parquet", index=False)
    pd.DataFrame({"id": ids, "vector": [*gaps]})[::-1].to_parquet("new.parquet", index=False)
    if way == "streaming":
        request.getfixturevalue(way)
    elif way == "cluster":
        more["cluster"] = request.getfixturevalue("client")
    found = ep.retention("old", {"new": "new.parquet"}, ids="id", groups="who", **tried, **more)
    assert_same_document(found.to_dict() | {"settings": 0}, expected | {"settings": 0}, 1e-7)


def test_the_command_and_its_gate(cli, tmp_path, open_page):
    np.save("old.npy", X)
    np.save("new.npy", OTHER)
    pd.DataFrame({"word": [f"<i>{at}" for at in range(799)] + ["1984"], "n": 0}).to_csv(
        "words.csv", index=False
    )
    tried = "old.npy", "--try", "int8, binary", "--id", "words.csv:word"
    done = cli("retention", *tried, "--fail-below", 0.95, "--json", "-")
    assert (done.status, json.loads(done.out)["smallest"]) == (0, "int8")
    assert cli("retention", "old.npy", "new.npy").status == 0
    assert (
        cli("retention", *tried, "new.npy", "--fail-below", 0.95, "--report", "keep.html").status
        == 1
    )
    assert cli("retention", "old.npy", "--try", "binary", "--fail-below", 0.95).status == 1
    page = open_page(tmp_path / "keep.html", 390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("#rows td").nth(1).text_content().startswith("<i>")


def test_few_rows_and_bad_input():
    assert "these columns need 80" in str(ep.retention(X[:40], compress="int8"))
    for more, message in [
        ({"candidates": {"short": X[1:]}}, "799 rows in the candidate 'short' but 800"),
        ({"compress": "pca:17"}, "ask for 1 to 16"),
        ({"compress": "int3"}, "no compression 'int3'"),
        ({}, "no candidates"),
        ({"candidates": X}, "no names"),
        ({"candidates": {"gap": np.where(X > 2, np.nan, X)}}, "has no value in row"),
    ]:
        with pytest.raises(ep.InputError, match=message):
            ep.retention(X, **more)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["minilm", "e5_small", "distilgpt2_layer3"])
def test_the_range_holds_what_real_ratings_keep(model, real_data):
    ratings = pd.read_csv(real_data / "words/glasgow_norms.csv")[FACTORS.split(",")]
    x = np.load(real_data / f"words/{model}.npy")
    table = foretold_and_real(x, ratings, "int4,first:32,pca:128,pca:1")
    assert table.outside.max() < 0.05
    assert [*table.index[table.passes]] == ["int4"]
    assert table.real["int4"] > 0.95


@pytest.mark.parametrize("spectrum", ["falling", "flat", "signal over a floor"])
def test_loud_columns_move_nothing(spectrum):
    sizes = {"falling": 0.98 ** np.arange(160), "flat": np.ones(160)}
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 160)) * sizes.get(spectrum, 0.1)
    if spectrum not in sizes:
        x += rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 160))
    assert with_loud_columns(x) < 0.02


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("rest", ["falling", "flat"])
def test_loud_directions_alone_are_never_advised(rest, turned):
    rng = np.random.default_rng(0)
    x = np.c_[1e3 * rng.normal(size=(800, 2)), X if rest == "falling" else rng.normal(size=X.shape)]
    if turned:
        x = x @ np.linalg.qr(rng.normal(size=(18, 18)))[0]
    result = ep.retention(x, compress="pca:2,pca:18")
    assert (result.smallest, result.settled) == ("pca:18", True)
    assert result.kept_range["pca:2"][0] < 0.15
    assert result.worst_drop["pca:2"] > 0.5


def test_a_loud_column_that_is_lost_counts():
    x = np.c_[1e3 * np.random.default_rng(0).normal(size=800), X]
    first = 16**-1.5 / np.sum((np.arange(17) + 16.0) ** -1.5)
    assert ep.retention(x, {"quiet": X}).kept["quiet"] == pytest.approx(1 - first, abs=1e-3)


def test_a_floor_of_noise_is_in_the_range_alone(cli):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 2)) @ rng.normal(size=(2, 32)) + 0.1 * rng.normal(size=(800, 32))
    result = ep.retention(x, compress="pca:2")
    assert result.kept["pca:2"] > 0.99
    assert result.kept_range["pca:2"][0] < 0.15
    assert result.smallest is None
    np.save("x.npy", x)
    done = cli("retention", "x.npy", "--try", "pca:2", "--fail-below", 0.95)
    assert (done.status, "some tasks may keep only" in done.err) == (1, True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_components_of_mere_rounding_do_not_count(dtype):
    x = np.c_[X[:, :4] @ np.random.default_rng(0).normal(size=(4, 30)), np.ones(800)].astype(dtype)
    assert ep.retention(x, compress="pca:4").kept_range["pca:4"][0] > 0.999


def test_a_direction_is_shown_only_if_it_holds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 24))
    others = {"same": x, "noisy": x + rng.normal(size=x.shape), "lacking": x[:, 1:]}
    for seed in range(3):
        ends = ep.retention(x, others, random_state=seed).worst_rows
        assert ends["same"] == ends["noisy"] == {"low": [], "high": []}
        assert len({*ends["lacking"]["high"]} & {*x[:, 0].argsort()[-7:]}) >= 4
    assert "Lost most" not in ep.retention(x, {"same": x}).verdict


def test_the_verdict_claims_no_more_than_it_knows():
    noisy = ep.retention(X, {"noisy": X + 0.3 * np.random.default_rng(0).normal(size=X.shape)})
    assert "information or noise" in noisy.verdict
    assert "not worse" not in noisy.verdict
    larger = ep.retention(X, {"wider": np.c_[X, X**2]}, compress="binary")
    assert larger.passes == {"wider": True, "binary": False}
    assert "saves no room" in larger.verdict
    assert "smallest" not in larger.verdict
    assert ep.retention(X, {"same": X}, fail_below=1).passes["same"]


@pytest.mark.parametrize("width", [390, 1100])
def test_the_chart_puts_each_candidate_on_its_side_of_the_goal(width, tmp_path, open_page):
    result = ep.retention(X, compress="float16,int8,int4,pca:15,pca:14,pca:13,binary")
    result.report(tmp_path / "keep.html")
    page = open_page(tmp_path / "keep.html", width)
    lines = page.locator("#kept .row:has(.dot)").all()
    assert len(lines) == len(result.kept)
    for line in lines:
        name = line.locator(".name").text_content().split()[0]
        dot, goal = (line.locator(part).bounding_box() for part in (".dot", ".goal"))
        assert (dot["x"] + dot["width"] / 2 > goal["x"]) == (result.kept[name] > result.goal)


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1"])
@pytest.mark.parametrize("n_columns", [1, 13])
def test_packed_rows_take_the_advertised_bytes(dtype, n_columns, tmp_path):
    x = (40 * X[:, :n_columns]).clip(-127, 127).astype(dtype)
    ep.retention(x, compress="float16,int8,int4,binary,first:1,pca:1").save(tmp_path / "saved")
    result = ep.load(tmp_path / "saved")
    for name, n_bytes in result.bytes_per_row.items():
        adapter = result.adapter(name)
        packed = adapter.compress(x, packed=True)
        assert packed.nbytes == n_bytes * len(x)
        assert_allclose(adapter.transform(packed), adapter.transform(adapter.compress(x)), atol=0.1)
    assert (result.adapter("binary").compress(x, packed=True) == np.packbits(x > 0, axis=1)).all()


def test_packed_codes_are_even_steps_of_each_column():
    adapter = ep.retention(X, compress="int8").adapter("int8")
    codes = adapter.compress(X, packed=True)
    assert (codes == (255 * (X - X.min(axis=0)) / np.ptp(X, axis=0)).round()).all()
    assert_allclose(adapter.transform(codes.astype(float), packed=True), adapter.transform(codes))
    with pytest.raises(ep.InputError, match="from 0 to 255"):
        adapter.transform(codes.astype(int) - 128)


def test_weights_count_as_repeated_rows(monkeypatch):
    # The penalties to try follow the count of rows, which repeats change. Give both the same ones.
    grid = np.r_[0, np.logspace(-3, 5, 17)]
    monkeypatch.setattr("everyprobe.probes.ridge.folds.grid_for", lambda *_: grid)
    counts = np.random.default_rng(1).integers(0, 4, 800)
    rows, tried = np.repeat(np.arange(800), counts), "pca:4,first:5,binary,int4"
    far = np.where(counts[:, None] == 0, 1e3, X)  # a row of weight 0 plays no part
    weighted = ep.retention(far, {"other": OTHER}, compress=tried, sample_weight=counts, cv=FOLDS)
    repeated = ep.retention(X[rows], {"other": OTHER[rows]}, compress=tried, cv=FOLDS[rows])
    for name in ("kept", "kept_back", "worst_drop"):
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name), abs=1e-8)
    plain = ep.retention(X, {"other": OTHER}, compress=tried)
    assert abs(weighted.kept["binary"] - plain.kept["binary"]) > 1e-3
    assert weighted.n_rows == np.count_nonzero(counts)
    for ends in weighted.worst_rows.values():
        assert counts[ends["low"] + ends["high"]].all()
    assert weighted.recall["first:5"] == pytest.approx(weighted_recall(counts), abs=1e-9)


@pytest.mark.parametrize("holders", ["reference", "candidate", "both"])
def test_a_column_of_weights_is_part_of_no_embedding(holders):
    counts = np.random.default_rng(1).integers(1, 200, 800).astype(float)
    reference, other = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(OTHER).add_prefix("o")
    expected = ep.retention(reference, {"other": other}, compress="pca:1", sample_weight=counts)
    if holders != "candidate":
        reference = reference.assign(count=counts)
    if holders != "reference":
        other = other.assign(count=counts)
    named = ep.retention(reference, {"other": other}, compress="pca:1", sample_weight="count")
    assert named.kept == pytest.approx(expected.kept, abs=1e-9)
    assert named.bytes_per_row == expected.bytes_per_row
    assert named.to_dict()["weighted"]


def test_uneven_weights_count_as_few_rows():
    def codes(weights):
        return {w.code for w in ep.retention(X, compress="int8", sample_weight=weights).warnings}

    # Twenty heavy rows are worth about 22, and 16 columns need 80.
    assert "few_rows" in codes(np.where(np.arange(800) < 20, 1000, 1))
    assert "few_rows" not in codes(np.where(np.arange(800) < 400, 2, 1))


def weighted_recall(counts):
    own = X[counts > 0]
    search = NearestNeighbors(n_neighbors=10, metric="cosine")
    before, after = (search.fit(x).kneighbors(return_distance=False) for x in (own, own[:, :5]))
    shares = [len({*a} & {*b}) / 10 for a, b in zip(before, after, strict=True)]
    return np.average(shares, weights=counts[counts > 0])


def test_a_direction_that_the_moments_lose_is_read_again():
    """The candidate holds the whole reference, but one column only in a tiny difference."""
    reference = X[:, :3]
    hidden = np.c_[reference[:, :2], reference[:, 0] + 1e-9 * reference[:, 2]]
    result = ep.retention(reference, {"hidden": hidden, "without": reference[:, :2]})
    assert result.kept["without"] < 0.9
    # The grid's least penalty above 0 hides it too, so only a fit without any finds it.
    assert result.kept["hidden"] == pytest.approx(1, abs=1e-6)
    assert not result.warnings


@pytest.mark.parametrize("compress", ["int8", "pca:3"])
@pytest.mark.parametrize("source", ["memory", "files"])
def test_copies_in_the_reference_are_found_with_compressions_alone(compress, source, cli, request):
    reference = np.r_[X, X[:100]]
    if source == "files":
        request.getfixturevalue("streaming")
        np.save("x.npy", reference)
        reference = "x.npy"
    result = ep.retention(reference, compress=compress)
    assert [warning.code for warning in result.warnings] == ["duplicate_rows"]
    assert result.split == "grouped"
    assert "Caution" in ep.retention(reference, compress=compress, split="shuffled").verdict


def test_rows_that_only_a_compression_makes_equal_are_no_copies():
    low_rank = X[:, :2] @ np.random.default_rng(0).normal(size=(2, 64))
    assert len(np.unique(np.sign(low_rank), axis=0)) < len(X) / 2
    assert not ep.retention(low_rank + 1e-3 * np.tile(X, 4), compress="binary").warnings
