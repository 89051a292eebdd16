"""The stored form of results and running states. docs/files.md describes it.

The keys are the dataclasses' field names, so renaming a field needs a migration here.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, replace

import numpy as np

from everyprobe.api.retention.compressions import Compression
from everyprobe.api.retention.figures import Candidate, Figures
from everyprobe.checks.row_sample import Opening, RowSample
from everyprobe.checks.serial_correlation import Correlations
from everyprobe.checks.values import Values
from everyprobe.core.errors import Finding
from everyprobe.core.options import Settings
from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.moments import Dense, Factored
from everyprobe.probes.nonlinear.kernel import Kernel, Scaling
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.cross_validation import Diagnostics, Solution
from everyprobe.probes.ridge.model import Probe
from everyprobe.rows import Schema
from everyprobe.rows.noise import Items, Noise
from everyprobe.rows.schema import NO_COLUMNS
from everyprobe.run.state import State
from everyprobe.scores.leak_limit import Limit
from everyprobe.scores.summary import Scores


def pack_scores(scores: Scores) -> tuple[Header, Arrays]:
    header, arrays = _pack_solution(scores._solution)
    header |= {
        "features": asdict(scores._features),
        "factors": asdict(scores._factors),
        "settings": asdict(scores.settings),
        "inputs": dict(scores.inputs),
        "n_dropped": scores.n_dropped,
        "row_findings": [asdict(finding) for finding in scores._row_findings],
        "fingerprint": scores._fingerprint,
        "controls": asdict(scores._controls),
    }
    arrays |= {} if scores._noise is None else {"noise": scores._noise}
    if scores._linear:
        header["linear"], own = _pack_solution(scores._linear)
        arrays |= prefixed("linear", own)
    return header, arrays


def unpack_scores(header: Header, arrays: Arrays) -> Scores:
    linear = header.get("linear")
    return Scores(
        _unpack_solution(header, arrays),
        _schema(header["features"]),
        _schema(header["factors"]),
        Settings(**header["settings"]),
        header["inputs"],
        header.get("n_dropped", 0),
        _findings(header.get("row_findings", ())),
        _unpack_solution(linear, under("linear", arrays)) if linear else None,
        header.get("fingerprint"),
        _schema(header.get("controls")),
        arrays.get("noise"),
    )


def _pack_solution(solution: Solution) -> tuple[Header, Arrays]:
    probe = solution.probe
    arrays = prefixed("probe", {"weights": probe.weights, "centre": probe.centre})
    arrays["penalties"] = solution.penalties
    for name in ("residuals", "held_out"):
        if part := getattr(solution, name):
            arrays |= prefixed(name, {k: v for k, v in asdict(part).items() if v is not None})
    if probe.kernel:
        own = asdict(probe.kernel)
        arrays |= prefixed("scaling", own.pop("scaling")) | prefixed("kernel", own)
    header: Header = {"ridge": solution.ridge, "controls_ridge": solution.controls_ridge}
    return header | {k: asdict(getattr(solution, k)) for k in ("diagnostics", "limit")}, arrays


def _unpack_solution(header: Header, arrays: Arrays) -> Solution:
    held_out, diagnostics = under("held_out", arrays), header["diagnostics"]
    sequences = {
        "dead_features": tuple(diagnostics["dead_features"]),
        "copies": tuple(map(tuple, diagnostics.get("copies", ()))),
    }
    stored = under("kernel", arrays)
    kernel = None
    if stored:
        kernel = Kernel(
            Scaling(**under("scaling", arrays)), float(stored.pop("bandwidth")), **stored
        )
    return Solution(
        residuals=Residuals(**under("residuals", arrays)),
        held_out=Residuals(**held_out) if held_out else None,
        ridge=header["ridge"],
        probe=Probe(**under("probe", arrays), kernel=kernel),
        diagnostics=Diagnostics(**diagnostics | sequences),
        penalties=arrays.get("penalties", np.empty(0)),
        controls_ridge=header.get("controls_ridge", 0.0),
        limit=Limit(**header.get("limit", {})),
    )


def pack_state(state: State) -> tuple[Header, Arrays]:
    header: Header = {
        "qr": state.form == "qr",
        "form": state.form,
        "n_rows": state.n_rows,
        "n_dropped": state.n_dropped,
        "findings": [*map(asdict, state.findings)],
        "schemas": [asdict(each) for each in (state.features, state.factors) if each.names],
        "controls": asdict(state.controls),
        "weights": [part.weights for part in state.moments.values()],
    }
    table = [(*block, part.count) for block, part in state.moments.items()]
    arrays: Arrays = {"blocks": np.array(table, dtype=np.int64).reshape(-1, 3)}
    for place, part in enumerate(state.moments.values()):
        spread = {"root": part.root} if isinstance(part, Factored) else {"scatter": part.scatter}
        arrays |= prefixed(str(place), {"mean": part.mean, **spread})
    if noise := state.noise and state.noise.compact():
        items = noise.items[0]._asdict() if noise.items else {}
        arrays |= prefixed("noise", {"total": noise.total, "masses": noise.masses})
        arrays |= prefixed("items", items)
    if state.position_sums is not None:
        header["position_sums"] = [state.position_sums[block] for block in state.moments]
    if sample := state.sample:
        header["sample"] = {"size": len(sample.table), "limit": sample.limit}
        header["opening"] = asdict(sample.opening(state.features, state.factors))
        arrays["sample"] = sample.table[sample.table[:, 1] >= 0]
    return header, arrays


def unpack_state(header: Header, arrays: Arrays) -> State:
    """Version 1 has no form, sample or sums of positions."""
    state = State(header.get("form", "qr" if header.get("qr") else "smallest"))
    state.n_rows, state.n_dropped = header["n_rows"], header.get("n_dropped", 0)
    state.findings = _findings(header.get("findings", ()))
    if header["schemas"]:
        state.features, state.factors = map(_schema, header["schemas"])
    state.controls = _schema(header.get("controls"))
    if stored := under("noise", arrays):
        items = (Items(**own),) if (own := under("items", arrays)) else ()
        state.noise = Noise(stored["total"], stored["masses"], items, bool(items))
    for place, (fold, part, count) in enumerate(arrays["blocks"].tolist()):
        own = under(str(place), arrays)
        k, weights = len(state.controls.names), "weights" in header and header["weights"][place]
        shared = count, len(state.features.names) + k, own["mean"]
        more: Header = {"n_controls": k, "weights": tuple(weights) if weights else None}
        state.moments[fold, part] = (
            Factored(*shared, own["root"], state.form == "qr", **more)
            if "root" in own
            else Dense(*shared, own["scatter"], **more)
        )
    sums = header.get("position_sums", None if state.n_rows else [])
    state.position_sums = (
        None if sums is None else Counter(dict(zip(state.moments, sums, strict=True)))
    )
    state.sample = RowSample.empty()
    if "sample" in header:
        n_rows, correlations, twin_chance, (found, rounding) = header["opening"].values()
        values = Values(_findings(found), tuple(map(tuple, rounding)))
        opening = Opening(n_rows, correlations and Correlations(*correlations), twin_chance, values)
        state.sample = RowSample.of(arrays["sample"], **header["sample"], saved_opening=opening)
    return state


def pack_candidate(own: Candidate) -> tuple[Header, Arrays]:
    header: Header = {"figures": asdict(own.figures), "columns": own.columns}
    arrays: Arrays = {"weights": own.probe.weights, "centre": own.probe.centre}
    if made := own.compression:
        header["compression"] = made.kind, made.width
        arrays |= {"origin": made.origin, "scale": made.scale}
    return header, arrays


def unpack_candidate(header: Header, arrays: Arrays) -> Candidate:
    figures, made = Figures(**header["figures"]), header.get("compression")
    return Candidate(
        replace(figures, kept_ci=(figures.kept_ci[0], figures.kept_ci[1])),
        Probe(arrays["weights"], arrays["centre"]),
        header["columns"] and tuple(header["columns"]),
        made and Compression(made[0], made[1], arrays["origin"], arrays["scale"]),
    )


def _findings(stored: Iterable[Header]) -> tuple[Finding, ...]:
    return tuple(Finding(**each) for each in stored)


def _schema(stored: Header | None) -> Schema:
    return replace(Schema(**stored), names=tuple(stored["names"])) if stored else NO_COLUMNS
