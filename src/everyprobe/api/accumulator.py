"""`Accumulator`."""

from dataclasses import replace
from typing import Any, Self

from everyprobe.api.result import Audit
from everyprobe.api.sample import Sample
from everyprobe.core.data.folds import check_test_row_count
from everyprobe.core.data.lazy import Lazy
from everyprobe.core.diagnostics.serial_correlation import Opening
from everyprobe.core.errors import InputError
from everyprobe.core.probes.cross_validation import solve
from everyprobe.core.settings import (
    DEFAULT_FOLDS,
    Missing,
    Ridge,
    Scale,
    Settings,
    true_or_false,
    whole_number,
)
from everyprobe.core.state import Stream
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container, records
from everyprobe.io.sources.arrays import as_factors, as_features


class Accumulator:
    """The same audit from batches, in memory that does not grow with the rows.

    Args:
        cv: The count of folds, or None to score in sample.
        random_state: The seed of the shuffled and grouped folds.
        first_row: The place of this state's first row in the whole input. With it, states that
            share out one input merge to the very folds that `audit` would use.
        missing: "drop" leaves out the rows that lack a value. They take no place in the input.
        qr: Keep QR factors, which are slower but carry nearly collinear features.
    """

    def __init__(
        self,
        *,
        cv: int | None = DEFAULT_FOLDS,
        random_state: int = 0,
        first_row: int = 0,
        missing: Missing = "error",
        qr: bool = False,
    ) -> None:
        if cv is not None:
            cv = whole_number("cv", cv, least=2)
        settings = Settings(cv=cv, random_state=random_state, missing=missing)
        first_row = whole_number("first_row", first_row, least=0)
        self._stream = Stream(settings, first_row, qr=true_or_false("qr", qr))
        self._opening = Opening()

    @property
    def n_rows(self) -> int:
        return self._stream.n_rows

    def update(self, features: Any, factors: Any, folds: Any = None, groups: Any = None) -> Self:
        """Add a batch of rows, with a fold label or a group label for each if you have them."""
        stream = self._stream
        x, like = as_features(features, "the features"), stream.schemas and stream.schemas[1]
        z = as_factors(factors, "the factors", like, in_place=True)
        x, z = (each.in_memory() if isinstance(each.values, Lazy) else each for each in (x, z))
        batch = Sample.of({"": x}, z, stream.settings.missing, folds=folds, groups=groups)
        x, z = batch.features[""], batch.factors
        if stream.schemas and len(x):
            x, z = x.aligned_to(stream.schemas[0]), z.aligned_to(stream.schemas[1])
        stream.update(x, z, batch.codes("folds"), batch.codes("groups"))
        stream.n_dropped += batch.n_dropped
        self._opening.add(x.values, z.values)
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another state to this one. The other is left as it was."""
        self._stream.merge(_stream_of(other, "merge"))
        self._opening.adopt(other._opening)
        return self

    def audit(
        self,
        *,
        ridge: Ridge = "auto",
        intercept: bool = True,
        scale: Scale = "whitened",
        test: "Accumulator | None" = None,
    ) -> Audit:
        """Audit the rows so far, or fit on them and score `test`. More rows may follow."""
        stream = self._stream
        if stream.schemas is None:
            raise InputError("There are no rows yet; call update() before audit().")
        settings = replace(
            stream.settings,
            ridge=ridge,
            intercept=intercept,
            scale=scale,
            test_set=test is not None,
        )
        train, settings = stream.finished(settings)
        features, factors = stream.schemas
        inputs = {
            "features": f"batches: {self.n_rows:,} × {len(features.names):,}",
            "factors": f"batches: {self.n_rows:,} × {len(factors.names):,}",
        }
        scored, n_dropped = None, stream.n_dropped
        if test is not None:
            held = _stream_of(test, "test")
            stream.check_same_columns(held)
            check_test_row_count(held.n_rows)
            held.flush()
            scored, n_dropped = held.moments, n_dropped + held.n_dropped
            inputs["test rows"] = f"batches: {held.n_rows:,}"
        solution, _ = solve(train, scored, settings)
        shuffled = settings.cross_validated and not (stream.labelled or settings.grouped)
        findings = self._opening.examine(self.n_rows) if shuffled else ()
        return Audit(solution, features, factors, settings, inputs, n_dropped, findings)

    def save(self, path: PathLike) -> None:
        """Write the state to a file. `load` opens it, ready for more batches."""
        container.write(path, "accumulator", *records.pack_stream(self._stream))

    def __repr__(self) -> str:
        return f"Accumulator(n_rows={self.n_rows}, cv={self._stream.settings.cv})"


def _stream_of(other: object, name: str) -> Stream:
    if not isinstance(other, Accumulator):
        raise InputError(f"{name} got a {type(other).__name__}; pass another Accumulator.")
    return other._stream
