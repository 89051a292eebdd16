"""Files that hold judgements of relevance, in the tables' formats or in the field's own two."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everyprobe.core.errors import InputError
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.paths import PathLike, check_readable

if TYPE_CHECKING:
    from everyprobe.io.tables.table import Table

_TREC_SUFFIXES = ".qrels", ".qrel", ".trec", ""
_BYTES_PER_CHARACTER = 8  # of memory, once JSON is Python objects


def is_json(given: PathLike) -> bool:
    return Path(given).suffix.lower() == ".json"


def read_json(given: PathLike) -> Any:
    """A mapping or a list, as pytrec_eval and ranx keep judgements."""
    path = Path(given).expanduser()
    check_readable(path)
    check_unpacked_size(path, _BYTES_PER_CHARACTER * path.stat().st_size)
    try:
        judgements = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not one whole JSON value ({error}); save it again, or call it .jsonl if it "
            "has an object on each line."
        ) from None
    if not isinstance(judgements, dict | list):
        raise InputError(f"{path} holds one value; give the documents of each query.")
    return judgements


def read_table(given: PathLike, reading: Reading) -> "Table":
    from everyprobe.io.formats.delimited import read_delimited  # Arrow is slow to import
    from everyprobe.io.sources.files import Files

    files = Files.of(given)
    if files.path.is_file() and files.path.suffix.lower() in _TREC_SUFFIXES:
        check_readable(files.path)
        check_unpacked_size(files, files.path.stat().st_size)
        return read_delimited(files.path, files.key, reading)
    return files.read(reading)
