"""Marks among words, HDF5 enums, and items with one rater."""

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_same_audit

import everyprobe as ep

RNG = np.random.default_rng(0)
CODES = np.sort(RNG.integers(0, 5, 400))
X = np.eye(5)[CODES] + RNG.normal(size=(400, 5))
TAGS = np.array([".", "-", "?", "NOUN", "VERB"])[CODES]
LEVELS = {f"tag={tag}" for tag in TAGS}
FOLDS = np.arange(400) % 4
FRAME = pd.DataFrame({"tag": TAGS})
WRITERS = {
    "z.csv": lambda path: FRAME.to_csv(path, index=False),
    "z.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "z.parquet": FRAME.to_parquet,
    "z.arrow": pl.DataFrame({"tag": TAGS}).cast(pl.Categorical).write_ipc,
    "z.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "z.npz": lambda path: np.savez(path, tag=TAGS),
}


def assert_tags(result, n_rows=400):
    assert (set(result.factor_names), result.n_rows) == (LEVELS, n_rows)


@pytest.mark.parametrize("name", WRITERS)
def test_marks_among_words_are_labels_in_a_file(name, tmp_path, streaming):
    WRITERS[name](tmp_path / name)
    assert_tags(ep.audit(X, tmp_path / name, missing="drop"))


def test_marks_among_words_are_labels_in_memory():
    for factors in (FRAME, FRAME.astype("category"), {"tag": TAGS.tolist()}):
        assert_tags(ep.audit(X, factors))
    assert len(ep.audit(X, TAGS).factor_names) == 5
    assert_tags(ep.audit(X, FRAME, test=(X[:200], FRAME[:200])), n_rows=200)  # marks alone
    with_gap = {"tag": ["NA", *TAGS[1:]]}
    assert_tags(ep.audit(X, with_gap, missing="drop"), n_rows=399)


def test_a_stream_that_opens_with_marks_alone(tmp_path, streaming):
    table = pa.table({"tag": TAGS, "size": np.where(CODES < 3, "?", X[:, 0].astype(str))})
    with pa.ipc.new_file(tmp_path / "z.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=20)
    assert_tags(ep.audit(X, tmp_path / "z.arrow", factor_columns="tag", missing="drop"))
    sizes = ep.audit(X, tmp_path / "z.arrow", factor_columns="size", missing="drop")
    assert (sizes.factor_names, sizes.n_dropped) == (("size",), (CODES < 3).sum())


@pytest.mark.parametrize("declared", [{}, {"categorical": "tag"}])
@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_may_hold_marks_alone(order, declared):
    stream = ep.Accumulator(missing="drop")
    for rows in np.split(np.arange(400), 20)[::order]:
        stream.update(X[rows], {"tag": TAGS[rows]}, folds=FOLDS[rows], **declared)
    result = stream.audit()
    assert_tags(result)
    assert result.r2 == pytest.approx(ep.audit(X, FRAME, cv=FOLDS).r2, abs=0.01)


@pytest.mark.parametrize("declared", [{}, {"categorical": "age"}])
def test_marks_among_numbers_are_missing(declared):
    ages = np.where(CODES < 3, TAGS, (20 + FOLDS).astype(str))
    n_marks = (CODES < 3).sum()
    assert ep.audit(X, {"age": ages}, missing="drop", **declared).n_dropped == n_marks
    stream = ep.Accumulator(missing="drop").update(X[20:], {"age": ages[20:]}, **declared)
    assert stream.update(X[:20], {"age": ages[:20]}, **declared).audit().n_dropped == n_marks
    stream = ep.Accumulator(missing="drop").update(X[:20], {"age": ages[:20]}, **declared)
    with pytest.raises(ep.InputError, match=r"only '\.', which was taken as a label"):
        stream.update(X[20:], {"age": ages[20:]}, **declared)


@pytest.mark.parametrize("base", ["i1", ">u2"])
def test_an_hdf5_enum_is_a_category(base, tmp_path, streaming):
    members = {"rest": 0, "walk": 7, "run": 3, "sit": 1, "lie": 2}
    enum = h5py.enum_dtype(members, basetype=base)
    codes, names = np.array([*members.values()])[CODES], np.array([*members])[CODES]
    expected = ep.audit(X, {"pose": names})
    path = tmp_path / "z.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("pose", data=codes, dtype=enum)
        file.create_dataset("column", data=codes[:, None], dtype=enum)
        file.create_dataset("stray", data=np.r_[99, codes[1:]].astype(base).view(enum))
        file["x"] = X
        file["records"] = np.array([(code,) for code in codes], [("pose", enum)])
        for given in (file["pose"], file["pose"][()], {"pose": file["pose"]}):
            assert ep.audit(X, given).mean_r2 == pytest.approx(expected.mean_r2)
    assert_same_audit(ep.audit(X, f"{path}:pose"), expected)
    assert_same_audit(ep.audit(X, f"{path}:records"), expected)
    assert ep.audit(f"{path}:x", factor_columns="pose").r2 == pytest.approx(expected.r2)
    assert ep.audit(X, f"{path}:column").mean_r2 == pytest.approx(expected.mean_r2)
    assert ep.audit(X, f"{path}:stray", missing="drop").n_dropped == 1


def ratings(gap):
    """The first 40 items have one rater. Also the table with the pooled deviation filled in."""
    rng = np.random.default_rng(1)
    counts = np.r_[np.ones(40, int), rng.integers(2, 9, 360)]
    spreads = np.sqrt(rng.chisquare(np.maximum(counts - 1, 1)) / np.maximum(counts - 1, 1))
    pooled = np.sqrt(np.average(spreads**2, weights=counts - 1))
    table = pd.DataFrame({"score": X[:, 0] + rng.normal(size=400) / counts**0.5, "n": counts})
    given = table.assign(sd=[gap] * 40 + spreads[40:].tolist())
    return given, table.assign(sd=np.where(counts == 1, pooled, spreads))


NOISE = {"factor_columns": "score", "noise_sd": "sd", "noise_count": "n"}


@pytest.mark.parametrize("gap", [np.nan, 0.0, "-", "#DIV/0!"])
@pytest.mark.parametrize("missing", ["error", "drop"])
def test_an_item_with_one_rater_gets_the_pooled_deviation(gap, missing):
    given, filled = ratings(gap)
    expected = ep.audit(X, filled, **NOISE).ceiling
    assert ep.audit(X, given, missing=missing, **NOISE).ceiling == pytest.approx(expected)


def test_the_deviation_is_pooled_over_all_the_batches(tmp_path):
    given, filled = ratings(np.nan)
    stream = ep.Accumulator()
    for start in range(0, 400, 20):
        stream.update(X[start : start + 20], given[start : start + 20], **NOISE)
        stream.save(tmp_path / "state")
        stream = ep.load(tmp_path / "state")
    assert stream.audit().ceiling == pytest.approx(ep.audit(X, filled, **NOISE).ceiling)


def test_a_deviation_that_cannot_be_pooled_is_refused():
    given, _ = ratings(np.nan)
    with pytest.raises(ep.InputError, match="no item has two ratings"):
        ep.audit(X[:40], given[:40], **NOISE)
    with pytest.raises(ep.InputError, match=r"'sd' .* has no value in row 0"):
        ep.audit(X, given.assign(n=2), **NOISE)
