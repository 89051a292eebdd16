"""Everything that a study writes: the tables, the figures and the report."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everyprobe._version import __version__
from everyprobe.io.audio import as_mp3
from everyprobe.io.paths import write_bytes, write_text
from everyprobe.io.spreadsheet import write_rows
from everyprobe.report import pages, plots
from everyprobe.report.verdict import Verdict
from everyprobe.simulate.scenes import RATE
from everyprobe.study import summaries
from everyprobe.study.claims import CLAIM_COLUMNS, judge
from everyprobe.study.datasets import THESIS_SPLIT
from everyprobe.study.figures import figures_of
from everyprobe.study.figures.marks import spaced
from everyprobe.study.plan import Fit
from everyprobe.study.results import RESULT_COLUMNS, WINDOW_COLUMNS, Table, tables
from everyprobe.study.scoring import Record
from everyprobe.study.sound import Sound
from everyprobe.study.spec import SENSORS

_MOST_SCENES = 20  # to listen to
_HEADROOM = 0.8  # MP3 overshoots


@dataclass(frozen=True, eq=False)
class Findings:
    results: Table
    windows: Table
    claims: Table
    sound: Sound

    @classmethod
    def of(cls, outcomes: Mapping[Fit, Record], sound: Sound) -> "Findings":
        results, windows = tables(outcomes, sound.kind)
        return cls(results, windows, judge(results, windows), sound)

    @property
    def verdict(self) -> Verdict:
        return summaries.verdict(self.results, self.claims, self.sound.description)


def write_tables(folder: Path, findings: Findings) -> None:
    write_rows(folder / "results.csv", RESULT_COLUMNS, findings.results.rows)
    write_rows(folder / "claims.csv", CLAIM_COLUMNS, findings.claims.rows)
    if findings.sound.clips:
        write_rows(folder / "windows.csv", WINDOW_COLUMNS, findings.windows.rows)


def write_report(folder: Path, title: str, findings: Findings, text: str) -> None:
    """`text` is the study's file."""
    (folder / "figures").mkdir(exist_ok=True)
    results = findings.results
    fits = [own.rows[0] for own in results.groups("key").values()]
    settings = {
        "seeds": ", ".join(map(str, results.distinct("seed"))),
        "fitting": f"{Table(fits).values('seconds').sum() / 60:,.1f} minutes in all",
        "machine": "; ".join(results.having("machine").distinct("machine")),
        "everyprobe": __version__,
    }
    page = pages.render(
        "study.html",
        title=title,
        verdict=findings.verdict,
        sweeps=[_sweep(folder, findings, name) for name in results.distinct("sweep")],
        troubled=[row for row in fits if row["status"] != "ok"],
        settings=settings,
        text=text,
        mark=summaries.MARK,
    )
    write_text(folder / "report.html", page)


def _sweep(folder: Path, findings: Findings, name: str) -> dict[str, Any]:
    rows, sound = findings.results.where(sweep=name), findings.sound
    recorded = bool(rows.having("sound"))
    stamp = "synthesised instruments" if recorded and sound.kind == "synthesised" else ""
    pictures = []
    for figure in figures_of(rows, findings.windows.where(sweep=name), sound.clips):
        picture = plots.png(figure, stamp)
        write_bytes(folder / "figures" / f"{name}-{figure.name}.png", picture)
        pictures.append((figure, b64encode(picture).decode()))
    tables = summaries.by_cell(rows)
    tables += summaries.by_cell(rows.where(target="z", split=THESIS_SPLIT), thesis_probe=True)
    return {
        "name": name,
        "sound": sound.description if recorded else "",
        "overview": summaries.overview(rows),
        "claims": findings.claims.where(sweep=name).groups("learner"),
        "pictures": pictures,
        "tables": tables,
        "scenes": list(_scenes(rows)) if recorded else [],
    }


def _scenes(rows: Table) -> Iterator[dict[str, Any]]:
    scored = rows.where(target="z", split=THESIS_SPLIT, seed=rows.rows[0]["seed"]).having(
        "worst_r2"
    )
    for (cell,), own in spaced([*scored.groups("cell").items()], _MOST_SCENES):
        sounds = {}
        for row in own.where(learner=SENSORS):
            sounds["Sources"] = row["arrays"]["heard/sources"]
            sounds["Mixtures"] = row["arrays"]["heard/features"]
        for row in own:
            if row["learner"] != SENSORS:
                sounds[f"Recovered by {row['learner']}"] = row["arrays"]["heard/features"]
        clips = {
            label: [b64encode(as_mp3(_HEADROOM * each, RATE)).decode() for each in sound.T]
            for label, sound in sounds.items()
        }
        yield {"cell": cell, "clips": clips}
