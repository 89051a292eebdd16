"""The ways in of the conformance test. Each takes a case, and gives its audit as `to_dict` does."""

import json
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from safetensors.numpy import save_file
from scipy import sparse
from scipy.io import savemat

import everyprobe as ep
from everyprobe.core.options import COLUMNS, MISSING, declared

# A file keeps no rows, so these are settled only by an accumulator that was never saved.
NEED_ROWS = {
    *("dependent_rows", "duplicate_rows", "drifting_rows", "hidden_groups", "dominant_rows"),
    *("copied_factor", "faint_features", "packed_bits", "id_column"),
}
FROM_ROWS = "classes", "accuracy", "mean_average_precision", "neighbours"
BY_ROW = "groups", "controls", "sample_weight", "noise", "repeats"


class CommandError(Exception):
    """A command ended with the status of a bad input."""


def arguments(case, carry):
    """The features, the factors and the keywords, with each set of rows passed through `carry`."""

    def carried(rows, name):
        z = carry(case.z[rows], f"{name}-z") if case.labels is None else case.factors(rows)
        return carry(case.x[rows], f"{name}-x"), z

    options = dict(case.options)
    if "test" not in options:
        return *carried(slice(None), "all"), options
    options["test"] = carried(options["test"], "test")
    return *carried(slice(case.options["test"].start), "train"), options


def library(carry, case, **more):
    x, z, options = arguments(case, carry)
    return ep.audit(x, z, **options, **more).to_dict()


def plain(case):
    return library(lambda values, _: values, case)


def held(convert):
    return partial(library, lambda values, _: convert(values))


def frame(values):
    return pd.DataFrame(values).rename(columns=str)


def columns(values):
    return {str(at): column for at, column in enumerate(values.T)}


def hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["values"] = values


def anndata(path, values):
    with h5py.File(path, "w") as file:
        file["X"], file["obs/_index"] = values, np.arange(len(values))
        file["obs"].attrs.update({"_index": "_index", "column-order": []})


def json_lines(path, values):
    rows = frame(values).astype(object).where(np.isfinite(values), None).to_dict("records")
    Path(path).write_text("\n".join(map(json.dumps, rows)))


def shards(folder, values):
    Path(folder).mkdir()
    for at, part in enumerate(np.split(values, [1, 30, 31])):
        np.save(f"{folder}/{at}.npy", part)


WRITERS = {
    ".npy": np.save,
    ".npz": np.savez,
    ".sparse.npz": lambda path, values: sparse.save_npz(path, sparse.csr_array(values)),
    ".safetensors": lambda path, values: save_file({"values": values.copy()}, path),
    ".h5": hdf5,
    ".h5ad": anndata,
    ".pt": lambda path, values: pytest.importorskip("torch").save(tensor(values), path),
    ".parquet": lambda path, values: frame(values).to_parquet(path),
    ".feather": lambda path, values: frame(values).to_feather(path),
    ".csv": lambda path, values: frame(values).to_csv(path, index=False, float_format="%.17g"),
    ".xlsx": lambda path, values: frame(values).to_excel(path, index=False),
    ".jsonl": json_lines,
    ".mat": lambda path, values: savemat(path, {"0": values}),  # a vector takes its name
    ".dat": partial(np.savetxt, fmt="%.17g"),
    "-shards": shards,
}


def written(suffix, values, name):
    WRITERS[suffix](name + suffix, values)
    return name + suffix


def tensor(values):
    return pytest.importorskip("torch").asarray(values)


def dask_array(values):
    return pytest.importorskip("dask.array").from_array(values, (70, 2))


def compared(case):
    x, z, options = arguments(case, lambda values, _: values)
    if "test" in options:
        options["test"] = dict.fromkeys("ab", options["test"][0]), options["test"][1]
    return ep.compare({"a": x, "b": x}, z, **options).audits["b"].to_dict()


