"""Every result of the audit's family offers the same things, and every keyword is typed."""

import json
from functools import cache
from typing import Literal, get_args

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import planted

import everyprobe as ep
from everyprobe.core import keywords
from everyprobe.core.options import GROUPS, declared

pytestmark = pytest.mark.usefixtures("one_thread")

# Each row is there twice, and shuffled folds part the copies, so that every result has a warning.
X, Z = (np.tile(values, (2, 1)) for values in planted(rows=120))
NAMES = ["<b>one</b>", "two", "three"]
FRAMES = {
    "arrays": (lambda values: values, pa.Table),
    "pandas": (lambda values: pd.DataFrame(values, columns=NAMES), pd.DataFrame),
    "polars": (lambda values: pl.DataFrame(values, schema=NAMES), pl.DataFrame),
}
SHUFFLED = {"split": "shuffled"}
CALLS = {
    "audit": lambda z: ep.audit(X, z, **SHUFFLED),
    "accumulator": lambda z: ep.Accumulator(**SHUFFLED).update(X, z).audit(),
    "compare": lambda z: ep.compare({NAMES[0]: X[:, :3], "all": X}, z, **SHUFFLED),
    "layers": lambda z: ep.audit_layers({NAMES[0]: X[:, :3], "all": X}, factors=z, **SHUFFLED),
    "curve": lambda z: ep.learning_curve(X, z, sizes=[10, 40], n_resamples=3, **SHUFFLED),
    "transfer": lambda z: ep.transfer(X, z, by=[NAMES[at % 3] for at in range(len(X))], **SHUFFLED),
    "subgroups": lambda z: ep.audit(X, z, by=X[:, 0], **SHUFFLED),
    "retention": lambda z: ep.retention(z, {NAMES[0]: X}, compress="int4", **SHUFFLED),
}


@cache
def result_of(call, frame="pandas"):
    return CALLS[call](FRAMES[frame][0](Z))


@pytest.mark.parametrize("call", CALLS)
def test_a_saved_result_says_all_that_it_said(call, tmp_path):
    result = result_of(call)
    result.save(tmp_path / "saved")
    loaded = ep.load(tmp_path / "saved")
    assert type(loaded) is type(result)
    assert loaded.warnings == result.warnings
    assert loaded.to_dict() == result.to_dict() == json.loads(json.dumps(result.to_dict()))
    assert loaded.to_frame().equals(result.to_frame("pyarrow"))
    assert loaded._repr_html_() == result._repr_html_()
    loaded.report(tmp_path / "page.html")
    assert "duplicate_rows" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("call", CALLS)
def test_a_warning_shows_wherever_the_verdict_does(call):
    result = result_of(call)
    warning = next(each for each in result.warnings if each.code == "duplicate_rows")
    assert str(result).startswith(result.verdict)
    assert warning.message in str(result)
    assert warning.message in [each["message"] for each in result.to_dict()["warnings"]]
    assert "<code>duplicate_rows</code>" in result._repr_html_()
    assert NAMES[0] not in result._repr_html_()


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("call", CALLS)
def test_the_table_is_of_the_callers_kind(call, frame):
    table = result_of(call, frame).to_frame()
    assert isinstance(table, FRAMES[frame][1])
    assert table.shape == result_of(call).to_frame().shape


def test_the_tables_hold_the_results_figures():
    audit = ep.audit(X, pd.DataFrame(Z, columns=NAMES), noise=0.1, controls=X[:, 0] ** 2)
    table = audit.to_frame().set_index("factor")
    assert table.r2.to_dict() == audit.r2
    assert [*zip(table.r2_low, table.r2_high, strict=True)] == [*audit.r2_ci.values()]
    assert table.ceiling.to_dict() == audit.ceiling
    assert table.denoised_r2.to_dict() == audit.denoised.r2
    assert table.controls_r2.to_dict() == audit.controls_r2
    assert table.worst_task_weight.to_dict() == audit.worst_task_standardized

    compared, layers = result_of("compare"), result_of("layers")
    assert compared.to_frame().representation.tolist() == compared.ranking == ["all", NAMES[0]]
    assert layers.to_frame()[["layer", "rank"]].values.tolist() == [[NAMES[0], 2], ["all", 1]]
    first, best = compared.to_frame().iloc[0], compared.audits["all"]
    assert (first.mean_r2, first.worst_r2) == (best.mean_r2, best.worst_r2)
    assert (first.worst_r2_high, first.worst_r2_low) == tuple(1 - np.array(best.worst_loss_ci))

    curve = result_of("curve")
    table = curve.to_frame()
    assert table.n_labels.tolist() == [10, 40]
    assert table.worst_r2.tolist() == (1 - np.median(curve.probe.worst_loss, axis=1)).tolist()
    assert (table.expected_r2_low < table.expected_r2_high).all()

    retention = result_of("retention")
    table = retention.to_frame().set_index("candidate")
    for name in ("kept", "kept_back", "worst_drop", "recall", "bytes_per_row"):
        assert table[name].to_dict() == getattr(retention, name)


def test_an_unknown_kind_of_frame_is_refused():
    with pytest.raises(ep.InputError, match="choose from 'pyarrow', 'pandas', 'polars'"):
        result_of("audit").to_frame("excel")


def test_every_option_has_a_typed_keyword_that_agrees_with_it():
    typed = keywords.LayerKeywords.__annotations__
    assert typed.keys() == {option.name for option in declared(*GROUPS)}
    for option in declared(*GROUPS):
        if object not in option.kinds and option.name not in ("cv", "probe"):
            hint = typed[option.name]
            members = (hint,) if hint == Literal[option.words] else get_args(hint) or (hint,)
            assert set(members) == set(option.kinds), option.name


@pytest.mark.slow
def test_a_type_checker_sees_the_keywords(tmp_path):
    api = pytest.importorskip("mypy.api")
    calls = [
        "ep.audit(0, 0, ridge=1.0, split='blocked').worst_r2 + 1",
        "ep.audit(0, 0, rigde=1.0)",
        "ep.compare({}, 0, split='random')",
        "ep.learning_curve(0, 0, sample_weight=0).to_frame()",
        "ep.retention(0, controls=0)",
        "ep.Accumulator().audit(leak='yes')",
    ]
    (tmp_path / "use.py").write_text("\n".join(["import everyprobe as ep", *calls]))
    flags = ["--follow-imports", "silent", "--cache-dir", str(tmp_path / "cache")]
    lines = api.run([*flags, str(tmp_path / "use.py")])[0].splitlines()
    assert [int(line.split(":")[1]) for line in lines if " error: " in line] == [3, 4, 6, 7]
