"""`Accumulator`."""

from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy
from dataclasses import asdict, replace
from typing import Any, Self, Unpack

import numpy as np

from everyprobe.api.accumulator.auditing import Held, outcome_of, seen_of
from everyprobe.api.accumulator.batch_buffer import BatchBuffer
from everyprobe.api.accumulator.memory import RowMemory
from everyprobe.api.accumulator.running_folds import RunningFolds, with_some_batches
from everyprobe.api.accumulator.seen import Seen
from everyprobe.api.audit.result import Audit
from everyprobe.api.result import FrameKind, frame_kind_of
from everyprobe.checks.whole_numbers import whole_columns
from everyprobe.core.arguments import true_or_false, whole_number
from everyprobe.core.errors import InputError, first_of_each
from everyprobe.core.keywords import AccumulatorKeywords, BatchKeywords, ScoreKeywords
from everyprobe.core.limits import check_factor_count
from everyprobe.core.options import Reading, Settings, accepts, spelled
from everyprobe.io.paths import PathLike
from everyprobe.io.saved import container
from everyprobe.io.sources import reader
from everyprobe.io.sources.arrays import DECLARE, LEAVE_OUT
from everyprobe.io.sources.beside_labels import as_noise
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import Reader
from everyprobe.probes.choice import linear_probe
from everyprobe.rows import DROP_REMEDY, Batch, Block, FoldPlan, Rows, Schema
from everyprobe.rows.lazy import gathered
from everyprobe.rows.levels import as_if_text, check_holds_classes, grown, settled, with_test_levels
from everyprobe.rows.noise import Noise
from everyprobe.rows.plan import check_row_count
from everyprobe.rows.sample import Sample
from everyprobe.run.pairing import paired
from everyprobe.run.planning import groups_in_both
from everyprobe.run.prepared import Stated
from everyprobe.run.saved_state import pack_state, unpack_state
from everyprobe.run.settling import Recoding, recoding_of_factors
from everyprobe.run.state import Part, State

_AS_GIVEN = Reading()
_SAME_AS = {"noise_sd": "noise", "noise_count": "noise"}
_NOISE = {"noise", "repeats"}
_GLANCE = 16  # rows
_MOST_SPELLINGS = 100_000
_NEED_ROWS = {"dominant_rows", "hidden_groups", "drifting_rows"}


