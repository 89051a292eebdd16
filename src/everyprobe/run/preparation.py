"""From the arguments of a call to its rows, and the plan of their folds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_factor_count
from everyprobe.core.options import Options, Settings, spelled
from everyprobe.io.sources import reader
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import Reader
from everyprobe.probes.choice import nonlinear_probe
from everyprobe.probes.ridge.probe import NO_WEIGHT
from everyprobe.rows import Columns, FoldPlan, RowColumns, Rows
from everyprobe.rows.factor_maps import expanded
from everyprobe.rows.levels import with_test_levels
from everyprobe.rows.plan import check_row_count
from everyprobe.rows.sample import Sample
from everyprobe.rows.schema import NO_COLUMNS
from everyprobe.rows.splitters import as_pairs, folds_of, is_splitter, split_by
from everyprobe.rows.windows import STATISTICS, Windows
from everyprobe.run.pairing import paired
from everyprobe.run.planning import check_new_groups, is_open, planned
from everyprobe.run.prepared import Prepared, Stated
from everyprobe.run.settling import (
    Recoding,
    missing_codes,
    recoding_of_factors,
    recoding_of_features,
)


@dataclass(frozen=True, eq=False)
class Inputs:
    """One set of rows, as the user passed it."""

    features: Mapping[str, Given]  # by representation
    factors: Any
    beside: Mapping[str, Any] | None = None  # of a test set: its own controls, weights and so on


def prepare(
    train: Inputs, test: Inputs | None, options: Options, in_memory: bool = False
) -> Prepared:
    """Read the rows, leave out those that lack a value, and deal the rest into folds."""
    # A retention's reference is both the factors and one of the representations.
    reference = next((n for n, given in train.features.items() if given is train.factors), None)
    return dealt(undealt(train, test, options, in_memory, reference), reference)


def undealt(
    train: Inputs,
    test: Inputs | None,
    options: Options,
    in_memory: bool = False,
    reference: str | None = None,
) -> Prepared:
    """The rows that count, as they are meant, but in no folds yet."""
    settings, stated = options.settings, Stated.of(options.reading, options.settings)
    in_memory = in_memory or options.reading.window is not None
    _check_options(options, in_memory)
    sets = [*map(paired, _read(train, test, options, in_memory))]
    stated.check_names(sets[0])
    if options.reading.window:
        for rows in sets:  # pooling would blur them
            _refuse_missing_codes(Sample.of(rows), stated)
        sets = [_pooled(rows, options, is_test=at > 0) for at, rows in enumerate(sets)]
        # Overlapping test windows must not be dealt into blocks at random.
        settings = replace(settings, cv="labels", split="blocked")
        stated = replace(stated, as_is=("*",))
    spellings: dict[str, str] = {}
    sets = with_same_columns([_cleaned(rows, settings, spellings) for rows in sets])
    for rows, noun in zip(sets, ("row", "test row"), strict=False):
        check_row_count(len(rows), noun)
    if test:
        check_new_groups(*sets)
    samples = [Sample.of(_in_memory(rows) if in_memory else rows) for rows in sets]
    for sample in samples:
        _refuse_missing_codes(sample, stated)
    samples = settled(samples, stated, settings.leak, reference)
    if is_splitter(options.folds):  # it gets the rows that are left
        rows, labels = samples[0].source, samples[0].source.columns.labels
        groups = labels.get("groups", labels.get("repeats"))
        folds = split_by(options.folds, len(rows), rows.factors, groups)
        samples[0] = samples[0].following(rows.with_labels("cv", folds))
    sets = [sample.source for sample in samples]
    return Prepared(settings, FoldPlan.of(settings), sets, samples, stated)


def dealt(prepared: Prepared, reference: str | None = None) -> Prepared:
    settings, samples, features = prepared.settings, prepared.samples, prepared.train.features
    names = [name for name in features if name != reference] or [*features]
    plan, sets = planned(settings, samples, names)
    if kind := settings.factor_map:
        training, gaps = sets[0].factors, settings.missing == "available"
        sets = [
            replace(rows, factors=expanded(rows.factors, kind, training, gaps)) for rows in sets
        ]
    samples = [sample.following(rows) for sample, rows in zip(samples, sets, strict=True)]
    if len(features) > 1:  # they are audited one at a time
        samples = [sample.light() for sample in samples]
    return replace(prepared, plan=plan, sets=sets, samples=samples)


def settled(
    samples: list[Sample], stated: Stated, leak: bool, reference: str | None = None
) -> list[Sample]:
    """The samples, of sources whose columns are read as the training rows show them to be meant."""
    of_features = recoding_of_features(samples[0], stated, leak, reference)
    given = samples[0].source
    if of_features:
        samples = [sample.following(of_features(sample.source)) for sample in samples]
    of_factors = recoding_of_factors(samples[0], stated, leak) if reference is None else Recoding()
    if not (of_features or of_factors):
        return samples
    sets = with_same_columns([of_factors(sample.source) for sample in samples])
    sets[0] = replace(sets[0], findings=(*given.findings, *(of_features | of_factors).notes()))
    return [sample.following(rows) for sample, rows in zip(samples, sets, strict=True)]


def _refuse_missing_codes(sample: Sample, stated: Stated) -> None:
    for finding in missing_codes(sample, stated):
        raise InputError(finding.message)


def _check_options(options: Options, in_memory: bool) -> None:
    settings, probe = options.settings, nonlinear_probe(options.settings)
    if options.execution.cluster is not None and (in_memory or (probe and probe.needs_rows)):
        raise InputError(
            f"{spelled('probe', settings.probe if probe else 'rbf')} and {spelled('window')} need "
            f"one machine; leave out {spelled('cluster')}."
        )
    if settings.factor_map and options.reading.beside.keys() & {"noise", "noise_sd"}:
        raise InputError(
            f"The noise of squared factors does not follow from theirs; give {spelled('repeats')}, "
            f"or leave out {spelled('factor_map')}."
        )


def _read(train: Inputs, test: Inputs | None, options: Options, in_memory: bool) -> list[Rows]:
    reading, pairs = options.reading, as_pairs(options.folds)
    if options.execution.cluster is not None:
        stream_above = 0.0
    else:
        stream_above = math.inf if in_memory else reader.STREAM_ABOVE / len(train.features)
    source = Reader(reading, options.settings.missing != "error", stream_above)
    rows = source.rows(
        train.features,
        train.factors,
        cv=None if pairs or is_splitter(options.folds) else options.folds,
        groups=reading.groups,
        ids=None if test else reading.ids,
        spare=is_open(options.settings) and not isinstance(train.factors, Given),
        scored=test is None,
    )
    if pairs:  # they count the rows as given
        rows = rows.with_labels("cv", folds_of(pairs, len(rows)))
    if test is None:
        return [rows]
    controls = rows.columns.controls
    beside, groups = test.beside or {}, None
    if reading.groups is not None:
        groups, tables = beside.get("groups"), [*test.features.values(), Given(test.factors)]
        if isinstance(reading.groups, str) and source.has_column(reading.groups, *tables):
            groups = reading.groups
    test_rows = source.for_test(beside).rows(
        test.features,
        test.factors,
        role="the test factors",
        like=rows.factors.schema,
        like_controls=None if controls is None else controls.schema,
        ids=reading.ids,
        groups=groups,
    )
    return [rows, test_rows]


def _pooled(rows: Rows, options: Options, is_test: bool) -> Rows:
    """A window has the id of its first row."""
    reading, cv = options.reading, options.settings.cv
    if reading.groups is not None or not isinstance(cv, int):
        raise InputError(
            f"Windows make their own folds; give {spelled('cv')} a count, and leave out "
            f"{spelled('groups')}."
        )
    windows = Windows.of(len(rows), reading.window or 1, reading.hop, 1 if is_test else cv)
    wanted = reading.pool_factors or "mean"
    names = wanted.split(",") if isinstance(wanted, str) else wanted
    labels = {keyword: column[windows.starts] for keyword, column in rows.columns.labels.items()}
    return Rows(
        features={name: windows.pooled(one, [*STATISTICS]) for name, one in rows.features.items()},
        factors=windows.pooled(rows.factors, [name.strip().lower() for name in names]),
        columns=RowColumns(labels | {"cv": windows.folds}),
        findings=rows.findings,
    )


def _cleaned(rows: Rows, settings: Settings, spellings: dict[str, str]) -> Rows:
    rows = rows.cleaned(settings.missing, spellings)
    if rows.n_dropped and not len(rows):
        raise InputError(
            f"All {rows.n_dropped:,} rows lack a value, so none is left; leave out the columns "
            "that are mostly empty."
        )
    if len(rows) and rows.columns.weights is not None and not rows.columns.weights.any():
        raise InputError(NO_WEIGHT)
    return rows


def with_same_columns(sets: list[Rows]) -> list[Rows]:
    """The columns of the training rows, with the levels that occur in either set."""
    train, test = sets[0], sets[-1]
    factors = _with_all_levels(train.factors, test.factors)
    check_factor_count(len(factors.schema.names))
    columns, controls = train.columns, NO_COLUMNS
    if columns.controls is not None and test.columns.controls is not None:
        levelled = _with_all_levels(columns.controls, test.columns.controls)
        columns, controls = replace(columns, controls=levelled), levelled.schema
    features = {name: part.schema for name, part in train.features.items()}
    tests = [rows.aligned_to(features, factors.schema, controls) for rows in sets[1:]]
    return [replace(train, factors=factors, columns=columns), *tests]


def _with_all_levels(train: Columns, test: Columns) -> Columns:
    occurring = train.without_empty_levels()
    if test is train or not occurring.schema.categories:
        return occurring
    both = with_test_levels(occurring.schema, test.without_empty_levels().schema)
    return occurring.aligned_to(both)


def _in_memory(rows: Rows) -> Rows:
    """For rows that are read many times over."""
    controls = rows.columns.controls
    return replace(
        rows,
        features={name: columns.in_memory() for name, columns in rows.features.items()},
        factors=rows.factors.in_memory(),
        columns=replace(rows.columns, controls=None if controls is None else controls.in_memory()),
    )
