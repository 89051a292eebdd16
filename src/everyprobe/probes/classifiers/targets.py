"""The factors that are classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import AnyArray, Floats, Ints
from everyprobe.rows import Schema

ONE_HOT = "one-hot"  # the name of the target that a set of columns makes together


@dataclass(frozen=True)
class Target:
    """A category, some columns of which each row has one, or a factor of two values."""

    name: str
    levels: tuple[str, ...]
    columns: tuple[int, ...]  # among the factors: one for each level, or one for both
    values: tuple[float, float] = (0.0, 1.0)  # of a single column, for the two levels

    def scores(self, factors: AnyArray) -> Floats:
        """A column for each level, from the factors or from predictions of them."""
        chosen = factors[:, list(self.columns)]
        if len(self.columns) == len(self.levels):
            return np.asarray(chosen)
        second = (chosen.astype(np.float64) - self.values[0]) / (self.values[1] - self.values[0])
        return np.hstack([1 - second, second])

    def scores_as_weights(self, weights: Floats) -> Floats:
        """The same for a linear model, with a row for each factor and its constant term last."""
        scores = self.scores(np.vstack([weights.T, np.zeros(len(weights))]))
        scores[:-2] -= scores[-1]
        return scores[:-1].T

    def codes(self, factors: AnyArray) -> Ints:
        """Each row's level, or -1 where it has none."""
        scores = self.scores(factors)
        return np.asarray(np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1)))


def targets_among(schema: Schema, values: AnyArray, numbers: Sequence[int]) -> list[Target]:
    """`values` are some rows of the factors, and `numbers` the columns that may be classes too."""
    targets = [
        Target(name, tuple(schema.names[at][len(name) + 1 :] for at in columns), tuple(columns))
        for name, columns in schema.members.items()
        if schema.names[columns[0]] in schema.categories and len(columns) > 1
    ]
    chosen = values[:, numbers].astype(np.float64)
    low, high = (end.reduce(chosen, initial=np.nan) for end in (np.fmin, np.fmax))
    between = ((chosen > low) & (chosen < high)).any(axis=0)
    flags = np.array(numbers, int)[~between & (low >= 0) & (high <= 1) & (low % 1 + high % 1 == 0)]
    if len(flags) > 1 and (values[:, flags].sum(axis=1, dtype=np.float64) == 1).all():
        names = tuple(schema.names[at] for at in flags)
        return [*targets, Target(ONE_HOT, names, tuple(flags.tolist()))]
    for place in np.flatnonzero(~between & (low < high)).tolist():
        ends = float(low[place]), float(high[place])
        levels = tuple(f"{end:.7g}" for end in ends)
        targets.append(Target(schema.names[numbers[place]], levels, (numbers[place],), ends))
    return targets
