"""The segment flow: maximum likelihood with an invertible network, and a scale per segment."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import numpy as np
from joblib import cpu_count

from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import InputError, TrainingError, counted
from everyprobe.core.limits import MAX_LAGS
from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.io.sources.arrays import as_columns
from everyprobe.learn import invertible
from everyprobe.learn.base import Learner, in_chunks
from everyprobe.learn.descent import Optimiser
from everyprobe.learn.growth import Grown, Growth
from everyprobe.learn.likelihood import row_losses
from everyprobe.learn.preparing import known_segments, number_segments, segment_codes
from everyprobe.learn.runs import Weights
from everyprobe.learn.symmetrize import Sides
from everyprobe.learn.training import Recipe, Trainer
from everyprobe.metrics import mcc

_STILL_FALLING = 0.02  # nats per component and row, gained in the last stage


@dataclass(eq=False, repr=False, kw_only=True)
class SegmentFlow(Learner):
    """Recovers sources, sign and all, whose scales change from segment to segment.

    Args:
        n_components: How many principal components to keep and separate. By default, all.
        n_restarts: How many fits to run. It keeps the one with the best held-out likelihood.
        max_blocks: The network grows while the held-out likelihood does, up to this. 0 is linear.
        n_lags: For rows in time order: predict each component from this many of its last values,
            and model what is left. It helps where neighbouring rows are alike, as in sound.
        symmetric: Whether to assume symmetric sources, and give each component's two sides one
            size. It may change after the fit.
        max_steps: The steps in one round of training. Each block takes three rounds.
        batch_size: The rows in each step.
        learning_rate: The size of the first steps.
        validation_fraction: The share of the rows that is held out.
        random_state: The seed of every random choice.
        checkpoint: A file that keeps the progress, so that the same call resumes after a kill.
        progress: Whether to show a progress bar, in a terminal or a notebook.

    Example:
        >>> import everyprobe as ep
        >>> ep.learn.SegmentFlow(max_blocks=0).get_params()["max_blocks"]
        0
    """

    _RESULTS = (
        "n_blocks_",
        "log_likelihood_",
        "linear_log_likelihood_",
        "restart_log_likelihoods_",
        "restart_agreement_",
        "_segments",
    )

    n_components: int | None = field(default=None, kw_only=False)
    n_restarts: int = 4
    max_blocks: int = 12
    n_lags: int = 0
    symmetric: bool = True
    max_steps: int = 3000
    batch_size: int = 256
    learning_rate: float = 2e-2

    def fit(self, x: Any, segments: Any) -> Self:
        """Learn the unmixing by maximum likelihood.

        Args:
            x: The rows, (rows, channels).
            segments: The label of each row's segment.

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> flow = ep.learn.SegmentFlow(n_restarts=1, max_blocks=0, max_steps=100)
            >>> flow.fit(data.x, data.segments).transform(data.x).shape
            (800, 2)
        """
        whole_number("max_blocks", self.max_blocks, least=0)
        if whole_number("n_lags", self.n_lags, least=0) > MAX_LAGS:
            raise InputError(f"n_lags is {self.n_lags} and the limit is {MAX_LAGS}; try 2.")
        values = self._begin(x).values
        codes = segment_codes(segments, "segments", len(values))
        kept = self._without_spikes(values)
        values = values[kept]
        self._segments, index = number_segments(codes[kept], "segments")
        held = self._hold_out(index)
        self._whiten(values[~held], self.n_components)
        rows = self._rows(self._whitening(values), index)
        with self._training(rows, held) as trainer:
            linear, *restarts = self._restarts(trainer)
        ranked = sorted(restarts, key=lambda each: each.run.best_loss)
        best = min(linear, ranked[0], key=lambda each: each.run.best_loss)
        self._adopt(best, rows["x"][~held])
        self.log_likelihood_ = _log_likelihood(self._weights, trainer.validation)
        self.linear_log_likelihood_ = _log_likelihood(linear.run.best, trainer.validation)
        self.restart_log_likelihoods_ = np.array(
            [_log_likelihood(each.run.best, trainer.validation) for each in ranked]
        )
        x = trainer.validation["x"]
        ours = self._balanced(self._weights, x)
        matchings = (mcc(self._balanced(each.run.best, x), ours) for each in ranked)
        self.restart_agreement_ = np.array([[*each.correlations.values()] for each in matchings])
        return self._conclude(best.history, self._problem(best))

    def inverse_transform(self, components: Any) -> Floats:
        """Map components back to the sensors.

        Args:
            components: An array of (rows, n_components_), as `transform` gives.

        Returns:
            The rows that have these components, as far as `n_components` directions hold them.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> flow = ep.learn.SegmentFlow(n_restarts=1, max_blocks=0, max_steps=100)
            >>> components = flow.fit(data.x, data.segments).transform(data.x)
            >>> bool(abs(flow.inverse_transform(components) - data.x).max() < 1e-3)
            True
        """
        self._check_fitted()
        columns = as_columns(components, "the components")
        if columns.values.shape[1] != self.n_components_:
            raise InputError(
                f"Got {counted(columns.values.shape[1], 'column')} of components; give the "
                f"{self.n_components_} that transform() returns."
            )
        columns.check_finite()
        whitened = invertible.inverse(self._weights, self._sides().undo(columns.values))
        return np.asarray(whitened @ self._whitening.backward + self._whitening.centre)

    def score(self, x: Any, segments: Any) -> float:
        """How likely some rows are under the fitted model.

        Args:
            x: Rows with the same columns as in the fit.
            segments: Their segments, among those of the fit.

        Returns:
            The mean log-likelihood of the whitened rows, in nats.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> flow = ep.learn.SegmentFlow(n_restarts=1, max_blocks=0, max_steps=100)
            >>> flow.fit(data.x, data.segments).score(data.x, data.segments) < 0
            True
        """
        whitened = self._whitened(x)
        index = known_segments(segments, self._segments, len(whitened))
        return _log_likelihood(self._weights, self._rows(whitened, index))

    def _rows(self, whitened: AnyArray, index: Ints) -> dict[str, AnyArray]:
        rows = {"x": whitened, "segment": index}
        if self.n_lags:
            earlier = np.arange(len(index))[:, None] - np.arange(1, self.n_lags + 1)
            # The first rows have no past, so they get the mean.
            rows["past"] = np.where(earlier[:, :, None] < 0, 0, whitened[np.maximum(earlier, 0)])
        return rows

    def _restarts(self, trainer: Trainer) -> list[Grown]:
        """The linear model, and then each restart that did not diverge."""
        cycle = Recipe(
            self.max_steps, self.learning_rate, Optimiser(self.batch_size), stops_early=False
        )
        growths = [Growth(trainer, "Linear model", cycle, 0)] + [
            Growth(trainer, f"Restart {at + 1}", cycle, self.max_blocks)
            for at in range(self.n_restarts)
        ]
        with ThreadPoolExecutor(cpu_count()) as pool:
            try:
                # The linear model is the quickest, so it goes last and fills an idle core.
                futures = [pool.submit(each.run) for each in growths[::-1]][::-1]
                stable = [f for f in futures[1:] if not isinstance(f.exception(), TrainingError)]
                return [future.result() for future in (futures[0], *(stable or futures[1:]))]
            finally:
                trainer.cancelled.set()

    def _adopt(self, grown: Grown, whitened: AnyArray) -> None:
        self._weights, self.n_blocks_ = grown.run.best, len(grown.run.best["bias"])
        sides = Sides.of(self._outputs(whitened))
        self._weights = self._weights | {f"sides.{k}": each for k, each in vars(sides).items()}

    def _problem(self, grown: Grown) -> str | None:
        if self.n_blocks_ == self.max_blocks > 0:
            return "was still gaining from its last block; raise max_blocks."
        gain = grown.run.history[0, 2] - grown.run.best_loss
        if gain > _STILL_FALLING * self.n_components_:
            return (
                f"has not converged: its last stage still gained {gain:.3g} nats a row; raise "
                "max_steps."
            )
        return None

    def _network(self, weights: Weights, x: jax.Array) -> jax.Array:
        outputs: jax.Array = invertible.forward(weights, x)[0]
        return outputs

    def _finish(self, outputs: Floats) -> Floats:
        return self._sides()(outputs)

    def _sides(self) -> Sides:
        sides = Sides(*(self._weights[f"sides.{name}"] for name in ("median", "above", "below")))
        return sides if self.symmetric else sides.unbent()

    def _balanced(self, weights: Weights, whitened: AnyArray) -> Floats:
        outputs = in_chunks(lambda rows: self._network(weights, rows), whitened)
        return Sides.of(outputs)(outputs)


def _log_likelihood(weights: Weights, rows: dict[str, AnyArray]) -> float:
    def losses(chosen: Ints) -> jax.Array:
        return row_losses(weights, {name: each[chosen] for name, each in rows.items()})

    return -float(in_chunks(losses, np.arange(len(rows["x"]))).mean())
