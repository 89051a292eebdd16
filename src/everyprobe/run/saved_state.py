"""The stored form of a running state, for accumulators and checkpoints. See docs/files.md."""

from collections import Counter
from dataclasses import asdict

import numpy as np

from everyprobe.io.saved.container import Arrays, Header, prefixed, under
from everyprobe.io.saved.records import unpack_findings, unpack_schema
from everyprobe.moments import Dense, Factored, Moments
from everyprobe.rows.noise import Items, Noise
from everyprobe.run.state import State


def pack_state(state: State) -> tuple[Header, Arrays]:
    header: Header = {
        "form": state.form,
        "n_rows": state.n_rows,
        "n_dropped": state.n_dropped,
        "findings": [*map(asdict, state.findings)],
        "schemas": [asdict(schema) for schema in (state.features, state.factors) if schema.names],
        "controls": asdict(state.controls),
        "weights": [moments.weights for moments in state.moments.values()],
    }
    table = [(*block, moments.count) for block, moments in state.moments.items()]
    arrays: Arrays = {"blocks": np.array(table, dtype=np.int64).reshape(-1, 3)}
    for place, moments in enumerate(state.moments.values()):
        arrays[f"{place}/mean"] = moments.mean
        if isinstance(moments, Factored):
            arrays[f"{place}/root"] = moments.root
        else:
            arrays[f"{place}/scatter"] = moments.scatter
    if state.noise:
        noise = state.noise.compact()
        arrays |= prefixed("noise", {"total": noise.total, "masses": noise.masses})
        if noise.ratings is not None:
            arrays["noise/ratings"] = noise.ratings
        arrays |= prefixed("items", noise.items[0]._asdict() if noise.items else {})
    if state.position_sums is not None:
        header["position_sums"] = [state.position_sums[block] for block in state.moments]
    return header, arrays


def unpack_state(header: Header, arrays: Arrays) -> State:
    """Version 1 has no form or sums of positions."""
    state = State(
        form=header.get("form", "qr" if header.get("qr") else "smallest"),
        n_rows=header["n_rows"],
        n_dropped=header.get("n_dropped", 0),
        findings=unpack_findings(header.get("findings", ())),
        controls=unpack_schema(header.get("controls")),
    )
    if header["schemas"]:
        state.features, state.factors = map(unpack_schema, header["schemas"])
    if noise := under("noise", arrays):
        items = (Items(**under("items", arrays)),) if "items/codes" in arrays else ()
        state.noise = Noise(**noise, items=items, estimated=bool(items))
    for place, (fold, part, count) in enumerate(arrays["blocks"].tolist()):
        weights = header["weights"][place] if "weights" in header else None
        state.moments[fold, part] = _unpack_moments(
            state, count, weights, under(str(place), arrays)
        )
    if "position_sums" in header:
        sums = zip(state.moments, header["position_sums"], strict=True)
        state.position_sums = Counter(dict(sums))
    elif state.n_rows:
        state.position_sums = None
    return state


def _unpack_moments(
    state: State, count: int, weights: list[float] | None, arrays: Arrays
) -> Moments:
    n_controls = len(state.controls.names)
    roles: Header = {
        "count": count,
        "n_features": len(state.features.names) + n_controls,
        "mean": arrays["mean"],
        "n_controls": n_controls,
        "weights": tuple(weights) if weights else None,
    }
    if "root" in arrays:
        return Factored(pieces=(arrays["root"],), qr=state.form == "qr", **roles)
    return Dense(scatter=arrays["scatter"], **roles)
