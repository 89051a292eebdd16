"""`Residuals` from the predictions of any model, added up by subgroup and block."""

from dataclasses import dataclass

import numpy as np

from everyprobe.core.types import Floats, Ints
from everyprobe.probes.residuals import Residuals


@dataclass(eq=False)
class _Sums:
    """Over one subgroup's rows, by block. With z the labels less `origin`, and u the errors."""

    origin: Floats  # one of its own rows, so that a constant factor has a scatter of exactly 0
    sizes: Floats  # (B, 3): the rows, their weights, and the squares of those
    errors: Floats  # (B, n, n): u'u
    labels: Floats  # (B, n, n): z'z or, beside controls, the products of their errors v
    singles: Floats  # (B, 5, n): the sums of z, z², u, v and uv. Without controls, v is z

    @classmethod
    def empty(cls, origin: Floats, n_blocks: int) -> "_Sums":
        n = len(origin)
        errors, labels = np.zeros((2, n_blocks, n, n))
        return cls(
            origin.copy(), np.zeros((n_blocks, 3)), errors, labels, np.zeros((n_blocks, 5, n))
        )

    def move(self, origin: Floats, has_controls: bool) -> None:
        """Measure the labels from another origin."""
        step, masses = self.origin - origin, self.sizes[:, 1:2]
        z, squares, u, v, uv = self.singles.transpose(1, 0, 2)
        if not has_controls:
            half = (z + masses * step / 2)[:, :, None] * step
            self.labels += half + half.transpose(0, 2, 1)
            uv += u * step
            v += masses * step
        squares += (2 * z + masses * step) * step
        z += masses * step
        self.origin = origin


class ResidualSums:
    """Sums of rows that were added apart can be merged."""

    def __init__(self, n_blocks: int, weighted: bool, has_controls: bool) -> None:
        self._n_blocks, self._weighted, self._has_controls = n_blocks, weighted, has_controls
        self._by_subgroup: dict[int, _Sums] = {}

    def add(
        self,
        cells: Ints,
        factors: Floats,
        predicted: Floats,
        baseline: Floats | None,
        row_weights: Floats | None,
    ) -> None:
        """`cells` are as `Cells.index` has them. `baseline` is what any controls predict alone."""
        order = np.argsort(cells, kind="stable")
        if row_weights is not None:
            order = order[row_weights[order] > 0]
        starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        for rows in np.split(order, starts)[1:]:
            subgroup, block = divmod(int(cells[rows[0]]), self._n_blocks)
            labels = factors[rows]
            if subgroup not in self._by_subgroup:
                self._by_subgroup[subgroup] = _Sums.empty(labels[0], self._n_blocks)
            sums = self._by_subgroup[subgroup]
            weights = np.ones(len(rows)) if row_weights is None else row_weights[rows]
            u, z = labels - predicted[rows], labels - sums.origin
            v = z if baseline is None else labels - baseline[rows]
            sums.sizes[block] += len(rows), weights.sum(), weights @ weights
            sums.singles[block] += [weights @ part for part in (z, z * z, u, v, u * v)]
            if row_weights is not None:
                u, v = (part * np.sqrt(weights)[:, None] for part in (u, v))
            sums.errors[block] += u.T @ u
            sums.labels[block] += v.T @ v

    def merge(self, other: "ResidualSums") -> "ResidualSums":
        for subgroup, theirs in other._by_subgroup.items():
            ours = self._by_subgroup.setdefault(subgroup, theirs)
            if ours is not theirs:
                theirs.move(ours.origin, self._has_controls)
                for name in ("sizes", "errors", "labels", "singles"):
                    getattr(ours, name)[...] += getattr(theirs, name)
        return self

    def residuals(self) -> dict[int, Residuals]:
        """Of each subgroup that has rows, about its own mean. The sums are used up."""
        codes = sorted(self._by_subgroup)
        return {code: self._residuals(self._by_subgroup.pop(code)) for code in codes}

    def _residuals(self, sums: _Sums) -> Residuals:
        mean = sums.origin + sums.singles[:, 0].sum(axis=0) / sums.sizes[:, 1].sum()
        sums.move(mean, self._has_controls)
        held = sums.sizes[:, 0] > 0
        counts, masses, squared_weights = sums.sizes[held].T
        return Residuals(
            counts=counts.astype(np.int64),
            errors=sums.errors[held],
            spreads=sums.labels[held],
            weights=masses if self._weighted else None,
            squared_weights=squared_weights if self._weighted else None,
            totals=sums.singles[held, 1] if self._has_controls else None,
            first_order=sums.singles[held, 2:],
        )
