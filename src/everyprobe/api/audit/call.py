"""`audit`, `compare` and `assign_folds`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.result import Comparison
from everyprobe.api.compare.standings import checked_measure
from everyprobe.core.arguments import split_test, whole_number
from everyprobe.core.errors import InputError, listing
from everyprobe.core.keywords import AuditKeywords, FoldKeywords
from everyprobe.core.options import Options, accepts
from everyprobe.core.types import Ints
from everyprobe.io.sources.arrays import as_label_codes, as_labels
from everyprobe.io.sources.reader import Given
from everyprobe.rows import lay_out
from everyprobe.rows.splitters import as_pairs, folds_of, is_splitter, split_by
from everyprobe.run.finish import finish
from everyprobe.run.preparation import prepare
from everyprobe.run.runner import loaded, running


@accepts
def audit(
    features: Any,
    factors: Any = None,
    *,
    test: tuple[Any, ...] | None = None,
    **options: Unpack[AuditKeywords],
) -> Audit:
    """Score the linear probe of every task `factors @ b`, in one pass over the rows.

    Features and factors may be arrays, data frames, dicts of columns, tensors, sparse matrices,
    Dask arrays or paths. Factors of text become one-hot. `groups` and `ids` are a column's name, or
    a value for each row. `cv` may also be a fold label for each row, a scikit-learn splitter, or a
    list of (training rows, test rows).

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.
        factors: What it should encode, for the same rows. Leave it out if `factor_columns` names
            them in the table of the features.
        test: Features and factors to score the probes on, in place of the folds. A third entry maps
            keywords such as `controls` and `sample_weight` to their values for those rows.

    Returns:
        The loss of every task, with the worst one named.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> result = ep.audit(data.x, data.sources)
        >>> round(result.mean_r2, 2), round(result.worst_r2, 2)
        (0.72, 0.55)
    """
    test, beside = split_test(test)
    held = test and ({"": test[0]}, test[1])
    return audit_each({"": features}, factors, held, beside, options)[""]


@accepts
def compare(
    representations: Mapping[str, Any],
    factors: Any,
    *,
    test: tuple[Any, ...] | None = None,
    rank_by: str = "worst",
    **options: Unpack[AuditKeywords],
) -> Comparison:
    """Audit two or more named representations on the same folds, and rank them.

    Each representation chooses its own penalty. With `missing="drop"`, a row that one of them lacks
    is left out of all.

    Args:
        representations: A mapping from names to features, each in any form that `audit` takes.
        factors: What they should encode, for the same rows.
        test: A mapping with the same names, and its factors, to score the probes on.
        rank_by: "worst" for the worst task, "mean" for the mean R², or a factor or a level.

    Returns:
        The audits, with their ranking and their paired differences.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> ep.compare({"two": data.x[:, :2], "all": data.x}, data.sources).ranking
        ['all', 'two']
    """
    if not isinstance(representations, Mapping) or len(representations) < 2:
        raise InputError(
            "A comparison needs two or more named representations; pass a mapping such as "
            "{'a': features_a, 'b': features_b}."
        )
    test, beside = split_test(test)
    if test and (not isinstance(test[0], Mapping) or set(test[0]) != set(representations)):
        raise InputError(
            f"The test features do not match the representations; pass a mapping with the names "
            f"{listing(representations)}."
        )
    return Comparison(audit_each(representations, factors, test, beside, options, rank_by), rank_by)


@accepts
def assign_folds(n_rows: int, **options: Unpack[FoldKeywords]) -> Ints:
    """The fold of each row, as `audit` assigns it for the same keywords.

    Args:
        n_rows: How many rows there are.

    Returns:
        A fold label for each row.

    Example:
        >>> import everyprobe as ep
        >>> ep.assign_folds(6, cv=3, split="blocked").tolist()
        [0, 0, 1, 1, 2, 2]
    """
    own, n_rows = Options.of(options), whole_number("n_rows", n_rows, least=0)
    if own.settings.cv is None:
        raise InputError("cv=None scores in sample and has no folds; give a count of folds.")
    folds, groups = own.folds, own.reading.groups
    if is_splitter(folds):
        folds = split_by(
            folds, n_rows, None, None if groups is None else as_labels(groups, "groups")
        )
    elif pairs := as_pairs(folds):
        folds = folds_of(pairs, n_rows)
    codes = as_label_codes(folds, "cv", n_rows), as_label_codes(groups, "groups", n_rows)
    return lay_out(n_rows, own.settings, *codes).folds


def audit_each(
    features: Mapping[str, Any],
    factors: Any,
    test: tuple[Mapping[str, Any], Any] | None,
    beside_test: Mapping[str, Any],
    keywords: Mapping[str, Any],
    rank_by: str = "worst",
    option: str = "feature_columns",
) -> dict[str, Audit]:
    def given(named: Mapping[str, Any], role: str) -> dict[str, Given]:
        roles = {name: role if name == "" else f"{role} {name!r}" for name in named}
        return {name: Given(named[name], roles[name], columns, option) for name in features}

    options = Options.of(keywords, test_set=test is not None)
    columns, audits = options.reading.feature_columns, {}
    held = test and (given(test[0], "the test features"), test[1])
    train = given(features, "the features"), factors
    settings, sources = prepare(train, held, options, beside_test=beside_test)
    checked_measure(rank_by, next(iter(sources.values()))[0].factors.schema)
    with running(options.execution, [own[0] for own in sources.values()]) as runner:
        for name, own in sources.items():
            inputs = {
                prefix + part: getattr(source, part).describe()
                for prefix, source in zip(("", "test "), own, strict=False)
                for part in ("features", "factors", "controls")
                if getattr(source, part)
            }
            in_turn = len(sources) > 1 and not runner.is_remote(own[0])
            scores, rows = finish([*map(loaded, own)] if in_turn else own, settings, inputs, runner)
            audits[name] = Audit._of(
                scores, rows and replace(rows, training=own[0], scored=own[-1])
            )
    return audits
