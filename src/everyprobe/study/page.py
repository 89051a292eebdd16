"""A study's report, whatever its kind."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from everyprobe._version import __version__
from everyprobe.io.paths import write_bytes, write_text
from everyprobe.report import pages, plots
from everyprobe.report.verdict import Verdict
from everyprobe.study.results import Table
from everyprobe.study.summaries import Summary


@dataclass(frozen=True, eq=False)
class Section:
    name: str
    overview: Summary
    figures: Sequence[plots.Figure]
    tables: Sequence[Summary]
    table_note: str
    claims: Mapping[str, Table] = field(default_factory=dict)  # by learner
    sound: str = ""
    stamp: str = ""  # for every figure's title
    scenes: Sequence[Mapping[str, Any]] = ()  # to listen to

    @property
    def wording(self) -> str:
        """The text in which abbreviations may stand."""
        claims = [row["claim"] for rows in self.claims.values() for row in rows]
        learners = [row[0] for row in self.overview.rows]
        return " ".join([*learners, *self.overview.header, *claims, self.table_note])


@dataclass(frozen=True, eq=False)
class Report:
    verdict: Verdict
    method: str
    sections: Sequence[Section]
    results: Table

    def write(self, folder: Path, title: str, text: str) -> None:
        """`text` is the study's file."""
        (folder / "figures").mkdir(exist_ok=True)
        fits = self.results.one_per("key")
        settings = {
            "seeds": ", ".join(map(str, fits.distinct("seed"))),
            "fitting": f"{fits.values('seconds').sum() / 60:,.1f} minutes in all",
            "machine": "; ".join(fits.having("machine").distinct("machine")),
            "everyprobe": __version__,
        }
        page = pages.render(
            "study.html",
            report=self,
            title=title,
            text=text,
            wording=" ".join([text, *(section.wording for section in self.sections)]),
            settings=settings,
            pictures=[
                [_drawn(folder, section, figure) for figure in section.figures]
                for section in self.sections
            ],
            troubled=[row for row in fits if row["status"] != "ok"],
        )
        write_text(folder / "report.html", page)


def _drawn(folder: Path, section: Section, figure: plots.Figure) -> tuple[plots.Figure, str]:
    picture = plots.png(figure, section.stamp)
    write_bytes(folder / "figures" / f"{section.name}-{figure.name}.png", picture)
    return figure, b64encode(picture).decode()
