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


class SpikeWarning(UserWarning):
    """Training left out some rows for a huge spike."""


@dataclass(frozen=True, eq=False)
class Ending:
    """How a fit ended."""

    history: Floats
    problem: str | None = None  # to warn of. It follows the learner's name
    category: type[Warning] = ConvergenceWarning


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
            >>> x = ep.simulate.segments(2, 8, 100, mixing="linear").x
            >>> ep.learn.SegmentFlow(max_blocks=0).fit(x).transform(x).shape
            (800, 2)
        """
        return self._finish(self._outputs(self._whitened(x)))

    @property
    def history_(self) -> dict[str, Floats]:
        """The "step", the "training_loss" and the "validation_loss" at each check."""
        return dict(zip(_HISTORY, self._history.T, strict=True))

    @property
    def n_features_in_(self) -> int:
        """How many channels the learner was fitted on."""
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
            >>> x = ep.simulate.segments(2, 8, 100, mixing="linear").x
            >>> ep.learn.SegmentFlow(max_blocks=0).fit(x).save("learner.safetensors")
            >>> ep.learn.SegmentFlow.load("learner.safetensors").n_components_
            2
        """
        with container.reading(path) as (header, arrays):
            kind = header.get("class", header["kind"])
            if kind != cls.__name__:
                raise InputError(f"{path} holds a {kind}, not a {cls.__name__}; use ep.load.")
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
        learner._weights = container.under("weights", arrays)
        learner._history = arrays["history"]
        for name, value in container.under("results", arrays).items():
            setattr(learner, name, value if value.ndim else value.item())
        learner.__dict__.update(header.get("texts", {}))
        return learner

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _network(self, weights: Weights, x: jax.Array) -> jax.Array:
        raise NotImplementedError

    def _finish(self, outputs: Floats) -> Floats:
        """Turn the network's outputs into the components that `transform` gives."""
        return outputs

    def _outputs(self, whitened: AnyArray) -> Floats:
        return in_chunks(lambda rows: self._network(self._weights, rows), whitened)

    def _whitened(self, x: Any) -> AnyArray:
        values = self._checked_values(x)
        return self._whitening(values)

    def _checked_values(self, x: Any) -> AnyArray:
        self._check_fitted()
        columns = channels_of(x, self._schema).aligned_to(self._schema)
        columns.check_finite()
        return columns.values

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
        self._schema = columns.schema
        self.spike_rows_ = np.array([], dtype=np.int64)
        return columns

    def _without_spikes(self, *views: AnyArray) -> Mask:
        """The rows in which no view has a spike. It warns of the others, and notes them."""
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
        """A trainer on these rows. Its checkpoint serves only the same settings and rows."""
        digest = hashlib.blake2b(repr((type(self).__name__, self._settings())).encode())
        if self.checkpoint:
            for array in rows.values():
                digest.update(np.ascontiguousarray(array).data)
        checkpoint = Checkpoint(self.checkpoint, digest.hexdigest())
        return training(rows, held, self.random_state, checkpoint, self.progress)

    def _conclude(self, ending: Ending) -> Self:
        self._history = ending.history
        self.converged_ = ending.problem is None
        if ending.problem:
            warnings.warn(f"{type(self).__name__} {ending.problem}", ending.category, stacklevel=3)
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
        return np.concatenate([np.asarray(function(chunk), np.float64) for chunk in chunks])
