"""`Accumulator`."""

from dataclasses import asdict, replace
from typing import Any, Self, Unpack

import numpy as np

from everyprobe.api.accumulator.batch_buffer import BatchBuffer
from everyprobe.api.accumulator.running_folds import RunningFolds
from everyprobe.api.audit.result import Audit
from everyprobe.checks.row_sample import RowSample
from everyprobe.core.arguments import true_or_false, whole_number
from everyprobe.core.errors import InputError, first_of_each
from everyprobe.core.keywords import AccumulatorKeywords, BatchKeywords, ScoreKeywords
from everyprobe.core.limits import check_factor_count
from everyprobe.core.options import Reading, Settings, accepts
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container, records
from everyprobe.io.sources import reader
from everyprobe.io.sources.arrays import DECLARE, LEAVE_OUT
from everyprobe.io.sources.beside_labels import as_noise
from everyprobe.io.sources.reader import Given, Reader
from everyprobe.rows import DROP_REMEDY, Batch, Dataset, Schema, Source
from everyprobe.rows.folds import check_row_count, check_test_row_count
from everyprobe.rows.levels import as_if_text, check_holds_classes, grown, settled
from everyprobe.rows.noise import Noise
from everyprobe.rows.schema import NO_COLUMNS
from everyprobe.run.finish import finish
from everyprobe.run.runner import Runner
from everyprobe.run.state import Part, State

_AS_GIVEN = Reading()
_NOISE = {"noise", "repeats"}
_MOST_SPELLINGS = 100_000


