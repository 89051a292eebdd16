"""Files as other programs write them give the result of the plain arrays, or the true cause."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from oracles import assert_same_audit, planted
from safetensors.numpy import save_file
from scipy import sparse
from scipy.io import savemat

import everyprobe as ep

X, Z = planted(rows=120)
FACTORS = pd.DataFrame(Z, columns=["size", "age", "mood"])
EXPECTED = ep.audit(X, FACTORS)
CLASS = X[:, :3].argmax(axis=1)


@pytest.fixture(autouse=True)
def folder(cli):
    """An empty one."""


def like_r(separator):
    quoted = {"quoting": csv.QUOTE_NONNUMERIC, "index_label": False}
    return lambda path: FACTORS.set_axis([f"row {n}" for n in range(120)]).to_csv(
        path, sep=separator, **quoted
    )


TEXTS = {
    "savetxt.txt": lambda path: np.savetxt(path, Z, header="Ratings\nsize age mood", footer="end"),
    "aligned.dat": lambda path: Path(path).write_text(
        FACTORS.to_string(index=False, float_format="%.17g")
    ),
    "commas.txt": lambda path: FACTORS.to_csv(path, sep=" ", decimal=",", index=False),
    "r.txt": like_r(" "),
    "r.tsv": like_r("\t"),
    "unquoted.tsv": lambda path: FACTORS.to_csv(path, sep="\t", index_label=False),
}


@pytest.mark.parametrize("name", TEXTS)
def test_spaces_and_row_names(name):
    TEXTS[name](name)
    assert ep.audit(X, name).r2 == pytest.approx(EXPECTED.r2)


def test_one_column_of_text_may_hold_spaces():
    Path("z.txt").write_text("kind\n" + "".join(f"class {each}\n" for each in CLASS))
    assert len(ep.audit(X, "z.txt").level_r2) == 3


def test_a_real_recording_apart_by_spaces(real_data):
    path = real_data / "ecg/foetal_ecg.dat"
    values, chosen = np.loadtxt(path), {"feature_columns": "6,7,8", "factor_columns": "1,2"}
    assert_same_audit(ep.audit(path, **chosen), ep.audit(values[:, 6:], values[:, 1:3]))


@pytest.mark.parametrize("header", [range(400, 414, 2), range(7)])
def test_a_header_of_numbers(header):
    pd.DataFrame(X, columns=header).to_csv("x.csv", index=False)
    pd.DataFrame(Z[:, 0]).to_csv("z.csv", index=False)
    assert_same_audit(ep.audit("x.csv", "z.csv"), ep.audit(X, Z[:, 0]))


def test_numbers_that_may_be_a_header_name_the_option():
    pd.DataFrame(X, columns=[9.5, 3, 7, 1, 2, 8, 4]).to_csv("x.csv", index=False)
    with pytest.raises(ep.InputError, match="header='yes'"):
        ep.audit("x.csv", Z)
    assert_same_audit(ep.audit("x.csv", Z, header="yes"), EXPECTED)
    np.savetxt("z.csv", z := np.vstack([[0, 1, 2], Z[1:]]), "%.17g", ",")
    with pytest.raises(ep.InputError, match="header='no'"):
        ep.audit(X, "z.csv")
    assert_same_audit(ep.audit(X, "z.csv", header="no"), ep.audit(X, z))


@pytest.mark.parametrize(
    "names", [["size\n(cm)", "age", "mood"], ["size", "age", "mood\nat\nnoon"]]
)
def test_a_line_break_in_a_header_cell(names):
    FACTORS.set_axis(names, axis=1).to_csv("z.csv", index=False)
    assert ep.audit(X, "z.csv").r2 == pytest.approx(
        dict(zip(names, EXPECTED.r2.values(), strict=True))
    )


def test_a_totals_row_in_a_shard():
    Path("z").mkdir()
    pd.concat([FACTORS[:59], FACTORS[:59].sum().to_frame().T]).to_csv("z/1.csv", index=False)
    FACTORS[60:].to_csv("z/2.csv", index=False)
    with pytest.raises(ep.InputError, match=r"line 61 of z/1\.csv, is the total"):
        ep.audit(X, "z")


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_an_id_that_lives_in_the_metadata(suffix):
    table = pa.Table.from_pandas(pd.DataFrame(X, pd.RangeIndex(120, name="id")).add_prefix("e"))
    (pq.write_table if suffix == "parquet" else pyarrow.feather.write_feather)(table, f"x.{suffix}")
    found = ep.audit(f"x.{suffix}", FACTORS.assign(id=range(120))[::-1], ids="id")
    assert_same_audit(found, ep.audit(X[::-1], Z[::-1]))


def test_classes_that_the_metadata_declares():
    pd.DataFrame({"kind": pd.Categorical(CLASS)}).to_parquet("z.parquet")
    assert list(ep.audit(X, "z.parquet").level_r2) == ["kind=0", "kind=1", "kind=2"]
    feature = {"_type": "ClassLabel", "names": ["ant", "bee", "cat"]}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    table = pa.table({"label": np.r_[-1, CLASS[1:]]}, metadata=metadata)
    pq.write_table(table, "z.parquet")
    expected = ep.audit(X[1:], {"label": np.array(feature["names"])[CLASS[1:]]})
    for given in ("z.parquet", table):
        assert ep.audit(X, given, missing="drop").level_r2 == pytest.approx(expected.level_r2)


def test_a_stored_index_is_no_factor():
    table = pa.Table.from_pandas(FACTORS.set_axis(np.arange(120) ** 2))
    pq.write_table(table.replace_schema_metadata(), "z.parquet")
    for given in (table, "z.parquet", pd.read_parquet("z.parquet")):
        assert ep.audit(X, given).r2 == pytest.approx(EXPECTED.r2)


def test_a_dataset_folder_is_read_without_its_caches():
    Path("z").mkdir()
    for name in ("data-00000-of-00001.arrow", "cache-1f.arrow"):
        with pa.ipc.new_stream(f"z/{name}", (table := pa.table(dict(FACTORS))).schema) as writer:
            writer.write_table(table)
    Path("z/state.json").write_text('{"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}')
    assert_same_audit(ep.audit(X, "z"), EXPECTED)


def test_hive_partitions_are_columns():
    both = FACTORS.join(pd.DataFrame(X).add_prefix("e"))
    both = both.assign(site=np.where(CLASS, "new york", "oslo"), year=np.arange(120) % 11)
    both.to_parquet("rows", partition_cols=["site", "year"], index=False)
    read = pyarrow.dataset.dataset("rows", partitioning="hive").to_table().replace_schema_metadata()
    chosen = {"factor_columns": "size,site", "feature_columns": "e?", "groups": "year"}
    assert_same_audit(ep.audit("rows", **chosen), ep.audit(read, **chosen))


@pytest.mark.parametrize("row", [5, 119])
def test_a_row_of_errors_in_a_sheet_is_missing(row):
    book, cells = openpyxl.Workbook(), Z.tolist()
    cells[row] = ["#N/A", "#DIV/0!", "#N/A"]
    for each in [list(FACTORS), *cells]:
        book.active.append(each)
    book.save("z.xlsx")
    with pytest.raises(ep.InputError, match=f"has no value in row {row + 2}"):
        ep.audit(X, "z.xlsx")
    assert ep.audit(X, "z.xlsx", missing="drop").n_dropped == 1


@pytest.mark.parametrize("kind", [float, int])
def test_masked_chunks_of_dask_are_missing(kind):
    masked = np.ma.masked_greater((100 * X).astype(kind), np.quantile(100 * X, 0.99))
    lazy = pytest.importorskip("dask.array").from_array(masked, 50, asarray=False)
    assert_same_audit(ep.audit(lazy, Z, missing="drop"), ep.audit(masked, Z, missing="drop"))


def test_streamed_parquet_needs_no_pandas():
    pq.write_table(pa.table({"emb": list(X), "y": Z[:, 0]}), "x.parquet")
    Path("pandas.py").write_text("raise ImportError")
    code = "import everyprobe as ep, everyprobe.io.sources.reader as r; r.STREAM_ABOVE = 0;"
    code += "print(ep.audit('x.parquet', factor_columns='y').mean_r2)"
    found = float(subprocess.check_output([sys.executable, "-c", code]))
    assert found == pytest.approx(ep.audit(X, Z[:, 0]).mean_r2)


@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_records_with_greek_names_or_hundreds_of_fields():
    np.save("z.npy", np.rec.fromarrays(Z.T, names=["\u03b1", "b", "c"]))
    assert list(ep.audit(X, "z.npy").r2) == ["\u03b1", "b", "c"]
    np.save("x.npy", records := np.rec.fromarrays(np.tile(X, 110).T))
    np.savez("x.npz", records)
    assert {ep.audit(name, Z, ridge=1).n_features for name in ("x.npy", "x.npz")} == {770}


def test_hdf5_with_vector_cells_links_and_a_missing_filter():
    with h5py.File("far.h5", "w") as file:
        file.create_dataset("deep/x", (120,), "(7,)f8")[...] = X
    with h5py.File("near.h5", "w") as file:
        file["x"] = h5py.ExternalLink("far.h5", "deep/x")
    with h5py.File("links.h5", "w") as file:
        file["x"], file["alias"], file["lost"] = X, h5py.SoftLink("/x"), h5py.SoftLink("/gone")
        file["group"] = h5py.ExternalLink("far.h5", "deep")
    for name in (
        "far.h5",
        "near.h5",
        "near.h5:x",
        "links.h5",
        "links.h5:alias",
        "links.h5:group/x",
    ):
        assert_same_audit(ep.audit(name, Z), EXPECTED)
    with pytest.raises(ep.InputError, match="leads nowhere"):
        ep.audit("links.h5:lost", Z)
    with h5py.File("packed.h5", "w") as file:
        file.create_dataset("x", X.shape, "f8", compression=32_767, allow_unknown_filter=True)
    with pytest.raises(ep.InputError, match="filter 32767, which is not installed"):
        ep.audit("packed.h5", Z)


@pytest.mark.parametrize("kind", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_floats_of_one_byte(kind):
    save_file({"x": X.astype(kind)}, "x.safetensors")
    assert_same_audit(ep.audit("x.safetensors", Z), ep.audit(X.astype(kind).astype(float), Z))


@pytest.mark.filterwarnings("ignore:.*Feather")
def test_the_first_version_of_feather():
    pyarrow.feather.write_feather(FACTORS, "z.feather", version=1)
    assert_same_audit(ep.audit(X, "z.feather"), EXPECTED)


def test_matlab_files():
    labels = np.array(["ant", "bee", "cat"], object)[CLASS]
    savemat("all.mat", {"x": X, "s": sparse.csc_array(X), "y": Z[:, 0], "kind": labels})
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file["x"], file["y"] = X.T, Z[:, :1].T
    for x, y in (
        ("all.mat:x", "all.mat:y"),
        ("all.mat:s", "all.mat:y"),
        ("new.mat:x", "new.mat:y"),
    ):
        assert_same_audit(ep.audit(x, y), ep.audit(X, Z[:, 0]))
    assert_same_audit(ep.audit(X, "all.mat:kind"), ep.audit(X, labels))
