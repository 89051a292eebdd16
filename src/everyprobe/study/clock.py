"""How long the fits that remain will take, judged by those that have ended."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from everyprobe.study.store import Job


class Clock:
    def __init__(self, todo: Sequence[Job], n_workers: int) -> None:
        self._left = Counter(map(_kind, todo))
        self._n_workers = n_workers
        self._seconds: dict[object, list[float]] = defaultdict(list)

    def left_after(self, fit: Job, seconds: float) -> float:
        """A fit takes as long as others of its learner and size, or of its learner, or any."""
        self._left[_kind(fit)] -= 1
        for key in (_kind(fit), fit.name, None):
            self._seconds[key].append(seconds)
        means = {key: fmean(times) for key, times in self._seconds.items()}
        total = sum(
            count * means.get(kind, means.get(kind[0], means[None]))
            for kind, count in self._left.items()
        )
        return total / max(min(self._n_workers, self._left.total()), 1)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6_000 else f"{seconds / 3_600:.1f} h"


def _kind(fit: Job) -> tuple[str, int]:
    return fit.name, fit.n_rows
