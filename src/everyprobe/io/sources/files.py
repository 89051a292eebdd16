"""What the user names as an input: a file, a folder or a pattern, with an optional :KEY."""

import glob
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from everyprobe.core.errors import InputError, listing
from everyprobe.core.files_read import files_read
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format, by_suffix
from everyprobe.io.paths import PathLike, check_readable
from everyprobe.io.sources.layer_folders import one_layer, read_layers
from everyprobe.io.tables.array_tables import ArrayTable, refuse_pickle
from everyprobe.io.tables.shards import ShardedTable
from everyprobe.io.tables.table import Table
from everyprobe.rows.natural_sort import natural_key

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PICKLES = (".pkl", ".pickle", ".ckpt", ".joblib")


@dataclass(frozen=True)
class Files:
    path: Path  # without the key
    paths: tuple[Path, ...]
    key: str | None
    title: str = ""

    @classmethod
    def of(cls, given: PathLike) -> "Files":
        text = str(Path(given).expanduser())
        # A name may hold a colon itself, so the longest one that exists wins.
        colons = [at for at in range(1, len(text)) if text[at] == ":"]
        for end in [len(text), *reversed(colons)]:
            path = Path(text[:end])
            key = text[end + 1 :] or None
            if layers := read_layers(path):
                layer = one_layer(path, layers, key)
                title = f"{path.name}:{key}" if key else path.name
                return cls(layer, (layer,), key=None, title=title)
            if paths := _files(path):
                for file in paths:
                    files_read().add(file)
                return cls(path, tuple(paths), key)
        problem = "matches no file" if glob.has_magic(text) else "does not exist"
        raise InputError(f"{given} {problem}; check the path.")

    @staticmethod
    def are_named_by(text: str) -> bool:
        """Whether text that could name columns has a file's suffix, or is a folder's path."""
        if any(Path(part).suffix.lower() in by_suffix() for part in text.split(":")):
            return True
        path = Path(text)
        n_parts = len(path.parts) + 1 if text.endswith("/") else len(path.parts)
        return n_parts > 1 and path.exists()

    @property
    def name(self) -> str:
        """A short one, for a ranking."""
        pattern = self.path not in self.paths and glob.has_magic(self.path.name)
        return self.title or (self.path.parent if pattern else self.path).absolute().stem

    def __str__(self) -> str:
        return f"{self.path}:{self.key}" if self.key else str(self.path)

    def read(self, reading: Reading, stream_above: float = math.inf) -> Table:
        """A table of more bytes than `stream_above` is streamed, if its format allows it."""
        kind = _format(self.paths[0])
        sharded = self.paths != (self.path,)
        may_stream = stream_above < math.inf and kind.streams
        for path in self.paths:
            check_readable(path)
        if (sharded or kind.scanned) and not may_stream:
            check_unpacked_size(self, sum(path.stat().st_size for path in self.paths))
        shards: list[Table] = []
        n_bytes = 0
        for path in self.paths:
            shards.append(kind.read(path, self.key, reading))
            n_bytes += shards[-1].n_bytes
            if may_stream and n_bytes > stream_above:
                shards[-1].forget()
        if self.path.is_dir() and self.key is None and not isinstance(shards[0], ArrayTable):
            _add_partitions([path.relative_to(self.path) for path in self.paths], shards)
        table = ShardedTable(str(self), shards) if sharded else shards[0]
        table.streaming = may_stream and table.n_bytes > stream_above
        for shard in shards:
            shard.streaming = table.streaming
        if not (table.streaming or table.mapped):
            check_unpacked_size(self, table.n_bytes)
        return table


def _files(path: Path) -> list[Path]:
    if (path / "state.json").is_file() and (listed := _saved_to_disk(path)):
        files_read().add(path / "state.json")
        return listed
    if path.is_dir():
        files = [file for file in _within(path) if _is_shard(file)]
        # Text beside other files is a README or a log.
        files = [file for file in files if file.suffix.lower() not in (".txt", ".dat")] or files
        if not files:
            raise InputError(
                f"The folder {path} holds no file of rows; name the files, or give a pattern "
                f"such as '{path}/**/*.parquet'."
            )
    elif path.exists():
        return [path]
    else:
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (the pattern may be absolute)
        files = [match for match in map(Path, matches) if match.is_file()]
    if len(formats := sorted({_format(file).name for file in files})) > 1:
        raise InputError(
            f"{path} holds files of several formats ({listing(formats)}); give a pattern that "
            f"matches the shards alone, such as '{files[0].with_name('*' + files[0].suffix)}'."
        )
    if path.is_dir() and any(file.parent != path for file in files):
        return sorted(files, key=str)  # as pyarrow.dataset and pandas order Hive's partitions
    return sorted(files, key=lambda file: natural_key(str(file)))


def _saved_to_disk(folder: Path) -> list[Path]:
    """Hugging Face's datasets lists the shards, and leaves its caches beside them."""
    try:
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / shard["filename"] for shard in state["_data_files"]]
    except (ValueError, LookupError, TypeError):
        return []  # some other program's file


def _within(folder: Path) -> Iterator[Path]:
    """Its files, and those of its Hive partitions, which are folders such as year=2024."""
    for path in folder.iterdir():
        if path.is_dir() and "=" in path.name:
            yield from _within(path)
        else:
            yield path


def _add_partitions(paths: Sequence[Path], shards: Sequence[Table]) -> None:
    """A column for each key of the folders' names, of whole numbers or else of text."""
    partitions = [
        dict(folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
        for path in paths
    ]
    for name in dict.fromkeys(name for partition in partitions for name in partition):
        texts = (unquote(partition.get(name, _HIVE_NULL)) for partition in partitions)
        values = pa.array([None if text == _HIVE_NULL else text for text in texts], pa.string())
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int32())
        for shard, value in zip(shards, values, strict=True):
            if name not in shard.names:
                shard.add_column(name, pa.repeat(value, shard.n_rows), offered=True)


def _is_shard(path: Path) -> bool:
    known = path.suffix.lower() in (*by_suffix(), *_PICKLES)
    return known and path.is_file() and not path.name.startswith((".", "_", "~$"))


def _format(path: Path) -> Format:
    if path.suffix.lower() in _PICKLES:
        refuse_pickle(path)
    if path.suffix.lower() not in by_suffix():
        names = ", ".join(dict.fromkeys(kind.name for kind in by_suffix().values()))
        raise InputError(f"{path} is in none of the formats that are read; save it as {names}.")
    return by_suffix()[path.suffix.lower()]
