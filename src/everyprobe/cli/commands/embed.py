"""`everyprobe embed`."""

import shutil
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from everyprobe.cli import flags, terminal
from everyprobe.core.errors import InputError, counted, listing
from everyprobe.core.keywords import ModelKeywords


@flags.with_options(ModelKeywords)
def embed(
    model: Annotated[str, Argument(help="A Hugging Face name or folder.")],
    inputs: Annotated[Path, Argument(help="A table, a text file, or a folder of images or sound.")],
    out: Annotated[Path, flags.output("--out", "DIR", "The folder to write.")],
    **options: Any,
) -> int:
    """Write a model's layers to a folder, for the commands above."""
    from everyprobe.api.layers.call import embedded
    from everyprobe.cli import progress
    from everyprobe.io.own_files import check_replaceable, remove_ours, writing_own_files
    from everyprobe.io.paths import check_folder, replacing
    from everyprobe.io.sources import layer_folders

    check_folder(out)
    check_replaceable([out / layer_folders.MANIFEST])
    earlier = layer_folders.listed_layers(out)
    if not earlier and out.exists() and any(out.glob("*.npy")):
        raise InputError(f"{out} holds other arrays, which could be overwritten; write elsewhere.")
    about = {"model": model, "pooling": options["pooling"], "template": options["template"]}
    with (
        progress.caching(options) as keywords,
        progress.bar("Embedding") as show,
        embedded(model, inputs, keywords | {"progress": show}) as layers,
    ):
        out.mkdir(exist_ok=True)
        with writing_own_files():
            layer_folders.write_manifest(out, [*layers.files], about)
            for name, path in layers.files.items():
                with replacing(layer_folders.file_of(out, name)) as draft:
                    shutil.copyfile(path, draft)
    remove_ours(path for name, path in earlier.items() if name not in layers.files)
    terminal.show_warnings(layers.findings)
    terminal.aside(
        "Wrote ", f"{counted(len(layers.files), 'layer')} ({listing(layers.files)}) to {out}"
    )
    return 0
