"""The thesis's claims, and the verdict that a study gives each."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product

from everyprobe.core.errors import counted
from everyprobe.study import rules
from everyprobe.study.datasets import THESIS_SPLIT
from everyprobe.study.results import SETTLED, Table
from everyprobe.study.rules import Evidence, Rule, Ruling
from everyprobe.study.scoring import HELD_OUT, PROBE_SCORES, THESIS
from everyprobe.study.spec import SENSORS

OUR_EXPLANATION = "our explanation"  # the place of a claim that the thesis does not make
_PROBES = {HELD_OUT: "under the held-out probe", THESIS: "under the thesis's probe"}
CLAIM_COLUMNS = (
    "sweep",
    "sound",
    "learner",
    "claim",
    "thesis",
    "verdict",
    "on_converged_fits",
    "figure",
    "where",
)


@dataclass(frozen=True)
class Claim:
    text: str
    place: str  # in the thesis
    rule: Rule
    both_probes: bool = True  # it is tested under the thesis's probe as well as the held-out one
    any_features: bool = False  # it is about the audit, so unconverged fits test it as well


CLAIMS = (
    Claim(
        "Gradient ascent and Monte Carlo reach the closed forms.",
        "Figures 3.1, 3.2",
        rules.closed_forms_match,
        both_probes=False,
        any_features=True,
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
        any_features=True,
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
        OUR_EXPLANATION,
        rules.variances_explain_the_fall,
        both_probes=False,
    ),
    Claim(
        "R² is low because the learner recovers abs(z), not z.",
        OUR_EXPLANATION,
        rules.sizes_explain_low_r2,
        both_probes=False,
    ),
)


def judge(results: Table, windows: Table) -> Table:
    """A row for each claim that a sweep and a learner can test. The sensors serve as a control."""
    verdicts = []
    for sweep, rows in results.where(split=THESIS_SPLIT).by("sweep").items():
        tasks = windows.where(split=THESIS_SPLIT, sweep=sweep)
        for learner, claim in product(rows.distinct("learner"), CLAIMS):
            if verdict := _verdict(claim, rows.where(learner=learner), rows, tasks):
                about = {"sweep": sweep, "sound": rows.rows[0]["sound"], "learner": learner}
                verdicts.append(about | {"claim": claim.text, "thesis": claim.place} | verdict)
    return Table(verdicts)


def _verdict(claim: Claim, fits: Table, results: Table, windows: Table) -> dict[str, str] | None:
    converged = Table([row for row in fits if row["status"] in SETTLED])
    verdict = _over_seeds(claim, fits.having("worst_r2"), results, windows)
    if not verdict or claim.any_features or len(converged) == len(fits):
        return verdict
    firm = _over_seeds(claim, converged, results, windows)
    doubtful = len(fits.groups("cell", "seed")) - len(converged.groups("cell", "seed"))
    return {
        "verdict": "not converged",
        "where": f"It rests on {counted(doubtful, 'fit')} that failed or did not converge.",
        "figure": verdict["figure"],
        "on_converged_fits": firm["verdict"] if firm else "",
    }


def _over_seeds(claim: Claim, used: Table, results: Table, windows: Table) -> dict[str, str] | None:
    """Judge each seed under each probe. A place is split by probe where the two disagree."""

    def outcome(rows: Table, probe: str) -> rules.Outcome | None:
        return claim.rule(_evidence(rows, results, windows, probe)) if rows else None

    if not (pooled := outcome(used, HELD_OUT)):
        return None
    votes: dict[str, dict[str, Counter[Ruling]]] = defaultdict(lambda: defaultdict(Counter))
    probes = _PROBES if claim.both_probes else [HELD_OUT]
    for of_seed, probe in product(used.groups("seed").values(), probes):
        if seed_outcome := outcome(of_seed, probe):
            for place, ruling in seed_outcome.parts.items():
                votes[place][probe][ruling] += 1
    parts = {}
    for place, by_probe in votes.items():
        if len({_agreed(tally) for tally in by_probe.values()}) == 1:
            parts[place] = next(iter(by_probe.values()))
        else:
            parts |= {f"{place} {_PROBES[probe]}".strip(): by_probe[probe] for probe in by_probe}
    if not parts:
        return None
    return {"verdict": _overall(parts), "where": _where(parts), "figure": pooled.figure}


def _agreed(votes: Counter[Ruling]) -> str:
    return next(iter(votes)) if len(votes) == 1 else "unclear"


def _overall(parts: dict[str, Counter[Ruling]]) -> str:
    rulings = Counter(map(_agreed, parts.values()))
    if 2 * rulings["unclear"] >= len(parts):
        return "unclear"
    if rulings["holds"] == len(parts):
        return "holds"
    return "holds in part" if rulings["holds"] or rulings["holds in part"] else "does not hold"


def _where(parts: dict[str, Counter[Ruling]]) -> str:
    """A sentence for each finding, with the places where it was found."""
    places = defaultdict(list)
    for place, votes in parts.items():
        seeds, ruling = votes.total(), _agreed(votes)
        if ruling == "unclear":
            best: Ruling = "holds" if votes["holds"] else "holds in part"
            start = f"In {votes[best]} of {seeds} seeds it {best}"
        else:
            start = f"In all {seeds} seeds it {ruling}" if seeds > 1 else f"It {ruling}"
        places[start].append(place)
    if len(places) == 1:
        (start,) = places
        extent = " anywhere" if start.endswith("not hold") else " throughout"
        return f"{start}{extent if len(parts) > 1 else ''}."
    return " ".join(f"{start} {', and '.join(names)}." for start, names in places.items())


def _evidence(used: Table, results: Table, windows: Table, probe: str) -> Evidence:
    learner = used.rows[0]["learner"]
    fits = used.groups("cell", "seed").keys()

    def under_probe(rows: Table) -> Table:
        if probe == HELD_OUT:
            return rows
        return Table(
            [{**row, **{score: row[f"thesis_{score}"] for score in PROBE_SCORES}} for row in rows]
        )

    def of(name: str, rows: Table) -> Table:
        """In all the learner's cells and seeds, or none at all."""
        matched = Table(
            [row for row in rows.where(learner=name) if (row["cell"], row["seed"]) in fits]
        )
        return matched if len(matched.groups("cell", "seed")) == len(fits) else Table([])

    tasks = windows.where(probe=probe)
    rival = "" if learner == SENSORS else SENSORS  # the sensors have no rival
    return Evidence(
        rows=under_probe(used),
        windows=of(learner, tasks),
        sensor_rows=under_probe(of(rival, results.having("worst_r2"))),
        sensor_windows=of(rival, tasks),
    )
