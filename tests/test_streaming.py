"""Files that are streamed give what the same rows give in memory."""

import json
import os
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracles import assert_same_json, planted, refit, spectrum
from safetensors.numpy import save_file

import everyprobe as ep
from everyprobe.io.formats.parquet import ParquetTable
from everyprobe.io.paths import Stamp
from everyprobe.rows.lazy import Lazy

X, Z = planted(rows=700)
IDS = np.array([f"s{row}" for row in range(700)])
ORDER = np.random.default_rng(0).permutation(700)
FACTORS = pd.DataFrame(Z, columns=["size", "age", "mood"])
GROUPS = [f"g{row // 10}" for row in range(700)]


@pytest.fixture(autouse=True)
def files(cli, streaming, monkeypatch):
    np.save("x.npy", X)
    np.save("z.npy", Z)
    whole = Lazy.__array__

    def refuse_all_features(self, *arguments, **keywords):
        assert self.shape != X.shape, "the features were loaded whole"
        return whole(self, *arguments, **keywords)

    for limit in (
        "rows.sample.MOST_ROWS",
        "run.classifying.MOST_FITTED_ROWS",
        "run.neighbours._MOST_ROWS",
    ):
        monkeypatch.setattr(f"everyprobe.{limit}", 256)
    monkeypatch.setattr(Lazy, "__array__", refuse_all_features)


def hdf5(path, x, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **options)


def vectors(path, x, **columns):
    pq.write_table(pa.table({"emb": list(x), **columns}), path, row_group_size=130)


WRITERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian.npy": lambda path, x: np.save(path, x.astype(">f8")),
    "x.npz": np.savez_compressed,
    "x.safetensors": lambda path, x: save_file({"x": x}, path),
    "plain.h5": hdf5,
    "packed.h5": lambda path, x: hdf5(path, x, chunks=(min(len(x), 33), 2), compression="gzip"),
    "vectors.parquet": vectors,
    "wide.parquet": lambda path, x: pd.DataFrame(x).add_prefix("e").to_parquet(path),
}


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_what_refits_give(cli, name, sharded):
    Path("in").mkdir()
    for at, part in enumerate(np.split(X, [1, 250, 251, 600] if sharded else [])):
        WRITERS[name](f"in/{at}-{name}", part)
    done = cli("audit", "in" if sharded else f"in/0-{name}", "z.npy", "--ridge", 2, "--json", "-")
    expected = spectrum(Z, refit(X, Z, ep.assign_folds(700), 2), "whitened")
    np.testing.assert_allclose(json.loads(done.out)["spectrum"], expected, 1e-10)


@pytest.fixture
def long_columns(monkeypatch):
    monkeypatch.setattr("everyprobe.io.formats.parquet._OPEN_BYTES", 0)
    monkeypatch.setattr("everyprobe.io.formats.parquet._BAND_COLUMNS", 2)
    monkeypatch.setattr("everyprobe.io.tables.column_chunks._PIECE_VALUES", 500)
    pd.DataFrame(X).add_prefix("e").to_parquet("x.parquet", row_group_size=300)


def test_long_parquet_columns_are_read_in_bands(cli, long_columns):
    assert_same_json(cli("audit", "x.parquet", "z.npy", "--json", "-"), ep.audit(X, Z))
    rows = ParquetTable(Path("x.parquet")).streamed(range(X.shape[1]), [0] * X.shape[1])
    np.testing.assert_array_equal(rows.cut(123, 654), X[123:654])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_full_temporary_folder_is_named(cli, long_columns, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    done = cli("audit", "x.parquet", "z.npy")
    assert done.status == 2
    assert "No space left on device); name another folder in TMPDIR" in done.err


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--split blocked --cv 3", {"split": "blocked", "cv": 3}),
        ("--cv none --no-intercept", {"cv": None, "intercept": False}),
        ("--groups who", {"groups": GROUPS}),
        ("--test-features x.npy --test-factors z.parquet", {"test": (X, Z)}),
        ("--factor-map squares", {"factor_map": "squares"}),
    ],
)
def test_flags_mean_the_same(cli, flags, keywords):
    FACTORS.assign(who=GROUPS).to_parquet("z.parquet")
    chosen = "--factor-columns", "size,age,mood", "--report", "report.html"
    done = cli("audit", "x.npy", "z.parquet", *chosen, *flags.split(), "--json", "-")
    assert_same_json(done, ep.audit(X, Z, **keywords))


def test_a_comparison_and_categories(cli):
    np.save("half.npy", X[:, :3])
    factors = FACTORS.assign(kind=np.where(X[:, 0] > X[:, 1], "up", "down"))
    factors.to_parquet("z.parquet")
    done = cli("compare", "x.npy", "half.npy", "z.parquet", "--json", "-")
    expected = ep.compare({"x": X, "half": X[:, :3]}, factors).to_dict()
    for name, audit in json.loads(done.out)["audits"].items():
        assert audit["spectrum"] == pytest.approx(expected["audits"][name]["spectrum"], rel=1e-10)


