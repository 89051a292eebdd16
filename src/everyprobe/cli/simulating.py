"""The work of `everyprobe simulate`."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from everyprobe import simulate
from everyprobe.cli import terminal
from everyprobe.core.errors import InputError
from everyprobe.io.paths import check_folder, write_array

_KINDS: dict[str, Callable[..., simulate.Simulation]] = {
    "segments": simulate.segments,
    "autocorrelated": simulate.autocorrelated,
    "sphere-pairs": simulate.sphere_pairs,
}
_COUNTS = ("sources", "segments", "rows", "layers", "sensors")
_ARRAYS = ("x", "sources", "noisy_sources", "segments", "x_paired")


def run_simulate(folder: Path, kind: str, seed: int, flags: Mapping[str, Any]) -> int:
    """`flags` holds None for what the user left to the simulator."""
    check_folder(folder)
    keywords = {}
    for flag, value in flags.items():
        keyword = f"n_{flag}" if flag in _COUNTS else flag
        if value is None:
            continue
        if keyword not in inspect.signature(_KINDS[kind]).parameters:
            raise InputError(
                f"--{flag.replace('_', '-')} means nothing for --kind {kind}; leave it out."
            )
        keywords[keyword] = value
    made = _KINDS[kind](**keywords, random_state=seed)
    arrays = {folder / f"{name}.npy": getattr(made, name) for name in _ARRAYS}
    if stale := [path.name for path, array in arrays.items() if array is None and path.exists()]:
        raise InputError(
            f"{folder} holds {stale[0]} from another kind of simulation; use a new folder."
        )
    folder.mkdir(exist_ok=True)
    for path, array in arrays.items():
        if array is not None:
            write_array(path, array)
            terminal.aside("Wrote ", f"{path}: {' × '.join(f'{size:,}' for size in array.shape)}")
    return 0
