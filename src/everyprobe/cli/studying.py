"""The work of `everyprobe study`."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean

from joblib import cpu_count

from everyprobe.cli import terminal
from everyprobe.core.errors import InputError, counted
from everyprobe.io.paths import check_folder
from everyprobe.study import store
from everyprobe.study.plan import Fit, plan
from everyprobe.study.scoring import Record
from everyprobe.study.sound import sound_for
from everyprobe.study.spec import PRESETS, Study, read_study
from everyprobe.study.workers import run_fits

SOME_FAILED, INTERRUPTED = 1, 130


def run_study(
    source: str, out: Path, audio: Path | None, seeds: str | None, full: bool, jobs: int | None
) -> int:
    check_folder(out)
    study = _adjusted(read_study(source), seeds, full)
    if source not in PRESETS:
        sys.path.append(str(Path(source).resolve().parent))  # estimators may lie beside the file
    sound = sound_for(study, audio)
    fits = plan(study, sound.clips)
    (out / "fits").mkdir(parents=True, exist_ok=True)
    unique = {fit.key: fit for fit in fits}
    todo = [fit for fit in unique.values() if store.read(out, fit) is None]
    n_workers = jobs or cpu_count()
    done = f"{counted(len(unique), 'fit')}, {len(unique) - len(todo):,} already done"
    terminal.aside("Study: ", f"{study.title}; {done}.")
    if sound.clips:
        terminal.aside("Sound: ", sound.description)
    try:
        failures = dict(_with_progress(todo, out, n_workers))
    except KeyboardInterrupt:
        terminal.aside("Stopped. ", "The same command goes on from the fits that are done.")
        return INTERRUPTED
    return 0


def _adjusted(study: Study, seeds: str | None, full: bool) -> Study:
    if full:
        sweeps = {name: sweep.in_full() for name, sweep in study.sweeps.items()}
        study = study.model_copy(update={"sweeps": sweeps})
    if seeds is None:
        return study
    try:
        return Study(**dict(study) | {"seeds": [int(each) for each in seeds.split(",")]})
    except ValueError as error:
        raise InputError(f"--seeds is {seeds!r}; give whole numbers, such as 1,2,3.") from error


def _with_progress(todo: Sequence[Fit], out: Path, n_workers: int) -> Iterator[tuple[str, str]]:
    """Run the fits with a line for each. Yields the key and the cause of those that fail."""
    left, began = dict.fromkeys(todo), time.monotonic()
    seconds: dict[str, list[float]] = defaultdict(list)
    with closing(run_fits(todo, out, n_workers)) as ended:
        for count, (fit, failure) in enumerate(ended, 1):
            del left[fit]
            terminal.aside(f"[{count}/{len(todo)}] ", f"{fit} {failure} {time.monotonic() - began:.0f}")
            if failure:
                yield fit.key, failure
