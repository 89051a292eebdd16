"""Every format, shards and joins give the result of the plain arrays."""

import json
import pickle
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from oracles import planted
from safetensors.numpy import save_file

import everyprobe as ep

X, Z = planted(rows=120)
IDS = np.array([f"s{row}" for row in range(120)])
FEATURES = pd.DataFrame(X).add_prefix("emb_")
FACTORS = pd.DataFrame(Z, columns=["size", "age", "mood"])
ORDER = np.random.default_rng(0).permutation(120)
VECTORS = pa.table({"id": IDS[ORDER], "text": IDS, "vector": list(X[ORDER])})


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            text = array.dtype.kind == "U"
            file[name] = array.astype(h5py.string_dtype()) if text else array


def arrow_stream(path):
    with pa.ipc.new_stream(str(path), VECTORS.schema) as writer:
        writer.write_table(VECTORS, 50)


def tensors(path):
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    pyarrow.parquet.write_table(pa.table({"emb": column}), path)


def workbook(path, rows, **more):
    book = openpyxl.Workbook()
    for sheet, own in [
        (book.active, rows),
        *((book.create_sheet(name), own) for name, own in more.items()),
    ]:
        for row in own:
            sheet.append(row)
    book.save(path)


SHEET = [list(FACTORS), *Z.tolist()]
FEATURE_FILES = {
    "x.npz": lambda path: np.savez_compressed(path, X),
    "x.npz:emb": lambda path: np.savez(path, emb=X, other=Z),
    "x.npz:emb --id id": lambda path: np.savez(path, emb=X[ORDER], id=IDS[ORDER]),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X).astype(">f8")),
    "at 12:30.npy": lambda path: np.save(path, X),
    "x.safetensors:emb": lambda path: save_file({"emb": X, "other": Z}, path),
    "x.h5:/train/emb": lambda path: hdf5(path, **{"train/emb": X, "test/emb": X[:9]}),
    "x.h5:emb --id id": lambda path: hdf5(path, emb=X[ORDER], id=IDS[ORDER]),
    "x.parquet --id id": lambda path: pyarrow.parquet.write_table(VECTORS, path),
    "x.parquet:vector --id id": lambda path: pyarrow.parquet.write_table(VECTORS, path),
    "indexed.parquet --id id": FEATURES.set_index(pd.Index(IDS, name="id")).iloc[ORDER].to_parquet,
    "polars.parquet": pl.DataFrame({"emb": X}).write_parquet,
    "polars.arrow --id id": pl.from_arrow(VECTORS).write_ipc,
    "tensors.parquet": tensors,
    "x.feather": FEATURES.to_feather,
    "x.arrow --id id": arrow_stream,
    "x.tsv": lambda path: FEATURES.to_csv(path, sep="\t"),
}
FACTOR_FILES = {
    "z.xlsx": FACTORS.to_excel,
    "titled.xlsx": lambda path: workbook(path, [["Ratings"], [], *SHEET[:9], [], *SHEET[9:]]),
    "indented.xlsx": lambda path: workbook(path, [[None, *row] for row in SHEET]),
    "as text.xlsx": lambda path: workbook(
        path, [[str(cell).replace(".", ",") for cell in row] for row in SHEET]
    ),
    "z.xlsx:ratings": lambda path: workbook(path, [["Read me"]], Ratings=SHEET),
    "z.jsonl": lambda path: Path(path).write_text(
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, FACTORS.to_dict("records"))), "utf-8"
    ),
    "records.npy": lambda path: np.save(path, FACTORS.to_records(index=False)),
    "z.h5": lambda path: hdf5(path, z=Z),
}


@pytest.fixture(autouse=True)
def files(cli):
    np.save("x.npy", X)
    FACTORS.to_csv("z.csv", index=False)
    FACTORS.assign(id=IDS).to_csv("named.csv", index=False)


