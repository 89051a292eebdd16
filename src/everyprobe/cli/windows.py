"""`--window`: an audit of windows in place of rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from everyprobe.core.errors import InputError
from everyprobe.core.types import Ints
from everyprobe.io.sources.reader import Dataset


@dataclass(frozen=True)
class Windows:
    length: int
    hop: int | None
    statistics: list[str]  # of the factors
    n_folds: int

    @classmethod
    def of(cls, flags: Mapping[str, Any], cv: int | None) -> "Windows | None":
        if flags["window"] is None:
            if flags["hop"] or flags["pool_factors"]:
                raise InputError("--hop and --pool-factors are for windows; give --window too.")
            return None
        if flags["groups"] or cv is None:
            raise InputError("Windows make their own folds; leave out --groups and --cv none.")
        statistics = [each.strip().lower() for each in (flags["pool_factors"] or "mean").split(",")]
        return cls(flags["window"], flags["hop"], statistics, cv)

    def pooled(self, data: Dataset, is_test: bool) -> tuple[Dataset, Ints]:
        """With the fold of each window. A window has the id of its first row."""
        from everyprobe.api.windows import WindowPooler  # scikit-learn is slow to import

        pooler = WindowPooler(self.length, self.hop, cv=1 if is_test else self.n_folds)
        n_rows, features = len(data.factors), pooler._pooled(data.features)
        factors = pooler.set_params(statistics=self.statistics)._pooled(data.factors)
        ids = None if data.ids is None else data.ids[pooler.starts(n_rows)]
        return replace(data, features=features, factors=factors, ids=ids), pooler.folds(n_rows)
