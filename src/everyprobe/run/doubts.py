"""Second readings of the same rows. One that gives a clearly other answer unsettles the first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.checks import hidden_groups
from everyprobe.checks.moment_checks import faint_features
from everyprobe.checks.related_rows import change_seldom, drifting, likeness_across_cuts
from everyprobe.core.errors import Finding, listing
from everyprobe.core.options import spelled_both_ways
from everyprobe.moments import BlockMoments
from everyprobe.rows import FoldPlan, Rows
from everyprobe.rows.recoding import value_codes, without_columns
from everyprobe.rows.sample import LEAST_ROWS, Sample, spread
from everyprobe.run.planning import PARTED, SAME_FEATURES, is_open
from everyprobe.run.prepared import Prepared
from everyprobe.scores.outcome import Outcome

CLEAR_CHANGE = 0.1  # in R²
_SOME_SKILL = 0.05  # in R²
_MOST_REFITS = 2  # for hidden groups
_SOME_FACTORS = 256

Refit = Callable[[Prepared], Outcome]


@dataclass(frozen=True)
class Change:
    """One figure under two readings."""

    subject: str
    first: float
    second: float

    @classmethod
    def largest(cls, first: Outcome, second: Outcome, factors: list[str] | None = None) -> "Change":
        """Among these factors. By default, among all that a verdict or a gate rests on."""
        changes = [
            cls(f"factor {name!r}", 1 - loss.value, 1 - second.factor_losses[name].value)
            for name, loss in first.factor_losses.items()
            if factors is None or name in factors
        ]
        if factors is None and len(first.whitened.losses) > 1:
            worst_r2 = 1 - first.whitened.worst_loss, 1 - second.whitened.worst_loss
            changes.append(cls("the worst task", *worst_r2))
        if factors is None and first.settings.leak:
            changes = [cls.of_best_task(first, second)]
        return max(changes, key=lambda change: np.nan_to_num(abs(change.first - change.second)))

    @classmethod
    def of_best_task(cls, first: Outcome, second: Outcome) -> "Change":
        best_r2 = (1 - float(outcome.every_task.losses[-1]) for outcome in (first, second))
        return cls("the best task", *best_r2)

    @property
    def is_large(self) -> bool:
        return abs(self.first - self.second) > CLEAR_CHANGE

    @property
    def halves(self) -> bool:
        """Whether one reading has some skill, and the other not half as much."""
        low, high = sorted((self.first, self.second))
        return high > _SOME_SKILL and low < high / 2

    def matters(self, leak: bool) -> bool:
        """A leak is judged on a finer scale than skill."""
        return self.is_large or (leak and self.halves)

    def said(self, first_way: str, second_way: str) -> str:
        first, second = (f"{r2:,.2f}".replace("-0.00", "0.00") for r2 in (self.first, self.second))
        return f"{self.subject} has R² {first} {first_way}, and {second} {second_way}"


@dataclass(frozen=True, eq=False)
class Audited:
    """One representation's outcome, with the means to audit it again under another reading."""

    prepared: Prepared
    outcome: Outcome
    refit: Refit

    @property
    def sample(self) -> Sample:
        return self.prepared.samples[0]

    @property
    def sources(self) -> list[Rows]:
        """The rows that can be read again. An accumulator may have kept only some."""
        return [sample.source for sample in self.prepared.samples]

    @property
    def is_whole(self) -> bool:
        return all(sample.source_is_whole for sample in self.prepared.samples)

    def again(self, sets: list[Rows], plan: FoldPlan | None = None) -> Outcome:
        plan = plan or self.prepared.plan
        # A sample serves only to try float32, which must be on these very rows and columns.
        samples = [] if self.prepared.settings.precision == "exact" else [*map(Sample.of, sets)]
        other = replace(self.prepared, sets=sets, plan=plan, samples=samples, unseen=None)
        return self.refit(other)

    def comparable(self) -> Outcome:
        """The first reading, on the rows that a second one gets."""
        return self.outcome if self.is_whole else self.again(self.sources)

    @property
    def where(self) -> str:
        return "" if self.is_whole else f"on a sample of {len(self.sample.source):,} rows, "


