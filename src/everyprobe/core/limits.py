"""Stated limits, checked before the memory is allocated."""

from everyprobe.core.errors import InputError

MAX_FOLDS = 1_000
MAX_MOMENT_GIB = 12
MAX_UNPACKED_GIB = 8
MAX_CHANNELS = 1_024
MAX_SIMULATED_GIB = 2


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


def check_unpacked_size(source: object, n_bytes: int) -> None:
    if n_bytes > MAX_UNPACKED_GIB * 2**30:
        raise InputError(
            f"{source} needs {n_bytes / 2**30:,.1f} GiB once unpacked and the limit is "
            f"{MAX_UNPACKED_GIB} GiB; use a part of it."
        )


def check_simulation_size(n_rows: int, n_columns: int) -> None:
    needed = 8 * n_rows * n_columns / 2**30
    if needed > MAX_SIMULATED_GIB or n_columns > MAX_CHANNELS:
        raise InputError(
            f"A simulation of {n_rows:,} × {n_columns:,} needs {needed:,.1f} GiB an array, and the "
            f"limits are {MAX_SIMULATED_GIB} GiB and {MAX_CHANNELS:,} columns; ask for less."
        )


def check_channel_count(n_channels: int) -> None:
    if n_channels > MAX_CHANNELS:
        raise InputError(
            f"x has {n_channels:,} columns and a learner takes {MAX_CHANNELS:,}; check that rows "
            "are samples, or reduce the columns by PCA first."
        )
