"""The work of `everyprobe study`."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from joblib import cpu_count

from everyprobe.cli import terminal
from everyprobe.core.errors import InputError, counted
from everyprobe.io.own_files import check_replaceable, writing_own_files
from everyprobe.io.paths import check_folder
from everyprobe.run.connection import check_address, connected
from everyprobe.study import pretext, store
from everyprobe.study.clock import Clock, duration
from everyprobe.study.fitting import run_fit
from everyprobe.study.outputs import conclude
from everyprobe.study.page import Report
from everyprobe.study.plan import plan
from everyprobe.study.sound import sound_for
from everyprobe.study.spec import PRESETS, Study, read_study, study_text
from everyprobe.study.workers import Ended, run_fits

SOME_FAILED, INTERRUPTED = 1, 130


def run_study(
    source: str,
    out: Path,
    audio: Path | None,
    seeds: str | None,
    full: bool,
    jobs: int | None,
    cluster: str | None,
    shared_fits: Path | None,
) -> int:
    if cluster is not None:
        check_address(cluster)
        if jobs and cluster.lower() != "local":
            raise InputError("A cluster fits one at a time on each worker; leave out --jobs.")
    fits_folder = shared_fits or out / "fits"
    check_folder(out)
    if shared_fits:
        check_folder(shared_fits)
    study = _adjusted(read_study(source), seeds, full)
    text = study_text(source)
    beside = None if source in PRESETS else str(Path(source).resolve().parent)
    if beside:
        sys.path.append(beside)  # estimators may lie beside the file
    sound = sound_for(study, audio)
    fits: Sequence[Any] = (
        pretext.plan(study, study.pretext) if study.pretext else plan(study, sound.clips)
    )
    # The other files are checked as they are written, when the fits are already kept.
    check_replaceable([out / "results.csv", out / "report.html"])
    for folder in (out, fits_folder):
        folder.mkdir(parents=True, exist_ok=True)
    unique = {fit.key: fit for fit in fits}
    todo = [fit for fit in unique.values() if store.read(fits_folder, fit) is None]
    done = f"{counted(len(unique), 'fit')}, {len(unique) - len(todo):,} already done"
    terminal.aside("Study: ", f"{study.title}; {done}.")
    if sound.clips:
        terminal.aside("Sound: ", sound.description)
    try:
        work = pretext.run_fit if study.pretext else run_fit
        with connected(cluster, jobs) if cluster and todo else nullcontext() as client:
            if client:
                from everyprobe.study.cluster import run_fits as run_on_cluster

                ended = run_on_cluster(todo, work, fits_folder, client, beside)
                n_workers = len(client.nthreads())
            else:
                n_workers = jobs or cpu_count()
                ended = run_fits(todo, work, fits_folder, n_workers)
            failures = dict(_with_progress(ended, Clock(todo, n_workers), fits_folder, len(todo)))
    except KeyboardInterrupt:
        terminal.aside("Stopped. ", "The same command goes on from here.")
        return INTERRUPTED
    outcomes = {
        fit: store.read(fits_folder, fit)
        or store.Record({"status": "failed", "note": failures[fit.key]})
        for fit in fits
    }
    with terminal.working("Writing the report"), writing_own_files():
        if study.pretext:
            report = pretext.conclude(out, outcomes)
        else:
            report = conclude(out, outcomes, sound)
        report.write(out, study.title, text)
    _show(report)
    terminal.aside("Wrote ", f"{out / 'results.csv'} and {out / 'report.html'}")
    if failures:
        terminal.error(f"{counted(len(failures), 'fit')} failed; the same command tries again.")
    return SOME_FAILED if failures else 0


def _adjusted(study: Study, seeds: str | None, full: bool) -> Study:
    if full:
        sweeps = {name: sweep.in_full() for name, sweep in study.sweeps.items()}
        study = study.model_copy(update={"sweeps": sweeps})
    if seeds is None:
        return study
    try:
        return Study.model_validate(dict(study) | {"seeds": [*map(int, seeds.split(","))]})
    except ValueError as error:
        raise InputError(f"--seeds is {seeds!r}; give whole numbers, such as 1,2,3.") from error


def _with_progress(
    ended: Generator[Ended, None, None], clock: Clock, fits_folder: Path, total: int
) -> Iterator[tuple[str, str]]:
    """Run the fits with a line for each. Yields the key and the cause of those that fail."""
    with closing(ended), terminal.working("Fitting"):
        for count, (fit, seconds, failure) in enumerate(ended, 1):
            record = None if failure else store.read(fits_folder, fit)
            status = record.facts["status"] if record else "ok"
            doubt = "" if status == "ok" else f", {status}"
            outcome = f"failed. {failure}" if failure else f"{duration(seconds)}{doubt}."
            left = clock.left_after(fit, seconds)
            forecast = f" About {duration(left)} left." if left else ""
            terminal.aside(f"[{count}/{total}] ", f"{fit}: {outcome}{forecast}")
            if failure:
                yield fit.key, failure


def _show(report: Report) -> None:
    """Of each section's first learner: Table 5.1 where there is sound, and the claims."""
    console = terminal.console()
    terminal.show_verdict(console, report.verdict)
    for section in report.sections:
        summaries = [section.overview]
        if section.sound:
            summaries.append(section.tables[0])
        for summary in summaries:
            console.print(terminal.text(f"{section.name}: {summary.title}", "bold"))
            console.print(terminal.table(summary.header, summary.rows), "")
        if section.claims:
            learner, claims = next(iter(section.claims.items()))
            console.print(terminal.text(f"{section.name}: the claims, on {learner}", "bold"))
            for claim in claims:
                if claim["verdict"] in ("holds in part", "unclear"):
                    aside = f" {claim['where']}"
                elif claim.get("on_converged_fits"):
                    aside = f" (Converged fits alone: {claim['on_converged_fits']}.)"
                else:
                    aside = ""
                console.print(terminal.text(f"{claim['verdict']:>13}  {claim['claim']}{aside}"))
            console.print()
