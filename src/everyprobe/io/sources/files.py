"""What the user names as an input: a file, a folder or a pattern, with an optional :KEY."""

import glob
import math
from dataclasses import dataclass
from pathlib import Path

from everyprobe.core.errors import InputError, listing
from everyprobe.core.limits import check_unpacked_size
from everyprobe.io.formats import array_files
from everyprobe.io.formats.delimited import TextOptions, read_delimited
from everyprobe.io.formats.json_lines import read_json_lines
from everyprobe.io.natural_sort import natural_key
from everyprobe.io.paths import check_readable
from everyprobe.io.tables.array_tables import table_of_arrays
from everyprobe.io.tables.shards import ShardedTable
from everyprobe.io.tables.table import Table

_SUFFIXES = {
    ".npy": (".npy",),
    ".npz": (".npz",),
    "safetensors": (".safetensors",),
    "HDF5": (".h5", ".hdf5", ".hdf"),
    "Parquet": (".parquet", ".pq"),
    "Arrow": (".arrow", ".feather", ".ipc", ".arrows"),
    "CSV": (".csv", ".tsv", ".txt"),
    "xlsx": (".xlsx", ".xlsm"),
    "JSON Lines": (".jsonl", ".ndjson"),
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".ckpt", ".joblib")
_ARRAY_LISTS = {
    ".npy": array_files.list_npy,
    ".npz": array_files.list_npz,
    "safetensors": array_files.list_safetensors,
    "HDF5": array_files.list_hdf5,
}
_STREAMED = (*_ARRAY_LISTS, "Parquet")


@dataclass(frozen=True)
class Source:
    path: Path  # without the key
    files: tuple[Path, ...]
    key: str | None

    @classmethod
    def of(cls, given: Path) -> "Source":
        text = str(given)
        # A name may hold a colon itself, so the longest one that exists wins.
        for end in [len(text), *(at for at in range(len(text) - 1, 0, -1) if text[at] == ":")]:
            path = Path(text[:end])
            if files := _files(path):
                return cls(path, tuple(files), text[end + 1 :] or None)
        problem = "matches no file" if glob.has_magic(text) else "does not exist"
        raise InputError(f"{given} {problem}; check the path.")

    @property
    def name(self) -> str:
        """A short one, for a ranking."""
        pattern = self.path not in self.files and glob.has_magic(self.path.name)
        return (self.path.parent if pattern else self.path).absolute().stem

    def __str__(self) -> str:
        return f"{self.path}:{self.key}" if self.key else str(self.path)

    def read(self, options: TextOptions, stream_above: float = math.inf) -> Table:
        """A table of more bytes than `stream_above` is streamed, if its format allows it."""
        kind, sharded = _format(self.files[0]), self.files != (self.path,)
        may_stream = stream_above < math.inf and kind in _STREAMED
        if sharded and not may_stream:
            check_unpacked_size(self, sum(path.stat().st_size for path in self.files))
        shards = [_read(path, self.key, options) for path in self.files]
        table = ShardedTable(str(self), shards) if sharded else shards[0]
        table.streaming = may_stream and table.n_bytes > stream_above
        if not table.streaming and (sharded or kind != ".npy"):  # that is mapped, at any size
            check_unpacked_size(self, table.n_bytes)
        return table


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        found = [each for each in path.iterdir() if _is_shard(each)]
        # Text beside other files is a README or a log.
        found = [each for each in found if each.suffix.lower() != ".txt"] or found
        if not found:
            raise InputError(
                f"The folder {path} holds no file of rows; name the files, or give a pattern "
                f"such as '{path}/**/*.parquet'."
            )
    elif path.exists():
        return [path]
    else:
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (the pattern may be absolute)
        found = [each for each in map(Path, matches) if each.is_file()]
    if len(kinds := sorted({_format(each) for each in found})) > 1:
        raise InputError(
            f"{path} holds files of several formats ({listing(kinds)}); give a pattern that "
            f"matches the shards alone, such as '{found[0].with_name('*' + found[0].suffix)}'."
        )
    return sorted(found, key=lambda each: natural_key(str(each)))


def _is_shard(path: Path) -> bool:
    known = path.suffix.lower() in (*_FORMATS, *_PICKLES)
    return known and path.is_file() and not path.name.startswith((".", "_", "~$"))


def _format(path: Path) -> str:
    if path.suffix.lower() in _PICKLES:
        array_files.refuse_pickle(path)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"{path} is in none of the formats that are read; save it as {', '.join(_SUFFIXES)}."
        )
    return _FORMATS[path.suffix.lower()]


def _read(path: Path, key: str | None, options: TextOptions) -> Table:
    check_readable(path)
    kind = _format(path)
    if kind in _ARRAY_LISTS:
        return table_of_arrays(path, key, _ARRAY_LISTS[kind](path))
    if kind == "xlsx":
        from everyprobe.io.formats.xlsx import read_workbook

        return read_workbook(path, key, options)
    table: Table
    if kind == "Parquet":
        from everyprobe.io.formats.parquet import ParquetTable  # slow to import

        table = ParquetTable(path)
    elif kind == "Arrow":
        from everyprobe.io.formats.arrow import read_arrow

        table = read_arrow(path)
    else:
        table = (read_delimited if kind == "CSV" else read_json_lines)(path, options)
    if key is not None:
        table.offered = table.select(key)
    return table
