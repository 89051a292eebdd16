"""From the residual matrix to losses, tasks and intervals."""

from everyprobe.core.scores.classification import ClassScores, ThresholdErrors
from everyprobe.core.scores.comparison import Difference
from everyprobe.core.scores.predictions import Predictions, ScoredRows
from everyprobe.core.scores.summary import Scores

__all__ = ["ClassScores", "Difference", "Predictions", "ScoredRows", "Scores", "ThresholdErrors"]
