"""Scores of recovery and similarity, which ask other questions than the audit does."""

from everyprobe.metrics.disentanglement import DCI, dci, mig, sap
from everyprobe.metrics.matching import Matching, mcc
from everyprobe.metrics.similarity import effective_rank, linear_cka
from everyprobe.metrics.summary import Recovery, recovery

__all__ = [
    "DCI",
    "Matching",
    "Recovery",
    "dci",
    "effective_rank",
    "linear_cka",
    "mcc",
    "mig",
    "recovery",
    "sap",
]
