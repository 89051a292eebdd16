"""Every recovery score in one call."""

import math
from dataclasses import dataclass
from typing import Any, Unpack, get_args

from everyprobe.core.keywords import TableKeywords
from everyprobe.core.options import accepts
from everyprobe.metrics.dependence import Method
from everyprobe.metrics.disentanglement import DCI, dci, mig, sap
from everyprobe.metrics.inputs import checked_pair
from everyprobe.metrics.matching import Matching, mcc
from everyprobe.metrics.similarity import effective_rank, linear_cka

_PERMUTATIONS = 5


@dataclass(frozen=True, eq=False)
class Recovery:
    """The result of `recovery`.

    Attributes:
        mcc: A `Matching` for each method.
        dci: The result of `dci`.
        mig: The result of `mig`.
        sap: The result of `sap`.
        effective_rank: That of the features.
        linear_cka: Between the features and the factors.
        debiased_cka: The same with `debiased=True`, which reports show.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> list(ep.metrics.recovery(data.x[:100], data.sources[:100]).mcc)
        ['pearson', 'spearman', 'rdc']
    """

    mcc: dict[str, Matching]
    dci: DCI
    mig: float
    sap: float
    effective_rank: float
    linear_cka: float
    debiased_cka: float = math.nan


@accepts
def recovery(
    features: Any, factors: Any = None, *, random_state: int = 0, **options: Unpack[TableKeywords]
) -> Recovery:
    """Every score of this module in one call.

    Args:
        features: The representation, with a row for each sample: an array, a data frame, a tensor
            or a path.
        factors: What it should encode, for the same rows. Leave it out if `factor_columns` names
            them in the table of the features.
        random_state: The seed of every random choice.

    Returns:
        MCC by each method with its chance level, DCI, MIG, SAP, the effective rank and CKA.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> round(ep.metrics.recovery(data.sources[:100], data.sources[:100]).linear_cka, 6)
        1.0
    """
    x, z = checked_pair(features, factors, options, least_rows=20)
    matchings = {
        method: mcc(x, z, method, n_permutations=_PERMUTATIONS, random_state=random_state)
        for method in get_args(Method)
    }
    return Recovery(
        mcc=matchings,
        dci=dci(x, z, random_state=random_state),
        mig=mig(x, z),
        sap=sap(x, z),
        effective_rank=effective_rank(x),
        linear_cka=linear_cka(x, z),
        debiased_cka=linear_cka(x, z, debiased=True),
    )