class Accumulator:
    """The same audit from batches, in memory that does not grow with the rows.

    Args:
        first_row: The position of this state's first row in the whole input. With it, states that
            share out one input merge to the very folds that `audit` would use.
        qr: Whether to keep QR factors, which are slower but carry nearly collinear features.
        cv: As in `audit`, but only a count or None. Fold labels go with each batch.
        random_state: As in `audit`.
        missing: As in `audit`. A row that is left out takes no position in the input.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> stream = ep.Accumulator()
        >>> for start in range(0, 800, 100):
        ...     _ = stream.update(data.x[start : start + 100], data.sources[start : start + 100])
        >>> round(stream.audit().worst_r2, 2)
        0.55
    """

    _next_row: int
    _buffer: BatchBuffer
    _spellings: dict[str, str]  # of the groups
    _parts: set[str]  # what comes beside the labels

    @accepts
    def __init__(
        self, *, first_row: int = 0, qr: bool = False, **options: Unpack[AccumulatorKeywords]
    ) -> None:
        if options.get("cv") is not None:
            whole_number("cv", options["cv"], least=2)
        self._folds = RunningFolds(Settings(**options))
        self._folds.settings.check_no_gaps(
            "Gaps need the rows many times,", "and an accumulator keeps none"
        )
        self._first_row = whole_number("first_row", first_row, least=0)
        self._state = State("qr" if true_or_false("qr", qr) else "smallest")
        self.reset()

    @property
    def n_rows(self) -> int:
        """How many rows have been added.

        Returns:
            The count, without any rows that were left out.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> stream = ep.Accumulator().update(data.x, data.sources)
            >>> stream.n_rows
            800
        """
        return self._state.n_rows + len(self._buffer)

    @accepts
    def update(
        self,
        features: Any,
        factors: Any = None,
        folds: Any = None,
        groups: Any = None,
        **options: Unpack[BatchKeywords],
    ) -> Self:
        """Add a batch of rows. A batch that is refused changes nothing.

        Categories may bring new labels with any batch. Controls, weights and noise go with every
        batch or with none. Repeats take memory for each item.

        Args:
            features: The representation, with a row for each sample: an array, a data frame, a
                tensor or a path.
            factors: What it should encode, for the same rows. Leave it out if `factor_columns`
                names them in the table of the features.
            folds: A fold label for each row. Pass it with every batch or with none.
            groups: A group label for each row. Pass it with every batch or with none.

        Returns:
            This accumulator.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> ep.Accumulator().update(data.x, data.sources, groups=data.segments).n_rows
            800
        """
        state, drop = self._state, self._folds.settings.missing == "drop"
        reading = Reading(**options) if options else _AS_GIVEN
        given = {"": Given(features, columns=reading.feature_columns)}
        rows = Reader(reading, drop, reader.STREAM_ABOVE).dataset(
            given,
            factors,
            "the factors",
            state.factors,
            False,
            state.controls,
            folds=folds,
            groups=groups,
        )
        rows = (rows.complete() if drop else rows).respelled(self._spellings)
        if len(rows.factors):
            self._add(rows, {name.split("_sd")[0] for name in reading.beside} - {"noise_count"})
        self._state.n_dropped += rows.n_dropped
        self._state.findings = first_of_each([*self._state.findings, *rows.findings])
        while len(self._spellings) > _MOST_SPELLINGS:
            self._spellings.popitem()
        return self

    def _add(self, rows: Dataset, parts: set[str]) -> None:
        """Every check comes before any change, so that a refused batch changes nothing."""
        state, x, z, controls = self._state, rows.features[""], rows.factors, rows.controls
        more = State(state.form, x.schema, z.schema, n_rows=len(z))
        more.controls = controls.schema if controls else NO_COLUMNS
        if self.n_rows:
            self._check_same_parts(parts)
            plain = not (z.schema.categories or more.controls.categories)
            more.factors, more.controls = (
                (state.factors, state.controls) if plain else _grown(state, more)
            )
            x, z = x.aligned_to(state.features), z.aligned_to(more.factors)
            controls = controls and controls.aligned_to(more.controls)
        positions = range(self._next_row, self._next_row + len(z))
        running, layout = self._folds.lay_out(positions, rows.codes("folds"), rows.groups)
        source = Source(x, z, layout, controls=controls, weights=rows.weights)
        for each in source.columns:
            each.check_finite(DROP_REMEDY)
        noise = replace(rows, factors=z).noise if parts else None
        self._admit(running, more)
        whole = Batch(
            x.matrix,
            z.matrix,
            layout,
            positions,
            controls.matrix if controls else None,
            rows.weights,
        )
        for batch in whole.chunks() if source.streamed else [whole]:
            self._buffer.add(batch, self._state.update)
        self._state.add_noise(noise)
        self._next_row, self._parts = positions.stop, parts

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator to this one.

        Args:
            other: One with the same settings and columns. It is left as it was.

        Returns:
            This accumulator.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> stream = ep.Accumulator().update(data.x, data.sources)
            >>> rest = ep.Accumulator(first_row=800).update(data.x[:50], data.sources[:50])
            >>> stream.merge(rest).n_rows
            850
        """
        theirs = _checked(other, "merge")._flushed()
        if other is self:
            raise InputError("Merging a state with itself counts each row twice; pass another.")
        for (name, own), value in zip(
            self._shared().items(), other._shared().values(), strict=True
        ):
            if own != value:
                raise InputError(
                    f"These states differ in {name} ({own} and {value}); create both with the "
                    "same settings."
                )
        for key in self._spellings.keys() & other._spellings.keys():
            if (ours := self._spellings[key]) != other._spellings[key]:
                raise InputError(
                    f"One state has the label {ours!r} and the other {other._spellings[key]!r}, "
                    "which would put one group in two folds; spell them alike."
                )
        if theirs.n_rows:
            if self.n_rows:
                self._check_same_features(theirs)
                self._check_same_parts(other._parts)
                theirs = theirs.with_levels(*_grown(self._state, theirs))
            self._admit(self._folds.joined(other._folds), theirs)
            self._parts = other._parts
            theirs = theirs.renamed(self._folds.bucket) if self._folds.bucketed else theirs
            # Whichever half came first, rows that follow the two continue after the later one.
            self._next_row = max(self._next_row, other._next_row)
        self._state = self._flushed().merged(theirs)
        self._spellings |= other._spellings
        return self

    @accepts
    def audit(
        self,
        *,
        test: "Accumulator | None" = None,
        noise: Any = None,
        **options: Unpack[ScoreKeywords],
    ) -> Audit:
        """Audit the rows so far. More rows may follow.

        Args:
            test: Another accumulator, whose rows are scored in place of the folds.
            noise: A variance for each factor or a covariance matrix, if the batches had no noise.

        Returns:
            The result that `ep.audit` gives for the same rows.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> stream = ep.Accumulator().update(data.x, data.sources)
            >>> round(stream.audit(ridge=1.0).worst_r2, 2)
            0.55
        """
        if not self.n_rows:
            raise InputError("There are no rows yet; call update() before audit().")
        folds, train = self._folds, self._dealt()
        if test is not None:
            check_test_row_count(_checked(test, "test").n_rows)
            self._check_same_features(test._flushed())
            self._check_same_parts(test._parts - _NOISE | self._parts & _NOISE)
        held = test._flushed() if test else None
        levels = _settled("factors", train, held), _settled("controls", train, held)
        states = [
            train.with_levels(*levels),
            *([held.with_levels(*levels, "the test")] if held else []),
        ]
        if noise is not None:
            if any(each.noise for each in states):
                raise InputError("The batches came with their noise; leave noise= out here.")
            states[0].noise = Noise.constant(as_noise(noise, levels[0], None, False), levels[0])
        cv = "labels" if folds.labelled and folds.settings.cv else folds.settings.cv
        settings = replace(
            folds.settings, cv=cv, grouped=folds.grouped, test_set=test is not None, **options
        )
        check_row_count(self.n_rows, settings)
        folds.check_filled(settings)
        inputs = {
            part: f"batches: {self.n_rows:,} × {len(getattr(states[0], part).names):,}"
            for part in ("features", "factors", "controls")
            if getattr(states[0], part).names
        }
        if test is not None:
            inputs["test rows"] = f"batches: {test.n_rows:,}"
        return Audit._of(*finish(states, settings, inputs, Runner()))

    def reset(self) -> Self:
        """Forget every row and column, and keep the settings, as at the start of an epoch.

        Returns:
            This accumulator.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> stream = ep.Accumulator().update(data.x, data.sources)
            >>> stream.reset().n_rows
            0
        """
        self._folds, self._next_row = RunningFolds(self._folds.settings), self._first_row
        self._state, self._buffer = State(self._state.form, sample=RowSample.empty()), BatchBuffer()
        self._spellings, self._parts = {}, set()
        return self

    def save(self, path: PathLike) -> None:
        """Write the state to a file. `ep.load` opens it, ready for more batches.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> stream = ep.Accumulator().update(data.x, data.sources)
            >>> stream.save("state.safetensors")
            >>> ep.load("state.safetensors").n_rows
            800
        """
        folds, (header, arrays) = self._folds, records.pack_state(self._flushed())
        if sample := self._dealt().sample:  # whether neighbours are parted depends on the folds
            header["opening"] = asdict(sample.opening(self._state.features, self._state.factors))
        header |= {"settings": asdict(replace(folds.settings, grouped=folds.grouped))}
        header |= {"labelled": folds.labelled, "bucketed": folds.bucketed}
        header |= {"first_row": self._first_row, "next_row": self._next_row}
        header |= {"spellings": self._spellings, "parts": sorted(self._parts)}
        container.write(path, "accumulator", header, arrays)

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> "Accumulator":
        own, settings = cls(first_row=header.get("first_row", 0)), Settings(**header["settings"])
        own._state, own._next_row = records.unpack_state(header, arrays), header["next_row"]
        own._spellings, own._parts = header.get("spellings", {}), set(header.get("parts", ()))
        kinds = header["labelled"], settings.grouped, header["bucketed"]
        if header["format_version"] == 1:  # it took any spelling of a level, and counted none
            own._state.factors = as_if_text(own._state.factors, own.n_rows)
        own._folds = RunningFolds(settings, frozenset(own._state.moments), *kinds)
        return own

    def _admit(self, folds: RunningFolds, more: State) -> None:
        """Make room for more rows and their blocks, or refuse them."""
        check_factor_count(len(more.factors.names))
        more.check_room(self.n_rows + more.n_rows, len(folds.blocks))
        if not self.n_rows:
            self._state.features = more.features
        elif _n_levels(more) > _n_levels(self._state):
            self._state = self._flushed().with_levels(more.factors, more.controls)
        self._state.factors, self._state.controls = more.factors, more.controls
        if folds.bucketed and not self._folds.bucketed:
            self._state = self._flushed().renamed(folds.bucket)
        self._folds = folds

    def _flushed(self) -> State:
        self._buffer.flush(self._state.update)
        return self._state

    def _dealt(self) -> State:
        sizes = {block: part.count for block, part in self._flushed().moments.items()}
        dealt = self._folds.dealt(sizes)
        return self._state.renamed(lambda block: dealt.get(block, block))

    def _shared(self) -> dict[str, object]:
        own = self._folds.settings
        return {"cv": own.cv, "random_state": own.random_state, "qr": self._state.form == "qr"}

    def _check_same_parts(self, parts: set[str]) -> None:
        for name in sorted(parts ^ self._parts):
            raise InputError(
                f"Some rows came with {name} and some without; pass {name} with every batch or "
                "with none."
            )

    def _check_same_features(self, other: State) -> None:
        if other.features.places_in(self._state.features, "the other state's features", bool):
            raise InputError(
                "These states hold their features in different orders; feed both the same columns."
            )

    def __repr__(self) -> str:
        return f"Accumulator(n_rows={self.n_rows}, cv={self._folds.settings.cv})"


def _grown(ours: State, theirs: State) -> tuple[Schema, Schema]:
    """The factors and the controls, with any new levels."""
    return grown(ours.factors, theirs.factors), grown(ours.controls, theirs.controls)


def _n_levels(state: State) -> int:
    return len(state.factors.names) + len(state.controls.names)


def _settled(part: Part, train: State, test: State | None) -> Schema:
    """The levels that occur in either."""
    own: Schema = getattr(train, part)
    for column, counts in own.spellings.items():
        check_holds_classes(f"Column {column!r} of the {part}", counts, LEAVE_OUT, DECLARE)
    levels = settled(own, train.used(part))
    if test is None:
        return levels
    both = grown(levels, settled(getattr(test, part), test.used(part)))
    return settled(replace(both, spellings=levels.spellings), np.ones(len(both.names), bool))


def _checked(other: object, name: str) -> Accumulator:
    if not isinstance(other, Accumulator):
        raise InputError(f"{name} got a {type(other).__name__}; pass another Accumulator.")
    return other
