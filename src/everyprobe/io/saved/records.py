"""The stored form of results and streams. docs/files.md describes it.

The keys are the dataclasses' field names, so renaming a field needs a migration here.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from everyprobe.core.data.schema import Schema
from everyprobe.core.diagnostics.findings import Finding
from everyprobe.core.moments.accumulate import BlockMoments
from everyprobe.core.moments.comoments import Dense, Factored, Moments
from everyprobe.core.probes.cross_validation import Diagnostics, Solution
from everyprobe.core.probes.kernel import Kernel, Scaling
from everyprobe.core.probes.residuals import Residuals
from everyprobe.core.probes.ridge import Probe
from everyprobe.core.scores.summary import Scores
from everyprobe.core.settings import Settings
from everyprobe.core.state import Stream
from everyprobe.io.saved.container import Arrays, Header, prefixed, under

_STREAM_COUNTERS = ("next_row", "n_rows", "n_dropped", "qr", "labelled", "bucketed")


def pack_scores(scores: Scores) -> tuple[Header, Arrays]:
    header, arrays = _pack_solution(scores._solution)
    header |= {
        "features": asdict(scores._features),
        "factors": asdict(scores._factors),
        "settings": asdict(scores.settings),
        "inputs": dict(scores.inputs),
        "n_dropped": scores.n_dropped,
        "row_findings": [asdict(finding) for finding in scores._row_findings],
    }
    if scores._linear:
        header["linear"], own = _pack_solution(scores._linear)
        arrays |= prefixed("linear", own)
    return header, arrays


def unpack_scores(header: Header, arrays: Arrays) -> dict[str, Any]:
    """The arguments that rebuild a `Scores`."""
    linear = header.get("linear")
    return {
        "_solution": _unpack_solution(header, arrays),
        "_features": _schema(header["features"]),
        "_factors": _schema(header["factors"]),
        "settings": Settings(**header["settings"]),
        "inputs": header["inputs"],
        "n_dropped": header.get("n_dropped", 0),
        "_row_findings": tuple(Finding(**each) for each in header.get("row_findings", ())),
        "_linear": _unpack_solution(linear, under("linear", arrays)) if linear else None,
    }


def _pack_solution(solution: Solution) -> tuple[Header, Arrays]:
    probe = solution.probe
    arrays = prefixed("probe", {"weights": probe.weights, "centre": probe.centre})
    for name in ("residuals", "held_out"):
        if part := getattr(solution, name):
            arrays |= prefixed(name, asdict(part))
    if probe.kernel:
        own = asdict(probe.kernel)
        arrays |= prefixed("scaling", own.pop("scaling")) | prefixed("kernel", own)
    return {"ridge": solution.ridge, "diagnostics": asdict(solution.diagnostics)}, arrays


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
    )


def pack_stream(stream: Stream) -> tuple[Header, Arrays]:
    stream.flush()
    header = {name: getattr(stream, name) for name in _STREAM_COUNTERS} | {
        "settings": asdict(stream.settings),
        "schemas": [asdict(schema) for schema in stream.schemas or ()],
    }
    return header, pack_moments(stream.moments)


def unpack_stream(header: Header, arrays: Arrays) -> Stream:
    schemas = [_schema(schema) for schema in header["schemas"]]
    return Stream(
        Settings(**header["settings"]),
        schemas=(schemas[0], schemas[1]) if schemas else None,
        moments=unpack_moments(arrays, len(schemas[0].names) if schemas else 0, qr=True),
        **{name: header[name] for name in _STREAM_COUNTERS if name in header},
    )


def pack_moments(moments: BlockMoments) -> Arrays:
    table = [(*block, part.count) for block, part in moments.items()]
    arrays: Arrays = {"blocks": np.array(table, dtype=np.int64).reshape(-1, 3)}
    for place, part in enumerate(moments.values()):
        spread = {"root": part.root} if isinstance(part, Factored) else {"scatter": part.scatter}
        arrays |= prefixed(str(place), {"mean": part.mean, **spread})
    return arrays


def unpack_moments(arrays: Arrays, d: int, qr: bool) -> BlockMoments:
    return {
        (fold, part): _moments(count, under(str(place), arrays), d, qr)
        for place, (fold, part, count) in enumerate(arrays["blocks"].tolist())
    }


def _moments(count: int, own: Arrays, d: int, qr: bool) -> Moments:
    if "root" in own:
        return Factored(count, d, own["mean"], own["root"], qr)
    return Dense(count, d, own["mean"], own["scatter"])


def _schema(stored: Header) -> Schema:
    return Schema(tuple(stored["names"]), stored["named"], stored.get("categories", {}))
