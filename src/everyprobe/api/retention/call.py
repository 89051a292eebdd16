"""`retention`: what does a cheaper or newer embedding keep of the one I have?"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from everyprobe.api.result import frame_kind_of
from everyprobe.api.retention.compressions import Compression
from everyprobe.api.retention.figures import Candidate
from everyprobe.api.retention.measuring import Reference
from everyprobe.api.retention.reference_checks import on_reference
from everyprobe.api.retention.result import Retention
from everyprobe.core.arguments import real_number
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import RetentionKeywords
from everyprobe.core.options import Names, Options, accepts, spelled
from everyprobe.io.sources.given import Given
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
    fail_below: float = GOAL,
    **options: Unpack[RetentionKeywords],
) -> Retention:
    """Say, with no labels, how much of an embedding's probes a cheaper or newer one would keep.

    Every linear task on the reference is a task whose factors are its columns, so this audits each
    candidate against those, on held-out rows.

    Args:
        reference: The embedding that you have, in any form that `audit` takes for features.
        candidates: A mapping from names to other embeddings of the same rows.
        compress: Candidates to make from the reference: "float16", "int8", "int4", "binary",
            "first:N" for its first N columns, and "pca:N" for N principal components.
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
    given = Options.of({**options, "ridge": "shared", "ids": _path_or_name(options.get("ids"))})
    given.settings.check_no_gaps("Retention")
    if given.settings.cv is None:
        raise InputError(f"Retention is for new rows; give {spelled('cv')} a count of folds.")
    columns = given.reading.feature_columns
    embeddings = {"": Given(reference, "the reference", columns)}
    for name, candidate in candidates.items():
        embeddings[str(name)] = Given(candidate, f"the candidate {name!r}", columns)
    prepared = prepare(Inputs(embeddings, factors=embeddings[""]), None, given)
    rows = prepared.train
    width = rows.factors.matrix.shape[1]
    made = {name: Compression.named(name, width) for name in compressions}
    with running(given.execution, rows.features.values()) as runner:
        measurer = Reference(prepared, runner)
        measured = measurer.measure([*map(str, candidates)], made)

        def again(other: Prepared) -> dict[str, Candidate]:
            return Reference(other, runner).measure([*map(str, candidates)], made)

        doubts = on_reference(prepared, measurer.blocks, measured, again)
    inputs = {"reference": rows.factors.describe()}
    inputs |= {f"candidate {name}": rows.features[str(name)].describe() for name in candidates}
    if rows.columns.weights is not None:
        inputs["weights"] = "one for each row"
    return Retention(
        _candidates=measured,
        reference_bytes=width * rows.factors.matrix.dtype.itemsize,
        n_rows=measurer.n_rows,
        goal=goal,
        inputs=inputs,
        _warnings=(*measurer.warnings, *doubts),
        split=prepared.plan.kind,
        split_reason=prepared.plan.reason,
        _frame_kind=frame_kind_of([reference, *candidates.values()]),
    )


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