def on_hidden_groups(audited: Audited) -> Iterator[Finding]:
    """It cannot be settled: a one-hot code of some positions looks just like hidden subjects."""
    prepared, sample = audited.prepared, audited.sample
    if not is_open(prepared.settings) or len(sample) < LEAST_ROWS:
        return
    rows, schema = sample.source, sample.source.factors.schema
    repeating = hidden_groups.repeating_factors(sample, prepared.stated.free(schema))
    of_factors = {schema.names[at]: codes for at, codes in repeating}
    own = SAME_FEATURES + next(iter(sample.features))
    spare = {
        name: codes[sample.places]
        for name, codes in rows.columns.spare.items()
        if name == own or not name.startswith(SAME_FEATURES)
    }
    # A column that names the subjects makes a better remedy than a label that happens to.
    suspects = sorted(
        hidden_groups.suspected(sample, of_factors | spare),
        key=lambda suspect: suspect[0] not in spare or suspect[0] == own,
    )
    plan = replace(FoldPlan.of(prepared.settings), grouped=True)
    for name, columns in suspects[:_MOST_REFITS]:
        groups = rows.columns.spare[name] if name in spare else value_codes(rows.factors, name)
        if len(np.unique(groups)) < plan.n_folds:
            continue
        grouped = audited.again([plan.deal(rows.with_labels("groups", groups))], plan)
        factors = [schema.own_name(schema.names[at]) for at in columns]
        first = audited.comparable()
        skilled = [name for name in factors if first.factor_losses[name].interval()[1] < 1]
        if not skilled:
            continue
        change = Change.largest(first, grouped, skilled)
        if change.halves and change.first > change.second:
            yield _hidden_groups(name, name in spare, change, audited)
            return


def _hidden_groups(name: str, is_spare: bool, change: Change, audited: Audited) -> Finding:
    cause, ask = f"each value of {name!r}", spelled_both_ways("groups", name)
    if name.startswith(SAME_FEATURES):
        cause = "each set of rows with the same features"
    if name.startswith(SAME_FEATURES) or not is_spare:
        ask = f"{spelled_both_ways('groups')} with the rows' subjects"
    figures = change.said("on new rows of those it has seen", "on new ones")
    keep = spelled_both_ways("split", audited.prepared.plan.split)
    return Finding(
        "hidden_groups",
        f"The probe may only have learned to know {cause}: {audited.where}{figures}; pass {ask} to "
        f"score new ones, or {keep} to score known ones.",
        ambiguous=True,
    )


def on_copied_factors(audited: Audited) -> Iterator[Finding]:
    """A label that was left among the features. If no other feature is left, it was learned."""
    outcome = audited.outcome
    features = [*dict.fromkeys(feature for feature, _ in outcome.diagnostics.copies)]
    factors = listing(outcome.factors.names[factor] for _, factor in outcome.diagnostics.copies)
    meant = audited.prepared.stated.features_named or outcome.settings.leak
    if not meant and len(features) < outcome.n_live_features:
        seen = f"Factor {factors} is also among the features, up to its units"
        yield from _on_features(audited, features, "copied_factor", seen, "they were learned")


def on_faint_features(audited: Audited, moments: BlockMoments) -> Iterator[Finding]:
    faint = faint_features(audited.outcome.of_linear_probe(), moments)
    seen = "Some features are over a million times smaller than the rest, as rounding errors are"
    yield from _on_features(audited, faint, "faint_features", seen, "their units are just small")


def _on_features(
    audited: Audited, positions: list[int], code: str, seen: str, innocent: str
) -> Iterator[Finding]:
    """The reading without these features."""
    schema = audited.outcome.features
    if not {*positions} & {*audited.prepared.stated.free(schema)}:
        return
    names, figures = [schema.names[at] for at in positions], ""
    if audited.prepared.samples:
        sets = [
            replace(rows, features={"": without_columns(rows.representation, names)})
            for rows in audited.sources
        ]
        change = Change.largest(audited.comparable(), audited.again(sets))
        if not change.matters(audited.outcome.settings.leak):
            return
        figures = f": {audited.where}{change.said('with them', 'without them')}"
    keep = spelled_both_ways("as_is", ",".join(names) if len(names) <= 3 else "*")
    yield Finding(
        code,
        f"{seen} (features {listing(names, 3)}){figures}; take those columns out, or pass {keep} "
        f"if {innocent}.",
        ambiguous=True,
    )


def on_parted_copies(audited: Audited) -> Iterator[Finding]:
    """Groups and a test set are chosen to hold rows out, and copies can undo that unseen."""
    scored = audited.sources[-1]
    asked = audited.prepared.settings.split != "auto" or audited.prepared.plan.given
    if asked or PARTED not in scored.columns.labels:
        return
    parted = scored.columns.labels[PARTED]
    if parted.all():
        figures = "every scored row is one"
    else:
        sets = [*audited.sources[:-1], scored.take(np.flatnonzero(~parted))]
        change = Change.largest(audited.comparable(), audited.again(sets))
        if not change.is_large or change.first < change.second:
            return
        figures = audited.where + change.said("with them", "without them")
    yield Finding(
        "duplicate_rows",
        f"{np.mean(parted):.0%} of the scored rows are copies of rows that fitted their probe, "
        f"exact or nearly: {figures}; remove the copies, or accept them with "
        f"{spelled_both_ways('split', 'shuffled')}.",
        ambiguous=True,
    )


