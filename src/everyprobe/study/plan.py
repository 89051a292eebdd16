"""From a study to its fits. Everything that can be checked beforehand is checked here."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from everyprobe.core.errors import InputError, counted
from everyprobe.core.limits import check_fit_count, check_simulation_size
from everyprobe.core.types import Floats
from everyprobe.simulate.scenes import MOST_MICROPHONES, RATE, SceneMixing
from everyprobe.simulate.sources import Distribution
from everyprobe.study.estimators import check_estimator, source_digest
from everyprobe.study.recipes import SWEEP_REVISION, recipe_of
from everyprobe.study.spec import SENSORS, Grid, LearnerSpec, Sources, Study, Sweep
from everyprobe.study.store import key_of

_RAW = LearnerSpec(estimator="sklearn.preprocessing.FunctionTransformer")
_LINEAR = ("microphones", "linear")


@dataclass(frozen=True)
class Cell:
    """One setting of a sweep's data. Its fields are part of each fit's key."""

    sources: Sources
    instruments: tuple[str, ...]
    n_sources: int
    mixing: SceneMixing
    layers: int
    segments: int
    segment_length: int
    distribution: Distribution
    noise: float
    theory: bool

    def __str__(self) -> str:
        what = " + ".join(self.instruments) or counted(self.n_sources, "source")
        if self.sources in ("autocorrelated", "sphere-pairs"):
            what += f" ({self.sources})"
        noise = f", noise {self.noise:g}" if self.noise else ""
        return f"{what}, {self.mixing_label}, {self.segments} segments{noise}"

    @property
    def is_linear(self) -> bool:
        return self.mixing in _LINEAR

    @property
    def mixing_label(self) -> str:
        kind = "" if self.mixing == "thesis" else f" of {self.mixing}"
        return self.mixing if self.is_linear else counted(self.layers, "layer") + kind


@dataclass(frozen=True, eq=False)
class Fit:
    """One learner on one cell with one seed."""

    sweep: str
    name: str
    cell: Cell
    learner: LearnerSpec
    seed: int
    code: str  # a digest of the estimator's source
    sound: Sequence[Floats] = field(repr=False)  # two seconds of each of the cell's instruments

    @cached_property
    def key(self) -> str:
        recipe = recipe_of(self.learner, SWEEP_REVISION)
        return key_of(asdict(self.cell), self.learner, self.seed, self.code, recipe, self.sound)

    @property
    def n_rows(self) -> int:
        return self.cell.segments * self.cell.segment_length

    def __str__(self) -> str:
        return f"{self.name} on {self.cell}, seed {self.seed}"


def plan(study: Study, sound: Mapping[str, Floats]) -> list[Fit]:
    """Seed by seed, so that an unfinished study has whole sweeps."""
    lineups = {name: _lineup(study, sweep) for name, sweep in study.sweeps.items()}
    seeds = list(dict.fromkeys(study.seeds))
    per_seed = sum(
        _cell_count(sweep, len(sound)) * len(lineups[name]) for name, sweep in study.sweeps.items()
    )
    check_fit_count(len(seeds) * per_seed)
    fits: list[Fit] = []
    for title, sweep in study.sweeps.items():
        cells = list(dict.fromkeys(_cells(title, sweep, list(sound))))
        for name, learner in lineups[title].items():
            check_estimator(name, _filled(learner, cells[0]), "transform")
        codes = {name: source_digest(learner) for name, learner in lineups[title].items()}
        for cell, (name, learner) in itertools.product(cells, lineups[title].items()):
            fits += [
                Fit(
                    sweep=title,
                    name=name,
                    cell=cell,
                    learner=_filled(learner, cell),
                    seed=seed,
                    code=codes[name],
                    sound=[sound[instrument] for instrument in cell.instruments],
                )
                for seed in seeds[: learner.n_seeds]
            ]
    return sorted(fits, key=lambda fit: seeds.index(fit.seed))


def _lineup(study: Study, sweep: Sweep) -> dict[str, LearnerSpec]:
    learners = study.learners | sweep.learners
    if SENSORS in learners:
        raise InputError(f"Every study scores the raw sensors as {SENSORS!r}; rename that learner.")
    return learners | {SENSORS: _RAW}


def _cell_count(sweep: Sweep, n_instruments: int) -> int:
    sets = sum(math.comb(n_instruments, n) if sweep.recorded else 1 for n in sweep.n_sources)
    axes = (getattr(sweep, key) for key in Grid.model_fields if key != "n_sources")
    return sets * math.prod(map(len, axes))


def _cells(title: str, sweep: Sweep, instruments: Sequence[str]) -> Iterator[Cell]:
    _check_sweep(f"sweeps.{title}", sweep, len(instruments))
    length = RATE if sweep.recorded else sweep.segment_length
    for sources, mixing, n in itertools.product(sweep.sources, sweep.mixing, sweep.n_sources):
        sets = itertools.combinations(instruments, n) if sweep.recorded else [()]
        depths = [1] if mixing in _LINEAR else sweep.layers
        for names, noise, layers, count in itertools.product(
            sets, sweep.noise, depths, sweep.segments
        ):
            check_simulation_size(max(count * length, layers * n), n)
            yield Cell(
                sources=sources,
                instruments=names,
                n_sources=n,
                mixing=mixing,
                layers=layers,
                segments=count,
                segment_length=length,
                distribution=sweep.distribution,
                noise=noise,
                theory=sweep.theory,
            )


def _check_sweep(where: str, sweep: Sweep, n_instruments: int) -> None:
    recorded = sweep.recorded
    if recorded and len(set(sweep.sources)) > 1:
        raise InputError(
            f"{where}.sources lists instruments with others; give them their own sweep."
        )
    if recorded:
        meaningless = ["noise", "segment_length", "distribution"]
    else:
        meaningless = [] if "segments" in sweep.sources else ["distribution"]
    for key in meaningless:
        if key in sweep.model_fields_set:
            raise InputError(f"{where}.{key} means nothing for {sweep.sources[0]}; leave it out.")
    if recorded and min(sweep.n_sources) > n_instruments:
        raise InputError(
            f"{where} mixes {min(sweep.n_sources)} instruments and there are {n_instruments}; "
            "lower its n_sources, or add recordings."
        )
    suits_microphones = recorded and max(sweep.n_sources) <= MOST_MICROPHONES
    if "microphones" in sweep.mixing and not suits_microphones:
        raise InputError(
            f"{where}.mixing has 'microphones', which takes up to {MOST_MICROPHONES} instruments; "
            "use 'linear'."
        )


def _filled(learner: LearnerSpec, cell: Cell) -> LearnerSpec:
    """With the cell's own values for the settings that ask for them."""
    variables = {f"${key}": getattr(cell, key) for key in ("layers", "n_sources", "segments")}

    def value(given: Any) -> Any:
        if not (isinstance(given, str) and given.startswith("$")):
            return given
        if given not in variables:
            raise InputError(
                f"The setting {given!r} names nothing; use one of {', '.join(variables)}."
            )
        return variables[given]

    settings = {key: value(given) for key, given in learner.settings.items()}
    return learner.model_copy(update={"settings": settings})
