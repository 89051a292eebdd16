"""Every way in, against every option, warning and solver, gives the audit of plain arrays.

A new input joins WAYS, and a new option, warning or solver joins CASES. A pair that gives anything
else is in OUTCOMES, which says exactly what it gives, and why.
"""

import logging
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pytest
from conformance_cases import CASES, OPTIONS, SOLVERS, Case
from conformance_ways import WAYS, WRITERS, CommandError, accumulated, plain
from numpy.testing import assert_allclose
from oracles import assert_same_document, lower_limit, refit, slow, spectrum

import everyprobe as ep
from everyprobe.core.keywords import AuditKeywords
from everyprobe.core.options import TEXT, declared
from everyprobe.io.formats import by_suffix
from everyprobe.probes.ridge.solvers.choice import ROUTES

pytestmark = pytest.mark.usefixtures("one_thread")


@dataclass(frozen=True)
class Refused:
    error: type[Exception]
    message: str  # a pattern


@dataclass(frozen=True)
class Differs:
    """The figures and warnings of plain arrays, but for these."""

    lacks: str | None = None  # the code of a warning
    gains: tuple[str, str] | None = None  # the code of a warning, and words of its message
    scores_of: Case | None = None  # the case whose scores it gives in place of its own


def unknown_to_an_accumulator(keyword):
    return Refused(TypeError, rf"Accumulator\.audit\(\) got an unexpected keyword .*'({keyword})'")


NO_SPLITTER = Refused(ep.InputError, r"^cv is \w*KFold\(.*; give a whole number")
NO_GAPS = Refused(ep.InputError, "Gaps need the rows many times, and an accumulator keeps none")
NOT_A_FLAG = Refused(CommandError, "^Error: --cv is .*; give a whole number")
NO_HEADER = Refused(ep.InputError, "if that is its header, pass header='yes'")
ONE_MACHINE = Refused(ep.InputError, "need one machine; leave out cluster=")
NAMES_QR = "collinear_features", "give an Accumulator qr=True"
NEARLY_COLLINEAR = CASES["nearly collinear"]
OUTCOMES = {
    # An accumulator keeps few rows, so it can neither count them first nor read them all again.
    ("accumulator", "splitter"): NO_SPLITTER,
    ("accumulator", "splitter with groups"): NO_SPLITTER,
    ("accumulator", "rbf"): unknown_to_an_accumulator("probe|bandwidth|n_landmarks"),
    ("accumulator", "knn"): unknown_to_an_accumulator("probe"),
    ("accumulator", "subgroups"): unknown_to_an_accumulator("by"),
    ("accumulator", "factor_map"): unknown_to_an_accumulator("factor_map"),
    ("accumulator", "fast"): unknown_to_an_accumulator("precision"),
    ("accumulator", "too collinear for float32"): unknown_to_an_accumulator("precision"),
    ("accumulator", "windows"): unknown_to_an_accumulator("window|hop|pool_factors"),
    ("accumulator", "gaps"): NO_GAPS,
    ("accumulator", "barely shared rows"): NO_GAPS,
    # It cannot try again by QR, so it leaves out what its moments have lost, and says so.
    ("accumulator", "nearly collinear"): Differs(
        gains=NAMES_QR, scores_of=replace(NEARLY_COLLINEAR, x=np.delete(NEARLY_COLLINEAR.x, 1, 1))
    ),
    ("accumulator", "needless columns"): Differs(lacks="collinear_features", gains=NAMES_QR),
    ("accumulator", "svd"): Differs(lacks="collinear_features", gains=NAMES_QR),
    # A device adds up in float64 from the start.
    ("device", "too collinear for float32"): Differs(lacks="float64_used"),
    # A column named 0 above whole numbers may as well have no header.
    (".csv", "ordered numbers"): NO_HEADER,
    (".xlsx", "ordered numbers"): NO_HEADER,
    ("command", "fold labels"): NOT_A_FLAG,
    ("command", "splitter"): NOT_A_FLAG,
    ("command", "splitter with groups"): NOT_A_FLAG,
    ("cluster", "rbf"): ONE_MACHINE,
    ("cluster", "knn"): ONE_MACHINE,
    ("cluster", "windows"): ONE_MACHINE,
}

ENGINES = "device", "dask", "streamed", "cluster", "accumulator", "command"


def pairs():
    """Ways that are no engines only carry values. `make test` gives each every tenth option."""
    for place, way in enumerate(WAYS):
        sampled = {"defaults", *list(OPTIONS)[-place % 10 :: 10]}
        if way == "threads":
            sampled = SOLVERS  # only these are wide enough to be shared out
        for name in CASES:
            yield (way, name) if way in ENGINES or name in sampled else slow(way, name)


