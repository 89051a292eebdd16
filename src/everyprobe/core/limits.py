"""Stated limits, checked before the memory is allocated."""

from collections.abc import Sequence

from everyprobe.core.errors import InputError

MAX_FOLDS = 1_000
MAX_FEATURES = 65_536
MAX_FACTORS = 4_096
MAX_OWN_PENALTIES = 1_024  # factors
MAX_FACTORS_WITH_GAPS = 1_024
MAX_GAP_GIB = 1
MAX_LEVELS = 2_000
MAX_QR_COLUMNS = 4_096
MAX_MOMENT_GIB = 16
MAX_UNPACKED_GIB = 8
MAX_CHANNELS = 1_024
MAX_SIMULATED_GIB = 2
MAX_LANDMARKS = 4_096
MAX_LAGS = 32
MAX_PRETEXT_ROWS = 200_000
MAX_TARGET_COLUMNS = 4_096
MAX_FITS = 5_000
MAX_SUBGROUPS, MAX_SUBGROUP_GIB = 1_000, 4
MAX_DOMAINS = 32
# Up to this many features, neighbours are found with a tree. Past it, every pair is compared.
TREE_FEATURES = 8
MAX_TREE_ROWS, MAX_COMPARED_ROWS = 2_000_000, 100_000

# With this many columns to a row or more, the probes are solved among the rows.
COLUMNS_PER_ROW = 3
_SQUARES_OF_A_SOLVE = 10
_SQUARES_OF_A_RESULT = 40


def check_fold_count(n_folds: int) -> None:
    if n_folds > MAX_FOLDS:
        raise InputError(
            f"cv gives {n_folds:,} folds and the limit is {MAX_FOLDS:,}; use fewer folds, and "
            "pass ids that must stay together as groups."
        )


def check_column_count(role: object, n_columns: int) -> None:
    if n_columns > MAX_FEATURES:
        raise InputError(
            f"Found {n_columns:,} columns in {role} and the limit is {MAX_FEATURES:,} (their "
            f"moments would need {_gib(n_columns**2):,.0f} GiB a block); transpose if rows are "
            "not samples, or reduce the columns first."
        )


def check_factor_count(n_factors: int) -> None:
    if n_factors > MAX_FACTORS:
        raise InputError(
            f"Found {n_factors:,} factors and the limit is {MAX_FACTORS:,} (their result would "
            f"need {_gib(_SQUARES_OF_A_RESULT * n_factors**2):,.1f} GiB); check that the "
            "features come first, or audit fewer factors."
        )


def check_level_count(where: str, n_levels: int, n_rows: int) -> None:
    if n_levels > MAX_LEVELS:
        raise InputError(
            f"{where} has {n_levels:,} levels and the limit is {MAX_LEVELS:,} (one-hot, they would "
            f"need {_gib(n_levels * n_rows + _SQUARES_OF_A_RESULT * n_levels**2):,.1f} GiB); "
            "merge rare levels, or leave the column out."
        )


def check_subgroup_count(where: str, count: int, noun: str = "subgroups") -> None:
    limit = MAX_DOMAINS if noun == "domains" else MAX_SUBGROUPS
    if count > limit:
        raise InputError(
            f"{where} gives {count:,} {noun} and the limit is {limit:,}; merge the rare values, or "
            "cut a quantity into a few ranges first."
        )


def check_subgroup_memory(n_subgroups: int, n_blocks: int, n_factors: int) -> None:
    if (needed := _gib(2 * n_subgroups * n_blocks * n_factors**2)) > MAX_SUBGROUP_GIB:
        raise InputError(
            f"{n_subgroups:,} subgroups with {n_factors:,} factors or classes need {needed:,.1f} "
            f"GiB and the limit is {MAX_SUBGROUP_GIB} GiB; use fewer of either."
        )