def accumulated(case, **made):
    """Small batches into two states, of which one is saved and opened before they are merged."""
    options = dict(case.options)
    made |= {
        name: options.pop(name) for name in ("random_state", "missing", "split") if name in options
    }
    labels = {name: options.pop(name, None) for name in BY_ROW}
    if isinstance(options.get("cv"), np.ndarray):
        labels["folds"] = options.pop("cv")
    elif "cv" in options:
        made["cv"] = options.pop("cv")
    read = {
        name: options.pop(name)
        for name in [*options]
        if name in {each.name for each in (*declared(COLUMNS), *declared(MISSING))}
    }

    def fed(start, stop, **more):
        state = ep.Accumulator(**made, **more)
        for at in range(start, stop, 13):
            rows = slice(at, min(at + 13, stop))
            own = {name: each[rows] for name, each in labels.items() if each is not None}
            factors = case.z[rows] if case.labels is None else case.factors(rows)
            state.update(case.x[rows], factors, **own, **read)
        return state

    n_rows = len(case.x)
    stop = options["test"].start if "test" in options else n_rows
    if "test" in options:
        options["test"] = fed(stop, n_rows)
    if case.warns == "respelled_groups":  # two states would each keep their first spelling
        fed(0, stop).save("state")
        return ep.load("state").audit(**options).to_dict()
    split = min(100, n_rows // 2)
    first = fed(0, split)
    rest = fed(split, stop, first_row=first.n_rows)
    first.save("state")
    of_all_rows = first.merge(rest).audit(**options).to_dict()
    if NEED_ROWS & {*case.warns.split()} or made.get("split", "auto") != "auto":
        return of_all_rows
    document = ep.load("state").merge(rest).audit(**options).to_dict()
    assert not any(document[name] for name in FROM_ROWS)
    return document | {name: of_all_rows[name] for name in FROM_ROWS}


def command(case, cli):
    options = dict(case.options)
    train = slice(options.pop("test", slice(None)).start)
    factors, line = case.factors(), ["x.npy", "z.parquet", "--json", "-"]
    for name in options.keys() & {"groups", "repeats", "sample_weight", "by"}:
        factors[name], options[name] = options[name], name
    if "controls" in options:
        pd.DataFrame(options["controls"]).rename(columns=str).to_parquet("k.parquet")
        options["controls"] = "k.parquet"
    if "noise" in options:
        factors[["sd0", "sd1", "sd2"]], factors["n"] = 2 * options.pop("noise") ** 0.5, 4
        options |= {"noise_sd": "sd*", "noise_count": "n"}
    if "test" in case.options:
        np.save("test.npy", case.x[case.options["test"]])
        factors[case.options["test"]].to_parquet("test.parquet", index=False)
        line += ["--test-features", "test.npy", "--test-factors", "test.parquet"]
    np.save("x.npy", case.x[train])
    factors[train].to_parquet("z.parquet", index=False)
    renamed = {"random_state": "seed", "n_landmarks": "landmarks", "sample_weight": "weights"}
    for name, value in options.items():
        flag = renamed.get(name, name).replace("_", "-")
        line += (
            [f"--{'' if value else 'no-'}{flag}"]
            if isinstance(value, bool)
            else [f"--{flag}", str(value).lower()]
        )
    done = cli("audit", *line)
    if done.status == 2:
        raise CommandError(" ".join(done.err.split()))
    assert done.status == 0, done.err
    return json.loads(done.out)


WAYS = {
    "list": held(np.ndarray.tolist),
    "pandas": held(frame),
    "polars": held(lambda values: pl.DataFrame(columns(values))),
    "arrow": held(lambda values: pa.table(columns(values))),
    "dict": held(columns),
    "masked": held(lambda values: np.ma.array(np.nan_to_num(values), mask=np.isnan(values))),
    "trailing axes": held(lambda values: values[:, :, None, None]),
    "sparse": held(sparse.csc_matrix),
    "tensor": held(tensor),
    "sparse tensor": held(lambda values: tensor(values).to_sparse()),
    "device": held(tensor),
    "dask": held(dask_array),
    **{suffix: partial(library, partial(written, suffix)) for suffix in WRITERS},
    "streamed": partial(library, partial(written, "-shards"), checkpoint="kept"),
    "cluster": partial(library, partial(written, "-shards")),
    "threads": plain,
    "compare": compared,
    "accumulator": accumulated,
    "command": command,
}