def on_drift(audited: Audited) -> Iterator[Finding]:
    """Rows that are related for longer than a fold cannot be held out from each other."""
    plan, sample = audited.prepared.plan, audited.sample
    numbers = np.array(sample.source.factors.schema.plain, int)
    in_stretches = plan.cross_validated and plan.split == "blocked" and not plan.given
    if not in_stretches or plan.grouped or len(sample) < LEAST_ROWS:
        return
    numbers = numbers[spread(len(numbers), _SOME_FACTORS)]
    # Classes come in runs, and their folds are cut to suit that.
    numbers = numbers[~np.isin(np.nan_to_num(sample.factors[:, numbers]), (0, 1)).all(axis=0)]
    if not len(numbers):
        return
    fit = (audited.outcome.linear or audited.outcome.probe).fitted
    batch = sample.as_batch()
    fitted, held_out = fit.model.predict(batch.features, batch.controls), fit.predict(batch)
    names = np.array(sample.source.factors.schema.names)[numbers]
    if plan.related and not audited.outcome.settings.leak:  # which always gives both figures
        slow = names[change_seldom(sample, sample.factors[:, numbers])]
        yield from _on_extrapolation(audited, slow.tolist())
    if found := drifting(sample, *(one[:, numbers] for one in (sample.factors, fitted, held_out))):
        yield Finding(
            "drifting_rows",
            f"These rows cannot tell whether factor {str(names[found[0]])!r} is predicted: it and "
            f"the features drift so slowly that they hold only about {found[1]:.0f} independent "
            "stretches, and such series often agree by chance; pass "
            f"{spelled_both_ways('split', 'shuffled')} if the rows are independent samples that "
            "are only sorted, or else audit their changes from row to row, or pass "
            f"{spelled_both_ways('groups')} or a test set from another recording.",
            ambiguous=True,
        )


def _on_extrapolation(audited: Audited, slow_factors: list[str]) -> Iterator[Finding]:
    """A few long stretches ask the probe about ranges that it has never seen."""
    if not slow_factors or not audited.is_whole:
        return
    plan = replace(audited.prepared.plan, split="shuffled", by_class=False)
    shuffled = audited.again([plan.deal(audited.sources[0])], plan)
    change = Change.largest(audited.outcome, shuffled, slow_factors)
    if change.is_large and change.first < change.second:
        yield Finding(
            "drifting_rows",
            "These rows cannot tell whether they are only sorted, or drift: "
            f"{change.said('in stretches of consecutive rows', 'in shuffled folds')}; pass "
            f"{spelled_both_ways('split', 'shuffled')} if each row is an independent sample, or "
            f"else {spelled_both_ways('groups')} or a test set from another recording.",
            ambiguous=True,
        )


def on_classes_in_blocks(audited: Audited) -> Iterator[Finding]:
    rows = audited.sample.source
    if not audited.prepared.plan.by_class or not audited.outcome.evidence.shows_skill():
        return
    classes = rows.columns.labels["classes"]
    if correlation := likeness_across_cuts(audited.sample, classes, rows.layout.folds):
        yield Finding(
            "drifting_rows",
            "These rows cannot tell whether the probe knows the classes, or only when each came: "
            "a class comes in one block, and its rows are alike for longer than a fold "
            f"(correlation {correlation:.2f}); pass {spelled_both_ways('groups')} with the "
            f"subjects or recordings, or {spelled_both_ways('split', 'shuffled')} to score new "
            "rows of known ones.",
            ambiguous=True,
        )


def leak_either_way(blocked: Outcome, shuffled: Outcome) -> Finding:
    """Stretches can hide a leak, as shuffled folds can feign one."""
    change = Change.of_best_task(blocked, shuffled)
    figures = change.said("in stretches of consecutive rows", "in shuffled folds")
    seen = f"Neighbouring rows are alike, and {figures}"
    far_less = not blocked.evidence.shows_leak() or change.halves or change.is_large
    if not (far_less and shuffled.evidence.shows_skill()):
        return Finding("dependent_rows", f"{seen}.", "note")
    return Finding(
        "dependent_rows",
        f"{seen}. Stretches can hide a leak, and shuffled folds can feign one; pass "
        f"{spelled_both_ways('groups')}, or {spelled_both_ways('split', 'blocked')} to ask about "
        "new subjects or times.",
        ambiguous=True,
    )
