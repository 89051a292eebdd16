"""InfoNCE (van den Oord, Li and Vinyals, 2018): pick a row's partner out of a batch."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.arguments import whole_number
from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats, Mask
from everyprobe.io.sources.arrays import as_columns
from everyprobe.learn import time_pairs
from everyprobe.learn.contrastive import Contrastive
from everyprobe.learn.descent import Arrays, Optimiser
from everyprobe.learn.networks import Extractor
from everyprobe.learn.runs import Weights
from everyprobe.learn.training import Recipe, validation_batch_size
from everyprobe.rows import Columns, check_same_rows

# A learned one falls until the loss is near 0, and then nothing straightens the features.
_TEMPERATURE = 0.1
# A series holds far fewer independent pairs than rows, so a long descent only learns them by heart.
_STEPS_PER_ROW, _LEAST_STEPS = 0.25, 1_000


def info_nce(positive: jax.Array, negatives: jax.Array) -> jax.Array:
    """The loss of picking each positive score, (B,), from among it and its negatives, (B, K)."""
    return jnp.mean(jnp.logaddexp(positive, jax.nn.logsumexp(negatives, axis=1)) - positive)


def _on_sphere(features: jax.Array) -> jax.Array:
    return features * jax.lax.rsqrt((features**2).sum(axis=1, keepdims=True) + 1e-12)


@dataclass(frozen=True)
class PartnerLoss:
    extractor: Extractor

    def __call__(self, weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
        anchors = _on_sphere(self.extractor(weights, batch["x"], key))
        partners = _on_sphere(self.extractor(weights, batch["paired"], key))
        anchors /= _TEMPERATURE
        # Batches are drawn with replacement, and a row's second copy is no negative.
        same = batch["row"][:, None] == batch["row"]
        positive = (anchors * partners).sum(axis=1)
        return info_nce(positive, jnp.where(same, -1e9, anchors @ partners.T))


@dataclass(eq=False, repr=False, kw_only=True)
class InfoNCE(Contrastive):
    """Recovers latents on a sphere, up to a rotation, from pairs of rows or from a time series.

    The temperature is 0.1, and the features have length 1.

    Args:
        n_components: How many sources to look for. By default, as many as `x` has directions.
        time_offset: For rows in time order: pair each row with the one this many rows later.
        window: With `time_offset`, average the series over this many rows around each row, also
            in `transform`. By default, that is `time_offset` for a noisy series, and else 1.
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
        >>> ep.learn.InfoNCE(2, n_layers=1).get_params()["n_layers"]
        1
    """

    _RECIPE = Recipe(20_000, 1e-2, Optimiser(256, decay=0.015))
    _RESULTS = ("window_",)

    time_offset: int | None = None
    window: int | None = None

    window_: int = field(default=1, init=False)
    _n_pairs: int = field(default=0, init=False)

    def fit(self, x: Any, x_paired: Any = None) -> Self:
        """Learn to pick each row's partner out of a batch.

        Args:
            x: The first view, (rows, channels).
            x_paired: The second view. Its row i is the partner of row i of `x`. With
                `time_offset`, leave it out.

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.InfoNCE(n_layers=1, max_steps=100, batch_size=32)
            >>> learner.fit(data.x, data.x + 0.01).transform(data.x).shape
            (800, 2)
        """
        columns = self._begin(x)
        if self.time_offset is None:
            first, second = self._two_views(columns, x_paired)
            kept = self._without_spikes(first, second)
            first, second = first[kept], second[kept]
            held = self._hold_out(np.zeros(len(first), int))
        else:
            self._check_series(columns, x_paired)
            first, second, held = self._pairs_in_time(
                columns.values, self._without_spikes(columns.values)
            )
        self._n_pairs = len(held)
        self._whiten(first[~held])
        rows = {
            "x": self._whitening(first),
            "paired": self._whitening(second),
            "row": np.arange(len(held), dtype=np.int32),
        }
        n_candidates = validation_batch_size(int(held.sum()), self._recipe().optimiser.batch_size)
        loss = PartnerLoss(self._extractor())
        return self._conclude(self._train(loss, {}, rows, held, math.log(n_candidates)))

    def _two_views(self, first: Columns, x_paired: Any) -> tuple[AnyArray, AnyArray]:
        if self.window is not None:
            raise InputError("A window goes only with time_offset; set that, or leave it out.")
        if x_paired is None:
            raise InputError(
                "InfoNCE needs pairs; give x_paired, the partner of each row, or for rows in time "
                "order set time_offset."
            )
        second = as_columns(x_paired, "x_paired").aligned_to(first.schema)
        check_same_rows(first, second)
        second.check_finite()
        self.window_ = 1
        return first.values, second.values

    def _check_series(self, series: Columns, x_paired: Any) -> None:
        if x_paired is not None:
            raise InputError("time_offset makes its own pairs; leave out one of it and x_paired.")
        offset = whole_number("time_offset", self.time_offset, least=1)
        if self.window is not None and whole_number("window", self.window, least=1) > offset:
            raise InputError(
                f"window is {self.window}, so a row and its partner would share rows; give at "
                f"most time_offset, which is {offset}."
            )
        time_pairs.check_length(len(series), offset)

    def _pairs_in_time(self, series: AnyArray, kept: Mask) -> tuple[AnyArray, AnyArray, Mask]:
        assert self.time_offset
        offset = self.time_offset
        self.window_ = self.window or time_pairs.best_window(series[kept], offset)
        starts, held = time_pairs.pairs(
            kept, offset, self.window_, self.validation_fraction, self.random_state
        )
        averaged = time_pairs.averaged(series, self.window_)
        return averaged[starts], averaged[starts + offset], held

    def _if_nothing_is_learned(self) -> str:
        if self.time_offset is None:
            return super()._if_nothing_is_learned()
        return "check that the rows are in time order, or try a smaller time_offset"

    def _default_recipe(self) -> Recipe:
        if self.time_offset is None:
            return self._RECIPE
        steps = max(int(_STEPS_PER_ROW * self._n_pairs), _LEAST_STEPS)
        return replace(self._RECIPE, max_steps=min(steps, self._RECIPE.max_steps))

    def _settings(self) -> dict[str, Any]:
        """Those of a series take no part in a fit on two views, or in its checkpoint."""
        unused = ("time_offset", "window") if self.time_offset is None else ()
        return {name: value for name, value in super()._settings().items() if name not in unused}

    def _outputs(self, whitened: AnyArray) -> Floats:
        if len(whitened) < self.window_:
            raise InputError(
                f"This learner averages over {self.window_} rows in time order, and got "
                f"{len(whitened)}; give a longer stretch, or fit with window=1."
            )
        return super()._outputs(time_pairs.averaged(whitened, self.window_))

    def _network(self, weights: Weights, x: jax.Array) -> jax.Array:
        return _on_sphere(super()._network(weights, x))
