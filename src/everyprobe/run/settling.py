"""What the numbers in the columns stand for, where a sample shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from everyprobe.checks import whole_numbers
from everyprobe.checks.quick_fit import by_chance, random_half, skill
from everyprobe.checks.values import are_packed_bits, missing_codes_of
from everyprobe.core.errors import Finding, listing, on_command_line
from everyprobe.core.limits import MAX_FEATURES
from everyprobe.core.options import spelled, spelled_both_ways
from everyprobe.rows import Rows
from everyprobe.rows.recoding import value_codes, with_bits_unpacked, with_classes, without_columns
from everyprobe.rows.sample import LEAST_ROWS, Sample
from everyprobe.run.prepared import Stated

_FEW_VALUES = 10


@dataclass(frozen=True)
class Recoding:
    """What is to be done to the columns. It is the same for the training rows and a test set."""

    packed: Sequence[str] = ()  # representations
    feature_ids: dict[str, list[str]] = field(default_factory=dict)  # by representation
    factor_ids: Sequence[str] = ()
    classes: Sequence[str] = ()
    all_packed: bool = False  # whether there is no need to say which are
    reference: str | None = None  # the representation that is the factors too

    def __bool__(self) -> bool:
        return bool(self.packed or self.feature_ids or self.factor_ids or self.classes)

    def __or__(self, other: "Recoding") -> "Recoding":
        """This one of the features, with the other of the factors."""
        factor_ids = [*self.factor_ids, *other.factor_ids]
        return replace(self, factor_ids=factor_ids, classes=other.classes)

    def __call__(self, rows: Rows) -> Rows:
        features, factors, columns = dict(rows.features), rows.factors, rows.columns
        for name in self.packed:
            bits = with_bits_unpacked(features[name])
            features[name] = replace(bits, schema=replace(bits.schema, packed=True))
        left_out = [(features[name], ids) for name, ids in self.feature_ids.items()]
        for part, ids in [*left_out, (factors, self.factor_ids)]:
            spare = {name: value_codes(part, name) for name in ids}
            columns = replace(columns, spare={**columns.spare, **spare})
        for name, ids in self.feature_ids.items():
            features[name] = without_columns(features[name], ids)
        if self.factor_ids:
            factors = without_columns(factors, self.factor_ids)
        if self.reference is not None and self.reference in self.packed:
            factors = features[self.reference]
        if self.classes:
            factors = with_classes(factors, self.classes)
        return replace(rows, features=features, factors=factors, columns=columns)

    def notes(self) -> Iterator[Finding]:
        """For rows to which it is done."""
        for code, seen, done, _, names in self._parts():
            undo = spelled_both_ways("as_is", ",".join(names))
            yield Finding(code, f"{seen}, so {done}; {undo} undoes that.", "note")

    def doubts(self) -> Iterator[Finding]:
        """For rows that have gone into moments as they were."""
        for code, seen, _, remedy, names in self._parts():
            yield Finding(
                code,
                f"{seen}, but an accumulator cannot go back to its rows; give update() {remedy}, "
                f"or {spelled('as_is', ','.join(names))} for plain numbers.",
                ambiguous=True,
            )

    def _parts(self) -> Iterator[tuple[str, str, str, str, Sequence[str]]]:
        """A code, what was seen, what is done, how the user would ask for it, and the columns."""
        if self.packed:
            named = "the features" if self.all_packed else listing(self.packed, 3)
            seen = f"The bytes of {named} hold packed bits"
            yield "packed_bits", seen, "they were unpacked", "unpack_bits=True", ["*"]
        of_features = [name for ids in self.feature_ids.values() for name in ids]
        if ids := [*dict.fromkeys([*of_features, *self.factor_ids])]:
            seen = f"Column {listing(ids)} holds ids or row numbers"
            yield "id_column", seen, "it was left out", "the other columns alone", ids
        if self.classes:
            seen = f"The numbers of factor {listing(self.classes)} stand for classes"
            remedy = spelled("categorical", ",".join(self.classes))
            yield "class_codes", seen, "it was scored as a category", remedy, self.classes


def recoding_of_features(
    sample: Sample, stated: Stated, leak: bool, reference: str | None = None
) -> Recoding:
    """`reference` names a representation that is the factors too, as a retention has."""
    packed, ids = [], {}
    for name, features in sample.features.items() if len(sample) >= LEAST_ROWS else ():
        columns = sample.source.features[name]
        schema, free = columns.schema, stated.free(columns.schema)
        may_be_packed = len(free) == len(schema.names) <= MAX_FEATURES // 8 and not columns.unpacked
        values, labels = features.values, sample.standard_factors
        if name == reference:  # a byte foretells itself, so half of them stand in for labels
            values, labels = values[:, ::2], labels[:, 1::2]
        if may_be_packed and are_packed_bits(values, labels, leak):
            packed.append(name)
        elif not stated.features_named and (
            found := whole_numbers.id_columns(features.values, schema, free, sample.n_rows)
        ):
            ids[name] = [schema.names[at] for at in found]
    return Recoding(
        packed=packed,
        feature_ids=ids,
        factor_ids=() if reference is None else ids.get(reference, ()),
        all_packed=len(packed) == len(sample.features),
        reference=reference,
    )


def recoding_of_factors(sample: Sample, stated: Stated, leak: bool) -> Recoding:
    """It rests on what the features predict, so those are recoded first."""
    if len(sample) < LEAST_ROWS or stated.factors_are_quantities:
        return Recoding()
    schema = sample.source.factors.schema
    free, ids = stated.free(schema), []
    if not stated.factors_named:
        found = whole_numbers.id_columns(sample.factors, schema, free, sample.n_rows)
        ids = [at for at in found if not _may_be_meant(sample, at, leak)]
    groups = sample.source.columns.groups
    classes = whole_numbers.class_codes(
        sample,
        [at for at in free if at not in ids],
        None if groups is None else groups[sample.places],
        leak,
    )
    return Recoding(
        factor_ids=[schema.names[at] for at in ids], classes=[schema.names[at] for at in classes]
    )


def possible_classes(sample: Sample, stated: Stated) -> Iterator[Finding]:
    """A lone factor that counts up from 0 may be classes that happen to be in order."""
    schema = sample.source.factors.schema
    if len(schema.names) == 1 and stated.free(schema) and not stated.factors_are_quantities:
        values = np.unique(sample.factors[~np.isnan(sample.factors)])
        if 3 <= len(values) <= _FEW_VALUES and (values == np.arange(len(values))).all():
            remedy = spelled_both_ways("categorical", schema.names[0])
            message = (
                f"Factor {schema.names[0]!r} was scored as a quantity. If its {len(values)} values "
                f"are classes, {remedy} gives their accuracy."
            )
            yield Finding("few_values", message, "note")


def missing_codes(sample: Sample, stated: Stated) -> Iterator[Finding]:
    """One reading may be nonsense, so a call that can refuse them does."""
    if len(sample) < LEAST_ROWS:
        return
    source = sample.source
    parts = [(sample.factors, source.factors), (sample.controls, source.columns.controls)]
    parts += [(one.values, source.features[name]) for name, one in sample.features.items()]
    for values, part in parts:
        if part is None or not (
            found := missing_codes_of(values, stated.free(part.schema), part is source.factors)
        ):
            continue
        name = part.schema.names[found[0]]
        codes = [np.format_float_positional(code, trim="-") for code in found[1]]
        code = ",".join(codes)
        if on_command_line.get():
            declare = f"--missing-value {code} --missing drop"
        else:
            value = f"[{', '.join(codes)}]" if len(codes) > 1 else code
            declare = f"missing_value={value} and missing='drop'"
        yield Finding(
            "missing_code",
            f"Column {name!r} of {part.role} holds {' and '.join(codes)} in several rows, far from "
            f'all its other values; pass {declare} if that stands for "missing", or '
            f"{spelled('as_is', name)} if it is a real value.",
            ambiguous=True,
        )


def _may_be_meant(sample: Sample, at: int, leak: bool) -> bool:
    """Ranks that the features predict are a real factor. So are subjects, if leaks are sought."""
    column, name = sample.factors[:, at], sample.source.factors.schema.names[at]
    if whole_numbers.is_in_order(column):
        return False
    if whole_numbers.is_called_id(name, column):
        return leak and len(np.unique(column)) <= len(column) / 2
    half, chance = random_half(sample.places), by_chance(len(sample))
    return any(
        skill(one.standard, column[:, None], half)[0] > chance for one in sample.features.values()
    )
