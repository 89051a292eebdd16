"""`audit` and `assign_folds`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from everyprobe.api.audit.predictions import HeldRows
from everyprobe.api.audit.result import Audit
from everyprobe.api.result import FrameKind, frame_kind_of
from everyprobe.core.arguments import split_test, whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import AuditKeywords, FoldKeywords
from everyprobe.core.options import Execution, Options, accepts
from everyprobe.core.types import Ints
from everyprobe.io.sources.arrays import as_label_codes, as_labels
from everyprobe.io.sources.given import Given
from everyprobe.rows import FoldPlan, Schema
from everyprobe.rows.splitters import as_pairs, folds_of, is_splitter, split_by
from everyprobe.run.finish import finish
from everyprobe.run.preparation import Inputs, prepare
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner, loaded, running
from everyprobe.run.slicing import check_subgroups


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
    named_test = None if test is None else ({"": test[0]}, test[1])
    return AuditCall.of({"": features}, factors, named_test, beside, options).audits()[""]


@accepts
def assign_folds(n_rows: int, **options: Unpack[FoldKeywords]) -> Ints:
    """The fold of each row, as `audit` assigns it for the same keywords.

    It sees no rows, so `split="auto"` gives the folds of independent ones.

    Args:
        n_rows: How many rows there are.

    Returns:
        A fold label for each row.

    Example:
        >>> import everyprobe as ep
        >>> ep.assign_folds(6, cv=3, split="blocked").tolist()
        [0, 0, 1, 1, 2, 2]
    """
    given, n_rows = Options.of(options), whole_number("n_rows", n_rows, least=0)
    if given.settings.cv is None:
        raise InputError("cv=None scores in sample and has no folds; give a count of folds.")
    folds, groups = given.folds, given.reading.groups
    if is_splitter(folds):
        group_labels = None if groups is None else as_labels(groups, "groups")
        folds = split_by(folds, n_rows, None, group_labels)
    elif pairs := as_pairs(folds):
        folds = folds_of(pairs, n_rows)
    fold_codes = as_label_codes(folds, "cv", n_rows)
    group_codes = as_label_codes(groups, "groups", n_rows)
    return FoldPlan.of(given.settings).lay_out(n_rows, fold_codes, group_codes).folds


@dataclass(frozen=True, eq=False)
class AuditCall:
    """One or more representations that are read and dealt into folds, but not yet audited."""

    prepared: Prepared
    execution: Execution
    frame_kind: FrameKind

    @classmethod
    def of(
        cls,
        features: Mapping[str, Any],
        factors: Any,
        test: tuple[Mapping[str, Any], Any] | None,
        beside_test: Mapping[str, Any],
        keywords: Mapping[str, Any],
        option: str = "feature_columns",
    ) -> "AuditCall":
        """`option` is the one that errors name for choosing among the features."""
        options = Options.of(keywords, test_set=test is not None)
        columns = options.reading.feature_columns

        def given(named: Mapping[str, Any], role: str) -> dict[str, Given]:
            roles = {name: role if name == "" else f"{role} {name!r}" for name in features}
            return {name: Given(named[name], roles[name], columns, option) for name in features}

        test_inputs = None
        if test is not None:
            test_inputs = Inputs(given(test[0], "the test features"), test[1], beside_test)
        prepared = prepare(Inputs(given(features, "the features"), factors), test_inputs, options)
        check_subgroups(prepared.sets[-1])
        return cls(prepared, options.execution, frame_kind_of([factors, *features.values()]))

    @property
    def factors(self) -> Schema:
        return self.prepared.train.factors.schema

    def audits(self) -> dict[str, Audit]:
        features = self.prepared.train.features
        with running(self.execution, features.values()) as runner:
            return {name: self._audit(name, runner) for name in features}

    def _audit(self, name: str, runner: Runner) -> Audit:
        prepared = self.prepared.only(name)
        held = prepared.sets
        inputs = {
            prefix + role: part.describe()
            for prefix, rows in zip(("", "test "), held, strict=False)
            for role, part in rows.parts.items()
        }
        if len(self.prepared.train.features) > 1 and not runner.is_remote(held[0]):
            prepared = prepared.with_sets([*map(loaded, held)], name)
        outcome = finish(prepared, runner.fresh())
        on_cluster = runner.client is not None and runner.is_remote(prepared.sets[-1])
        rows = HeldRows(training=held[0], scored=held[-1], on_cluster=on_cluster)
        return Audit(outcome, inputs, rows, _frame_kind=self.frame_kind)
