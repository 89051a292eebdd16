"""The work of `everyprobe demo sources`: the thesis's chain, from simulation to audit."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from everyprobe import simulate
from everyprobe._version import __version__
from everyprobe.api.audit.call import audit
from everyprobe.api.audit.result import Audit
from everyprobe.cli import terminal
from everyprobe.cli.outputs import Outputs
from everyprobe.core.types import Floats
from everyprobe.io.paths import write_text
from everyprobe.learn import TCL, SegmentFlow
from everyprobe.metrics import Matching, mcc
from everyprobe.report import export, pages
from everyprobe.report.phrases import fixed
from everyprobe.report.verdict import Verdict

SOURCES, SEGMENTS, LAYERS = 10, 32, 2
TCL_STEPS, FLOW_STEPS = 25_000, 1_500


class Scored(NamedTuple):
    audit: Audit
    matching: Matching


def run_sources_demo(outputs: Outputs) -> int:
    outputs.check()
    setting = f"{SOURCES} Laplace sources in {SEGMENTS} segments, behind {LAYERS} nonlinear layers"
    terminal.aside("Demo: ", f"learning {setting}.")
    train, _, test = simulate.segments(SOURCES, SEGMENTS, n_layers=LAYERS).split()
    tcl = TCL(n_layers=LAYERS, max_steps=TCL_STEPS, progress=False)
    flow = SegmentFlow(n_restarts=2, max_steps=FLOW_STEPS)
    with terminal.working("Training", spinner=False), ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(tcl.fit, train.x, train.segments)
        flow.fit(train.x, train.segments)
        fitting.result()
    x, z = np.vstack([train.x, test.x]), np.vstack([train.sources, test.sources])
    features = {"Sensors": x, "TCL": tcl.transform(x), "Flow": flow.transform(x)}
    with_sizes = features | {"abs(Flow)": np.abs(features["Flow"])}
    targets = {
        "z": _scored(features, z, len(train.x)),
        "abs(z)": _scored(with_sizes, np.abs(z), len(train.x)),
    }
    verdict = _verdict(targets)
    if outputs.report:
        settings = {
            "simulation": setting,
            "rows": f"{len(train.x):,} to train on, {len(test.x):,} to test",
            "TCL": f"{tcl.accuracy_:.0%} of segments right, where chance is {1 / SEGMENTS:.0%}",
            "flow": f"{flow.n_blocks_} blocks, chosen by held-out likelihood",
            "everyprobe": __version__,
        }
        page = pages.render(
            "demo_sources.html", verdict=verdict, targets=targets, settings=settings
        )
        write_text(outputs.report, page)
    audits: dict[str, dict[str, Any]] = {target: {} for target in targets}
    rows = []
    for target, entries in targets.items():
        for name, (result, matching) in entries.items():
            audits[target][name] = result.to_dict() | {"mcc": matching.score}
            figures = result.worst_r2, result.mean_r2, matching.score
            rows.append([name, target, *(fixed(figure, 3) for figure in figures)])
    console = outputs.write_json(export.document(verdict=str(verdict), audits=audits))
    terminal.show_verdict(console, verdict)
    console.print(terminal.table(["Features", "Tasks on", "Worst R²", "Mean R²", "MCC"], rows))
    outputs.announce()
    return 0


def _scored(features: dict[str, Floats], z: Floats, cut: int) -> dict[str, Scored]:
    """Fit on the rows before `cut`, and score on the rest."""
    return {
        name: Scored(
            audit(x[:cut], z[:cut], test=(x[cut:], z[cut:])),
            mcc(x[:cut], z[:cut], test=(x[cut:], z[cut:])),
        )
        for name, x in features.items()
    }


def _verdict(targets: dict[str, dict[str, Scored]]) -> Verdict:
    worst = {name: fixed(scored.audit.worst_r2) for name, scored in targets["z"].items()}
    sizes = {name: fixed(scored.matching.score) for name, scored in targets["abs(z)"].items()}
    return Verdict(
        "good",
        f"The worst task on the sources gets R² {worst['Flow']} from the flow, {worst['TCL']} from "
        f"TCL and {worst['Sensors']} from the raw sensors.",
        {
            "TCL": f"It looks for each source's size, abs(z), and matches that with an MCC of "
            f"{sizes['TCL']}. The sign is lost.",
            "Flow": f"It keeps the sign. The sizes of its components match abs(z) with an MCC of "
            f"{sizes['abs(Flow)']}.",
        },
    )
