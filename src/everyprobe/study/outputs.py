"""The tables of a study of sources, and what its report holds."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from everyprobe.io.audio import as_mp3
from everyprobe.io.safe_csv import write_rows
from everyprobe.simulate.scenes import RATE
from everyprobe.study import summaries, wording
from everyprobe.study.claims import CLAIM_COLUMNS, judge
from everyprobe.study.datasets import THESIS_SPLIT
from everyprobe.study.figures import figures_of
from everyprobe.study.figures.marks import spaced
from everyprobe.study.page import Report, Section
from everyprobe.study.plan import Fit
from everyprobe.study.results import RESULT_COLUMNS, WINDOW_COLUMNS, Table, tables
from everyprobe.study.sound import Sound
from everyprobe.study.spec import SENSORS
from everyprobe.study.store import Record

_MOST_SCENES = 20  # to listen to
_HEADROOM = 0.8  # MP3 overshoots
_METHOD = (
    "The claims are those of the thesis behind everyprobe. z stands for the true sources, and "
    "abs(z) for their sizes. Scores are on test rows, from probes "
    "with an intercept that were fitted on the training rows. The thesis's own probe has no "
    "intercept and is fitted on the test rows. Each seed is judged on its own, and a "
    "claim is unclear where the seeds disagree. Figures are medians, ± half the seeds' range."
)
_TABLE_NOTE = (
    'Losses are raw. "Its R²" is that of the raw worst task, and the MCC is by RDC. Figures are '
    f"medians over seeds, ± half their range. {summaries.MARK} marks an unconverged fit."
)


def conclude(folder: Path, outcomes: Mapping[Fit, Record], sound: Sound) -> Report:
    """Write the tables."""
    results, windows = tables(outcomes, sound.kind)
    write_rows(folder / "results.csv", RESULT_COLUMNS, results.rows)
    if sound.clips:
        write_rows(folder / "windows.csv", WINDOW_COLUMNS, windows.rows)
    claims = judge(results, windows)
    write_rows(folder / "claims.csv", CLAIM_COLUMNS, claims.rows)
    sections = [
        _section(name, results.where(sweep=name), windows, claims, sound)
        for name in results.distinct("sweep")
    ]
    return Report(
        verdict=wording.verdict(results, claims, sound.description),
        method=_METHOD,
        sections=sections,
        results=results,
    )


def _section(name: str, rows: Table, windows: Table, claims: Table, sound: Sound) -> Section:
    heard = bool(rows.having("sound"))
    by_cell = summaries.by_cell(rows)
    by_cell += summaries.by_cell(rows.where(target="z", split=THESIS_SPLIT), thesis_probe=True)
    return Section(
        name=name,
        overview=summaries.overview(rows),
        figures=list(figures_of(rows, windows.where(sweep=name), sound.clips)),
        tables=by_cell,
        table_note=_TABLE_NOTE,
        claims=claims.where(sweep=name).by("learner"),
        sound=sound.description if heard else "",
        stamp="synthesised instruments" if heard and sound.kind == "synthesised" else "",
        scenes=list(_scenes(rows)) if heard else [],
    )


def _scenes(rows: Table) -> Iterator[dict[str, Any]]:
    first_seed = rows.where(target="z", split=THESIS_SPLIT, seed=rows.rows[0]["seed"])
    for cell, fits in spaced([*first_seed.having("worst_r2").by("cell").items()], _MOST_SCENES):
        sounds = {}
        for row in fits.where(learner=SENSORS):
            sounds["Sources"] = row["arrays"]["heard/sources"]
            sounds["Mixtures"] = row["arrays"]["heard/features"]
        for row in fits:
            if row["learner"] != SENSORS:
                sounds[f"Recovered by {row['learner']}"] = row["arrays"]["heard/features"]
        clips = {
            label: [b64encode(as_mp3(_HEADROOM * channel, RATE)).decode() for channel in sound.T]
            for label, sound in sounds.items()
        }
        yield {"cell": cell, "clips": clips}
