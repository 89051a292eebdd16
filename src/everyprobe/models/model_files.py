"""The files of a model on this machine, which are inputs like any other."""

from contextlib import suppress
from pathlib import Path

from everyprobe.core.files_read import files_read
from everyprobe.io.own_files import is_ours


def note_model_files(name: str) -> None:
    """Given a folder, or the name of a model that was downloaded.

    transformers does not say which files it opens, so all count but our own earlier outputs. Parts
    such as a pooling layer lie one folder down.
    """
    folder = Path(name) if Path(name).is_dir() else _downloaded(name)
    if folder is None:
        return
    for path in (*folder.glob("*"), *folder.glob("*/*")):
        with suppress(PermissionError):  # a file that cannot be opened was not read
            if path.is_file() and not is_ours(path):
                files_read().add(path)


def _downloaded(name: str) -> Path | None:
    with suppress(ImportError, ValueError):  # a plain module needs no hub, and has no such name
        from huggingface_hub import try_to_load_from_cache

        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            return Path(config).parent
    return None
