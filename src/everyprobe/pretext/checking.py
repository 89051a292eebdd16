"""`check`: will pretraining on this target serve this label?"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Unpack, get_args, overload

import numpy as np

from everyprobe.api.result import FrameKind, frame_kind_of
from everyprobe.core.arguments import check_choice
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import PretextKeywords
from everyprobe.core.options import Names, Options, accepts
from everyprobe.core.types import Floats
from everyprobe.io.sources.arrays import as_columns, is_named
from everyprobe.pretext.gap import MISMATCH_FROM, left_out_r2, match_gap
from everyprobe.pretext.inputs import Label, Task, discretise
from everyprobe.pretext.pairs import Pairs, read_pairs, targets_by_name
from everyprobe.pretext.results import Check, Ranking
from everyprobe.pretext.ridge import Ridge, sum_of_squares
from everyprobe.pretext.screen import MOST_DIRECTIONS, Screen
from everyprobe.pretext.structure import LEAST_CLASS_ROWS, ByClass, Structure, structure
from everyprobe.pretext.waves import FREQUENCY, Waves
from everyprobe.rows import Standard

_FREQUENCIES = (FREQUENCY, FREQUENCY / 2, FREQUENCY / 4)
_CHOOSING_ROWS = 2_000
_NEAR_TIE = 0.01  # R²


@overload
def check(
    x1: Any,
    x2: Mapping[str, Any],
    y: Any,
    *,
    unlabelled: tuple[Any, Any] | None = ...,
    task: Task = ...,
    n_bins: int | None = ...,
    target_columns: Names | Mapping[str, Names] = ...,
    **options: Unpack[PretextKeywords],
) -> Ranking: ...
@overload
def check(
    x1: Any,
    x2: Any,
    y: Any,
    *,
    unlabelled: tuple[Any, Any] | None = ...,
    task: Task = ...,
    n_bins: int | None = ...,
    target_columns: Names | Mapping[str, Names] = ...,
    **options: Unpack[PretextKeywords],
) -> Check: ...
@accepts
def check(
    x1: Any,
    x2: Any,
    y: Any,
    *,
    unlabelled: tuple[Any, Any] | None = None,
    task: Task = "auto",
    n_bins: int | None = None,
    target_columns: Names | Mapping[str, Names] = None,
    **options: Unpack[PretextKeywords],
) -> Check | Ranking:
    """Estimate how much of a label a linear probe loses, on features that predict x2 from x1.

    Args:
        x1: The input, as an array, a data frame or a path.
        x2: The pretext target, or a mapping from names to several, which are then ranked.
        y: The label of each row.
        unlabelled: More pairs (x1, x2), in the same form. They may include the labelled rows. With
            `missing="drop"`, a row that lacks only its label serves as one too.
        task: "auto" takes text, categories, one-hot rows and up to 20 whole numbers as classes.
            "classification" and "regression" decide it.
        n_bins: Cut a continuous label into this many classes first.
        target_columns: The target's columns in its table, or a mapping with those of each target.

    Returns:
        A `Check` of one target, or a `Ranking` of several.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.regression_example().sample(300)
        >>> ep.pretext.check(x1, x2, y).verdict
        'no mismatch'
    """
    check_choice("task", task, get_args(Task))
    chosen = Options.of(options)
    several = is_named(x2)
    targets = targets_by_name(x2)
    if several and (not targets or len(targets) != len(x2) or "" in targets):
        raise InputError("x2 is a mapping; give it one or more targets, each with its own name.")
    if n_bins is not None and task == "regression":
        raise InputError("n_bins makes classes of the label; leave the task at 'auto'.")
    pairs = read_pairs(x1, targets, y, unlabelled, target_columns, chosen)
    if n_bins is None:
        label = Label.of(pairs.label, task)
    else:
        bins = as_columns(discretise(pairs.label, n_bins), "the label")
        label = Label.of(bins, "classification")
    frame_kind = frame_kind_of([x1, *targets.values(), y])
    checker = _Checker(pairs, label, chosen.settings.random_state)
    checks = {name: checker.check(target, frame_kind) for name, target in pairs.targets.items()}
    if not several:
        return checks[""]
    return Ranking({name: checks[name] for name in _ranked(checks)}, _frame_kind=frame_kind)


def _ranked(checks: Mapping[str, Check]) -> list[str]:
    """Rank by the gap, and the mismatches after the first place by their unscreened R².

    A model that is fitted to noise gives random features, and those can beat a poor target.
    """
    gaps = {name: float(np.nan_to_num(result.gap, nan=1.0)) for name, result in checks.items()}
    names = sorted(checks, key=lambda name: (gaps[name], -checks[name].probe_r2))
    leading = max(sum(gap < MISMATCH_FROM for gap in gaps.values()), 1)
    return names[:leading] + sorted(names[leading:], key=lambda name: -checks[name].unscreened_r2)


def _suited_waves(x1: Floats, label: Floats, seed: int) -> Waves:
    """The waves whose frequency predicts the label best. Finer ones win a near tie.

    No one frequency serves: waves that suit four inputs are too fine for forty.
    """
    sample = np.random.default_rng(seed).permutation(len(label))[:_CHOOSING_ROWS]
    choices = [Waves.of(x1, seed, frequency=frequency) for frequency in _FREQUENCIES]
    scores = np.array([left_out_r2(waves(x1[sample]), label[sample]) for waves in choices])
    return choices[int(np.argmax(scores >= scores.max() - _NEAR_TIE))]


class _Checker:
    """Holds the factorisations that all the targets share. No target affects another's result."""

    def __init__(self, pairs: Pairs, label: Label, seed: int) -> None:
        self._pairs = pairs
        self._label = label
        self._seed = seed
        self._n_labelled = len(label.values)
        self._waves = _suited_waves(pairs.x1, label.values, seed)(pairs.x1)
        self._pair_smoother = Ridge(self._waves)
        self._screen = Screen(self._waves, self._pair_smoother, self._rng(0))
        if len(self._waves) > self._n_labelled:
            self._label_smoother = Ridge(self._waves[: self._n_labelled])
        else:
            self._label_smoother = self._pair_smoother

    def check(self, raw_target: Floats, frame_kind: FrameKind) -> Check:
        target = Standard.of(raw_target)(raw_target)
        screened, pretext = self._screen.predictable_part(target)
        gap = match_gap(
            label_smoother=self._label_smoother,
            pair_smoother=self._pair_smoother,
            target=screened,
            pretext=pretext,
            label=self._label.values,
            rng=self._rng(1),
        )
        unscreened = target - self._pair_smoother.residuals(target)
        explained = max(sum_of_squares(screened) - sum_of_squares(pretext.residuals), 0)
        classes = self._label.classes
        narrow = target if target.shape[1] <= MOST_DIRECTIONS else screened
        return Check(
            n_classes=None if classes is None else int(classes.max()) + 1,
            n_rows=self._n_labelled,
            n_unlabelled=len(target) - self._n_labelled,
            n_dropped=self._pairs.n_dropped,
            n_columns=target.shape[1],
            n_directions=screened.shape[1],
            target_r2=explained / (sum_of_squares(target) or 1),
            unscreened_r2=left_out_r2(unscreened[: self._n_labelled], self._label.values),
            random_state=self._seed,
            inputs=self._pairs.inputs,
            _gap=gap,
            _structure=self._structure(narrow[: self._n_labelled]),
            _frame_kind=frame_kind,
        )

    def _structure(self, target: Floats) -> Structure | None:
        if not (target.any() and self._by_class):
            return None
        return structure(
            self._label_smoother, self._by_class, target, self._label.values, self._rng(2)
        )

    @cached_property
    def _by_class(self) -> ByClass | None:
        classes = self._label.classes
        if classes is None or np.bincount(classes).min() < LEAST_CLASS_ROWS:
            return None
        return ByClass(self._waves[: self._n_labelled], classes)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, 1, stream])
