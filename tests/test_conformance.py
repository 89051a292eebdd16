"""Every way in, against every option and every warning, gives the audit of plain arrays.

A new input joins WAYS, and a new option or warning joins CASES. A pair that cannot work is listed
in UNSUPPORTED with its reason, and its test checks that it really does not.
"""

import json
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_same_document, planted, slow
from safetensors.numpy import save_file
from scipy import sparse
from scipy.io import savemat
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, KFold

import everyprobe as ep
from everyprobe.core.keywords import AuditKeywords
from everyprobe.core.options import COLUMNS, TEXT, declared
from everyprobe.io.formats import by_suffix

pytestmark = pytest.mark.usefixtures("one_thread")

N = 240
RNG = np.random.default_rng(0)
X, Z = (each.round(6) for each in planted(rows=N, d=6))  # every format holds these exactly
GROUPS = np.arange(N) // 8
FOLDS = np.arange(N) % 4
SERIES = lfilter([1], [1, -0.98], RNG.normal(size=(N, 9)), axis=0).round(6)
TWICE = np.tile(np.arange(N // 2), 2)
COLOURS = np.array(["blue", "green", "red"])[X[:, :3].argmax(axis=1)]
RESPELLED = np.where(np.arange(N) % 11 == 0, np.char.upper(COLOURS), COLOURS)


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@dataclass(frozen=True)
class Case:
    options: dict = field(default_factory=dict)
    x: np.ndarray = field(default_factory=lambda: X)
    z: np.ndarray = field(default_factory=lambda: Z)
    labels: np.ndarray | None = None  # a further factor, of text
    warns: str | None = None
    tolerance: float = 1e-9

    def factors(self, rows=slice(None)):
        frame = pd.DataFrame(self.z[rows]).rename(columns=str)
        return frame if self.labels is None else frame.assign(colour=self.labels[rows])


NEARLY_COLLINEAR = changed(X, (slice(None), 1), X[:, 0] + 1e-9 * Z[:, 0])
CODED = changed(Z, (slice(None, None, 7), 1), -999)
CONTROLS = pd.DataFrame({"age": X[:, 0] + RNG.normal(size=N), "site": np.sort(COLOURS)[::-1]})
WEIGHTS, CELLS = RNG.integers(0, 4, N) / 2, RNG.random(Z.shape) / 9
GAPS = np.where(np.arange(N)[:, None] % 5 == [0, 1, 2], np.nan, Z)
BY_ROW = "groups", "controls", "sample_weight", "noise", "repeats"
CASES = {
    "defaults": Case(),
    "cv and random_state": Case({"cv": 3, "random_state": 4}),
    "in sample": Case({"cv": None}, warns="in_sample"),
    "fold labels": Case({"cv": FOLDS}),
    "splitter": Case({"cv": KFold(4, shuffle=True, random_state=1)}),
    "splitter with groups": Case({"cv": GroupKFold(4), "groups": GROUPS}),
    "blocked": Case({"split": "blocked"}),
    "groups": Case({"groups": GROUPS}),
    "few groups": Case({"groups": GROUPS // 5}),
    "test": Case({"test": slice(170, None)}),
    "probe settings": Case({"ridge": 2.0, "intercept": False, "scale": "raw"}),
    "shared": Case({"ridge": "shared"}),
    "unscaled": Case({"standardize": False}),
    "a factor of noise": Case(z=changed(Z, (slice(None), 1), RNG.normal(size=N).round(6))),
    "a rare unit": Case(x=changed(X, (slice(None), 5), changed(np.zeros(N), [0, 1], [1, 0.01]))),
    "missing code": Case(z=CODED, warns="missing_code"),
    "missing_value": Case({"missing_value": -999, "missing": "drop"}, z=CODED),
    "unpack_bits": Case(
        {"unpack_bits": True}, np.packbits(np.c_[X, X, X] > RNG.normal(size=(N, 18)), 1)
    ),
    "rounded shares": Case(
        z=(abs(Z) / abs(Z).sum(1, keepdims=True)).round(2), warns="rounded_direction"
    ),
    "respelled groups": Case(
        {"groups": np.where(GROUPS % 2, "Pat", "pat").astype(object) + (GROUPS // 2).astype(str)},
        warns="respelled_groups",
    ),
    "missing": Case({"missing": "drop"}, changed(X, ([3, 90], 2), np.nan), warns="rows_dropped"),
    "rbf": Case({"probe": "rbf", "bandwidth": 3.0, "n_landmarks": 20}, tolerance=1e-7),
    "factor_map": Case({"factor_map": "quadratic"}),
    "fast": Case({"precision": "fast", "ridge": 1.0}, tolerance=1e-4),
    "windows": Case({"window": 4, "hop": 2, "pool_factors": "mean,max", "ridge": 9.0}),
    "chosen columns": Case({"feature_columns": "0,2,3", "factor_columns": "2,0"}),
    "categorical": Case({"categorical": "2"}, z=changed(Z, (slice(None), 2), X[:, :3].argmax(1))),
    "text": Case(labels=COLOURS),
    "respelled text": Case(labels=RESPELLED, warns="respelled_labels"),
    "series": Case(x=SERIES[:, :6], z=SERIES[:, 6:], warns="dependent_rows"),
    "copied rows": Case(x=X[TWICE], z=Z[TWICE], warns="duplicate_rows"),
    "copied factor": Case(x=changed(X, (slice(None), 5), Z[:, 0]), warns="copied_factor"),
    "constant": Case(x=changed(X, (slice(None), 4), 3), warns="constant_features"),
    "spike": Case(z=changed(Z, (7, 1), -9_999), warns="dominant_rows"),
    "controls, weights and noise": Case(
        {"controls": CONTROLS, "sample_weight": WEIGHTS, "noise": CELLS}
    ),
    "many controls, and repeats": Case(
        {"controls": RNG.normal(size=(N, 40)), "repeats": GROUPS, "leak": True},
        z=Z + 9 * Z[8 * GROUPS],
    ),
    "gaps": Case({"missing": "available", "sample_weight": WEIGHTS}, z=GAPS, tolerance=1e-6),
    "nearly collinear": Case({"ridge": 0}, NEARLY_COLLINEAR, tolerance=1e-4),
}


def arguments(case, carry):
    """The features, the factors and the keywords, with each set of rows passed through `carry`."""

    def carried(rows, name):
        factors = case.factors(rows)
        z = factors if case.labels is not None else carry(case.z[rows], f"{name}-z")
        return carry(case.x[rows], f"{name}-x"), z

    options = dict(case.options)
    if "test" not in options:
        return *carried(slice(None), "all"), options
    options["test"] = carried(options["test"], "test")
    return *carried(slice(case.options["test"].start), "train"), options


def library(carry, case, **more):
    x, z, options = arguments(case, carry)
    return ep.audit(x, z, **options, **more).to_dict()


def held(convert):
    return partial(library, lambda values, _: convert(values))


def frame(values):
    return pd.DataFrame(values).rename(columns=str)


def columns(values):
    return {str(at): column for at, column in enumerate(values.T)}


def hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["values"] = values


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
    ".parquet": lambda path, values: frame(values).to_parquet(path),
    ".feather": lambda path, values: frame(values).to_feather(path),
    ".csv": lambda path, values: frame(values).to_csv(path, index=False, float_format="%.17g"),
    ".xlsx": lambda path, values: frame(values).to_excel(path, index=False),
    ".jsonl": json_lines,
    ".mat": lambda path, values: savemat(path, {"values": values}),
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


def accumulated(case):
    """Small batches into two states, of which one is saved and opened before they are merged."""
    options = dict(case.options)
    made = {name: options.pop(name) for name in ("random_state", "missing") if name in options}
    labels = {name: options.pop(name, None) for name in BY_ROW}
    if isinstance(options.get("cv"), np.ndarray):
        labels["folds"] = options.pop("cv")
    elif "cv" in options:
        made["cv"] = options.pop("cv")
    read = {
        name: options.pop(name)
        for name in [*options]
        if name in {each.name for each in declared(COLUMNS)}
    }

    def fed(start, stop, **more):
        state = ep.Accumulator(**made, **more)
        for at in range(start, stop, 7):
            rows = slice(at, min(at + 7, stop))
            own = {name: each[rows] for name, each in labels.items() if each is not None}
            state.update(case.x[rows], case.factors(rows), **own, **read)
        return state

    stop = options["test"].start if "test" in options else N
    if "test" in options:
        options["test"] = fed(stop, N)
    if case.warns in (
        "dependent_rows",
        "respelled_groups",
    ):  # it looks at its first rows, and a file keeps no rows
        fed(0, stop).save("state")
        return ep.load("state").audit(**options).to_dict()
    first = fed(0, 100)
    first.save("state")
    rest = fed(100, stop, first_row=first.n_rows)
    return ep.load("state").merge(rest).audit(**options).to_dict()


def command(case, cli):
    options = dict(case.options)
    train = slice(options.pop("test", slice(None)).start)
    factors, line = case.factors(), ["x.npy", "z.parquet", "--json", "-"]
    for name in options.keys() & {"groups", "repeats", "sample_weight"}:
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
    if done.status:
        raise ep.InputError(done.err)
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
    "compare": compared,
    "accumulator": accumulated,
    "command": command,
}

ONE_PASS = "an accumulator keeps no rows, so it cannot read them again"
UNSUPPORTED = {
    ("accumulator", "splitter"): "a splitter needs all the rows; pass fold labels with each batch",
    ("accumulator", "splitter with groups"): "a splitter needs all the rows",
    ("accumulator", "blocked"): "blocked folds need the count of rows; pass ep.assign_folds",
    ("accumulator", "rbf"): f"the kernel is chosen on all the rows, and {ONE_PASS}",
    ("accumulator", "factor_map"): f"squares are taken about the overall mean, and {ONE_PASS}",
    ("accumulator", "fast"): f"float32 must be able to fall back on float64, and {ONE_PASS}",
    ("accumulator", "windows"): "windows cross batches; pool them with ep.WindowPooler first",
    ("accumulator", "spike"): f"a row's error is known only after the fit, and {ONE_PASS}",
    ("accumulator", "nearly collinear"): f"it warns and names qr=True, since {ONE_PASS}",
    ("accumulator", "gaps"): f"the gaps are filled in rounds, and {ONE_PASS}",
    ("command", "fold labels"): "a flag cannot hold a label for each row",
    ("command", "splitter"): "a flag cannot hold a Python object",
    ("command", "splitter with groups"): "a flag cannot hold a Python object",
    ("cluster", "rbf"): "the kernel goes through the rows many times, on one machine",
    ("cluster", "windows"): "windows are pooled on one machine",
    ("cluster", "spike"): "naming the rows would fetch them all from the workers",
    ("dask", "spike"): "naming the rows would compute the whole array again",
    (".xlsx", "nearly collinear"): "a sheet keeps 15 digits, which is fewer than this case needs",
}


@cache
def expected(name):
    return library(lambda values, _: values, CASES[name])


ENGINES = "device", "dask", "streamed", "cluster", "accumulator", "command"
# The other ways only carry the same values. `make test` gives each of them every fifth case.
PAIRS = [
    (way, name) if way in ENGINES or not at or (at + place) % 5 == 0 else slow(way, name)
    for place, way in enumerate(WAYS)
    for at, name in enumerate(CASES)
]


@pytest.mark.parametrize(("way", "name"), PAIRS)
def test_the_same_numbers_and_warnings(way, name, cli, request, monkeypatch):
    run, case, reference = WAYS[way], CASES[name], expected(name)
    if way == "command":
        run = partial(run, cli=cli)
    elif way == "streamed":
        request.getfixturevalue("streaming")
    elif way == "cluster":
        monkeypatch.setattr("everyprobe.run.cluster._LEAST_TASK_ROWS", 90)
        run = partial(run, cluster=request.getfixturevalue("client"))
    elif way == "device":
        monkeypatch.setattr("everyprobe.io.sources.foreign_arrays.HOST_DEVICES", ())
    assert case.warns in (None, *(each["code"] for each in reference["warnings"]))
    if (way, name) in UNSUPPORTED:
        with pytest.raises((ep.InputError, TypeError, AssertionError)):
            assert_same_document(run(case), reference, 1e-9)
    else:
        assert_same_document(run(case), reference, case.tolerance)


def test_every_option_and_every_format_has_its_place_here():
    tested = {name for case in CASES.values() for name in case.options}
    tested |= {"cluster", "checkpoint", "noise_sd", "noise_count"}  # they are ways in
    elsewhere = {"ids", "progress", *(each.name for each in declared(TEXT))}  # no figure moves
    assert set(AuditKeywords.__annotations__) == (tested | elsewhere) - {"test"}
    assert {by_suffix()[each] for each in WRITERS if each in by_suffix()} == {*by_suffix().values()}
