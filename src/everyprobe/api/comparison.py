"""The result of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from everyprobe.api.result import Audit
from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.scores.comparison import Difference, all_blind, check_paired, difference
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container, records
from everyprobe.report import export, pages, verdict


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Audits of several representations on the same rows and folds.

    `compare` makes one. Audits that were made apart are refused unless they scored the same rows,
    in the same folds and in the same scale.

    Args:
        audits: A mapping from names to results of `audit`.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> every, two = (ep.audit(data.x[:, :width], data.sources) for width in (3, 2))
        >>> ep.Comparison({"all": every, "two": two}).ranking
        ['all', 'two']
    """

    audits: Mapping[str, Audit]

    def __post_init__(self) -> None:
        for first, second in combinations(self.audits, 2):
            check_paired((first, second), self.audits[first], self.audits[second])

    @property
    def ranking(self) -> list[str]:
        """The representations in order of their worst loss.

        Where none has any skill on its worst task, as beside a factor of pure noise, chance would
        settle that order. They are then in order of their expected loss. With `leak=True`, the one
        whose best task has the lowest R² comes first.

        Returns:
            Their names, the best first.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> result.ranking
            ['all', 'two']
        """
        if all(each.settings.leak for each in self.audits.values()):
            return sorted(self.audits, key=lambda name: self.audits[name].best_r2)
        loss = "expected_loss" if all_blind(self.audits.values()) else "worst_loss"
        return sorted(self.audits, key=lambda name: getattr(self.audits[name], loss))

    @property
    def verdict(self) -> str:
        """Which representation leads, and how sure that is.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> "ranks first" in result.verdict
            True
        """
        return str(verdict.of_comparison(self._ranked(), self.difference(*self.ranking[:2])))

    def difference(self, first: str, second: str) -> Difference:
        """The losses of one representation less those of another, with paired intervals.

        Args:
            first: A representation's name. A negative difference favours it.
            second: Another's name.

        Returns:
            The differences, with the `winner` and the task on which each does best.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> result.difference("all", "two").winner
            'all'
        """
        for name in (first, second):
            if name not in self.audits:
                raise InputError(
                    f"There is no representation {name!r}; {suggestion(name, list(self.audits))}"
                )
        return difference((first, second), self.audits[first], self.audits[second])

    def to_dict(self) -> dict[str, Any]:
        """The comparison as `--json` writes it.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> result.to_dict()["ranking"]
            ['all', 'two']
        """
        pairs = [self.difference(*pair) for pair in combinations(self.ranking, 2)]
        return export.of_comparison(self._ranked(), pairs)

    def save(self, path: PathLike) -> None:
        """Write everything but the rows to a file that `ep.load` opens.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> result.save("comparison.safetensors")
        """
        headers: list[container.Header] = []
        arrays: container.Arrays = {}
        for place, (name, result) in enumerate(self.audits.items()):
            header, own = records.pack_scores(result)
            headers.append({"name": name, **header})
            arrays |= container.prefixed(str(place), own)
        container.write(path, "comparison", {"audits": headers}, arrays)

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.compare({"all": data.x, "two": data.x[:, :2]}, data.sources)
            >>> result.report("comparison.html")
        """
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
