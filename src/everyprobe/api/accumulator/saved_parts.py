"""Rows that were saved apart never meet in one sample, so their means and hashes are compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from everyprobe.checks.copies import fingerprints
from everyprobe.core.errors import Finding
from everyprobe.core.types import Floats, Ints
from everyprobe.io.saved.container import Arrays, Header
from everyprobe.rows.sample import LEAST_ROWS, MOST_ROWS, Sample
from everyprobe.run.state import State

_LARGE_GAIN = 0.05  # in R²
_CLEAR_ERRORS = 6  # of a chi-square, which is skewed
_LEAST_MATCHES = 5


@dataclass(frozen=True, eq=False)
class SavedParts:
    """Each part is what an accumulator got between two saves."""

    n_parts: int
    mass: float
    factors: tuple[str, ...]  # the last columns, which follow those of the features
    mean: Floats
    between: Floats  # each column's scatter between the parts' means
    hashes: Ints  # of some rows' features
    n_copies: float = 0.0  # about how many pairs of equal rows lie in different parts

    @classmethod
    def of(cls, state: State) -> "SavedParts":
        """All its rows as one part."""
        mass, mean, _ = _totals(state)
        return cls(1, mass, state.factors.names, mean, np.zeros_like(mean), np.empty(0, np.int64))

    @classmethod
    def up_to_now(
        cls, saved: "SavedParts | None", state: State, sample: Sample | None
    ) -> "SavedParts":
        """With the state's other rows as one more part. The sample is drawn from those."""
        latest = cls.of(state)
        if saved is not None:
            saved, mass = saved._with_factors(latest.factors), latest.mass - saved.mass
            if mass <= 1e-9 * latest.mass:
                return saved
            mean = latest.mean + (latest.mean - saved.mean) * saved.mass / mass
            latest = replace(latest, mass=mass, mean=mean)
        if sample is not None and len(sample):
            latest = replace(latest, hashes=fingerprints(sample.representation))
        return latest if saved is None else saved + latest

    def __add__(self, other: "SavedParts") -> "SavedParts":
        factors = tuple(dict.fromkeys([*self.factors, *other.factors]))
        ours, theirs = self._with_factors(factors), other._with_factors(factors)
        mass, step = ours.mass + theirs.mass, theirs.mean - ours.mean
        n_copies = ours.n_copies + theirs.n_copies
        if (matches := np.isin(ours.hashes, theirs.hashes).sum()) >= _LEAST_MATCHES:
            n_copies += matches * ours.mass / len(ours.hashes) * theirs.mass / len(theirs.hashes)
        return SavedParts(
            n_parts=ours.n_parts + theirs.n_parts,
            mass=mass,
            factors=factors,
            mean=ours.mean + step * theirs.mass / mass,
            between=ours.between + theirs.between + step**2 * ours.mass * theirs.mass / mass,
            hashes=np.sort(np.concatenate([ours.hashes, theirs.hashes]))[:MOST_ROWS],
            n_copies=float(n_copies),
        )

    def gain_from_copies(self, state: State) -> float:
        """In R², which is about d / N for each copy that a row has."""
        return 2 * self.n_copies / self.mass * len(state.features.names) / state.n_rows

    def doubts(self, state: State) -> Iterator[Finding]:
        """Parts that differ in their features and in their labels may be subjects or sessions."""
        n_features, n_gaps = len(state.features.names), self.n_parts - 1
        if not n_gaps or state.n_rows < max(LEAST_ROWS, 2 * self.n_parts):
            return
        squares = _totals(state)[2]
        between = self._with_factors(state.factors.names).between
        by_luck = n_gaps / (state.n_rows - 1)
        shares = np.divide(between, squares, np.full_like(squares, by_luck), where=squares > 0)
        shares = (shares - by_luck) / (1 - by_luck)
        of_features, of_factors = shares[:n_features].mean(), shares[n_features:].max()
        error = by_luck * (2 / n_gaps) ** 0.5
        gain = min(n_features * of_features / n_gaps, 1) * of_factors
        if min(of_features, of_factors) > _CLEAR_ERRORS * error and gain > _LARGE_GAIN:
            yield Finding(
                "dependent_rows",
                f"The rows came in {self.n_parts:,} parts that were saved apart, and that differ "
                "in both features and labels, so the probe may only have learned to know the "
                "parts; give update() groups=, or give the accumulator split='shuffled' to accept "
                "that.",
                ambiguous=True,
            )

    def pack(self) -> tuple[Header, Arrays]:
        header = {"count": self.n_parts, "copies": self.n_copies}
        return header, {"between": self.between, "hashes": self.hashes}

    @classmethod
    def unpack(cls, header: Header | None, arrays: Arrays, state: State) -> "SavedParts":
        if header is None:
            return cls.of(state)
        return replace(
            cls.of(state),
            n_parts=header["count"],
            between=arrays["between"],
            hashes=arrays["hashes"],
            n_copies=header["copies"],
        )

    def _with_factors(self, factors: tuple[str, ...]) -> "SavedParts":
        """A level that a part lacks is 0 in all its rows."""
        first = len(self.mean) - len(self.factors)
        place = {name: first + at for at, name in enumerate(self.factors)}
        columns = [*range(first), *(place.get(name, -1) for name in factors)]
        mean, between = (np.append(one, 0)[columns] for one in (self.mean, self.between))
        return replace(self, factors=factors, mean=mean, between=between)


def _totals(state: State) -> tuple[float, Floats, Floats]:
    """The mass of all the rows, and the mean and the scatter of each feature and each factor."""
    blocks = [*state.moments.values()]
    masses, means = np.array([one.mass for one in blocks]), np.array([one.mean for one in blocks])
    mean = means[0] + masses @ (means - means[0]) / masses.sum()
    squares = sum(one.squares for one in blocks) + masses @ (means - mean) ** 2
    controls = blocks[0].controls
    return float(masses.sum()), np.delete(mean, controls), np.delete(squares, controls)
