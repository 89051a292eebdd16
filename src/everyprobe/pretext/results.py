"""The results of `check`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from everyprobe.io.paths import PathLike, write_text
from everyprobe.pretext import wording
from everyprobe.pretext.gap import Gap, Ruling
from everyprobe.pretext.structure import Structure
from everyprobe.report import export

_FIELDS = (
    *("gap", "gap_ci", "verdict", "explanation"),
    *("probe_r2", "unscreened_r2", "smoother_r2", "target_r2"),
    *("nonseparability", "redundancy_rank", "label_retention", "task", "n_classes", "n_rows"),
    *("n_unlabelled", "n_dropped", "n_columns", "n_directions", "random_state", "inputs"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """How well pretraining on one target would serve one label. `check` makes one.

    Attributes:
        n_classes: How many classes the label has, or None for a regression.
        n_rows: How many labelled rows there were.
        n_unlabelled: How many more pairs there were.
        n_dropped: How many rows were left out.
        n_columns: How many columns the target has.
        n_directions: In how many directions the input predicts the target.
        target_r2: The share of the standardized target that the input predicts.
        unscreened_r2: As `probe_r2`, but with the columns that the input does not predict too.
        random_state: The seed.
        inputs: A description of each input.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.regression_example().sample(200)
        >>> result = ep.pretext.check(x1, x2, y)
        >>> result.n_rows
        200
    """

    _gap: Gap
    n_classes: int | None
    n_rows: int  # labelled
    n_unlabelled: int
    n_dropped: int
    n_columns: int  # of the target
    n_directions: int  # of the target, that the input predicts
    target_r2: float  # the share of the standardized target that the input predicts
    unscreened_r2: float  # as probe_r2, but with the columns that the input does not predict
    random_state: int
    inputs: Mapping[str, str]
    _structure: Structure | None

    @property
    def task(self) -> str:
        """How the label was taken.

        Returns:
            "regression" or "classification".

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.task
            'regression'
        """
        return "regression" if self.n_classes is None else "classification"

    @property
    def gap(self) -> float:
        """The share of the predictable label that the probe loses.

        Returns:
            A share from 0 to 1, or NaN if nothing of the label is predictable.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.gap < 0.1
            True
        """
        return self._gap.value

    @property
    def gap_ci(self) -> tuple[float, float]:
        """Where the true gap lies, as far as the smoother can fit the label and the target.

        Returns:
            The two ends of a 95% interval.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.gap_ci[1] < 0.3
            True
        """
        return self._gap.interval

    @property
    def verdict(self) -> Ruling:
        """The gap in a word or two.

        Returns:
            "no mismatch", "partial", "mismatch" or "undetermined".

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.verdict
            'no mismatch'
        """
        return self._gap.ruling

    @property
    def explanation(self) -> str:
        """The verdict and its reasons.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> str(result) == result.explanation
            True
        """
        return str(wording.of_check(self))

    @property
    def probe_r2(self) -> float:
        """How well a linear probe on the predicted target predicts the label.

        Returns:
            Its leave-one-out R².

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.probe_r2 > 0.5
            True
        """
        return self._gap.probe_r2

    @property
    def smoother_r2(self) -> float:
        """How well the label is predicted from the input, with no pretraining.

        Returns:
            The smoother's leave-one-out R².

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.smoother_r2 > 0.5
            True
        """
        return self._gap.smoother_r2

    @property
    def nonseparability(self) -> float | None:
        """How far the input and the class interact in the target.

        Returns:
            Their share of the target's predictable part, or None unless the label is classes.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> print(result.nonseparability)
            None
        """
        return self._structure.nonseparability if self._structure else None

    @property
    def redundancy_rank(self) -> int | None:
        """In how many directions the target depends on the input within a class.

        Returns:
            The count, or None unless the label is classes.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.classification_example().sample(150)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.redundancy_rank
            2
        """
        return self._structure.redundancy_rank if self._structure else None

    @property
    def label_retention(self) -> float | None:
        """What is left of the weakest contrast between classes, outside the redundant directions.

        Returns:
            A share from 0 to 1, or None unless the label is classes.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> print(result.label_retention)
            None
        """
        return self._structure.label_retention if self._structure else None

    def to_dict(self) -> dict[str, Any]:
        """The check as `--json` writes it.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.to_dict()["task"]
            'regression'
        """
        return export.document(**{name: getattr(self, name) for name in _FIELDS})

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, x2, y)
            >>> result.report("pretext.html")
        """
        write_text(path, wording.page({"the target": self}))

    def __repr__(self) -> str:
        return f"Check(gap={self.gap:.3g}, verdict={self.verdict!r})"

    def __str__(self) -> str:
        return self.explanation


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Several targets, checked against one label. `check` makes one.

    Attributes:
        checks: The `Check` of each target by name, in the order of `ranking`.

    Example:
        >>> import everyprobe as ep
        >>> x1, x2, y = ep.pretext.regression_example().sample(200)
        >>> result = ep.pretext.check(x1, {"both": x2, "first": x2[:, 0]}, y)
        >>> result.checks["both"].gap < result.checks["first"].gap
        True
    """

    checks: Mapping[str, Check]

    @property
    def ranking(self) -> list[str]:
        """The targets in order of their gap, but for mismatches after the first place.

        Those go by `unscreened_r2`, since fits to noise can serve a probe better than they do.

        Returns:
            Their names, the best first.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, {"both": x2, "first": x2[:, 0]}, y)
            >>> result.ranking
            ['both', 'first']
        """
        return list(self.checks)

    @property
    def explanation(self) -> str:
        """Which target to pretrain on, and why.

        Returns:
            A few lines of text.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, {"both": x2, "first": x2[:, 0]}, y)
            >>> "both" in result.explanation
            True
        """
        return str(wording.of_ranking(self.checks))

    def to_dict(self) -> dict[str, Any]:
        """The ranking as `--json` writes it.

        Returns:
            Plain values that `json.dumps` takes, with None in place of NaN.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, {"both": x2, "first": x2[:, 0]}, y)
            >>> result.to_dict()["ranking"]
            ['both', 'first']
        """
        checks = {name: each.to_dict() for name, each in self.checks.items()}
        return export.document(explanation=self.explanation, ranking=self.ranking, checks=checks)

    def report(self, path: PathLike) -> None:
        """Write the report: one HTML file that opens offline.

        Args:
            path: The file to write.

        Example:
            >>> import everyprobe as ep
            >>> x1, x2, y = ep.pretext.regression_example().sample(200)
            >>> result = ep.pretext.check(x1, {"both": x2, "first": x2[:, 0]}, y)
            >>> result.report("pretext.html")
        """
        write_text(path, wording.page(self.checks))

    def __repr__(self) -> str:
        return f"Ranking({self.ranking})"

    def __str__(self) -> str:
        lines = (
            f"{name}: gap {wording.gap_of(each)}, {each.verdict}"
            for name, each in self.checks.items()
        )
        return "\n".join([self.explanation, *lines])
