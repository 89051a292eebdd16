"""`retention`: what does a cheaper or newer embedding keep of the one I have?"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from everyprobe.api.result import frame_kind_of
from everyprobe.api.retention import search
from everyprobe.api.retention.advice import Measure, chosen_measure
from everyprobe.api.retention.compressions import Compression
from everyprobe.api.retention.figures import Candidate, ReferenceScores
from everyprobe.api.retention.labelled import Labelled, without_labels
from everyprobe.api.retention.measuring import Reference
from everyprobe.api.retention.queries import Queries, read_queries
from everyprobe.api.retention.reference_checks import on_far_rows
from everyprobe.api.retention.result import Retention
from everyprobe.core.arguments import real_number
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import RetentionKeywords
from everyprobe.core.options import Names, Options, accepts, spelled
from everyprobe.io.sources.given import Given
from everyprobe.rows import Rows
from everyprobe.run.preparation import Inputs, prepare
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import running

GOAL = 0.95


@accepts
def retention(
    reference: Any,
    candidates: Mapping[str, Any] | None = None,
    *,
    compress: Names = None,
    factors: Any = None,
    queries: Any = None,
    query_ids: Any = None,
    relevant: Any = None,
    decide_by: Measure | None = None,
    fail_below: float = GOAL,
    **options: Unpack[RetentionKeywords],
) -> Retention:
    """Say how much of an embedding's probes and searches a cheaper or newer one would keep.

    It needs no labels. Every linear task on the reference is a task whose factors are its columns,
    so this audits each candidate against those, on held-out rows. Labels and queries, where you
    have them, measure what your own use keeps.

    Args:
        reference: The embedding that you have, in any form that `audit` takes for features.
        candidates: A mapping from names to other embeddings of the same rows.
        compress: Candidates to make from the reference: "float16", "int8", "int4", "binary",
            "first:N" for its first N columns, and "pca:N" for N principal components.
        factors: Labels of the same rows, in any form that `audit` takes.
        queries: Rows that search the reference. With given candidates, a mapping that has their
            queries by name, and those of the reference under "reference".
        query_ids: What the judgements call the queries: a column's name, or a value for each.
        relevant: The queries' judgements: a table of query, document and relevance, a list or a
            mapping of each query's documents, or a matrix of (queries, rows).
        decide_by: What the advice rests on: "kept", "labels", "accuracy", "recall", "rescored" or
            "ndcg". By default it is "labels" where there are any, and otherwise "kept".
        fail_below: The goal. The verdict names the smallest candidate that keeps this share.

    Returns:
        What each candidate keeps, and the adapters that carry probes over.

    Example:
        >>> import everyprobe as ep
        >>> x = ep.simulate.segments(8, 8, 100).x
        >>> result = ep.retention(x, compress=["int8", "first:2"])
        >>> result.smallest
        'int8'
    """
    candidates = {} if candidates is None else candidates
    compressions = _compression_names(compress, candidates)
    goal = real_number("fail_below", fail_below)
    if not 0 <= goal <= 1:
        raise InputError(f"The goal is {goal:g}; give a share from 0 to 1.")
    given = Options.of({**options, "ids": _path_or_name(options.get("ids"))})
    has_labels = factors is not None or given.reading.factor_columns is not None
    _check_options(given, has_labels)
    if queries is None and (relevant is not None or query_ids is not None):
        raise InputError(f"Judgements are of queries; give their rows with {spelled('queries')}.")
    measure = chosen_measure(decide_by, has_labels, has_judgements=relevant is not None)

    with_labels, prepared = _prepared(reference, candidates, factors, has_labels, given)
    rows = prepared.train
    made = {name: Compression.named(name, rows.factors) for name in compressions}
    asked = None
    if queries is not None:
        joined = factors is not None and _follow_the_labels(rows, given)
        ids = _path_or_name(query_ids)
        asked = read_queries(queries, ids, relevant, rows, given.reading, joined)

    with running(given.execution, rows.features.values()) as runner:
        labelled = None if with_labels is None else Labelled(with_labels, runner)
        if measure == "accuracy" and labelled and labelled.reference.accuracy is None:
            raise InputError(
                "There is no accuracy to decide by; name a factor of classes in "
                f"{spelled('categorical')}."
            )
        measurer = Reference(prepared, runner)
        measured = measurer.measure([*map(str, candidates)], made)

        def again(other: Prepared) -> dict[str, Candidate]:
            return Reference(other, runner).measure([*map(str, candidates)], made)

        warnings = [*measurer.warnings, *on_far_rows(prepared, measurer.blocks, measured, again)]
        if asked is None:
            searched = search.among_rows(rows, measurer.sample, measured)
        else:
            searched = search.with_queries(rows, measurer.sample, asked, measured)
        for name, candidate in measured.items():
            figures = candidate.figures
            if labelled:
                figures = labelled.added_to(name, candidate, measurer.units)
            measured[name] = replace(candidate, figures=searched.added_to(name, figures))

    warnings += searched.warnings
    scores = ReferenceScores(ndcg=searched.reference_ndcg)
    if labelled:
        audit = labelled.reference
        scores = replace(scores, mean_r2=audit.mean_r2, accuracy=audit.accuracy)
        warnings += labelled.warnings
    return Retention(
        _candidates=measured,
        _reference=scores,
        reference_bytes=rows.factors.bytes_per_row,
        n_rows=measurer.n_rows,
        goal=goal,
        decide_by=measure,
        inputs=_described(rows, with_labels, asked),
        _warnings=tuple(warnings),
        split=prepared.plan.kind,
        split_reason=prepared.plan.reason,
        _frame_kind=frame_kind_of([reference, *candidates.values(), factors]),
    )


def _check_options(given: Options, has_labels: bool) -> None:
    if given.settings.cv is None:
        raise InputError(f"Retention is for new rows; give {spelled('cv')} a count of folds.")
    if has_labels:
        return
    given.settings.check_no_gaps("Retention")
    if given.reading.categorical is not None:
        raise InputError(
            f"{spelled('categorical')} names labels; give those with {spelled('factors')}."
        )


def _prepared(
    reference: Any, candidates: Mapping[str, Any], factors: Any, has_labels: bool, given: Options
) -> tuple[Prepared | None, Prepared]:
    """The rows with any labels as their factors, and then with the reference as those."""
    columns = given.reading.feature_columns
    # Beside other embeddings, `unpack_bits` speaks of those.
    embeddings = {"": Given(reference, "the reference", columns, may_be_packed=not candidates)}
    for name, candidate in candidates.items():
        embeddings[str(name)] = Given(candidate, f"the candidate {name!r}", columns)
    if has_labels:
        with_labels = prepare(Inputs(embeddings, factors), None, given)
        prepared = without_labels(with_labels)
    else:
        with_labels = None
        prepared = prepare(Inputs(embeddings, factors=embeddings[""]), None, given)
    return with_labels, replace(prepared, settings=replace(prepared.settings, ridge="shared"))


def _follow_the_labels(rows: Rows, given: Options) -> bool:
    """Whether the rows may have been put in the order of a table of labels."""
    by_index = any(finding.code == "index_order" for finding in rows.findings)
    return by_index or isinstance(given.reading.ids, str)


def _described(rows: Rows, with_labels: Prepared | None, asked: Queries | None) -> dict[str, str]:
    inputs = {
        f"candidate {name}" if name else "reference": features.describe()
        for name, features in rows.features.items()
    }
    if with_labels:
        inputs["factors"] = with_labels.train.factors.describe()
    if asked:
        inputs |= asked.inputs
    if rows.columns.weights is not None:
        inputs["weights"] = "one for each row"
    return inputs


def _compression_names(compress: Names, candidates: object) -> list[str]:
    """Each once, and checked against the names of the candidates that were given."""
    if not isinstance(candidates, Mapping):
        raise InputError("The candidates have no names; pass a mapping such as {'new': features}.")
    wanted = compress.split(",") if isinstance(compress, str) else compress or ()
    names = [*dict.fromkeys("".join(str(name).lower().split()) for name in wanted)]
    if not (names or candidates):
        raise InputError("There are no candidates; give some, or name compressions to try (--try).")
    if taken := {"", *names} & {*map(str, candidates)}:
        raise InputError(f"A candidate cannot be called {min(taken)!r} here; give it another name.")
    return names


def _path_or_name(ids: Any) -> Any:
    """An array has no column of ids, so they may come from a file, as in words.csv:Word."""
    if isinstance(ids, str) and (Path(ids).is_file() or Path(ids.rpartition(":")[0]).is_file()):
        return Path(ids)
    return ids
