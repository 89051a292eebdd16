"""CoNLL-U, the format of treebanks: a row for each word, with its place in its sentence's text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from everyprobe.core.errors import InputError, require_extra
from everyprobe.core.limits import check_unpacked_size
from everyprobe.core.options import Reading
from everyprobe.io.formats import Format
from everyprobe.io.formats.delimited import not_text
from everyprobe.io.tables.table import LoadedTable, Table

_BYTES_PER_CHARACTER = 8  # of memory, once the words are Python objects
_TAGS = "upos", "xpos", "deprel"
_TEXTS = "form", "lemma", *_TAGS, "sent_id", "text"
_OWN = *_TEXTS, "id", "head", "depth", "space_after", "start", "end"


def read_conllu(path: Path, key: str | None, reading: Reading) -> Table:
    check_unpacked_size(path, _BYTES_PER_CHARACTER * path.stat().st_size)
    cells: dict[str, list[Any]] = {name: [] for name in _OWN}
    features: dict[str, dict[int, str]] = {}  # by name and row
    lines: list[int] = []
    for number, (first_line, sentence) in enumerate(_sentences(path, reading.encoding), 1):
        for word in _words(sentence, sentence.metadata.get("sent_id") or str(number)):
            for name in _OWN:
                cells[name].append(word[name])
            for name, value in (word["feats"] or {}).items():
                features.setdefault(name, {})[len(lines)] = value
            lines.append(first_line + word["line"])
    if not lines:
        raise InputError(f"{path} holds no words; check the file.")
    for name in sorted(features.keys() - cells.keys()):
        cells[name] = [*map(features[name].get, range(len(lines)))]
    # Each sentence's text is held once.
    columns = [_encoded(one) if name == "text" else pa.array(one) for name, one in cells.items()]
    table = LoadedTable(str(path), [*cells], columns, np.array(lines))
    table.classes = {at: None for at, name in enumerate(cells) if name in (*_TAGS, *features)}
    table.offered = [table.names.index("upos")]
    return table.offering(key)


def _sentences(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Each with the line of its first word."""
    require_extra("models", "conllu")
    import conllu

    try:
        lines = path.read_text(encoding).removeprefix("\ufeff").split("\n")
    except UnicodeError:
        raise not_text(path, encoding) from None
    start = 0
    for end, line in enumerate([*lines, ""]):
        if line.strip():
            if not line.startswith("#") and line.rstrip("\t").count("\t") != 9:
                raise InputError(
                    f"Line {end + 1} of {path} does not have the ten fields of CoNLL-U; put a tab "
                    "between the fields, and _ in those that are empty."
                )
            continue
        try:
            for sentence in conllu.parse("\n".join(lines[start:end])):
                yield end + 1 - len(sentence), sentence
        except conllu.exceptions.ParseException as error:
            raise InputError(
                f"The sentence from line {start + 1} of {path} is not CoNLL-U ({error}); mend it."
            ) from None
        start = end + 1


def _words(sentence: Any, name: str) -> list[dict[str, Any]]:
    """The parts of a contraction get their own letters if they spell it, and else all of it."""
    words = {
        token["id"]: {**token, "line": line}
        for line, token in enumerate(sentence)
        if isinstance(token["id"], int)
    }
    text, last = "", 0
    for token in sentence:
        is_range = isinstance(token["id"], tuple) and token["id"][1] == "-"
        if is_range or (token["id"] in words and token["id"] > last):
            first, last = token["id"][::2] if is_range else (token["id"],) * 2
            parts = [words[at] for at in range(first, last + 1) if at in words]
            spelled, start = "".join(part["form"] for part in parts) == token["form"], len(text)
            spaced = (token["misc"] or {}).get("SpaceAfter") != "No"
            for part in parts:
                end = start + len(part["form"] if spelled else token["form"])
                part.update(start=start, end=end, space_after=spaced and part is parts[-1])
                start = end if spelled else start
            text += token["form"] + " " * spaced
    for word in words.values():
        word.update(text=text.rstrip(" "), sent_id=name, depth=_depth(word, words))
        word.update({tag: None for tag in _TAGS if word[tag] == "_"})
    return [word for word in words.values() if "start" in word]


def _depth(word: dict[str, Any], words: dict[int, dict[str, Any]]) -> int | None:
    """The steps up to the root word. None where the heads lead to no root."""
    for depth in range(len(words)):
        if word["head"] not in words:
            return depth if word["head"] == 0 else None
        word = words[word["head"]]
    return None


def _encoded(texts: list[str]) -> Any:
    places = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    return pa.DictionaryArray.from_arrays([*map(places.get, texts)], [*places])


FORMAT = Format("CoNLL-U", (".conllu",), read_conllu)
