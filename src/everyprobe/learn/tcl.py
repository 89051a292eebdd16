"""Time-contrastive learning (Hyvärinen and Morioka, 2016): tell which segment a row is from."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np

from everyprobe.core.arguments import check_choice
from everyprobe.core.errors import InputError
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.io.sources.arrays import to_numpy
from everyprobe.learn.base import in_chunks
from everyprobe.learn.contrastive import Contrastive
from everyprobe.learn.convolution import WindowEncoder
from everyprobe.learn.descent import Arrays, Optimiser
from everyprobe.learn.networks import Extractor, dense, transposed
from everyprobe.learn.preparing import Whitening, known_segments, number_segments, segment_codes
from everyprobe.learn.training import Recipe

Preset = Literal["tuned", "thesis", "thesis-audio"]

_TUNED = Recipe(50_000, 1e-2, Optimiser(512, decay=0.015))
_WINDOWS = Recipe(3_000, 5e-3, Optimiser(64, decay=0.1))
# The thesis gives no count of steps.
_AUDIO = Recipe(
    10_000, 1e-3, Optimiser(4096, betas=(0.9, 0.95), clip=None, l2=1e-4), annealed=False
)
_THESIS = replace(_AUDIO, max_steps=500_000, until_level=True)


@dataclass(frozen=True)
class SegmentLoss:
    """The cross-entropy of a linear classifier of segments, on the extractor's features."""

    extractor: Extractor

    @property
    def row_by_row(self) -> bool:
        return not (self.extractor.batch_norm or self.extractor.dropout)

    def __call__(self, weights: Arrays, batch: Arrays, key: jax.Array | None) -> jax.Array:
        features = self.extractor(weights, batch["x"], key).T
        features = jnp.vstack([features, jnp.ones(features.shape[1])])
        classifier = jnp.vstack([weights["classifier.matrix"], weights["classifier.bias"]])
        true_logits = jnp.sum(classifier.T[batch["segment"]] * features.T)
        return jnp.asarray((_log_partition(classifier, features) - true_logits) / features.shape[1])


@jax.custom_vjp
def _log_partition(classifier: jax.Array, features: jax.Array) -> jax.Array:
    """The sum of the logits' logsumexp, for features with a column to each row."""
    return _with_gradients(classifier, features)[0]


def _with_gradients(classifier: jax.Array, features: jax.Array) -> tuple[jax.Array, Any]:
    # The logits are by far the largest array, so the small ones are divided by the totals instead.
    logits = transposed(features) @ classifier
    top = logits.max(axis=1)
    odds = jnp.exp(logits - top[:, None])
    totals = odds.sum(axis=1)
    by_classifier = (features / totals) @ odds
    by_features = jnp.einsum("fs,rs->fr", classifier, odds) / totals
    return jnp.sum(top + jnp.log(totals)), (by_classifier, by_features)


_log_partition.defvjp(_with_gradients, lambda slopes, scale: (scale * slopes[0], scale * slopes[1]))


