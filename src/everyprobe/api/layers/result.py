"""The result of `audit_layers`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.result import Comparison, pack_audits, unpack_audits
from everyprobe.core.errors import Finding, listing
from everyprobe.io.saved.container import Arrays, Header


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

    _KIND = "layers"
    _USUAL_MEASURE = "mean"
    baseline: Mapping[str, Audit] | None = None

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """Each kind that the layers have, once, with the layers that have it."""
        by_kind: dict[tuple[str, str, bool], dict[str, Finding]] = {}
        for layer, audit in self.audits.items():
            for finding in audit.warnings:
                kind = finding.code, finding.rank, finding.ambiguous
                by_kind.setdefault(kind, {})[layer] = finding
        return tuple(map(self._as_one, by_kind.values()))

    def _as_one(self, by_layer: Mapping[str, Finding]) -> Finding:
        first, finding = next(iter(by_layer.items()))
        if len(by_layer) == 1:
            where = f"layer {first}"
        elif len(by_layer) == len(self.audits):
            where = f"every layer (as in layer {first})"
        else:
            where = f"layers {listing(by_layer, 8, str)} (as in layer {first})"
        return replace(finding, message=f"In {where}: {finding}")

    def _document(self) -> dict[str, Any]:
        """The layers are in depth order, and the differences are those from the best."""
        baseline = {layer: audit.to_dict() for layer, audit in (self.baseline or {}).items()}
        return self._document_of([*self.audits], self._against_leader) | {
            "baseline": baseline or None
        }

    def _columns(self) -> dict[str, list[Any]]:
        layers = [*self.audits]
        columns = {"layer": layers, **self._figures_of(layers)}
        if self.baseline:
            columns["baseline_mean_r2"] = [self.baseline[layer].mean_r2 for layer in layers]
        if self.baseline and self._have_classes:
            columns["baseline_accuracy"] = [self.baseline[layer].accuracy for layer in layers]
        return columns

    def _pack(self) -> tuple[Header, Arrays]:
        header, arrays = super()._pack()
        header["baseline"], baseline_arrays = pack_audits(self.baseline or {}, prefix="baseline")
        return header, arrays | baseline_arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        audits = unpack_audits(header["audits"], arrays, prefix="")
        baseline = unpack_audits(header["baseline"], arrays, prefix="baseline")
        return cls(audits, header["rank_by"], baseline or None)
