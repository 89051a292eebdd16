"""The rows of a call, once everything that precedes the pass is decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.options import Reading, Settings, spelled
from everyprobe.core.types import Floats
from everyprobe.rows import FoldPlan, Rows, Schema
from everyprobe.rows.noise import Noise
from everyprobe.rows.sample import Sample
from everyprobe.rows.schema import folded


@dataclass(frozen=True)
class Stated:
    """What the user said of the columns. No guess overrules it."""

    as_is: tuple[str, ...] = ()  # names and patterns
    features_named: bool = False
    factors_named: bool = False
    factors_are_quantities: bool = False  # as they are if they have a noise, or are to be squared

    @classmethod
    def of(cls, reading: Reading, settings: Settings) -> "Stated":
        names = reading.as_is or ()
        has_noise = reading.beside.keys() & {"noise", "noise_sd", "repeats"}
        return cls(
            as_is=(names, *names.split(",")) if isinstance(names, str) else tuple(names),
            features_named=reading.feature_columns is not None,
            factors_named=reading.factor_columns is not None,
            factors_are_quantities=bool(has_noise or settings.factor_map or reading.window),
        )

    def free(self, schema: Schema) -> list[int]:
        """The positions of the columns of numbers that may be looked into."""
        if not self.as_is:
            return schema.plain
        return [at for at in schema.plain if not self._covers(schema.names[at], self.as_is)]

    def check_names(self, rows: Rows) -> None:
        parts = [*rows.features.values(), rows.factors, rows.columns.controls]
        names = [name for part in parts if part is not None for name in part.schema.members]
        for wanted in self.as_is:
            if "," not in wanted and not any(self._covers(name, [wanted]) for name in names):
                if any("," in one and one in names for one in self.as_is):
                    continue  # a column's own name may hold a comma
                raise InputError(
                    f"{spelled('as_is')} names no column {wanted!r}; {suggestion(wanted, names)}"
                )

    @staticmethod
    def _covers(name: str, patterns: Sequence[str]) -> bool:
        """A column of vectors stands for all its numbers."""
        forms = {folded(name), folded(name.rpartition("[")[0] or name)}
        return any(
            form == folded(pattern) or fnmatchcase(form, folded(pattern))
            for form in forms
            for pattern in patterns
        )


@dataclass(frozen=True, eq=False)
class Prepared:
    """Each sequence has an entry for the training rows and, where there is one, the test set."""

    settings: Settings
    plan: FoldPlan
    sets: Sequence[Rows]
    samples: Sequence[Sample]  # none, where no rows were kept or no check is wanted
    stated: Stated = Stated()
    rounding: Floats | None = None  # of each factor, where there is no sample to show it
    noise: Noise | None = None  # of the labels, where the rows do not bring it
    unseen: Rows | None = None  # beside folds, other rows that the probe of all the rows will meet

    @property
    def train(self) -> Rows:
        return self.sets[0]

    @property
    def test(self) -> Rows | None:
        return self.sets[1] if len(self.sets) > 1 else None

    def only(self, name: str) -> "Prepared":
        one = self.with_sets([rows.only(name) for rows in self.sets], name)
        if len(self.train.features) == 1:
            return one
        return replace(one, samples=[sample.light() for sample in one.samples])

    def with_sets(self, sets: Sequence[Rows], name: str) -> "Prepared":
        """The same rows, held in another way, with only the features of this name."""
        samples = [
            replace(sample, source=rows, features={name: sample.features[name]})
            for sample, rows in zip(self.samples, sets, strict=False)
        ]
        return replace(self, sets=sets, samples=samples)
