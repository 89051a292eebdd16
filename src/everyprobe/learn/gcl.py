"""Generalized contrastive learning (Hyvärinen, Sasaki and Turner, 2019).

Tell a row with its own auxiliary value from the same row with another's.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.errors import InputError, counted
from everyprobe.core.types import AnyArray, Floats
from everyprobe.io.sources.arrays import as_columns, to_numpy
from everyprobe.learn.contrastive import Contrastive, logistic_loss, shifted_copies
from everyprobe.learn.descent import Arrays, Optimiser
from everyprobe.learn.networks import Extractor, dense, new_dense
from everyprobe.learn.preparing import LEAST_SEGMENT_ROWS, Whitening, number_segments, segment_codes
from everyprobe.learn.training import Recipe

_SHUFFLES = 8
_HEAD_WIDTH = 64
_CHECKED_ROWS = 50_000
_REPEATED = 0.4  # an eigenvalue of the outputs' correlations. Those of distinct sources are near 1


@dataclass(frozen=True)
class AuxiliaryLoss:
    """A pair scores h(x)·v(u) + b(u), less a term in x alone: an exponential family's log ratio."""

    extractor: Extractor

    def __call__(self, weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
        features = self.extractor(weights, batch["x"], key)
        if "table" in weights:
            natural = weights["table"][batch["auxiliary"]]
        else:
            hidden = jnp.tanh(dense(weights, "hidden", batch["auxiliary"]))
            natural = dense(weights, "natural", hidden)
        marginal = dense(weights, "marginal", jnp.log1p(features))[:, 0]

        def score(parameters: jax.Array) -> jax.Array:
            """b(u) is the first of the natural parameters, and v(u) the rest."""
            products = (features * parameters[..., 1:]).sum(-1)
            return jnp.asarray(products + parameters[..., 0] - marginal)

        strangers = shifted_copies(natural, _SHUFFLES)
        return logistic_loss(score(natural), score(strangers))


class GCL(Contrastive):
    """Recovers the size of each source whose spread depends on an auxiliary variable.

    Its features come after FastICA.

    Args:
        n_components: How many sources to look for. By default, as many as `x` has directions.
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
        >>> ep.learn.GCL(2, n_layers=1).get_params()["n_layers"]
        1
    """

    _RECIPE = Recipe(40_000, 1e-2, Optimiser(512, decay=0.1))

    def fit(self, x: Any, auxiliary: Any) -> Self:
        """Learn to tell each row's own auxiliary value from those of other rows.

        Args:
            x: The rows, (rows, channels).
            auxiliary: A value or a vector for each row. Text is categories, and so are whole
                numbers that each label 8 rows or more. Anything else is continuous.

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.GCL(n_layers=1, max_steps=100, batch_size=32)
            >>> learner.fit(data.x, data.segments).transform(data.x).shape
            (800, 2)
        """
        values = self._begin(x).values
        kept = self._without_spikes(values)
        rng = self._rng()
        categorical = _is_categorical(to_numpy(auxiliary, "auxiliary"))
        if categorical:
            codes = segment_codes(auxiliary, "auxiliary", len(values))
            _, given = number_segments(codes[kept], "auxiliary")
            held = self._hold_out(given)
        else:
            given = _continuous(auxiliary, len(values))[kept]
            # A stretch of rows would hold values, such as times, that training never sees.
            held = rng.permutation(self._hold_out(np.zeros(len(given), int)))
            given = Whitening.of(given[~held])(given)
        self._whiten(values[kept][~held])
        n = self.n_components_
        head = {"marginal.matrix": np.zeros((n, 1)), "marginal.bias": np.zeros(1)}
        if categorical:
            head["table"] = np.zeros((given.max() + 1, n + 1))
        else:
            head |= new_dense(rng, "hidden", given.shape[1], _HEAD_WIDTH)
            head["natural.matrix"] = np.zeros((_HEAD_WIDTH, n + 1))
            head["natural.bias"] = np.zeros(n + 1)
        rows = {"x": self._whitening(values[kept]), "auxiliary": given}
        ending = self._train(AuxiliaryLoss(self._extractor()), head, rows, held, math.log(2))
        self._fit_ica(rows["x"][~held])
        problem = ending.problem or self._lost_sources(rows["x"])
        return self._conclude(replace(ending, problem=problem))

    def _lost_sources(self, whitened: AnyArray) -> str | None:
        """An output that finds no source of its own repeats another's, and ICA makes it noise."""
        outputs = self._outputs(whitened[:: len(whitened) // _CHECKED_ROWS + 1])
        outputs = (outputs - outputs.mean(axis=0)) / (outputs.std(axis=0) + 1e-12)
        eigenvalues = np.linalg.eigvalsh(outputs.T @ outputs / len(outputs))
        lost = int(np.sum(eigenvalues < _REPEATED))
        if not lost:
            return None
        return (
            f"seems to have lost {counted(lost, 'source')}, since its outputs repeat each "
            "other; that many components are noise, so try another random_state, or an auxiliary "
            "that moves each source in its own way."
        )

    def _extractor(self) -> Extractor:
        return Extractor(self.n_layers, "abs")

    def _finish(self, outputs: Floats) -> Floats:
        return self._after_ica(outputs)


def _is_categorical(auxiliary: AnyArray) -> bool:
    if auxiliary.ndim != 1:
        return False
    if auxiliary.dtype.kind not in "fiu":
        return True
    counts = np.unique(auxiliary, return_counts=True)[1]
    return bool((auxiliary == np.round(auxiliary)).all() and (counts >= LEAST_SEGMENT_ROWS).all())


def _continuous(auxiliary: Any, n_rows: int) -> AnyArray:
    columns = as_columns(auxiliary, "auxiliary")
    columns.check_finite()
    if len(columns) != n_rows or not np.ptp(columns.values.astype(np.float64), axis=0).any():
        raise InputError(f"auxiliary must vary, and have one row for each of x's {n_rows:,}.")
    return columns.values
