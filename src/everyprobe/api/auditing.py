"""`audit`, `compare` and `assign_folds`."""

from collections.abc import Mapping
from typing import Any

from everyprobe.api.comparison import Comparison
from everyprobe.api.result import Audit
from everyprobe.core.arguments import check_test_pair, whole_number
from everyprobe.core.data import lay_out
from everyprobe.core.data.splitters import as_pairs, folds_of, is_splitter, split_by
from everyprobe.core.errors import InputError, listing
from everyprobe.core.options import EVERY, FOLDS, Options, accepts
from everyprobe.core.types import Ints
from everyprobe.engine.execution import running
from everyprobe.engine.finish import finish
from everyprobe.engine.preparation import prepare
from everyprobe.io.sources.arrays import as_label_codes, as_labels
from everyprobe.io.sources.reader import Given


@accepts(*EVERY)
def audit(
    features: Any, factors: Any = None, *, test: tuple[Any, Any] | None = None, **options: Any
) -> Audit:
    """Score the linear probe of every task `factors @ b`, in one pass over the rows."""
    check_test_pair(test)
    return _audits({"": features}, factors, test and ({"": test[0]}, test[1]), options)[""]


@accepts(*EVERY)
def compare(
    representations: Mapping[str, Any],
    factors: Any,
    *,
    test: tuple[Mapping[str, Any], Any] | None = None,
    **options: Any,
) -> Comparison:
    """Audit two or more named representations on the same folds, and rank them."""
    if not isinstance(representations, Mapping) or len(representations) < 2:
        raise InputError(
            "A comparison needs two or more named representations; pass a mapping such as "
            "{'a': features_a, 'b': features_b}."
        )
    check_test_pair(test)
    if test and (not isinstance(test[0], Mapping) or set(test[0]) != set(representations)):
        raise InputError(
            f"The test features do not match the representations; pass a mapping with the names "
            f"{listing(representations)}."
        )
    return Comparison(_audits(representations, factors, test, options))


@accepts(FOLDS)
def assign_folds(n_rows: int, **options: Any) -> Ints:
    """The fold of each row, as `audit` assigns it for the same keywords."""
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


def _audits(
    features: Mapping[str, Any],
    factors: Any,
    test: tuple[Mapping[str, Any], Any] | None,
    keywords: Mapping[str, Any],
) -> dict[str, Audit]:
    def given(named: Mapping[str, Any], role: str) -> dict[str, Given]:
        roles = {name: role if name == "" else f"{role} {name!r}" for name in named}
        return {name: Given(named[name], roles[name], columns) for name in features}

    options = Options.of(keywords, test_set=test is not None)
    columns, audits = options.reading.feature_columns, {}
    held = test and (given(test[0], "the test features"), test[1])
    settings, sources = prepare((given(features, "the features"), factors), held, options)
    with running(options.execution, [own[0] for own in sources.values()]) as runner:
        for name, own in sources.items():
            inputs = {
                prefix + part: getattr(source, part).describe()
                for prefix, source in zip(("", "test "), own, strict=False)
                for part in ("features", "factors")
            }
            audits[name] = Audit._of(*finish(own, settings, inputs, runner))
    return audits
