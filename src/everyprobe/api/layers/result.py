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
        rank_by: As for a `Comparison`. By default it is "mean", or "accuracy" for classes.
        baseline: The audits of the same layers untrained, or None.
        control: The audits of the same layers on a control task, or None.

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
    control: Mapping[str, Audit] | None = None

    @property
    def selectivity(self) -> dict[str, float] | None:
        """Each layer's accuracy, or else its mean R², less that on the control task."""
        if self.control is None:
            return None
        return {
            layer: self._score(audit) - self._score(self.control[layer])
            for layer, audit in self.audits.items()
        }

    @property
    def _beside_control(self) -> str:
        """The measure that the control task is compared by."""
        return "accuracy" if self._any._is_of_classes else "mean"

    def _score(self, audit: Audit) -> float:
        if self._beside_control == "mean":
            return audit.mean_r2
        return 1.0 if audit.accuracy is None else audit.accuracy  # every word drew the same class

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
        beside = {
            name: {layer: audit.to_dict() for layer, audit in audits.items()} if audits else None
            for name, audits in (("baseline", self.baseline), ("control", self.control))
        }
        document = self._document_of([*self.audits], self._against_leader)
        return document | beside | {"selectivity": self.selectivity}

    def _columns(self) -> dict[str, list[Any]]:
        layers = [*self.audits]
        columns = {"layer": layers, **self._figures_of(layers)}
        if self.baseline:
            columns["baseline_mean_r2"] = [self.baseline[layer].mean_r2 for layer in layers]
        if self.baseline and self._have_classes:
            columns["baseline_accuracy"] = [self.baseline[layer].accuracy for layer in layers]
        if self.control and self.selectivity:
            columns["control"] = [self._score(self.control[layer]) for layer in layers]
            columns["selectivity"] = [*self.selectivity.values()]
        return columns

    def _pack(self) -> tuple[Header, Arrays]:
        header, arrays = super()._pack()
        header["baseline"], baseline_arrays = pack_audits(self.baseline or {}, prefix="baseline")
        header["control"], control_arrays = pack_audits(self.control or {}, prefix="control")
        return header, arrays | baseline_arrays | control_arrays

    @classmethod
    def _unpack(cls, header: Header, arrays: Arrays) -> Self:
        audits = unpack_audits(header["audits"], arrays, prefix="")
        baseline = unpack_audits(header["baseline"], arrays, prefix="baseline")
        control = unpack_audits(header.get("control", []), arrays, prefix="control")
        return cls(audits, header["rank_by"], baseline or None, control or None)
