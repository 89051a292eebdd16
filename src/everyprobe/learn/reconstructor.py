"""A network that predicts one part of the data from another: a model for a pretext task."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.base import RegressorMixin

from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.io.sources.arrays import as_columns
from everyprobe.learn.contrastive import Contrastive
from everyprobe.learn.descent import Arrays, Optimiser
from everyprobe.learn.networks import Extractor
from everyprobe.learn.preparing import Whitening
from everyprobe.learn.training import Recipe
from everyprobe.rows import check_same_rows

_WIDTH = 64


@dataclass(frozen=True)
class SquaredLoss:
    extractor: Extractor

    def __call__(self, weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
        return jnp.mean((self.extractor(weights, batch["x"], key) - batch["y"]) ** 2)


@dataclass(eq=False, repr=False, kw_only=True)
class Reconstructor(RegressorMixin, Contrastive):  # type: ignore[misc]
    """A maxout network that is fitted by least squares. Its prediction is also its features.

    Args:
        n_layers: How many maxout layers the network has.
        width: The units in each layer. None leaves this and the next three to the learner.
        max_steps: The most steps of training. It stops sooner if the validation loss stops falling.
        batch_size: The rows in each step.
        learning_rate: The size of the first steps.
        validation_fraction: The share of the rows that is held out.
        random_state: The seed of every random choice.
        checkpoint: A file that keeps the progress, so that the same call resumes after a kill.
        progress: Whether to show a progress bar, in a terminal or a notebook.

    Example:
        >>> import everyprobe as ep
        >>> ep.learn.Reconstructor(width=16).get_params()["width"]
        16
    """

    _RECIPE = Recipe(8_000, 5e-3, Optimiser(128, decay=0.05))

    n_components: None = field(default=None, init=False)  # it has one for each target
    n_layers: int = 2

    def fit(self, x: Any, y: Any) -> Self:
        """Learn to predict the targets from the rows.

        Args:
            x: The rows, (rows, channels).
            y: The targets, (rows, targets).

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> network = ep.learn.Reconstructor(n_layers=1, max_steps=100)
            >>> network.fit(data.x, data.sources).n_components_
            2
        """
        inputs = self._begin(x)
        targets = as_columns(y, "y")
        check_same_rows(inputs, targets)
        targets.check_finite()
        values = np.asarray(inputs.values, np.float64)
        wanted = np.asarray(targets.values, np.float64)
        if not np.ptp(wanted, axis=0).any():
            raise InputError("Every column of y is constant; give at least one that varies.")
        # Scattered rows: a stretch of a table that is sorted by class would hold out a class.
        held = self._rng().permutation(self._hold_out(np.zeros(len(values), int)))
        self._whitening = Whitening.by_column(values)
        self.n_components_ = wanted.shape[1]
        centre, size = wanted.mean(axis=0), wanted.std(axis=0)
        scaled = ((wanted - centre) / np.where(size > 0, size, 1)).astype(np.float32)
        rows = {"x": self._whitening(values), "y": scaled}
        chance = float(np.mean(scaled[held] ** 2))
        ending = self._train(SquaredLoss(self._extractor()), {}, rows, held, chance)
        self._weights |= {"target.centre": centre, "target.size": size}
        return self._conclude(ending)

    def predict(self, x: Any) -> Floats:
        """Predict the targets of some rows.

        Args:
            x: Rows with the same columns as in the fit.

        Returns:
            The same as `transform`, but a vector where there is one target.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> network = ep.learn.Reconstructor(n_layers=1, max_steps=100)
            >>> network.fit(data.x, data.sources).predict(data.x).shape
            (800, 2)
        """
        predictions = self.transform(x)
        return predictions[:, 0] if self.n_components_ == 1 else predictions

    def _default_width(self) -> int:
        return _WIDTH

    def _finish(self, outputs: Floats) -> Floats:
        return np.asarray(outputs * self._weights["target.size"] + self._weights["target.centre"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