class Accumulator:
    """The same audit from batches, in memory that does not grow with the rows.

    Args:
        first_row: The position of this state's first row in the whole input. With it, states that
            share out one input merge to the very folds that `audit` would use.
        qr: Whether to keep QR factors, which are slower but carry nearly collinear features.
        cv: As in `audit`, but only a count or None. Fold labels go with each batch.
        split: As in `audit`. Past some 30,000 rows, related rows take twice the time, since the
            moments of both kinds of folds are then kept.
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

    _folds: RunningFolds
    _next_row: int
    _buffer: BatchBuffer
    _memory: RowMemory
    _stated: Stated
    _spellings: dict[str, str]  # of the groups
    _beside: set[str]  # the keywords of what comes beside the labels
    _frame_kind: FrameKind

    @accepts
    def __init__(
        self, *, first_row: int = 0, qr: bool = False, **options: Unpack[AccumulatorKeywords]
    ) -> None:
        if options.get("cv") is not None:
            whole_number("cv", options["cv"], least=2)
        self._settings = settings = Settings(**options)
        if linear_probe(settings, has_gaps=settings.missing == "available").needs_rows:
            raise InputError(
                "Gaps need the rows many times, and an accumulator keeps none; give "
                f"{spelled('missing', 'drop')}, or use an audit."
            )
        self._first_row = whole_number("first_row", first_row, least=0)
        self._state = State("qr" if true_or_false("qr", qr) else "smallest")
        self.reset()

    @property
    def n_rows(self) -> int:
        """How many rows have been added, without any that were left out."""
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
        missing = self._settings.missing
        reading = Reading(**options) if options else _AS_GIVEN
        rows = Reader(reading, missing == "drop", reader.STREAM_ABOVE).rows(
            {"": Given(features, columns=reading.feature_columns)},
            factors,
            like=self._state.factors,
            whole=False,
            like_controls=self._state.controls,
            folds=folds,
            groups=groups,
        )
        rows = paired(rows).cleaned(missing, self._spellings)
        if len(rows):
            is_first, stated = not self.n_rows, self._stated
            if is_first or reading.as_is:
                stated = Stated.of(reading, self._settings)
                stated.check_names(rows)
            if self._memory.is_outgrown_by(len(self._buffer) + len(rows), rows):
                rows = self._with_classes(rows, stated)
            self._add(rows, {_SAME_AS.get(name, name) for name in reading.beside})
            self._stated = stated
            if is_first:
                self._frame_kind = frame_kind_of([factors, features])
        self._state.n_dropped += rows.n_dropped
        self._state.findings = first_of_each([*self._state.findings, *rows.findings])
        while len(self._spellings) > _MOST_SPELLINGS:
            self._spellings.popitem()
        return self

    def _with_classes(self, rows: Rows, stated: Stated) -> Rows:
        """Class numbers become categories now, before the rows that they came in are gone."""
        first_rows = gathered(rows.factors.matrix, np.arange(min(len(rows), _GLANCE)))
        if not whole_columns(first_rows, rows.factors.schema.plain):
            return rows
        earlier = self._memory.held(self._flushed()).rows
        if earlier and earlier.factors.schema.members.keys() != rows.factors.schema.members.keys():
            return rows  # which are about to be refused
        sample = Sample.of(earlier if earlier and len(earlier) > len(rows) else rows)
        recoding = Recoding(classes=recoding_of_factors(sample, stated, leak=False).classes)
        if not recoding or not self._take_as_classes(recoding.classes):
            return rows
        return replace(recoding(rows), findings=(*rows.findings, *recoding.notes()))

    def _take_as_classes(self, names: Collection[str]) -> bool:
        """Multiply the rows again with these factors as categories, if it still has them."""
        state = self._flushed()
        plain = [state.factors.names[at] for at in state.factors.plain]
        if not (numbers := [name for name in plain if name in names]):
            return True
        earlier = self._memory.held(state).rows
        if earlier is None or len(earlier) < state.n_rows:
            return False
        earlier = Recoding(classes=numbers)(earlier)
        empty = State.of(earlier, state.form)
        empty.n_dropped, empty.findings = state.n_dropped, state.findings
        self._state = self._memory.start_again(earlier, empty)
        return True

    def _beside_classes(self, other: "Accumulator") -> "Accumulator":
        """It, or a copy whose class numbers are categories wherever those of `other` became so."""
        if not any(finding.code == "class_codes" for finding in other._state.findings):
            return self
        self._flushed()
        alike = copy(self)
        alike._memory = copy(self._memory)
        alike._take_as_classes({*other._state.factors.categories.values()})
        return alike

    def _add(self, rows: Rows, beside: set[str]) -> None:
        """Every check comes before any change, so that a refused batch changes nothing."""
        state, more = self._state, State.of(rows, self._state.form)
        more.n_rows = len(rows)
        if self.n_rows:
            self._check_same_keywords(beside)
            if more.factors.categories or more.controls.categories:
                more.factors, more.controls = _grown(state, more)
            else:
                more.factors, more.controls = state.factors, state.controls
            rows = rows.aligned_to({"": state.features}, more.factors, more.controls)
        positions = range(self._next_row, self._next_row + len(rows))
        columns = rows.columns
        folds, layout = self._folds.lay_out(positions, columns.codes("folds"), columns.groups)
        if self._settings.split == "blocked" and (folds.grouped or folds.labelled):
            raise InputError(
                "The batches come with groups or folds, so split='blocked' would be ignored; leave "
                "one of the two out."
            )
        for part in rows.parts.values():
            part.check_finite(DROP_REMEDY)
        noise = rows.noise if beside else None
        self._admit(folds, more)
        batch = rows.as_batch(layout, positions)
        for chunk in batch.chunks() if batch.streamed else [batch]:
            self._buffer.add(chunk, self._multiply)
        self._state.add_noise(noise)
        self._memory.add_groups(columns.codes("groups"))
        self._next_row, self._beside = positions.stop, beside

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
        if _checked(other, "merge") is self:
            raise InputError("Merging a state with itself counts each row twice; pass another.")
        other = other._beside_classes(self)
        vars(self).update(vars(self._beside_classes(other)))
        theirs = other._flushed()
        for name, value in self._shared().items():
            if value != other._shared()[name]:
                raise InputError(
                    f"These states differ in {name} ({value} and {other._shared()[name]}); create "
                    "both with the same settings."
                )
        for key in self._spellings.keys() & other._spellings.keys():
            if self._spellings[key] != other._spellings[key]:
                raise InputError(
                    f"One state has the label {self._spellings[key]!r} and the other "
                    f"{other._spellings[key]!r}, which would put one group in two folds; spell "
                    "them alike."
                )
        if theirs.n_rows:
            if self.n_rows:
                self._check_same_features(theirs)
                self._check_same_keywords(other._beside)
                theirs = theirs.with_levels(*_grown(self._state, theirs))
            self._admit(self._folds.joined(other._folds), theirs)
            self._beside = other._beside
            self._stated = self._stated if self._state.n_rows else other._stated
            theirs = theirs.renamed(self._folds.bucket) if self._folds.bucketed else theirs
            # Whichever half came first, rows that follow the two continue after the later one.
            self._next_row = max(self._next_row, other._next_row)
        ours = self._flushed()
        self._memory.merge(ours, other._memory, theirs, self._folds)
        self._state = ours.merged(theirs)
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
        if test is not None:
            vars(self).update(vars(self._beside_classes(_checked(test, "test"))))
        held, stated = self._held_beside(test), self._stated
        state = held[0].state
        if noise is not None:
            if any(one.state.noise for one in held):
                raise InputError("The batches came with their noise; leave noise= out here.")
            state.noise = Noise.constant(as_noise(noise, state.factors, None, False), state.factors)
            stated = replace(stated, factors_are_quantities=True)
        settings, folds = self._settings_now(test_set=test is not None, **options), self._folds
        plan = FoldPlan.of(settings)
        check_row_count(self.n_rows, "row")
        plan.check_filled(self.n_rows, "row")
        if folds.undealt and not folds.bucketed:
            plan.check_filled(len(folds.blocks), "group")
        outcome = outcome_of(held, settings, stated, lambda: self._memory.in_stretches(state))
        parts = {
            "features": outcome.features,
            "factors": outcome.factors,
            "controls": outcome.controls,
        }
        inputs = {
            role: f"batches: {self.n_rows:,} × {len(schema.names):,}"
            for role, schema in parts.items()
            if schema.names
        }
        if test is not None:
            inputs["test rows"] = f"batches: {test.n_rows:,}"
        return Audit(outcome, inputs, _frame_kind=self._frame_kind)

    def _held_beside(self, test: "Accumulator | None") -> list[Held]:
        """Copies of this state and of any test set's, with the levels that occur in either."""
        dealing, held_out = self._dealing(), None
        train = self._state.renamed(dealing)
        if test is not None:
            check_row_count(_checked(test, "test").n_rows, "test row")
            test = test._beside_classes(self)
            held_out = test._flushed()
            self._check_same_features(held_out)
            self._check_same_keywords(test._beside - _NOISE | self._beside & _NOISE)
            if self._memory.shares_groups(test._memory):
                raise groups_in_both()
        factors = _levels("factors", train, held_out)
        controls = _levels("controls", train, held_out)
        held = [self._memory.held(train.with_levels(factors, controls), dealing)]
        if test is not None and held_out is not None:
            held.append(test._memory.held(held_out.with_levels(factors, controls, "the test")))
        return held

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
        plan = FoldPlan.of(self._settings)
        self._folds = RunningFolds(plan.n_folds, plan.seed)
        self._state = State(self._state.form)
        self._memory, self._stated = RowMemory(self._settings, self._first_row), Stated()
        self._buffer = BatchBuffer()
        self._next_row = self._first_row
        self._spellings, self._beside, self._frame_kind = {}, set(), "pyarrow"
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
        header, arrays = pack_state(self._flushed())
        more_header, more_arrays = self._memory.pack(self._state, self._seen(), self._folds)
        header, arrays = header | more_header, arrays | more_arrays
        header |= {
            "settings": asdict(replace(self._settings, grouped=self._folds.grouped)),
            "labelled": self._folds.labelled,
            "bucketed": self._folds.bucketed,
            "first_row": self._first_row,
            "next_row": self._next_row,
            "spellings": self._spellings,
            "parts": sorted(self._beside),
            "stated": asdict(self._stated),
        }
        container.write(path, "accumulator", header, arrays)

    def _seen(self) -> Seen:
        """What the kept rows show, since a file holds none."""
        with suppress(InputError):  # the rows so far cannot be audited
            doubts = [one for one in self.audit().warnings if one.code in _NEED_ROWS]
            seen = seen_of(self._held_beside(None), self._settings_now(), self._stated)
            return replace(seen, findings=first_of_each([*seen.findings, *doubts]))
        return self._memory.saved

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> Self:
        stream = cls(first_row=header.get("first_row", 0))
        stream._settings = Settings(**header["settings"])
        if "seen" not in header:  # there was no choice of split then
            stream._settings = replace(stream._settings, split="auto")
        stream.reset()
        stream._state = state = unpack_state(header, arrays)
        if header["format_version"] == 1:  # it took any spelling of a level, and counted none
            state.factors = as_if_text(state.factors, state.n_rows)
        stream._folds = replace(
            stream._folds,
            blocks=frozenset(state.moments),
            labelled=header["labelled"],
            grouped=stream._settings.grouped,
            bucketed=header["bucketed"],
        )
        stream._next_row = header["next_row"]
        stream._spellings = header.get("spellings", {})
        stream._beside = set(header.get("parts", ()))
        stated = header.get("stated", {})
        stream._stated = Stated(**stated | {"as_is": tuple(stated.get("as_is", ()))})
        stream._memory.unpack(header, arrays, state)
        return stream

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
            self._memory.rename(folds.bucket)
        self._folds = folds

    def _flushed(self) -> State:
        self._buffer.flush(self._multiply)
        return self._state

    def _multiply(self, batch: Batch) -> None:
        self._memory.add(batch, self._state, self._folds)
        self._state.update(batch)

    def _dealing(self) -> Callable[[Block], Block]:
        sizes = {block: part.count for block, part in self._flushed().moments.items()}
        dealt = self._folds.dealt(sizes)
        return lambda block: dealt.get(block, block)

    def _settings_now(self, **options: Any) -> Settings:
        cv = "labels" if self._folds.labelled and self._settings.cv else self._settings.cv
        return replace(self._settings, cv=cv, grouped=self._folds.grouped, **options)

    def _shared(self) -> dict[str, object]:
        settings, qr = self._settings, self._state.form == "qr"
        shared = {name: getattr(settings, name) for name in ("cv", "split", "random_state")}
        return shared | {"qr": qr}

    def _check_same_keywords(self, beside: set[str]) -> None:
        if differing := beside ^ self._beside:
            raise with_some_batches(min(differing))

    def _check_same_features(self, other: State) -> None:
        if other.features.places_in(self._state.features, "the other state's features", bool):
            raise InputError(
                "These states hold their features in different orders; feed both the same columns."
            )

    def __repr__(self) -> str:
        return f"Accumulator(n_rows={self.n_rows}, cv={self._settings.cv})"


def _grown(ours: State, theirs: State) -> tuple[Schema, Schema]:
    """The factors and the controls, with any new levels."""
    return grown(ours.factors, theirs.factors), grown(ours.controls, theirs.controls)


def _n_levels(state: State) -> int:
    return len(state.factors.names) + len(state.controls.names)


def _levels(part: Part, train: State, test: State | None) -> Schema:
    """The levels that occur in either."""
    schema: Schema = getattr(train, part)
    for column, counts in schema.spellings.items():
        check_holds_classes(f"Column {column!r} of the {part}", counts, LEAVE_OUT, DECLARE)
    levels = settled(schema, train.used(part))
    if test is None:
        return levels
    return with_test_levels(levels, settled(getattr(test, part), test.used(part)))


def _checked(other: object, name: str) -> Accumulator:
    if not isinstance(other, Accumulator):
        raise InputError(f"{name} got a {type(other).__name__}; pass another Accumulator.")
    return other
