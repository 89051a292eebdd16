"""Reconstructive pretraining: learn by predicting a target, and check beforehand that it serves."""

from everyprobe.pretext import wording  # noqa: F401 (it registers how the results read)
from everyprobe.pretext.checking import check
from everyprobe.pretext.estimators import Smoother, TwoStepClassifier, TwoStepRegressor
from everyprobe.pretext.examples import (
    Example,
    classification_example,
    regression_example,
    remark_example,
)
from everyprobe.pretext.inputs import discretise
from everyprobe.pretext.results import Check, Ranking
from everyprobe.pretext.theory import (
    Decoder,
    approximation_error,
    best_decoder,
    exact_match_weights,
    excess_risk,
    linear_encoding,
    redundancy_error,
)

__all__ = [
    "Check",
    "Decoder",
    "Example",
    "Ranking",
    "Smoother",
    "TwoStepClassifier",
    "TwoStepRegressor",
    "approximation_error",
    "best_decoder",
    "check",
    "classification_example",
    "discretise",
    "exact_match_weights",
    "excess_risk",
    "linear_encoding",
    "redundancy_error",
    "regression_example",
    "remark_example",
]
