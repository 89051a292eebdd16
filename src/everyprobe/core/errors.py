"""The error for bad input, and the phrases that messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be audited. The message gives the cause and the remedy."""


def listing(names: Iterable[object], most: int = 5) -> str:
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(wanted: object, names: Sequence[str]) -> str:
    """The remedy for a name that is not among `names`."""
    folded = {name.casefold(): name for name in names}
    close = get_close_matches(str(wanted).casefold(), folded, n=1)
    return f"did you mean {folded[close[0]]!r}?" if close else f"choose from {listing(names, 12)}."
