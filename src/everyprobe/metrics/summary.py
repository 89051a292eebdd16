"""Every recovery score in one call."""

from dataclasses import dataclass
from typing import Any, get_args

from everyprobe.core.options import TABLES, accepts
from everyprobe.metrics.dependence import Method
from everyprobe.metrics.disentanglement import DCI, dci, mig, sap
from everyprobe.metrics.inputs import checked_pair
from everyprobe.metrics.matching import Matching, mcc
from everyprobe.metrics.similarity import effective_rank, linear_cka

_PERMUTATIONS = 5


@dataclass(frozen=True, eq=False)
class Recovery:
    mcc: dict[str, Matching]  # by method
    dci: DCI
    mig: float
    sap: float
    effective_rank: float
    linear_cka: float


@accepts(*TABLES)
def recovery(
    features: Any, factors: Any = None, *, random_state: int = 0, **options: Any
) -> Recovery:
    """MCC by each method with its chance level, DCI, MIG, SAP, effective rank and CKA."""
    x, z = checked_pair(features, factors, options, least_rows=20)
    matchings = {
        method: mcc(x, z, method, n_permutations=_PERMUTATIONS, random_state=random_state)
        for method in get_args(Method)
    }
    trees = dci(x, z, random_state=random_state)
    return Recovery(matchings, trees, mig(x, z), sap(x, z), effective_rank(x), linear_cka(x, z))
