"""The result of `audit_layers`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.result import Comparison, pack_audits, unpack_audits
from everyprobe.api.layers import wording as layers
from everyprobe.core.errors import with_findings
from everyprobe.io.paths import PathLike, write_text
from everyprobe.io.saved import container
from everyprobe.report import export, pages


@dataclass(frozen=True, eq=False, repr=False)
class LayerComparison(Comparison):
    """A comparison of a model's layers. `audit_layers` makes one.

    Args:
        audits: Each layer's audit, in depth order.
        rank_by: "mean" for the mean R², "worst" for the worst task, or a factor or a level.
        baseline: The audits of the same layers untrained, or None.

    Example:
        >>> import everyprobe as ep
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> result = ep.audit_layers({"0": data.x[:, :2], "1": data.x}, factors=data.sources)
        >>> result.best("mean"), result.baseline
        ('1', None)
    """

    rank_by: str = "mean"
    baseline: Mapping[str, Audit] | None = None

    @property
    def verdict(self) -> str:
        """Which layers are best, and which cannot be told from them.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit_layers({"0": data.x[:, :2], "1": data.x}, factors=data.sources)
            >>> result.verdict.startswith("Layer 1 is best")
            True
        """
        return str(layers.verdict(self, self.baseline))

    def to_dict(self) -> dict[str, Any]:
        """The comparison as `--json` writes it, with the layers in depth order.

        Returns:
            Plain values that `json.dumps` takes. The differences are those from the first layer of
            the ranking.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit_layers({"0": data.x[:, :2], "1": data.x}, factors=data.sources)
            >>> list(result.to_dict()["audits"])
            ['0', '1']
        """
        found = export.of_comparison(self, self._against_leader, self.verdict)
        untrained = {name: own.to_dict() for name, own in (self.baseline or {}).items()} or None
        return found | {
            "audits": {k: found["audits"][k] for k in self.audits},
            "baseline": untrained,
        }

    def save(self, path: PathLike) -> None:
        """Write everything but the rows to a file that `ep.load` opens.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit_layers({"0": data.x[:, :2], "1": data.x}, factors=data.sources)
            >>> result.save("layers.safetensors")
        """
        (header, arrays), more = (
            pack_audits(self.audits, "audits"),
            pack_audits(self.baseline or {}, "baseline"),
        )
        container.write(
            path, "layers", header | more[0] | {"rank_by": self.rank_by}, arrays | more[1]
        )

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> data = ep.simulate.segments(3, 8, 100)
            >>> result = ep.audit_layers({"0": data.x[:, :2], "1": data.x}, factors=data.sources)
            >>> result.report("layers.html")
        """
        write_text(path, layers.page(self, self.baseline))

    @classmethod
    def _unpack(cls, header: container.Header, arrays: container.Arrays) -> "LayerComparison":
        audits, baseline = (unpack_audits(header, arrays, key) for key in ("audits", "baseline"))
        return cls(audits, header["rank_by"], baseline or None)

    def __repr__(self) -> str:
        return f"LayerComparison(ranking={self.ranking})"

    def __str__(self) -> str:
        return with_findings(self.verdict, layers.warnings(self.audits))

    def _repr_html_(self) -> str:
        own = {
            "ranking": layers.table(self, self.baseline),
            "verdict": layers.verdict(self, self.baseline),
        }
        return pages.render("comparison_table.html", **own)
