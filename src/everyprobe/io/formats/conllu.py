"""CoNLL-U, the format of treebanks: a row for each word, with its place in its sentence's text."""

import re
from collections.abc import Iterator
from itertools import chain, islice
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
_FIRST_WORD = re.compile(r"([^\W\d_]*).*", re.DOTALL)  # of an id such as weblog-0001
_PIECE_WORDS = 4_096
_LINE = "#line"  # which is no feature's name
_TAGS = "upos", "xpos", "deprel"
_TEXTS = "form", "lemma", *_TAGS, "sent_id", "genre", "text"
_OWN = *_TEXTS, "id", "head", "depth", "space_after", "start", "end"


def read_conllu(path: Path, key: str | None, reading: Reading) -> Table:
    check_unpacked_size(path, _BYTES_PER_CHARACTER * path.stat().st_size)
    words, pieces = _all_words(path, reading.encoding), []
    while some := [*islice(words, _PIECE_WORDS)]:
        pieces.append(_piece(some))
    if not pieces:
        raise InputError(f"{path} holds no words; check the file.")
    whole = pa.concat_tables(pieces, promote_options="default")
    features = sorted({*whole.column_names} - {*_OWN, _LINE})
    names = [*_OWN, *features]
    table = LoadedTable(str(path), names, [whole[name] for name in names], np.asarray(whole[_LINE]))
    table.classes = {at: None for at, name in enumerate(names) if name in (*_TAGS, *features)}
    table.offered = [names.index("upos")]
    return table.offering(key)


def _all_words(path: Path, encoding: str) -> Iterator[dict[str, Any]]:
    stated_genre = None
    for number, (first_line, sentence) in enumerate(_sentences(path, encoding), 1):
        about = sentence.metadata
        name = about.get("sent_id") or str(number)
        stated_genre = about.get("meta::genre", stated_genre)  # it holds for a whole document
        genre = about.get("genre") or stated_genre or _FIRST_WORD.sub(r"\1", name) or None
        for word in _words(sentence, name):
            yield word | {"genre": genre, _LINE: first_line + word["line"]}


def _piece(words: list[dict[str, Any]]) -> Any:
    """Some words as an Arrow table, which takes far less memory than they do."""
    cells = {name: [word[name] for word in words] for name in (*_OWN, _LINE)}
    for name in {name for word in words for name in word["feats"] or ()} - cells.keys():
        cells[name] = [(word["feats"] or {}).get(name) for word in words]
    # Each sentence's text is held once.
    return pa.table({name: _encoded(one) if name == "text" else one for name, one in cells.items()})


def _sentences(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Each with the line of its first word."""
    require_extra("models", "conllu")
    import conllu

    lines: list[str] = []
    for number, line in enumerate(chain(_lines(path, encoding), [""]), 1):
        if line.strip():
            if not line.startswith("#") and line.rstrip("\t").count("\t") != 9:
                raise InputError(
                    f"Line {number} of {path} does not have the ten fields of CoNLL-U; put a tab "
                    "between the fields, and _ in those that are empty."
                )
            lines.append(line)
            continue
        try:
            for sentence in conllu.parse("\n".join(lines)):
                yield number - len(sentence), sentence
        except conllu.exceptions.ParseException as error:
            raise InputError(
                f"The sentence from line {number - len(lines)} of {path} is not CoNLL-U ({error}); "
                "mend it."
            ) from None
        lines = []


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            yield from (line.removeprefix("\ufeff").removesuffix("\n") for line in file)
    except UnicodeError:
        raise not_text(path, encoding) from None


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
