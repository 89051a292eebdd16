"""`everyprobe simulate`."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

import everyprobe as ep
from everyprobe.cli import terminal
from everyprobe.cli.flags import flag, with_options
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import SeedKeywords

_ARRAYS = ("x", "sources", "noisy_sources", "segments", "x_paired")
_SEGMENTS = "For --kind segments"
_OTHERS = "For the other kinds"
_ANY = "For any kind"


@with_options(SeedKeywords)
def simulate(
    folder: Annotated[Path, Argument(help="Where to write x.npy, sources.npy and the rest.")],
    kind: Annotated[
        Literal["segments", "autocorrelated", "sphere-pairs"], flag("The sources.")
    ] = "segments",
    sources: Annotated[int | None, flag("How many sources.", "N", min=1)] = None,
    segments: Annotated[
        int | None, flag("How many segments.", "N", min=1, rich_help_panel=_SEGMENTS)
    ] = None,
    segment_length: Annotated[
        int | None, flag("The rows in each.", "N", min=1, rich_help_panel=_SEGMENTS)
    ] = None,
    distribution: Annotated[
        Literal["laplace", "gaussian"] | None,
        flag("That of the sources.", rich_help_panel=_SEGMENTS),
    ] = None,
    rows: Annotated[int | None, flag("How many rows.", "N", min=1, rich_help_panel=_OTHERS)] = None,
    coefficient: Annotated[
        float | None, flag("For autocorrelated: that of AR(1).", rich_help_panel=_OTHERS)
    ] = None,
    spread: Annotated[
        float | None, flag("For sphere-pairs: a partner's distance.", rich_help_panel=_OTHERS)
    ] = None,
    mixing: Annotated[
        Literal["thesis", "tcl2016", "linear", "smooth"], flag("From sources to sensors.")
    ] = "thesis",
    layers: Annotated[int | None, flag("The mixing's depth.", "N", min=1)] = None,
    sensors: Annotated[
        int | None, flag("How many. Default: one a source.", "N", min=1, rich_help_panel=_ANY)
    ] = None,
    noise: Annotated[
        float, flag("The deviation of noise on the sources.", rich_help_panel=_ANY)
    ] = 0.0,
    **options: Any,
) -> int:
    """Write known sources, and a mixture of them."""
    from everyprobe.io.own_files import writing_own_files
    from everyprobe.io.paths import check_folder, write_array

    check_folder(folder)
    make = getattr(ep.simulate, kind.replace("-", "_"))
    given = {
        "n_sources": sources,
        "n_segments": segments,
        "n_rows": rows,
        "segment_length": segment_length,
        "n_layers": layers,
        "n_sensors": sensors,
        "distribution": distribution,
        "coefficient": coefficient,
        "spread": spread,
    }
    options |= {keyword: value for keyword, value in given.items() if value is not None}
    if unsuited := options.keys() - inspect.signature(make).parameters:
        name = min(unsuited).removeprefix("n_").replace("_", "-")
        raise InputError(f"--{name} means nothing for --kind {kind}; leave it out.")
    made = make(mixing=mixing, noise=noise, **options)
    arrays = {folder / f"{name}.npy": getattr(made, name) for name in _ARRAYS}
    if stale := [path.name for path, array in arrays.items() if array is None and path.exists()]:
        raise InputError(
            f"{folder} holds {stale[0]}, which this kind of simulation lacks; use a new folder."
        )
    folder.mkdir(exist_ok=True)
    arrays = {path: array for path, array in arrays.items() if array is not None}
    with writing_own_files():
        for path, array in arrays.items():
            write_array(path, array)
    for path, array in arrays.items():
        terminal.aside("Wrote ", f"{path}: {' × '.join(f'{size:,}' for size in array.shape)}")
    return 0
