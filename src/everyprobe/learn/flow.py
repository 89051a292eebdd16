"""The segment flow: maximum likelihood with an invertible network, and a scale per segment."""

import math
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from everyprobe.core.arguments import real_number, whole_number
from everyprobe.core.errors import InputError, TrainingError, counted, on_command_line
from everyprobe.core.limits import MAX_LAGS
from everyprobe.core.options import spelled
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.io.saved import container
from everyprobe.io.sources.arrays import as_columns
from everyprobe.io.sources.recordings import Recording, as_recording, is_recording
from everyprobe.learn import invertible, preparing
from everyprobe.learn.base import Ending, Learner
from everyprobe.learn.descent import Optimiser
from everyprobe.learn.judging import Fit, Outcome, agreement, outputs_of
from everyprobe.learn.lbfgs import TOLERANCE
from everyprobe.learn.likelihood import log_likelihood, with_density
from everyprobe.learn.linear import LinearStage
from everyprobe.learn.runs import Weights
from everyprobe.learn.search import Search
from everyprobe.learn.symmetrize import Sides
from everyprobe.learn.training import Recipe
from everyprobe.metrics.components import spike_rows

_STILL_FALLING = 0.02  # nats per component and row, gained in the last steps
_SAMPLE_ROWS = 8_192