def assert_gives(done, x=X, z=Z, **keywords):
    assert done.status == 0, done.err
    expected = ep.audit(x, z, **keywords).spectrum
    assert json.loads(done.out)["spectrum"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("case", FEATURE_FILES)
def test_features(cli, case):
    source, _, column = case.partition(" --id ")
    FEATURE_FILES[case](source if source.endswith(".npy") else source.split(":")[0])
    factors = ["named.csv", "--id", column] if column else ["z.csv"]
    assert_gives(cli("audit", source, *factors, "--json", "-"))


@pytest.mark.parametrize("source", FACTOR_FILES)
def test_factors(cli, source):
    FACTOR_FILES[source](source.split(":")[0])
    assert_gives(cli("audit", "x.npy", source, "--json", "-"))


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("name", ["x.npy", "x.safetensors"])
def test_narrow_types(cli, name, kind):
    narrow = X.astype(kind)
    np.save("x.npy", narrow)
    save_file({"emb": narrow}, "x.safetensors")
    assert_gives(cli("audit", name, "z.csv", "--json", "-"), narrow.astype(float))


def test_a_decimal_comma_leaves_the_true_numbers_of_a_sheet_alone(cli):
    z = 1 + np.abs(Z.round(3))
    workbook("z.xlsx", [list(FACTORS), *z.round(3).tolist()])
    assert_gives(cli("audit", "x.npy", "z.xlsx", "--decimal", ",", "--json", "-"), z=z)
    workbook("z.xlsx", [["a"], *[[1.234]] * 119, ["4,25"]])
    assert cli("audit", "x.npy", "z.xlsx").status == 2


@pytest.mark.parametrize("source", ["shards", "shards/*.npy", "**/[0-9]*.npy"])
def test_shards_come_in_natural_order(cli, source):
    Path("shards").mkdir()
    for name in ("_SUCCESS", "README.txt", "._0.npy"):
        Path("shards", name).write_text("not rows")
    x = np.vstack([X[:10].astype(np.float32), X[10:]])
    for at, part in enumerate(np.split(x, 12)):
        np.save(f"shards/{at}.npy", part if at else part.astype(np.float32))
    np.save("shards/12.npy", X[:0])
    assert_gives(cli("audit", source, "z.csv", "--json", "-"), x)
    assert "overwritten" in cli("audit", source, "z.csv", "--json", "shards/3.npy").err
    np.save("shards/7.npy", X[:10] * np.where(np.arange(10) == 4, np.nan, 1)[:, None])
    assert "row 4 (counting from 0) of shards/7.npy" in cli("audit", source, "z.csv").err
    np.save("shards/7.npy", X[:10, :5])
    assert "different columns" in cli("audit", source, "z.csv").err


def test_shards_may_order_their_columns_differently(cli):
    FACTORS[:50].to_csv("part-1.csv", index=False)
    FACTORS[50:][["mood", "size", "age"]].rename(columns=str.upper).to_csv(
        "part-2.csv", index=False
    )
    assert_gives(cli("audit", "x.npy", "part-*.csv", "--json", "-"))


def test_a_join_counts_what_matched(cli):
    pyarrow.parquet.write_table(VECTORS, "x.parquet")
    FACTORS.assign(id=IDS)[:100].to_csv("named.csv", index=False)
    done = cli("audit", "x.parquet", "named.csv", "--id", "ID", "--json", "-")
    assert_gives(done, X[:100], Z[:100])
    assert "Matched 100 rows by id; 20 rows of x.parquet had no match" in done.err


def test_ids_that_the_features_lack(cli):
    pyarrow.parquet.write_table(VECTORS[10:], "x.parquet")
    command = ["audit", "x.parquet", "named.csv", "--id", "id", "--json", "-"]
    assert f"lacks 10 of the 120 ids in named.csv ('s{ORDER[:10].min()}'" in cli(*command).err
    done, kept = cli(*command, "--missing", "drop"), np.sort(ORDER[10:])
    assert_gives(done, X[kept], Z[kept])
    assert json.loads(done.out)["n_dropped"] == 10


def test_whole_number_ids_match_whatever_their_type(cli):
    numbers = 10**14 + np.arange(120)
    FEATURES.assign(id=numbers * 1.0).iloc[ORDER].to_parquet("x.parquet", index=False)
    FACTORS.assign(id=numbers).to_excel("z.xlsx", index=False)
    assert_gives(cli("audit", "x.parquet", "z.xlsx", "--id", "id", "--json", "-"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("two.npz z.csv", "pick one, as in two.npz:emb"),
        ("two.npz:embs z.csv", "did you mean 'emb'"),
        ("x.npy:emb z.csv", "no name"),
        ("objects.npz z.csv", "run code"),
        ("x.pkl z.csv", "run code"),
        ("pickle.npy z.csv", "run code"),
        ("appended.npy z.csv", "more than once"),
        ("none-*.npy z.csv", "matches no file"),
        ("*.np? z.csv", "several formats"),
        ("x.npy two.xlsx", "several sheets"),
        (
            "x.npy short.csv",
            "x.npy has 120 rows but short.csv has 119 (the first one over is in row 119",
        ),
        ("x.parquet twice.csv --id id", "('s3'; the first is on line 5 and on line 122)"),
        ("x.parquet named.csv --factor-columns age", "different orders; join them with --id id"),
        ("x.parquet renamed.csv --id ids", "did you mean 'id'"),
        ("ragged.parquet z.csv", "a vector of 2 values in row 119"),
        ("total.csv --factor-columns age --feature-columns emb_*", "is the total"),
    ],
)
def test_what_cannot_be_settled_is_named(cli, arguments, cause):
    np.savez("two.npz", emb=X, other=Z)
    np.savez("objects.npz", np.array([{}]))
    for name in ("x.pkl", "pickle.npy"):
        Path(name).write_bytes(pickle.dumps(X))
    Path("appended.npy").write_bytes(2 * Path("x.npy").read_bytes())
    workbook("two.xlsx", SHEET[:3], more=SHEET[:3])
    FACTORS[:119].to_csv("short.csv", index=False)
    FACTORS.assign(id=IDS).iloc[[*range(120), 3]].to_csv("twice.csv", index=False)
    FACTORS.assign(ids=IDS).to_csv("renamed.csv", index=False)
    pyarrow.parquet.write_table(VECTORS, "x.parquet")
    pyarrow.parquet.write_table(pa.table({"v": [*X[:119], X[0, :2]]}), "ragged.parquet")
    both = FEATURES.join(FACTORS)
    pd.concat([both, both.sum().to_frame("Total").T]).to_csv("total.csv")
    done = cli("audit", *arguments.split())
    assert done.status == 2
    assert cause in done.err
