"""From the arguments of a call to sources, with their folds."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_factor_count
from everyprobe.core.options import Options, Settings, spelled
from everyprobe.core.types import Ints
from everyprobe.io.sources import reader
from everyprobe.io.sources.reader import Given, Reader
from everyprobe.rows import Columns, Dataset, Source
from everyprobe.rows.factor_maps import expanded
from everyprobe.rows.folds import lay_out, lay_out_test
from everyprobe.rows.levels import grown, settled
from everyprobe.rows.splitters import as_pairs, folds_of, is_splitter, split_by
from everyprobe.rows.windows import STATISTICS, Windows

Rows = tuple[Mapping[str, Given], Any]  # the features by name, and the factors


def prepare(
    train: Rows,
    test: Rows | None,
    options: Options,
    in_memory: bool = False,
    beside_test: Mapping[str, Any] | None = None,
) -> tuple[Settings, dict[str, list[Source]]]:
    """For each representation, its training rows and then any test rows. All share their folds."""
    settings, reading = options.settings, options.reading
    in_memory = in_memory or reading.window is not None
    stream_above = math.inf if in_memory else reader.STREAM_ABOVE / len(train[0])
    if options.execution.cluster is not None:
        if in_memory or settings.probe == "rbf":
            raise InputError(
                f"{spelled('probe', 'rbf')} and {spelled('window')} need one machine; leave out "
                f"{spelled('cluster')}."
            )
        stream_above = 0
    if settings.factor_map and reading.beside.keys() & {"noise", "noise_sd"}:
        raise InputError(
            f"The noise of squared factors does not follow from theirs; give {spelled('repeats')}, "
            f"or leave out {spelled('factor_map')}."
        )
    source, gaps = (
        Reader(reading, settings.missing != "error", stream_above),
        settings.missing == "available",
    )
    read = source.dataset
    splitter, pairs = is_splitter(options.folds), as_pairs(options.folds)
    ids = None if test else reading.ids
    sets = [
        read(
            *train, cv=None if splitter or pairs else options.folds, groups=reading.groups, ids=ids
        )
    ]
    if pairs:  # they count the rows as given, and a splitter gets those that are complete
        sets[0] = _with_folds(sets[0], folds_of(pairs, len(sets[0].factors)))
    if test:
        read, controls = source.for_test(beside_test or {}).dataset, sets[0].controls
        like, others = sets[0].factors.schema, controls.schema if controls else None
        sets.append(read(test[0], test[1], "the test factors", like, True, others, ids=reading.ids))
    sets[0] = sets[0].respelled({})
    if reading.window:
        sets = [_pooled(each, options, is_test=at > 0) for at, each in enumerate(sets)]
        # Overlapping test windows must not be dealt into blocks at random.
        settings = replace(settings, cv="labels", split="blocked")
    sets = [each if settings.missing == "error" else _complete(each, gaps) for each in sets]
    first, held = sets[0], sets[1] if test else None
    controls = first.controls and _with_all_levels(first.controls, held.controls if held else None)
    first = replace(
        first,
        factors=_with_all_levels(first.factors, held.factors if held else None),
        controls=controls,
    )
    check_factor_count(len(first.factors.schema.names))
    if splitter:
        z, groups = first.factors, first.labels.get("groups", first.labels.get("repeats"))
        first = _with_folds(first, split_by(options.folds, len(z), z, groups))
    layouts = [lay_out(len(first.factors), settings, first.codes("cv"), first.groups)]
    layouts += [lay_out_test(len(each.factors), settings) for each in sets[1:]]
    sets = [_like(each, first, settings, in_memory) for each in (first, *sets[1:])]
    pairs = list(zip(sets, layouts, strict=True))
    return settings, {name: [own.source(name, at) for own, at in pairs] for name in first.features}


def _with_all_levels(ours: Columns, theirs: Columns | None) -> Columns:
    """A class that only the test rows have is scored too, and its rows are then errors."""
    ours = ours.without_empty_levels()
    if theirs is None or not ours.schema.categories:
        return ours
    both = grown(ours.schema, theirs.without_empty_levels().schema)
    if len(both.names) == len(ours.schema.names):
        return ours
    both = replace(both, spellings=ours.schema.spellings)
    return ours.aligned_to(settled(both, np.ones(len(both.names), bool)))


def _with_folds(rows: Dataset, folds: Ints) -> Dataset:
    return replace(rows, labels={**rows.labels, "cv": folds})


def _pooled(rows: Dataset, options: Options, is_test: bool) -> Dataset:
    """A window has the id of its first row."""
    reading, cv = options.reading, options.settings.cv
    if reading.groups is not None or not isinstance(cv, int):
        raise InputError(
            f"Windows make their own folds; give {spelled('cv')} a count, and leave out "
            f"{spelled('groups')}."
        )
    windows = Windows.of(len(rows.factors), reading.window or 1, reading.hop, 1 if is_test else cv)
    wanted = reading.pool_factors or "mean"
    statistics = [
        s.strip().lower() for s in (wanted.split(",") if isinstance(wanted, str) else wanted)
    ]
    labels = {name: each[windows.starts] for name, each in rows.labels.items()}
    return Dataset(
        {name: windows.pooled(each, [*STATISTICS]) for name, each in rows.features.items()},
        windows.pooled(rows.factors, statistics),
        labels | {"cv": windows.folds},
        findings=rows.findings,
    )


def _complete(rows: Dataset, keep_gaps: bool) -> Dataset:
    rows = rows.complete(keep_gaps)
    if rows.n_dropped and not len(rows.factors):
        raise InputError(
            f"All {rows.n_dropped:,} rows lack a value, so none is left; leave out the columns "
            "that are mostly empty."
        )
    return rows


def _like(rows: Dataset, train: Dataset, settings: Settings, in_memory: bool) -> Dataset:
    """With the training rows' columns, and in memory where they are read many times over."""
    x = {name: rows.features[name].aligned_to(own.schema) for name, own in train.features.items()}
    z = rows.factors.aligned_to(train.factors.schema)
    controls = rows.controls and train.controls and rows.controls.aligned_to(train.controls.schema)
    if in_memory:
        controls = controls and controls.in_memory()
        x, z = {name: each.in_memory() for name, each in x.items()}, z.in_memory()
    if settings.factor_map:
        z = expanded(z, settings.factor_map, train.factors, settings.missing == "available")
    return replace(rows, features=x, factors=z, controls=controls)
