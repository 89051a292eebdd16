"""The result of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from everyprobe.api.audit.result import Audit
from everyprobe.api.compare import wording as ranking
from everyprobe.api.compare.standings import Standings
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container, records
from everyprobe.report import export, pages


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Standings[Audit]):
    """Audits of several representations on the same rows and folds.

    `compare` makes one. Audits that were made apart are refused unless they scored the same rows,
    in the same folds and in the same scale.

    Args:
        audits: A mapping from names to results of `audit`.
        rank_by: "worst" for the worst task, "mean" for the mean R², or a factor or a level.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> every, two = (ep.audit(data.x[:, :width], data.sources) for width in (3, 2))
        >>> ep.Comparison({"all": every, "two": two}).ranking
        ['all', 'two']
    """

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
        return str(ranking.verdict(self))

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
        return export.of_comparison(self, pairs, str(ranking.verdict(self)))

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
        header, arrays = pack_audits(self.audits, "audits")
        container.write(path, "comparison", header | {"rank_by": self.rank_by}, arrays)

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
        write_text(path, pages.comparison_page(self))

    def __repr__(self) -> str:
        return f"Comparison(ranking={self.ranking})"

    def __str__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return pages.comparison_table(self)


def pack_audits(audits: Mapping[str, Audit], key: str) -> tuple[container.Header, container.Arrays]:
    headers, arrays = list[container.Header](), container.Arrays()
    for place, (name, result) in enumerate(audits.items()):
        header, own = records.pack_scores(result)
        headers.append({"name": name, **header})
        arrays |= container.prefixed(_prefix(key, place), own)
    return {key: headers}, arrays


def unpack_audits(header: container.Header, arrays: container.Arrays, key: str) -> dict[str, Audit]:
    return {
        own["name"]: Audit._of(
            records.unpack_scores(own, container.under(_prefix(key, at), arrays))
        )
        for at, own in enumerate(header[key])
    }


def _prefix(key: str, place: int) -> str:
    return f"{key.removesuffix('audits')}{place}"
