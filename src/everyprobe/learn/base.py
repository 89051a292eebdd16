"""What every learner shares: checks, preparation, warnings, transform, save and load."""

import hashlib
import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from everyprobe.core.arguments import real_number, whole_number
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.limits import check_channel_count
from everyprobe.core.types import AnyArray, Floats, Ints, Mask
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container
from everyprobe.io.sources.recordings import channels_of
from everyprobe.learn.preparing import Whitening, hold_out
from everyprobe.learn.runs import Checkpoint, Weights
from everyprobe.learn.training import Trainer, training
from everyprobe.metrics.components import spike_rows
from everyprobe.rows import Columns, Schema

_LEAST_ROWS = 32
_TRANSFORM_ROWS = 8_192
_HISTORY = ("step", "training_loss", "validation_loss")
_NOT_OF_THE_MODEL = ("checkpoint", "progress")
_COUNTS = ("n_components", "n_layers", "width", "max_steps", "batch_size", "n_restarts")
# Cosine decay spends 18% of its movement in the second half of a run. A loss that gets two thirds
# of that share of its fall there is still on its way down.
_LATE_SHARE = 0.12


class SpikeWarning(UserWarning):
    """Training left out some rows for a huge spike."""


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    # Fitted attributes to save, besides the weights. All are texts, numbers or arrays.
    _RESULTS: ClassVar[tuple[str, ...]] = ()

    validation_fraction: float = 0.15
    random_state: int = 0
    checkpoint: PathLike | None = None
    progress: bool = True

    n_components_: int = field(init=False)
    converged_: bool = field(init=False)
    spike_rows_: Ints = field(init=False)
    _schema: Schema = field(init=False)
    _whitening: Whitening = field(init=False)
    _weights: Weights = field(init=False)
    _history: Floats = field(init=False)

    def transform(self, x: Any) -> Floats:
        """Give the learned components of some rows.

        Args:
            x: Rows with the same columns as in the fit.

        Returns:
            An array of (rows, n_components_).

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.PCL(n_layers=1, max_steps=100, batch_size=32).fit(data.x)
            >>> learner.transform(data.x).shape
            (800, 2)
        """
        return self._finish(self._outputs(self._whitened(x)))

    @property
    def history_(self) -> dict[str, Floats]:
        """How the training went.

        Returns:
            The "step", the "training_loss" and the "validation_loss" at each check.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.PCL(n_layers=1, max_steps=100, batch_size=32).fit(data.x)
            >>> int(learner.history_["step"][0])
            0
        """
        return dict(zip(_HISTORY, self._history.T, strict=True))

    @property
    def n_features_in_(self) -> int:
        """How many channels the learner was fitted on.

        Returns:
            The count.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.PCL(n_layers=1, max_steps=100, batch_size=32).fit(data.x)
            >>> learner.n_features_in_
            2
        """
        return len(self._schema.names)

    def save(self, path: PathLike) -> None:
        """Write the fitted learner to a file that `load` opens on any device.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x = ep.simulate.segments(2, 8, 100, mixing="linear").x
            >>> ep.learn.SegmentFlow(max_blocks=0).fit(x).save("learner.safetensors")
        """
        container.write(path, "learner", *self._pack())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a file that `save` wrote. It runs no code from the file.

        Args:
            path: The file.

        Returns:
            The fitted learner.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(2, 8, 100, n_layers=1)
            >>> learner = ep.learn.PCL(n_layers=1, max_steps=100, batch_size=32).fit(data.x)
            >>> learner.save("learner.safetensors")
            >>> ep.learn.PCL.load("learner.safetensors").n_components_
            2
        """
        with container.reading(path) as (header, arrays):
            if (held := header.get("class", header["kind"])) != cls.__name__:
                raise InputError(f"{path} holds a {held}, not a {cls.__name__}; use ep.load.")
            return cls._unpack(header, arrays)

    def _pack(self) -> tuple[container.Header, container.Arrays]:
        self._check_fitted()
        names = ("n_components_", "converged_", "spike_rows_", *self._RESULTS)
        results = {name: getattr(self, name) for name in names}
        texts = {name: value for name, value in results.items() if isinstance(value, str)}
        numbers = {name: np.asarray(value) for name, value in results.items() if name not in texts}
        header = {
            "class": type(self).__name__,
            "settings": self._settings(),
            "columns": asdict(self._schema),
            "texts": texts,
        }
        return header, {
            "history": self._history,
            **container.prefixed("results", numbers),
            **container.prefixed("whitening", asdict(self._whitening)),
            **container.prefixed("weights", self._weights),
        }

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        learner = cls(**header["settings"])
        learner._schema = Schema(tuple(header["columns"]["names"]), header["columns"]["named"])
        learner._whitening = Whitening(**container.under("whitening", arrays))
        learner._weights, learner._history = container.under("weights", arrays), arrays["history"]
        for name, value in container.under("results", arrays).items():
            setattr(learner, name, value if value.ndim else value.item())
        learner.__dict__.update(header.get("texts", {}))
        return learner

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _network(self, weights: Weights, x: jax.Array) -> jax.Array:
        raise NotImplementedError

    def _finish(self, outputs: Floats) -> Floats:
        return outputs

    def _outputs(self, whitened: AnyArray) -> Floats:
        return in_chunks(lambda rows: self._network(self._weights, rows), whitened)

    def _whitened(self, x: Any) -> AnyArray:
        self._check_fitted()
        columns = channels_of(x, self._schema).aligned_to(self._schema)
        columns.check_finite()
        return self._whitening(columns.values)

    def _begin(self, x: Any) -> Columns:
        """Check the settings and the rows. Until the fit ends, the learner counts as unfitted."""
        for name, value in self.get_params().items():
            if name in _COUNTS and value is not None:
                whole_number(name, value, least=2 if name == "batch_size" else 1)
            if name == "learning_rate" and value is not None and real_number(name, value) <= 0:
                raise InputError(f"learning_rate is {value}; give a number above 0.")
        whole_number("random_state", self.random_state, least=0)
        if not 0 < real_number("validation_fraction", self.validation_fraction) < 1:
            raise InputError("validation_fraction must lie between 0 and 1; try 0.15.")
        columns = channels_of(x)
        if len(columns) < _LEAST_ROWS:
            raise InputError(
                f"x has {counted(len(columns), 'row')} and training needs {_LEAST_ROWS}; check "
                "that rows are samples."
            )
        check_channel_count(len(columns.schema.names))
        columns.check_finite()
        if hasattr(self, "converged_"):
            del self.converged_
        self._schema, self.spike_rows_ = columns.schema, np.array([], dtype=np.int64)
        return columns

    def _without_spikes(self, *views: AnyArray) -> Mask:
        spiked = np.any([spike_rows(x) for x in views], axis=0)
        self.spike_rows_ = np.flatnonzero(spiked)
        if spiked.any():
            warnings.warn(
                f"Training leaves out {counted(spiked.sum(), 'row')} with a huge spike "
                f"({listing(self.spike_rows_.tolist())}, counting from 0); do not trust the "
                "components there.",
                SpikeWarning,
                stacklevel=3,
            )
        return np.asarray(~spiked)

    def _whiten(self, training_rows: AnyArray, keep: int | None = None) -> None:
        self._whitening = Whitening.of(training_rows, keep)
        self.n_components_ = int(self.n_components or self._whitening.rank)
        if self.n_components_ > self._whitening.rank:
            raise InputError(
                f"n_components is {self.n_components} but x spans only "
                f"{counted(self._whitening.rank, 'direction')}; ask for that many or fewer."
            )

    def _hold_out(self, strata: Ints) -> Mask:
        return hold_out(strata, self.validation_fraction, self.random_state)

    def _training(self, rows: dict[str, AnyArray], held: Mask) -> AbstractContextManager[Trainer]:
        digest = hashlib.blake2b(repr((type(self).__name__, self._settings())).encode())
        for array in rows.values() if self.checkpoint else ():
            digest.update(np.ascontiguousarray(array).data)
        checkpoint = Checkpoint(self.checkpoint, digest.hexdigest())
        return training(rows, held, self.random_state, checkpoint, self.progress)

    def _conclude(
        self, history: Floats, problem: str | None, kind: type[Warning] = ConvergenceWarning
    ) -> Self:
        self._history, self.converged_ = history, problem is None
        if problem:
            warnings.warn(f"{type(self).__name__} {problem}", kind, stacklevel=3)
        return self

    def _settings(self) -> dict[str, Any]:
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
            if name not in _NOT_OF_THE_MODEL
        }

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "converged_")


def in_chunks(function: Callable[[Any], jax.Array], rows: AnyArray) -> Floats:
    size = _TRANSFORM_ROWS // math.prod(rows.shape[1:-1]) or 1  # a window is many rows
    chunks = np.split(rows, range(size, len(rows), size))
    # A GPU would otherwise round the products to 10 bits, and disagree with a CPU.
    with jax.default_matmul_precision("highest"):
        return np.concatenate([np.asarray(function(each), np.float64) for each in chunks])


def still_falling(history: Floats, max_steps: int, first_loss: float | None = None) -> str | None:
    """The warning for a run that used all its steps while its validation loss fell."""
    steps, losses = history[:, 0], history[:, 2]
    late = losses[steps <= max_steps / 2].min() - losses.min()
    whole = (losses[0] if first_loss is None else first_loss) - losses.min()
    if steps[-1] < max_steps or late <= _LATE_SHARE * whole:
        return None
    return (
        f"has not converged: its validation loss fell by {late:.3g} in the second half of "
        f"{max_steps:,} steps, to {losses.min():.4g}; raise max_steps."
    )
