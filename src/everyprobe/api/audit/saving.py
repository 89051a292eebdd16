"""The stored form of an audit. docs/files.md describes it.

The keys are the dataclasses' field names, so renaming a field needs a migration here.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields

import numpy as np

from everyprobe.core.options import Settings
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.io.saved.records import unpack_findings, unpack_schema
from everyprobe.probes.choice import nonlinear_probe
from everyprobe.probes.interface import Fitted, Model, Tuning
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.probe import Diagnostics
from everyprobe.probes.ridge.regression import LinearModel
from everyprobe.rows import FoldPlan
from everyprobe.scores.classes import ClassScores
from everyprobe.scores.leak_limit import Limit
from everyprobe.scores.outcome import Neighbours, Outcome, ScoredProbe, Slice


def pack_outcome(outcome: Outcome) -> tuple[Header, Arrays]:
    header, arrays = _pack_probe(outcome.probe)
    for name in ("settings", "plan", "features", "factors", "controls", "diagnostics"):
        header[name] = asdict(getattr(outcome, name))
    header["limit"] = asdict(outcome.limit.settled())
    header["n_dropped"] = outcome.n_dropped
    header["fingerprint"] = outcome.fingerprint
    header["row_findings"] = [asdict(finding) for finding in outcome.row_findings]
    header["neighbours"], header["part"] = outcome.neighbours, outcome.part
    header["classes"], class_arrays = _pack_all_classes(outcome.classes)
    header["slices"], slice_arrays = pack_slices(outcome.slices)
    arrays |= class_arrays | prefixed("slices", slice_arrays)
    arrays |= _pack_residuals(at_home=outcome.at_home, native=outcome.native)
    for name in ("noise", "covariances"):
        if (matrix := getattr(outcome, name)) is not None:
            arrays[name] = matrix
    if outcome.linear:
        header["linear"], linear_arrays = _pack_probe(outcome.linear)
        arrays |= prefixed("linear", linear_arrays)
    return header, arrays


def unpack_outcome(header: Header, arrays: Arrays) -> Outcome:
    """What an earlier version did not store gets the value that it had then."""
    settings = Settings(**header["settings"])
    nonlinear, linear = nonlinear_probe(settings), None
    if "linear" in header:
        linear = _unpack_probe(header["linear"], under("linear", arrays), LinearModel)
    diagnostics = dict(header["diagnostics"])
    diagnostics["dead_features"] = tuple(diagnostics["dead_features"])
    diagnostics["copies"] = tuple(map(tuple, diagnostics.get("copies", ())))
    return Outcome(
        settings=settings,
        plan=FoldPlan(**header["plan"]) if "plan" in header else FoldPlan.of(settings),
        features=unpack_schema(header["features"]),
        factors=unpack_schema(header["factors"]),
        controls=unpack_schema(header.get("controls")),
        probe=_unpack_probe(header, arrays, nonlinear.model_class if nonlinear else LinearModel),
        linear=linear,
        diagnostics=Diagnostics(**diagnostics),
        limit=Limit(**header.get("limit", {})),
        n_dropped=header.get("n_dropped", 0),
        fingerprint=header.get("fingerprint"),
        noise=arrays.get("noise"),
        row_findings=unpack_findings(header.get("row_findings", ())),
        classes=_unpack_all_classes(header.get("classes", []), arrays),
        slices=unpack_slices(header.get("slices", []), under("slices", arrays)),
        part=header.get("part", ""),
        at_home=_unpack_residuals("at_home", arrays),
        native=_unpack_residuals("native", arrays),
        covariances=arrays.get("covariances"),
        neighbours=Neighbours(*header["neighbours"]) if header.get("neighbours") else None,
    )


def pack_slices(slices: Sequence[Slice]) -> tuple[list[Header], Arrays]:
    headers, arrays = [], Arrays()
    for place, part in enumerate(slices):
        classes, own = _pack_all_classes(part.classes)
        about = {"column": part.column, "label": part.label, "n_rows": part.n_rows}
        headers.append(about | {"classes": classes})
        arrays |= prefixed(str(place), own | _pack_residuals(residuals=part.residuals))
    return headers, arrays


def unpack_slices(headers: list[Header], arrays: Arrays) -> tuple[Slice, ...]:
    by_place = defaultdict[int, Arrays](dict)
    for name, array in arrays.items():
        place, _, rest = name.partition("/")
        by_place[int(place)][rest] = array
    return tuple(
        Slice(
            column=about["column"],
            label=about["label"],
            n_rows=about["n_rows"],
            residuals=_unpack_residuals("residuals", by_place[place]),
            classes=_unpack_all_classes(about["classes"], by_place[place]),
        )
        for place, about in enumerate(headers)
    )


def _pack_residuals(**by_name: Residuals | None) -> Arrays:
    return {
        f"{name}/{field.name}": part
        for name, residuals in by_name.items()
        for field in fields(Residuals)
        if (part := getattr(residuals, field.name, None)) is not None
    }


def _unpack_residuals(name: str, arrays: Arrays) -> Residuals | None:
    return Residuals(**parts) if (parts := under(name, arrays)) else None


def _pack_all_classes(classes: Mapping[str, ClassScores]) -> tuple[list[Header], Arrays]:
    headers, arrays = [], Arrays()
    for place, (factor, scores) in enumerate(classes.items()):
        about, sums = _pack_classes(scores)
        headers.append({"factor": factor, **about})
        arrays |= prefixed(f"classes/{place}", sums)
    return headers, arrays


def _unpack_all_classes(headers: list[Header], arrays: Arrays) -> dict[str, ClassScores]:
    return {
        about["factor"]: _unpack_classes(about, under(f"classes/{place}", arrays))
        for place, about in enumerate(headers)
    }


def _pack_classes(scores: ClassScores) -> tuple[Header, Arrays]:
    """With many classes, most cells of the confusion matrix are 0."""
    about = {name: getattr(scores, name) for name in ("levels", "probe", "n_rows", "converged")}
    cells = np.flatnonzero(scores.confusion)
    return about, {
        "cells": cells,
        "counts": scores.confusion.ravel()[cells],
        "by_block": scores._by_block,
        "by_level": scores._by_level,
        "auroc_influence": scores._auroc_influence,
    }


def _unpack_classes(about: Header, arrays: Arrays) -> ClassScores:
    n_levels = len(about["levels"])
    confusion = np.zeros(n_levels**2, arrays["counts"].dtype)
    confusion[arrays["cells"]] = arrays["counts"]
    return ClassScores(
        levels=tuple(about["levels"]),
        confusion=confusion.reshape(n_levels, n_levels),
        probe=about["probe"],
        n_rows=about["n_rows"],
        converged=about["converged"],
        _by_block=arrays["by_block"],
        _by_level=arrays["by_level"],
        _auroc_influence=arrays["auroc_influence"],
    )


def _pack_probe(probe: ScoredProbe) -> tuple[Header, Arrays]:
    header, arrays = Header(), prefixed("probe", probe.fitted.model.arrays())
    if tuning := probe.fitted.tuning:
        header = {"ridge": tuning.ridge, "controls_ridge": tuning.controls_ridge}
        arrays["penalties"] = tuning.by_direction
    return header, arrays | _pack_residuals(residuals=probe.residuals, held_out=probe.held_out)


def _unpack_probe(header: Header, arrays: Arrays, model_class: type[Model]) -> ScoredProbe:
    # Versions 1 and 2 keep a kernel beside the probe, and not within it.
    kernel = {
        name: part for name, part in arrays.items() if name.startswith(("kernel/", "scaling/"))
    }
    model, tuning = model_class.from_arrays(under("probe", arrays) | kernel), None
    if "ridge" in header:
        by_direction = arrays.get("penalties", np.empty(0))
        tuning = Tuning(header["ridge"], by_direction, header.get("controls_ridge", 0.0))
    return ScoredProbe(
        fitted=Fitted(model, tuning=tuning),
        residuals=Residuals(**under("residuals", arrays)),
        held_out=_unpack_residuals("held_out", arrays),
    )