@pytest.mark.parametrize("n_absent", [0, 3, 300])
def test_joined_rows_keep_their_folds_and_their_predictions(cli, n_absent):
    x, stored = X.copy(), ORDER[n_absent:]
    x[stored[:n_absent:2], 4] = np.nan
    vectors("x.parquet", x[stored], id=IDS[stored])
    FACTORS.assign(id=IDS).to_parquet("z.parquet")
    x[ORDER[:n_absent]] = np.nan
    flags = "--id id --missing drop --predictions p.parquet --report r.html --json -"
    expected = ep.audit(x, Z, missing="drop", ids=IDS)
    assert_same_json(cli("audit", "x.parquet", "z.parquet", *flags.split()), expected)
    written, predicted = pd.read_parquet("p.parquet"), expected.predictions()
    assert written["id"].tolist() == predicted.ids.tolist()
    np.testing.assert_allclose(written["worst_task_error"], predicted.worst_task_error, 0, 1e-9)


@pytest.mark.parametrize(("value", "words"), [(np.nan, "has no value"), (np.inf, "is inf")])
def test_a_bad_value_is_found_in_its_shard(cli, value, words):
    x = X.copy()
    x[512, 3] = value
    Path("in").mkdir()
    np.save("in/0.npy", x[:500])
    np.save("in/1.npy", x[500:])
    done = cli("audit", "in", "z.npy")
    assert done.status == 2
    said = " ".join(done.err.split())
    assert f"Column '3' of in {words} in row 12 (counting from 0) of in/1.npy" in said


def test_an_absent_id_is_an_error_unless_it_may_be_dropped(cli):
    vectors("x.parquet", X[1:], id=IDS[1:])
    FACTORS.assign(id=IDS).to_parquet("z.parquet")
    assert "lacks 1 of the 700 ids" in cli("audit", "x.parquet", "z.parquet", "--id", "id").err


def test_leaks_and_spikes_are_still_found(cli):
    def warned(x, z):
        np.save("x.npy", x)
        np.save("z.npy", z)
        document = json.loads(cli("audit", "x.npy", "z.npy", "--json", "-").out)
        return {each["code"] for each in document["warnings"]}

    spiked, twice = Z.copy(), np.tile(np.arange(350), 2)
    spiked[650, 1] = -999
    assert not warned(X, Z) & {"duplicate_rows", "dependent_rows", "dominant_rows"}
    assert "duplicate_rows" in warned(X[twice], Z[twice])
    assert "dependent_rows" in warned(X.cumsum(axis=0), planted(1, rows=700)[1].cumsum(axis=0))
    assert "dominant_rows" in warned(X, spiked)


def test_nearly_collinear_columns_get_their_second_pass(cli):
    x = X.copy()
    x[:, 1] = x[:, 0] + 1e-8 * Z[:, 0]
    np.save("x.npy", x)
    document = json.loads(cli("audit", "x.npy", "z.npy", "--ridge", 0, "--json", "-").out)
    assert document["r2"]["0"] > 1 - 1e-9


def test_no_array_of_all_the_rows_is_made(cli, monkeypatch):
    monkeypatch.setattr("everyprobe.rows.lazy.CHUNK_ROWS", 1_000)
    monkeypatch.setattr("everyprobe.io.tables.array_tables._PIECE_VALUES", 2**14)
    x, z = planted(rows=60_000, d=64)
    hdf5("x.h5", x)
    np.save("tall.npy", z)
    cli("audit", "x.npy", "z.npy")  # imports are not counted
    tracemalloc.start()
    done = cli("audit", "x.h5", "tall.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done.status == 0
    assert peak < x.nbytes / 3


@pytest.fixture
def long_table(streaming, monkeypatch):
    monkeypatch.setattr("everyprobe.io.formats.delimited._MOST_BLOCK_BYTES", 2_000)
    return pd.DataFrame(np.hstack(planted())).round(5).add_prefix("c")


def test_a_csv_file_is_streamed_as_people_save_it(long_table, tmp_path):
    table, path, chosen = long_table, tmp_path / "a.csv", {"factor_columns": "c7,c8"}
    lines = table.to_csv(index=False, sep=";", decimal=",").splitlines()
    path.write_text("\n".join(["Título", *lines[:100], "", ";" * 9, *lines[100:]]), "utf-16")
    found = ep.audit(path, encoding="utf-16", **chosen)
    assert found._rows.scored.streamed
    assert found.r2 == pytest.approx(ep.audit(table, **chosen).r2, abs=1e-10)
    lines[250] = "oops" + lines[250][lines[250].index(";") :]
    path.write_text("\n".join([*lines[:100], "", *lines[100:]]))
    with pytest.raises(ep.InputError, match="'oops' on line 252"):
        ep.audit(path, **chosen)
    pd.concat([table, table.sum().to_frame().T]).to_csv(path, index=False)
    with pytest.raises(ep.InputError, match="on line 302, is the total"):
        ep.audit(path, **chosen)


def test_arrow_batches_and_a_kernel_are_streamed(long_table, tmp_path):
    long_table.to_feather(path := tmp_path / "a.arrow", chunksize=70)
    options = {"factor_columns": "c7,c8", "probe": "rbf", "n_landmarks": 30, "bandwidth": 3.0}
    found = ep.audit(path, **options)
    assert found._rows.scored.streamed
    assert found.r2 == pytest.approx(ep.audit(long_table, **options).r2, abs=1e-7)


def test_a_file_of_the_same_size_and_date_is_told_by_its_content(tmp_path):
    np.save(path := tmp_path / "x.npy", np.zeros((5_000, 9)))
    stamp, before = Stamp.of(path), path.stat()
    np.save(path, np.ones((5_000, 9)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Stamp.of(path) != stamp  # so a checkpoint gets another name
    with pytest.raises(ep.InputError, match="has changed"):
        stamp.checked()