def check_gap_memory(n_patterns: int, n_factors: int) -> None:
    if n_factors > MAX_FACTORS_WITH_GAPS or _gib(n_patterns * n_factors**2) > MAX_GAP_GIB:
        raise InputError(
            f"The gaps of {n_factors:,} factors form {n_patterns:,} patterns, which need "
            f"{_gib(n_patterns * n_factors**2):,.1f} GiB, and the limits are "
            f"{MAX_FACTORS_WITH_GAPS:,} factors and {MAX_GAP_GIB} GiB; audit fewer at a time."
        )


def check_moment_memory(n_columns: int, n_blocks: int) -> None:
    _check_moments(n_columns, n_blocks, n_blocks * n_columns**2)


def check_root_memory(n_columns: int, block_sizes: Sequence[int]) -> None:
    held = sum(min(size, n_columns) for size in block_sizes)
    side = held if COLUMNS_PER_ROW * held <= n_columns else n_columns
    _check_moments(n_columns, len(block_sizes), max(held, _SQUARES_OF_A_SOLVE * side) * n_columns)


def _check_moments(n_columns: int, n_blocks: int, n_values: int) -> None:
    if _gib(n_values) > MAX_MOMENT_GIB:
        raise InputError(
            f"{n_columns:,} columns in {n_blocks:,} blocks need {_gib(n_values):,.1f} GiB of "
            f"moments and the limit is {MAX_MOMENT_GIB} GiB; check that rows are samples, or use "
            "fewer columns or folds."
        )


def _gib(n_values: int) -> float:
    return 8 * n_values / 2**30


def check_unpacked_size(source: object, n_bytes: int) -> None:
    if n_bytes > MAX_UNPACKED_GIB * 2**30:
        raise InputError(
            f"{source} needs {n_bytes / 2**30:,.1f} GiB once unpacked and the limit is "
            f"{MAX_UNPACKED_GIB} GiB; use a part of it."
        )


def check_simulation_size(n_rows: int, n_columns: int) -> None:
    needed = _gib(n_rows * n_columns)
    if needed > MAX_SIMULATED_GIB or n_columns > MAX_CHANNELS:
        raise InputError(
            f"A simulation of {n_rows:,} × {n_columns:,} needs {needed:,.1f} GiB an array, and the "
            f"limits are {MAX_SIMULATED_GIB} GiB and {MAX_CHANNELS:,} columns; ask for less."
        )


def check_neighbour_rows(n_rows: int, n_features: int) -> None:
    limit = MAX_TREE_ROWS if n_features <= TREE_FEATURES else MAX_COMPARED_ROWS
    if n_rows > limit:
        raise InputError(
            f"Found {n_rows:,} rows, and with {n_features:,} features the limit for nearest "
            f"neighbours is {limit:,}; use a sample of the rows."
        )


def check_channel_count(n_channels: int) -> None:
    if n_channels > MAX_CHANNELS:
        raise InputError(
            f"x has {n_channels:,} columns and a learner takes {MAX_CHANNELS:,}; check that rows "
            "are samples, or reduce the columns by PCA first."
        )


def check_fit_count(n_fits: int) -> None:
    if n_fits > MAX_FITS:
        raise InputError(
            f"This study has {n_fits:,} fits and the limit is {MAX_FITS:,}; shorten its lists, or "
            "split it."
        )


def check_pretext_size(role: str, n_rows: int, n_columns: int, is_target: bool) -> None:
    if n_rows > MAX_PRETEXT_ROWS or _gib(n_rows * n_columns) > MAX_SIMULATED_GIB:
        raise InputError(
            f"Found {n_rows:,} × {n_columns:,} values in {role}, and the limits are "
            f"{MAX_PRETEXT_ROWS:,} rows and {MAX_SIMULATED_GIB} GiB; use a sample of the rows."
        )
    if is_target and n_columns > MAX_TARGET_COLUMNS:
        raise InputError(
            f"Found {n_columns:,} columns in {role} and the limit is {MAX_TARGET_COLUMNS:,}; "
            "reduce them by PCA first."
        )
