"""The stored form of an audit. docs/files.md describes it.

The keys are the dataclasses' field names, so renaming a field needs a migration here.
"""

from dataclasses import asdict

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
from everyprobe.scores.outcome import Neighbours, Outcome, ScoredProbe


def pack_outcome(outcome: Outcome) -> tuple[Header, Arrays]:
    header, arrays = _pack_probe(outcome.probe)
    for name in ("settings", "plan", "features", "factors", "controls", "diagnostics", "limit"):
        header[name] = asdict(getattr(outcome, name))
    header["n_dropped"] = outcome.n_dropped
    header["fingerprint"] = outcome.fingerprint
    header["row_findings"] = [asdict(finding) for finding in outcome.row_findings]
    header["neighbours"], header["classes"] = outcome.neighbours, []
    for place, (factor, scores) in enumerate(outcome.classes.items()):
        about, sums = _pack_classes(scores)
        header["classes"].append({"factor": factor, **about})
        arrays |= prefixed(f"classes/{place}", sums)
    if outcome.noise is not None:
        arrays["noise"] = outcome.noise
    if outcome.linear:
        header["linear"], linear_arrays = _pack_probe(outcome.linear)
        arrays |= prefixed("linear", linear_arrays)
    return header, arrays


def unpack_outcome(header: Header, arrays: Arrays) -> Outcome:
    """What an earlier version did not store gets the value that it had then."""
    settings = Settings(**header["settings"])
    nonlinear, linear = nonlinear_probe(settings), None
    if nonlinear:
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
        classes={
            about["factor"]: _unpack_classes(about, under(f"classes/{place}", arrays))
            for place, about in enumerate(header.get("classes", ()))
        },
        neighbours=Neighbours(*header["neighbours"]) if header.get("neighbours") else None,
    )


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
    for name, residuals in (("residuals", probe.residuals), ("held_out", probe.held_out)):
        if residuals:
            parts = asdict(residuals).items()
            arrays |= prefixed(name, {key: part for key, part in parts if part is not None})
    return header, arrays


def _unpack_probe(header: Header, arrays: Arrays, model_class: type[Model]) -> ScoredProbe:
    # Versions 1 and 2 keep a kernel beside the probe, and not within it.
    kernel = {
        name: part for name, part in arrays.items() if name.startswith(("kernel/", "scaling/"))
    }
    model, tuning = model_class.from_arrays(under("probe", arrays) | kernel), None
    if "ridge" in header:
        by_direction = arrays.get("penalties", np.empty(0))
        tuning = Tuning(header["ridge"], by_direction, header.get("controls_ridge", 0.0))
    held_out = under("held_out", arrays)
    return ScoredProbe(
        fitted=Fitted(model, tuning=tuning),
        residuals=Residuals(**under("residuals", arrays)),
        held_out=Residuals(**held_out) if held_out else None,
    )
