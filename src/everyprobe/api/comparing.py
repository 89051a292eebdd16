"""`compare` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from everyprobe.api.plan import Plan
from everyprobe.api.result import Audit
from everyprobe.core.errors import InputError, listing, suggestion
from everyprobe.core.scores.comparison import Difference, difference
from everyprobe.core.settings import (
    DEFAULT_FOLDS,
    Bandwidth,
    FactorMap,
    Missing,
    Precision,
    ProbeKind,
    Ridge,
    Scale,
    Settings,
    Split,
    check_test_pair,
)
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container, records
from everyprobe.io.sources.arrays import as_features
from everyprobe.report import export, pages, verdict


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Audits of several representations on the same rows and folds. Made by `compare`."""

    audits: Mapping[str, Audit]

    @property
    def ranking(self) -> list[str]:
        """The names, from the lowest worst loss to the highest."""
        return sorted(self.audits, key=lambda name: self.audits[name].worst_loss)

    @property
    def verdict(self) -> str:
        return str(verdict.of_comparison(self._ranked(), self.difference(*self.ranking[:2])))

    def difference(self, first: str, second: str) -> Difference:
        """First minus second, with paired intervals and the tasks on which each wins."""
        for name in (first, second):
            if name not in self.audits:
                raise InputError(
                    f"There is no representation {name!r}; {suggestion(name, list(self.audits))}"
                )
        return difference((first, second), self.audits[first], self.audits[second])

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes: plain types, with None in place of NaN."""
        pairs = [self.difference(*pair) for pair in combinations(self.ranking, 2)]
        return export.of_comparison(self._ranked(), pairs)

    def save(self, path: PathLike) -> None:
        """Write everything but the rows to a file that `load` opens."""
        headers: list[container.Header] = []
        arrays: container.Arrays = {}
        for place, (name, result) in enumerate(self.audits.items()):
            header, own = records.pack_scores(result)
            headers.append({"name": name, **header})
            arrays |= container.prefixed(str(place), own)
        container.write(path, "comparison", {"audits": headers}, arrays)

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline."""
        write_text(path, pages.comparison_page(self._ranked(), self._against_leader()))

    def _ranked(self) -> dict[str, Audit]:
        return {name: self.audits[name] for name in self.ranking}

    def _against_leader(self) -> list[Difference]:
        leader, *others = self.ranking
        return [self.difference(leader, other) for other in others]

    def __repr__(self) -> str:
        return f"Comparison(ranking={self.ranking})"

    def __str__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return pages.comparison_table(self._ranked(), self._against_leader())


def compare(
    representations: Mapping[str, Any],
    factors: Any,
    *,
    cv: Any = DEFAULT_FOLDS,
    split: Split = "shuffled",
    groups: Any = None,
    test: tuple[Mapping[str, Any], Any] | None = None,
    ridge: Ridge = "auto",
    intercept: bool = True,
    scale: Scale = "whitened",
    missing: Missing = "error",
    random_state: int = 0,
    ids: Any = None,
    probe: ProbeKind = "linear",
    bandwidth: Bandwidth = "auto",
    n_landmarks: int | None = None,
    factor_map: FactorMap | None = None,
    precision: Precision = "exact",
) -> Comparison:
    """Audit two or more named representations on the same folds, and rank them.

    The keywords are those of `audit`. The features in `test` are a mapping with the same names.
    With `ridge="auto"`, each representation gets its own penalty. With `missing="drop"`, a row
    that one of them lacks is left out of all.
    """
    if not isinstance(representations, Mapping) or len(representations) < 2:
        raise InputError(
            "A comparison needs two or more named representations; pass a mapping such as "
            "{'a': features_a, 'b': features_b}."
        )
    check_test_pair(test)
    if test and (not isinstance(test[0], Mapping) or set(test[0]) != set(representations)):
        raise InputError(
            f"The test features do not match the representations; pass a mapping with the names "
            f"{listing(representations)}."
        )
    settings = Settings(
        split=split,
        ridge=ridge,
        intercept=intercept,
        scale=scale,
        missing=missing,
        random_state=random_state,
        probe=probe,
        bandwidth=bandwidth,
        n_landmarks=n_landmarks,
        factor_map=factor_map,
        precision=precision,
    )
    columns = {
        name: as_features(x, f"the features {name!r}") for name, x in representations.items()
    }
    plan = Plan.of(columns, factors, test, settings, cv, groups, ids)
    return Comparison({name: plan.run(name) for name in columns})
