"""The thesis's claims, and the verdict that a study gives each."""

from dataclasses import dataclass
from itertools import product

from everyprobe.core.errors import counted
from everyprobe.study import rules
from everyprobe.study.datasets import THESIS_SPLIT
from everyprobe.study.results import Table
from everyprobe.study.rules import Evidence, Outcome, Rule
from everyprobe.study.scoring import HELD_OUT, PROBE_SCORES, THESIS
from everyprobe.study.spec import SENSORS

CLAIM_COLUMNS = (
    "sweep",
    "sound",
    "learner",
    "claim",
    "thesis",
    "verdict",
    "on_converged_fits",
    "figure",
)


@dataclass(frozen=True)
class Claim:
    text: str
    place: str  # in the thesis
    rule: Rule
    both_probes: bool = True  # it must fare the same under the thesis's probe and the held-out one
    cell_by_cell: bool = False  # any cell can test it, so it need not rest on an unconverged one


CLAIMS = (
    Claim(
        "Gradient ascent and Monte Carlo reach the closed forms.",
        "Figures 3.1, 3.2",
        rules.closed_forms_match,
        both_probes=False,
        cell_by_cell=True,
    ),
    Claim("The worst loss falls as segments grow.", "5.1.2", rules.worst_loss_falls),
    Claim("The R² of that worst task falls towards 0.", "5.1.2", rules.worst_r2_vanishes),
    Claim("MCC peaks at a middle depth.", "5.1.1", rules.mcc_peaks_midway),
    Claim("MCC declines with many segments.", "5.1.1", rules.mcc_declines),
    Claim(
        "ICA leaves the losses unchanged.",
        "5.1.2, 5.1.3",
        rules.ica_changes_nothing,
        both_probes=False,
        cell_by_cell=True,
    ),
    Claim("Deeper mixing gives a lower expected loss.", "5.2.1", rules.depth_lowers_loss),
    Claim(
        "Noise of 0.1 ruins the worst task, yet noise of 1 does not: on the clean sources.",
        "5.2.2",
        rules.only_middling_noise_ruins("z"),
    ),
    Claim(
        "Noise of 0.1 ruins the worst task, yet noise of 1 does not: on the noisy sources.",
        "5.2.2",
        rules.only_middling_noise_ruins("noisy z"),
    ),
    Claim("More segments offset noise in the MCC.", "5.2.2", rules.segments_offset_noise),
    Claim("Most window tasks lie inside the intervals.", "5.3.2", rules.windows_lie_inside),
    Claim("Maximum and peak-to-peak amplitude break out.", "5.3.2", rules.extremes_break_out),
    Claim(
        "Learned features beat the sensors on window tasks.",
        "5.3.3",
        rules.beats_sensors_on_windows,
    ),
    Claim("Learned features beat the sensors on z.", "5.3.3", rules.beats_sensors_on_sources),
    Claim("The mean R² is 0.13 to 0.47.", "Table 5.1", rules.within("mean_r2", 0.13, 0.47)),
    Claim(
        "The R² of the raw worst task is 0.004 to 0.39.",
        "Table 5.1",
        rules.within("worst_task_r2", 0.004, 0.39),
    ),
    Claim("The MCC is 0.60 to 0.89.", "Table 5.1", rules.within("mcc", 0.60, 0.89)),
    Claim(
        "The raw worst loss falls only because the sources' variances even out.",
        "our explanation",
        rules.variances_explain_the_fall,
        both_probes=False,
    ),
    Claim(
        "R² is low because the learner recovers abs(z), not z.",
        "our explanation",
        rules.sizes_explain_low_r2,
        both_probes=False,
    ),
)


def judge(results: Table, windows: Table) -> Table:
    """A row for each claim that a sweep and a learner can test. The sensors serve as a control."""
    verdicts = []
    for (sweep,), rows in results.where(split=THESIS_SPLIT).groups("sweep").items():
        tasks = windows.where(split=THESIS_SPLIT, sweep=sweep)
        for learner, claim in product(rows.distinct("learner"), CLAIMS):
            if found := _verdict(claim, rows.where(learner=learner), rows, tasks):
                about = {"sweep": sweep, "sound": rows.rows[0]["sound"], "learner": learner}
                verdicts.append(about | {"claim": claim.text, "thesis": claim.place} | found)
    return Table(verdicts)


def _verdict(claim: Claim, own: Table, results: Table, windows: Table) -> dict[str, str] | None:
    scored, converged = own.having("worst_r2"), own.where(status="ok")
    firm = _outcome(claim, converged, results, windows)
    if len(converged) == len(own) or (firm and claim.cell_by_cell):
        return {"verdict": firm.ruling, "figure": firm.figure} if firm else None
    if not (found := _outcome(claim, scored, results, windows)):
        return None
    doubtful = len(own.groups("cell", "seed")) - len(converged.groups("cell", "seed"))
    return {
        "verdict": "unclear",
        "figure": f"It rests on {counted(doubtful, 'fit')} that failed or did not converge. "
        + found.figure,
        "on_converged_fits": firm.ruling if firm else "",
    }


def _outcome(claim: Claim, used: Table, results: Table, windows: Table) -> Outcome | None:
    found = claim.rule(_evidence(used, results, windows, HELD_OUT)) if used else None
    if found and claim.both_probes:
        other = claim.rule(_evidence(used, results, windows, THESIS))
        if other and other.ruling != found.ruling:
            return Outcome(
                "unclear",
                f"It depends on the probe. Held out, {found.ruling}: {found.figure} With the "
                f"thesis's, {other.ruling}: {other.figure}",
            )
    return found


def _evidence(used: Table, results: Table, windows: Table, probe: str) -> Evidence:
    learner, cells = used.rows[0]["learner"], set(used.distinct("cell"))

    def under_probe(rows: Table) -> Table:
        if probe == HELD_OUT:
            return rows
        return Table([{**row, **{k: row[f"thesis_{k}"] for k in PROBE_SCORES}} for row in rows])

    def of_sensors(rows: Table) -> Table:
        """In the learner's cells, or none at all."""
        found = Table([row for row in rows.where(learner=SENSORS) if row["cell"] in cells])
        return found if learner != SENSORS and set(found.distinct("cell")) == cells else Table([])

    tasks = windows.where(probe=probe)
    sensors = under_probe(of_sensors(results.having("worst_r2")))
    fits = used.groups("cell", "seed")
    own = Table([row for row in tasks.where(learner=learner) if (row["cell"], row["seed"]) in fits])
    return Evidence(under_probe(used), own, sensors, of_sensors(tasks))
