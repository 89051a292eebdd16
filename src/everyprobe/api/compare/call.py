"""`compare`."""

from collections.abc import Mapping
from typing import Any, Unpack

from everyprobe.api.audit.call import AuditCall
from everyprobe.api.compare.measures import checked_measure
from everyprobe.api.compare.result import Comparison
from everyprobe.core.arguments import split_test
from everyprobe.core.errors import InputError, listing
from everyprobe.core.keywords import AuditKeywords
from everyprobe.core.options import accepts


@accepts
def compare(
    representations: Mapping[str, Any],
    factors: Any,
    *,
    test: tuple[Any, ...] | None = None,
    rank_by: str | None = None,
    **options: Unpack[AuditKeywords],
) -> Comparison:
    """Audit two or more named representations on the same folds, and rank them.

    Each representation chooses its own penalty. With `missing="drop"`, a row that one of them lacks
    is left out of all.

    Args:
        representations: A mapping from names to features, each in any form that `audit` takes.
        factors: What they should encode, for the same rows.
        test: A mapping with the same names, and its factors, to score the probes on.
        rank_by: "worst" for the worst task, "mean" for the mean R², "accuracy", "auroc", or a
            factor or a level. By default it is "worst", or "accuracy" for one factor of classes.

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
    call = AuditCall.of(representations, factors, test, beside, options)
    checked_measure(rank_by or "worst", call.factors)  # before the work
    return Comparison(call.audits(), rank_by or "")