@dataclass(eq=False, repr=False, kw_only=True)
class TCL(Contrastive):
    """Recovers the size of each source, which is abs(z) for Laplace sources, and not its sign.

    It also takes windows, (windows, rows, channels), and then gives features of whole windows. Its
    network is then convolutional, and `n_components` may exceed the channels.

    Args:
        n_components: How many sources to look for. By default, as many as `x` has directions.
        n_layers: How many maxout layers the network has.
        width: The units in each layer. None leaves this and the next three to the learner.
        max_steps: The most steps of training. It stops sooner if the validation loss stops falling.
        batch_size: The rows in each step.
        learning_rate: The size of the first steps.
        preset: "tuned", "thesis" for the thesis's recipe, or "thesis-audio" for its variant.
        ica: Whether `transform` gives the features after FastICA. It may change after the fit.
        validation_fraction: The share of the rows that is held out.
        random_state: The seed of every random choice.
        checkpoint: A file that keeps the progress, so that the same call resumes after a kill.
        progress: Whether to show a progress bar, in a terminal or a notebook.

    Example:
        >>> import everyprobe as ep
        >>> ep.learn.TCL(2, preset="thesis").get_params()["preset"]
        'thesis'
    """

    _RESULTS = ("accuracy_", "_segments", "window_")
    _WIDTH_PER_CHANNEL = 2

    window_ = 0  # the length of the windows, or 0 for single rows

    preset: Preset = "tuned"
    ica: bool = True

    def fit(self, x: Any, segments: Any) -> Self:
        """Learn to tell which segment a row is from. It sets `accuracy_`, on validation rows.

        Args:
            x: The rows, (rows, channels), or windows, (windows, rows, channels).
            segments: The label of each one's segment.

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.TCL(n_layers=1, max_steps=100, batch_size=32)
            >>> learner.fit(data.x, data.segments).transform(data.x).shape
            (800, 2)
        """
        check_choice("preset", self.preset, get_args(Preset))
        prepare = self._prepare_windows if _are_windows(x) else self._prepare_rows
        values, index, held = prepare(x, segments)
        rows = {"x": self._whitening(values), "segment": index}
        shares = np.bincount(index) / len(index)
        head = {
            "classifier.matrix": np.zeros((self.n_components_, len(shares))),
            "classifier.bias": np.log(shares * len(shares)),
        }
        chance = -math.fsum(shares * np.log(shares))
        ending = self._train(SegmentLoss(self._extractor()), head, rows, held, chance)
        self._fit_ica(rows["x"][~held])
        self.accuracy_ = self._accuracy(rows["x"][held], index[held])
        return self._conclude(ending)

    def _prepare_rows(self, x: Any, segments: Any) -> tuple[AnyArray, Ints, Mask]:
        """Set the whitening. Returns the rows, each one's segment, and which are held out."""
        values = self._begin(x).values
        self.window_ = 0
        codes = segment_codes(segments, "segments", len(values))
        if self.preset == "tuned":
            kept = self._without_spikes(values)
            values, codes = values[kept], codes[kept]
        self._segments, index = number_segments(codes, "segments")
        held = self._hold_out(index)
        self._whiten(values[~held])
        if self.preset != "tuned":
            self._whitening = Whitening.none(values.shape[1])
        return values, index, held

    def _prepare_windows(self, x: Any, segments: Any) -> tuple[AnyArray, Ints, Mask]:
        if self.preset != "tuned":
            raise InputError(
                "The thesis's presets take single rows; use preset='tuned' for windows."
            )
        windows = to_numpy(x, "x")
        values = self._begin(_end_to_end(windows)).values.reshape(windows.shape)
        self.window_ = windows.shape[1]
        codes = segment_codes(segments, "segments", len(values))
        self._segments, index = number_segments(codes, "segments")
        held = self._hold_out(index)
        self._whitening = Whitening.of(_end_to_end(values[~held]))
        self.n_components_ = int(self.n_components or self._whitening.rank)
        return values, index, held

    def _whitened(self, x: Any) -> AnyArray:
        self._check_fitted()
        if not self.window_:
            return super()._whitened(x)
        windows = to_numpy(x, "x")
        if windows.ndim != 3 or windows.shape[1] != self.window_:
            raise InputError(
                f"x has shape {windows.shape}; give windows as in the fit, (windows, "
                f"{self.window_}, {self.n_features_in_})."
            )
        return super()._whitened(_end_to_end(windows)).reshape(*windows.shape[:2], -1)

    def score(self, x: Any, segments: Any) -> float:
        """How well the learner tells the segments apart.

        Args:
            x: Rows or windows, as in the fit.
            segments: Their segments, among those of the fit.

        Returns:
            The share that it puts in the right segment.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.TCL(n_layers=1, max_steps=100, batch_size=32)
            >>> learner.fit(data.x, data.segments).score(data.x, data.segments) > 1 / 8
            True
        """
        whitened = self._whitened(x)
        return self._accuracy(whitened, known_segments(segments, self._segments, len(whitened)))

    def _accuracy(self, whitened: AnyArray, index: Ints) -> float:
        def predict(rows: jax.Array) -> jax.Array:
            return dense(self._weights, "classifier", self._network(self._weights, rows)).argmax(1)

        return float(np.mean(in_chunks(predict, whitened) == index))

    def _extractor(self) -> Extractor:
        if self.window_:
            return WindowEncoder(self.n_layers, "linear", length=self.window_)
        if self.preset == "tuned":
            return Extractor(self.n_layers, "abs")
        if self.preset == "thesis":
            return Extractor(self.n_layers - 1, "maxout", starts_linear=False)
        return Extractor(
            self.n_layers - 1, "prelu", dropout=0.2, batch_norm=True, starts_linear=False
        )

    def _default_recipe(self) -> Recipe:
        if self.window_:
            return _WINDOWS
        return {"tuned": _TUNED, "thesis": _THESIS, "thesis-audio": _AUDIO}[self.preset]

    def _default_width(self) -> int:
        return super()._default_width() if self.preset == "tuned" else self._whitening.rank

    def _finish(self, outputs: Floats) -> Floats:
        return self._after_ica(outputs) if self.ica else outputs


def _are_windows(x: Any) -> bool:
    return getattr(to_numpy(x, "x") if isinstance(x, list) else x, "ndim", None) == 3


def _end_to_end(windows: AnyArray) -> AnyArray:
    return windows.reshape(-1, windows.shape[2])