@dataclass(eq=False, repr=False, kw_only=True)
class SegmentFlow(Learner):
    """Recovers sources, sign and all, whose scales change from segment to segment.

    It solves for a linear unmixing first, and keeps that unless the evidence favours a nonlinear
    one. `reason_` says which it kept, and why.

    Args:
        n_components: How many principal components to keep and separate. By default, all.
        n_restarts: The most fits to run, of each kind. With 1, no other checks a nonlinear fit.
        max_blocks: The network grows while the held-out likelihood does, up to this. 0 is linear.
        min_agreement: The MCC at which another restart counts as confirming a nonlinear fit. With
            0, the likelihood alone decides.
        high_pass: Fit without the drift below this many hertz. The unmixing is then linear, and
            applies to the rows as they are.
        sample_rate: In hertz, for `high_pass`. By default, the recording's own.
        n_lags: For rows in time order: predict each component from this many of its last values,
            and model what is left. It helps where neighbouring rows are alike, as in sound. The
            linear unmixing always uses one at least.
        symmetric: Whether to assume symmetric sources, and give each nonlinear component's two
            sides one size. It may change after the fit.
        max_steps: The steps in one round of training. Every stage grows with it.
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
        "nonlinear_log_likelihood_",
        "nonlinear_agreement_",
        "reason_",
        "mixed_evidence_",
        "_segments",
        "_cut",
    )

    n_components: int | None = field(default=None, kw_only=False)
    n_restarts: int = 4
    max_blocks: int = 12
    n_lags: int = 0
    symmetric: bool = True
    max_steps: int = 1500
    batch_size: int = 256
    learning_rate: float = 2e-2
    min_agreement: float = 0.99
    high_pass: float | None = None
    sample_rate: float | None = None

    def fit(self, x: Any, segments: Any = None) -> Self:
        """Learn the unmixing by maximum likelihood.

        Args:
            x: The rows, (rows, channels), or an MNE `Raw`, or the path of a recording.
            segments: The label of each row's segment. By default, the rows are cut evenly.

        Returns:
            This learner, fitted.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> flow = ep.learn.SegmentFlow(max_blocks=0)
            >>> flow.fit(data.x, data.segments).transform(data.x).shape
            (800, 2)
        """
        if is_recording(x):
            x = as_recording(x)
        values = self._begin(x).values
        self._check_settings()
        self._cut = self._checked_cut(x)
        codes = preparing.segment_codes(_or_even(segments, len(values)), "segments", len(values))
        kept = self._without_spikes(values)
        if isinstance(x, Recording):
            kept &= x.unmarked()
        if segments is None or isinstance(x, Recording):  # they were cut blind to these rows
            codes = preparing.without_remnants(codes, kept)
        self._segments, index = preparing.number_segments(codes[kept], "segments")
        filtered = self._filtered(values, kept)[kept]
        self._whiten(filtered, self.n_components)
        rows = self._rows(self._whitening(filtered), index)
        held = self._hold_out(index)

        with ThreadPoolExecutor(cpu_count()) as pool:
            linear_fits, linear_problem = self._linear_fits(rows, held, pool)
            search = self._search(linear_fits[0], rows, held, pool)
        fits = search.fits if search.kept else linear_fits
        best = fits[0]

        self._weights = _with_sides(best.weights, self._whitening(values[kept]))
        self._weights["linear"] = linear_fits[0].weights["last.matrix"]
        if search.fits and not search.kept:
            rival = _with_sides(search.fits[0].weights, self._whitening(values[kept]))
            rival |= container.prefixed("whitening", vars(self._whitening))
            self._weights |= container.prefixed("nonlinear", rival)
        self.mixed_evidence_ = search.mixed
        self.n_blocks_ = invertible.depth_of(self._weights)
        self.reason_ = search.reason
        self.log_likelihood_ = best.log_likelihood
        self.linear_log_likelihood_ = linear_fits[0].log_likelihood
        self.nonlinear_log_likelihood_ = search.fits[0].log_likelihood if search.fits else math.nan
        self.nonlinear_agreement_ = search.agreement
        self.restart_log_likelihoods_ = np.array([fit.log_likelihood for fit in fits])
        sample = rows["x"][held][:: held.sum() // _SAMPLE_ROWS + 1]
        self.restart_agreement_ = agreement(fits, sample)
        problem = self._problem(best) if search.kept else search.problem or linear_problem
        return self._conclude(Ending(best.history, problem))

    def linear_transform(self, x: Any) -> Floats:
        """Give the components of the linear unmixing, whichever fit was kept.

        Args:
            x: Rows with the same columns as in the fit.

        Returns:
            An array of (rows, n_components_).

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> ep.learn.SegmentFlow(max_blocks=0).fit(data.x).linear_transform(data.x).shape
            (800, 2)
        """
        self._check_fitted()
        if not self.n_blocks_:
            return self.transform(x)
        if "linear" not in self._weights:
            raise InputError("This flow was saved without its linear unmixing; fit it again.")
        return np.asarray(self._whitened(x) @ self._weights["linear"])

    def nonlinear_transform(self, x: Any) -> Floats:
        """Give the components of the likeliest nonlinear fit, whichever fit was kept.

        Args:
            x: Rows with the same columns as in the fit.

        Returns:
            An array of (rows, n_components_).

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> flow = ep.learn.SegmentFlow(n_restarts=1, max_blocks=2, max_steps=300)
            >>> flow.fit(data.x, data.segments).nonlinear_transform(data.x).shape
            (800, 2)
        """
        self._check_fitted()
        if self.n_blocks_:
            return self.transform(x)
        if not (weights := container.under("nonlinear", self._weights)):
            raise InputError(
                f"This flow holds no nonlinear fit. {self.reason_} To get one whatever the "
                "evidence, fit with min_agreement=0."
            )
        whitening = preparing.Whitening(**container.under("whitening", weights))
        return self._sides(weights)(outputs_of(weights, whitening(self._checked_values(x))))

    def inverse_transform(self, components: Any) -> Floats:
        """Map components back to the sensors.

        Args:
            components: An array of (rows, n_components_), as `transform` gives.

        Returns:
            The rows that have these components, as far as `n_components` directions hold them.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> flow = ep.learn.SegmentFlow(max_blocks=0)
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
        whitened = invertible.inverse(
            self._weights, self._sides(self._weights).undo(columns.values)
        )
        return np.asarray(whitened @ self._whitening.backward + self._whitening.centre)

    def score(self, x: Any, segments: Any = None) -> float:
        """How likely some rows are under the fitted model.

        Args:
            x: Rows with the same columns as in the fit.
            segments: Their segments, among those of the fit. By default, as `fit` cuts them.

        Returns:
            The mean log-likelihood of the whitened rows, in nats.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> flow = ep.learn.SegmentFlow(max_blocks=0)
            >>> flow.fit(data.x, data.segments).score(data.x, data.segments) < 0
            True
        """
        whitened = self._whitened(x)
        labels = _or_even(segments, len(whitened))
        index = preparing.known_segments(labels, self._segments, len(whitened))
        whitened = self._filtered(whitened, ~spike_rows(whitened)).astype(np.float32)
        return log_likelihood(self._weights, self._rows(whitened, index))

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        flow = super()._unpack(header, arrays)
        # Version 1 of the format has none of these.
        flow.__dict__.setdefault("nonlinear_log_likelihood_", math.nan)
        flow.__dict__.setdefault("nonlinear_agreement_", math.nan)
        flow.__dict__.setdefault("reason_", "It was the likeliest fit.")
        flow.__dict__.setdefault("_cut", 0.0)
        flow.__dict__.setdefault("mixed_evidence_", False)  # nor has version 2 this
        return flow

    def _take_search_of(self, other: "SegmentFlow") -> None:
        """Take over a search that ran on the same rows, unfiltered, and ended linear."""
        self._weights |= container.prefixed(
            "nonlinear", container.under("nonlinear", other._weights)
        )
        self.reason_, self.mixed_evidence_ = other.reason_, other.mixed_evidence_

    def _check_settings(self) -> None:
        whole_number("max_blocks", self.max_blocks, least=0)
        if whole_number("n_lags", self.n_lags, least=0) > MAX_LAGS:
            raise InputError(f"n_lags is {self.n_lags} and the limit is {MAX_LAGS}; try 2.")
        if not 0 <= real_number("min_agreement", self.min_agreement) <= 1:
            raise InputError(f"min_agreement is {self.min_agreement}; give an MCC from 0 to 1.")

    def _checked_cut(self, x: Any) -> float:
        """The high-pass as a share of the sample rate, or 0 if there is none."""
        if self.high_pass is None:
            return 0.0
        rate = self.sample_rate or (x.sample_rate if isinstance(x, Recording) else None)
        if not rate:
            raise InputError(
                f"A high-pass needs a sample rate, and the recording states none; give "
                f"{spelled('sample_rate')} in hertz."
            )
        cut = real_number("high_pass", self.high_pass) / real_number("sample_rate", rate)
        if not 1e-6 <= cut < 0.5:
            raise InputError(
                f"The high-pass is {self.high_pass:g} Hz; give a frequency from {rate / 1e6:g} to "
                f"under {rate / 2:g} Hz, which is half the sample rate."
            )
        return cut

    def _filtered(self, values: AnyArray, kept: Mask) -> AnyArray:
        return preparing.high_passed(values, kept, self._cut) if self._cut else values

    def _rows(self, whitened: AnyArray, index: Ints) -> dict[str, AnyArray]:
        rows = {"x": whitened, "segment": index}
        if self.n_lags:
            earlier = np.arange(len(index))[:, None] - np.arange(1, self.n_lags + 1)
            # The first rows have no past, so they get the mean.
            rows["past"] = np.where(earlier[:, :, None] < 0, 0, whitened[np.maximum(earlier, 0)])
        return rows

    def _linear_fits(
        self, rows: dict[str, AnyArray], held: Mask, pool: Executor
    ) -> tuple[list[Fit], str | None]:
        """The unmixing uses every row, which leans the later comparison its way."""
        stage = LinearStage(rows["x"], rows["segment"], max(self.n_lags, 1))
        with threadpool_limits(1, "blas"):
            restarts = stage.restarts(self.n_restarts, pool)
        fits: dict[int, Fit] = {}
        for restart in restarts:
            if id(restart) in fits:  # restarts that ended alike are one object
                continue
            unmixing = restart.point.in_order(self._whitening.backward)
            network = invertible.affine(unmixing.matrix)
            if self.n_lags:
                network["lags"] = unmixing.lags
            weights, training_loss, held_out_loss = with_density(network, rows, held)
            history = np.array([[restart.steps, training_loss, held_out_loss]])
            fits[id(restart)] = Fit(weights, -held_out_loss, history)
        problem = None
        if (gradient := restarts[0].gradient) > 100 * TOLERANCE:
            problem = (
                f"has not converged: the linear unmixing stopped at a gradient of {gradient:.2g}, "
                f"where it aims for {TOLERANCE:g}; ask for fewer components, or give more rows."
            )
        return [fits[id(restart)] for restart in restarts], problem

    def _search(
        self, linear: Fit, rows: dict[str, AnyArray], held: Mask, pool: Executor
    ) -> Outcome:
        if not self.max_blocks:
            return Outcome("No nonlinear fit was asked for.")
        if self._cut:
            return Outcome(
                "No nonlinear fit was tried, since it would not hold without the filter."
            )
        optimiser = Optimiser(self.batch_size)
        cycle = Recipe(self.max_steps, self.learning_rate, optimiser, stops_early=False)
        try:
            with self._training(rows, held) as trainer, threadpool_limits(1, "blas"):
                search = Search(
                    trainer=trainer,
                    pool=pool,
                    cycle=cycle,
                    n_restarts=self.n_restarts,
                    max_blocks=self.max_blocks,
                    min_agreement=self.min_agreement,
                )
                try:
                    return search.run(linear)
                finally:
                    trainer.cancelled.set()
                    pool.shutdown(cancel_futures=True)
        except TrainingError:
            if on_command_line.get():
                remedy = "try a longer --segment-length"
            else:
                remedy = f"try longer segments, or a learning_rate below {self.learning_rate:g}"
            problem = f"kept the linear unmixing, since every nonlinear fit diverged; {remedy}."
            return Outcome("Every nonlinear fit diverged.", problem=problem)

    def _problem(self, fit: Fit) -> str | None:
        if self.n_blocks_ == self.max_blocks:
            return f"was still gaining from its last block; raise {_named('max_blocks')}."
        if fit.late_gain > _STILL_FALLING * self.n_components_:
            return (
                f"has not converged: its last steps still gained {fit.late_gain:.3g} nats a row; "
                f"raise {_named('max_steps')}."
            )
        return None

    def _outputs(self, whitened: AnyArray) -> Floats:
        return outputs_of(self._weights, whitened)

    def _finish(self, outputs: Floats) -> Floats:
        return self._sides(self._weights)(outputs)

    def _sides(self, weights: Weights) -> Sides:
        sides = Sides(
            median=weights["sides.median"],
            above=weights["sides.above"],
            below=weights["sides.below"],
        )
        return sides if self.symmetric else sides.unbent()


def _named(setting: str) -> str:
    return spelled(setting).removesuffix("=")


def _or_even(segments: Any, n_rows: int) -> Any:
    return preparing.even_segments(n_rows) if segments is None else segments


def _with_sides(weights: Weights, whitened: AnyArray) -> Weights:
    """Components are centred on their medians. Linear ones are never bent."""
    sides = Sides.of(outputs_of(weights, whitened))
    if not invertible.depth_of(weights):
        sides = sides.unbent()
    return weights | {f"sides.{name}": array for name, array in vars(sides).items()}
