"""Stated limits, checked before the memory is allocated."""

from everyprobe.core.errors import InputError

MAX_FOLDS = 1_000
MAX_MOMENT_GIB = 12


def check_fold_count(n_folds: int) -> None:
    if n_folds > MAX_FOLDS:
        raise InputError(
            f"cv gives {n_folds:,} folds and the limit is {MAX_FOLDS:,}; use fewer folds, and "
            "pass ids that must stay together as groups."
        )


def check_moment_memory(n_columns: int, n_blocks: int) -> None:
    needed = 8 * n_columns**2 * n_blocks / 2**30
    if needed > MAX_MOMENT_GIB:
        raise InputError(
            f"{n_columns:,} columns in {n_blocks:,} blocks need {needed:,.1f} GiB of moments and "
            f"the limit is {MAX_MOMENT_GIB} GiB; check that rows are samples, or use fewer "
            "columns or folds."
        )