@cache
def of_plain_arrays(name):
    return plain(CASES[name])


@pytest.fixture
def case(name, monkeypatch, caplog):
    """With its limits lowered, and the solvers' log kept."""
    for constant, value in CASES[name].limits.items():
        lower_limit(monkeypatch, constant, value)
    caplog.set_level(logging.DEBUG, "everyprobe.solvers")
    return CASES[name]


@pytest.fixture
def run(way, cli, request, monkeypatch):
    if way == "command":
        return partial(WAYS[way], cli=cli)
    if way == "cluster":
        monkeypatch.setattr("everyprobe.run.cluster._LEAST_TASK_ROWS", 90)
        return partial(WAYS[way], cluster=request.getfixturevalue("client"))
    if way == "streamed":
        request.getfixturevalue("streaming")
    elif way == "threads":
        request.getfixturevalue("two_threads")
    elif way == "device":
        monkeypatch.setattr("everyprobe.io.sources.foreign_arrays.HOST_DEVICES", ())
    return WAYS[way]


def without_warning(document, code, words=""):
    """It must have that warning, once."""
    (warning,) = [warning for warning in document["warnings"] if warning["code"] == code]
    assert words in warning["message"]
    return document | {"warnings": [other for other in document["warnings"] if other != warning]}


@pytest.mark.parametrize(("way", "name"), [*pairs()])
def test_the_same_numbers_and_warnings(way, name, case, run, caplog):
    outcome = OUTCOMES.get((way, name), Differs())
    if isinstance(outcome, Refused):
        with pytest.raises(outcome.error, match=outcome.message):
            run(case)
        return
    expected = of_plain_arrays(name)
    caplog.clear()
    document = run(case)
    assert case.route is None or case.route in caplog.messages
    if outcome.lacks:
        expected = without_warning(expected, outcome.lacks)
    if outcome.gains:
        document = without_warning(document, *outcome.gains)
    if outcome.scores_of:
        other = plain(outcome.scores_of)
        assert document["warnings"] == expected["warnings"]
        assert document["r2"] == pytest.approx(other["r2"], abs=1e-7)
        assert document["spectrum"] == pytest.approx(other["spectrum"], abs=1e-7)
    else:
        assert_same_document(document, expected, case.tolerance)


@pytest.mark.parametrize("name", ["nearly collinear", "needless columns"])
def test_an_accumulator_with_qr_differs_in_nothing(name, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_same_document(accumulated(case, qr=True), of_plain_arrays(name), case.tolerance)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.warns])
def test_a_case_gives_the_warnings_that_it_stands_for(name, case):
    given = {warning["code"] for warning in of_plain_arrays(name)["warnings"]}
    assert set(case.warns.split()) <= given


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_gives_what_refits_give(name, case, caplog):
    result = ep.audit(case.x, case.z, **case.options)
    assert case.route in caplog.messages
    folds = ep.assign_folds(len(case.x), cv=case.options.get("cv", 5))

    def predictions(ridge):
        return refit(case.x, case.z, folds, ridge)

    def loss(ridge):
        return np.sum((case.z - predictions(ridge)) ** 2 / case.z.var(axis=0))

    assert_allclose(result.spectrum, spectrum(case.z, predictions(result.ridge), "whitened"), 1e-8)
    if case.options["ridge"] == "shared":  # then the solver's work was to choose the penalty
        step = 10**0.25  # of the grid
        assert loss(result.ridge) < min(loss(result.ridge / step), loss(result.ridge * step))


def test_every_solver_has_its_case():
    assert {case.route for case in SOLVERS.values()} == set(ROUTES)


def test_every_option_and_every_format_has_its_place_here():
    tested = {name for case in CASES.values() for name in case.options}
    tested |= {"cluster", "checkpoint", "noise_sd", "noise_count"}  # they are ways in
    elsewhere = {"ids", "progress", *(option.name for option in declared(TEXT))}  # no figure moves
    assert set(AuditKeywords.__annotations__) == (tested | elsewhere) - {"test"}
    formats = by_suffix()
    written = {*WRITERS, ".conllu"}  # a treebank holds words, and no matrix
    assert {formats[suffix] for suffix in written if suffix in formats} == set(formats.values())


def test_every_outcome_is_that_of_a_pair():
    assert all(way in WAYS and name in CASES for way, name in OUTCOMES)
