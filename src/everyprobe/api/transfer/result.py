"""The result of `transfer`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from everyprobe.api.audit import saving
from everyprobe.api.audit.result import Audit
from everyprobe.api.result import Result
from everyprobe.api.transfer.crossing import Crossing
from everyprobe.core.errors import Finding, listing
from everyprobe.core.options import spelled_both_ways
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.io.saved.records import unpack_findings
from everyprobe.report import export
from everyprobe.rows.subgroups import Label
from everyprobe.scores.carryover import Fate
from everyprobe.scores.outcome import Outcome

REST = "(rest)"  # what stands for all the domains but the scored one
_CLEAR_LEAD = 0.1  # in R²

Pair = tuple[Label, Label]


@dataclass(frozen=True, eq=False, repr=False)
class Transfer(Result):
    """How the probes of each domain fare in the others. `transfer` makes one.

    With saved layers, its figures are those of the `best_layer`.

    Attributes:
        inputs: A description of each input.
        unscored: The rows of each domain that is too small, or whose labels do not vary.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100, mixing="linear")
        >>> result = ep.transfer(data.x, data.sources, by=["a", "b"] * 400)
        >>> result.audits["a", "b"].mean_r2 > 0.99
        True
    """

    _KIND = "transfer"
    _crossings: Mapping[str, Crossing]  # by layer
    inputs: Mapping[str, str]
    unscored: Mapping[Label, int]
    _findings: tuple[Finding, ...] = ()  # of all the rows together

    @property
    def domains(self) -> list[Label]:
        """Those that were scored."""
        return [*self._crossing.at_home]

    @cached_property
    def audits(self) -> dict[Pair, Audit]:
        """By (trained, scored). With over two domains, "(rest)" is trained on all the others."""
        if self.layers:
            return self.layers[str(self.best_layer)].audits
        crossing, outcomes = self._crossing, dict[Pair, Outcome]()
        for trained, home in crossing.at_home.items():
            abroad = {
                part.label: crossing.outcome(trained, part) for part in crossing.abroad[trained]
            }
            outcomes |= {(trained, scored): abroad.get(scored, home) for scored in self.domains}
        outcomes |= {(REST, scored): outcome for scored, outcome in crossing.from_rest.items()}
        return {
            pair: Audit(
                outcome, self.inputs, _frame_kind=self._frame_kind, _files_read=self._files_read
            )
            for pair, outcome in outcomes.items()
        }

    @cached_property
    def fates(self) -> dict[Pair, Fate | None]:
        """The `Audit.transfer` of each pair of different domains."""
        return {pair: audit.transfer for pair, audit in self.audits.items() if pair[0] != pair[1]}

    @cached_property
    def layers(self) -> dict[str, Self]:
        """The transfer of each saved layer, in depth order. It is empty for one representation."""
        if len(self._crossings) == 1:
            return {}
        return {
            name: replace(self, _crossings={name: one}) for name, one in self._crossings.items()
        }

    @cached_property
    def best_layer(self) -> str | None:
        """The one with the highest mean score in other domains: the accuracy, or else the R²."""
        return max(self.layers, key=lambda name: self.layers[name]._mean_abroad, default=None)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """Each kind once, with the domains that have it."""
        by_kind: dict[tuple[str, str, bool], dict[Label, Finding]] = {}
        for domain in self.domains:
            for finding in self.audits[domain, domain].warnings:
                if finding.code != "unstable_worst_task":  # which a transfer does not name
                    kind = finding.code, finding.rank, finding.ambiguous
                    by_kind.setdefault(kind, {})[domain] = finding
        in_domains = (
            _as_one({self._name(domain): finding for domain, finding in by_domain.items()})
            for by_domain in by_kind.values()
        )
        return (*self._findings, *self._recurring_subjects(), *in_domains)

    def __repr__(self) -> str:
        return f"Transfer(domains={self.domains})"

    def _name(self, domain: Label) -> str:
        """What a sentence calls it. A number or a range needs its column."""
        if isinstance(domain, str) and " to " not in domain:
            return domain
        column = next(iter(self._crossing.abroad.values()))[0].column
        return f"{column} ({domain})" if isinstance(domain, str) else f"{column}={domain}"

    def _recurring_subjects(self) -> Iterator[Finding]:
        """A domain's own probe meets new stretches. Another's may have met their subjects."""
        for pair in self._pairs:
            own = self.audits[pair[1], pair[1]]
            if (
                own._outcome.plan.related
                and self.audits[pair].mean_r2 > max(own.mean_r2, 0) + _CLEAR_LEAD
            ):
                trained, scored = map(self._name, pair)
                yield Finding(
                    "dependent_rows",
                    f"The rows of {scored} are related, and the probe of {trained} beats its own "
                    "there, as it would if it had seen the same subjects; name any such with "
                    f"{spelled_both_ways('groups')}.",
                )
                return

    @property
    def _crossing(self) -> Crossing:
        return (
            self._crossings[self.best_layer]
            if self.best_layer
            else next(iter(self._crossings.values()))
        )

    @property
    def _pairs(self) -> list[Pair]:
        """Of two different domains."""
        return [(one, other) for one in self.domains for other in self.domains if one != other]

    @cached_property
    def _worst_pair(self) -> Pair:
        """The one in which some task loses most, of those whose probe had learned something."""

        def drop(pair: Pair) -> tuple[bool, float]:
            worst = self.audits[pair]._outcome.worst_carried
            return self.audits[pair].transfer is not None, worst.drop if worst else 0.0

        return max(self._pairs, key=drop)

    @cached_property
    def _by_accuracy(self) -> bool:
        return all(audit._is_of_classes for audit in self.audits.values())

    def _score(self, pair: Pair) -> float:
        audit = self.audits[pair]
        return float(audit.accuracy or 0) if self._by_accuracy else audit.mean_r2

    @property
    def _mean_abroad(self) -> float:
        return float(np.mean([*map(self._score, self._pairs)]))

    @property
    def _mean_at_home(self) -> float:
        return float(np.mean([self._score((domain, domain)) for domain in self.domains]))

    def _document(self) -> dict[str, Any]:
        def pairs(one: Transfer) -> list[dict[str, Any]]:
            return [
                {"trained": trained, "scored": scored, **audit._summary(), **audit._of_transfer()}
                for (trained, scored), audit in one.audits.items()
            ]

        return export.document(
            verdict=self.verdict,
            settled=self.settled,
            domains=self.domains,
            unscored={str(label): n_rows for label, n_rows in self.unscored.items()},
            audits=pairs(self),
            best_layer=self.best_layer,
            layers={name: pairs(one) for name, one in self.layers.items()},
            warnings=self.warnings,
            inputs=self.inputs,
        )

    def _columns(self) -> dict[str, list[Any]]:
        layers = self.layers or {"": self}
        rows = [(name, *item) for name, one in layers.items() for item in one.audits.items()]
        columns: dict[str, list[Any]] = (
            {"layer": [name for name, _, _ in rows]} if self.layers else {}
        )
        columns["trained"] = [str(pair[0]) for _, pair, _ in rows]
        columns["scored"] = [str(pair[1]) for _, pair, _ in rows]
        names = ["n_rows", "mean_r2", "worst_r2", "accuracy", "transfer"]
        if all(audit.accuracy is None for _, _, audit in rows):
            names.remove("accuracy")
        return columns | {name: [getattr(audit, name) for _, _, audit in rows] for name in names}

    def _pack(self) -> tuple[Header, Arrays]:
        """A probe is stored once, however many domains it is scored on."""
        layers, arrays = [], Arrays()
        for depth, (name, crossing) in enumerate(self._crossings.items()):
            domains = []
            for place, (label, home) in enumerate(crossing.at_home.items()):
                packed: dict[str, tuple[Any, Arrays]] = {
                    "home": saving.pack_outcome(home),
                    "abroad": saving.pack_slices(crossing.abroad[label]),
                }
                if crossing.from_rest:
                    packed["rest"] = saving.pack_outcome(crossing.from_rest[label])
                domains.append({"label": label} | {key: one[0] for key, one in packed.items()})
                for key, (_, of_one) in packed.items():
                    arrays |= prefixed(f"{depth}/{place}/{key}", of_one)
            layers.append({"name": name, "domains": domains})
        header = {
            "layers": layers,
            "inputs": dict(self.inputs),
            "unscored": [*self.unscored.items()],
            "findings": [asdict(finding) for finding in self._findings],
        }
        return header, arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        crossings = {}
        for depth, layer in enumerate(header["layers"]):
            crossing = crossings[layer["name"]] = Crossing({}, {}, {})
            for place, domain in enumerate(layer["domains"]):
                label, own = domain["label"], under(f"{depth}/{place}", arrays)
                crossing.at_home[label] = saving.unpack_outcome(domain["home"], under("home", own))
                crossing.abroad[label] = saving.unpack_slices(
                    domain["abroad"], under("abroad", own)
                )
                if "rest" in domain:
                    crossing.from_rest[label] = saving.unpack_outcome(
                        domain["rest"], under("rest", own)
                    )
        return cls(
            crossings,
            header["inputs"],
            dict(header["unscored"]),
            unpack_findings(header["findings"]),
        )


def _as_one(by_domain: Mapping[str, Finding]) -> Finding:
    first, finding = next(iter(by_domain.items()))
    others = f" (and so in {listing([*by_domain][1:], 4, str)})" if len(by_domain) > 1 else ""
    return replace(finding, message=f"In {first}{others}: {finding}")
