"""The rows of each domain with their folds, and one pass that serves them all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from everyprobe.core.errors import Finding, InputError, counted, listing
from everyprobe.core.limits import check_subgroup_count, check_subgroup_memory
from everyprobe.core.options import Settings, spelled
from everyprobe.core.types import Ints
from everyprobe.moments import Form
from everyprobe.rows import FoldPlan, Layout, Rows
from everyprobe.rows.folds import TARGET_BLOCKS
from everyprobe.rows.sample import Sample
from everyprobe.rows.subgroups import LEAST_SCORED, Label
from everyprobe.run.preparation import dealt
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner
from everyprobe.run.state import State


@dataclass(frozen=True, eq=False)
class Domain:
    label: Label
    positions: Ints  # among all the rows
    plan: FoldPlan
    settings: Settings
    rows: Rows  # in their folds, with the features of every layer


@dataclass(frozen=True, eq=False)
class Domains:
    column: str
    whole: Prepared
    members: list[Domain]
    unscored: dict[Label, int]  # the rows of those that are too small, or whose labels are constant
    # Whether groups or copies have rows in several domains. All then share their folds, and no row
    # is scored by a probe that has seen its group in another domain.
    share_folds: bool

    @classmethod
    def of(cls, prepared: Prepared) -> "Domains":
        """Each domain gets the folds that an audit of it alone would take, if it can."""
        if len(by := prepared.train.columns.by) != 1:
            raise InputError(
                f"{spelled('by')} gives {counted(len(by), 'column')}; give one, or join them."
            )
        ((column, subgroups),) = by.items()
        check_subgroup_count(spelled("by", column or None), len(subgroups.labels), "domains")
        n_factors = len(prepared.train.factors.schema.names)
        check_subgroup_memory(len(subgroups.labels) ** 2, TARGET_BLOCKS, n_factors)
        together = _if_linked(prepared, subgroups.codes)
        rows = (together or prepared).train
        rows = replace(rows, columns=replace(rows.columns, by={}), n_dropped=0, findings=())
        members, unscored = [], dict[Label, int]()
        for code, label in enumerate(subgroups.labels):
            positions = np.flatnonzero(subgroups.codes == code)
            sample = Sample.of(rows.take(positions)) if len(positions) >= LEAST_SCORED else None
            if (
                sample is None
                or len(sample) < LEAST_SCORED
                or not np.ptp(sample.factors, axis=0).any()
            ):
                unscored |= {label: len(positions)} if len(positions) else {}
                continue
            with in_domain(label):
                own = (
                    replace(together, sets=[sample.source])
                    if together
                    else _alone(prepared, sample)
                )
            members.append(Domain(label, positions, own.plan, own.settings, own.train))
        if len(members) < 2:
            found = listing(domain.label for domain in members) or "none"
            raise InputError(
                f"A transfer needs two domains that each have {LEAST_SCORED} rows or more and "
                f"labels that vary, and found {found}; check {spelled('by')}."
            )
        return cls(
            column or "domain", together or prepared, members, unscored, share_folds=bool(together)
        )

    def notes(self, n_dropped: int) -> Iterator[Finding]:
        if n_dropped:
            yield Finding(
                "rows_dropped",
                f"Left out {counted(n_dropped, 'row')} for a missing value; the figures hold for "
                "complete rows, so check that the others are not of a different kind.",
            )
        if self.share_folds and self.whole.plan.copies:
            message = "Some rows have a copy in another domain, so every pair is held out in folds."
            yield Finding("duplicate_rows", message, "note")

    def layout(self) -> Layout:
        """Of all the rows. A block's part holds both its domain and its place in that."""
        blocks, index = [(0, -1)], np.zeros(len(self.whole.train), np.int32)  # of the unscored rows
        for place, domain in enumerate(self.members):
            own = domain.rows.layout
            index[domain.positions] = len(blocks) + own.index
            blocks += [
                (fold, at * len(self.members) + place) for at, (fold, _) in enumerate(own.blocks)
            ]
        return Layout(blocks, index)


@contextmanager
def in_domain(label: Label) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the domain {label!r}: {error}") from None


def _if_linked(prepared: Prepared, domains: Ints) -> Prepared | None:
    """All the rows in their folds, if those must keep together rows of different domains."""

    def links(groups: Ints | None) -> bool:
        if groups is None:
            return False
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        return bool((domains != domains[first][group]).any())

    if prepared.settings.grouped and not links(prepared.train.columns.groups):
        return None
    together = dealt(prepared)
    return (
        together if together.plan.grouped or links(together.train.columns.codes("copies")) else None
    )


def _alone(prepared: Prepared, sample: Sample) -> Prepared:
    """A domain of few groups has a fold for each, and a domain of one group is cut as rows are."""
    settings, rows = prepared.settings, sample.source
    if (groups := rows.columns.groups) is not None and isinstance(settings.cv, int):
        if (n_groups := len(np.unique(groups))) > 1:
            settings = replace(settings, cv=min(settings.cv, n_groups))
        else:
            settings = replace(settings, grouped=False)
            labels = {name: one for name, one in rows.columns.labels.items() if name != "groups"}
            rows = replace(rows, columns=replace(rows.columns, labels=labels))
    return dealt(
        replace(prepared, settings=settings, sets=[rows], samples=[sample.following(rows)])
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedPass(Runner):
    """It answers for any set of whole domains, from one pass over all the rows."""

    whole: Rows  # in the layout of `Domains`
    domains: Domains
    sets: Mapping[Rows, list[int]]  # each with the places of its domains
    passes: dict[Form, State] = field(default_factory=dict)

    def state_of(self, places: list[int], form: Form) -> State:
        """One domain keeps its own blocks. Those of several are told apart by their parts."""
        if form not in self.passes:
            self.passes[form] = super()._first_pass(self.whole, form)
        whole, members, moments = self.passes[form], self.domains.members, {}
        for block, part in whole.moments.items():
            at, place = divmod(block[1], len(members))
            if at >= 0 and place in places:
                moments[block if len(places) > 1 else members[place].rows.layout.blocks[at]] = part
        n_rows = sum(len(members[place].positions) for place in places)
        return replace(
            whole, n_rows=n_rows, n_dropped=0, findings=(), position_sums=None, _moments=moments
        )

    def _first_pass(self, rows: Rows, form: Form) -> State:
        if rows not in self.sets:  # as for another reading of a domain's rows
            return super()._first_pass(rows, form)
        return replace(self.state_of(self.sets[rows], form), findings=rows.findings)
