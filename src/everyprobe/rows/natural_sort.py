"""The order in which people count: shard 2 comes before shard 10."""

import re


def natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    pieces = re.split("([0-9]+)", name.casefold())
    # A run of digits goes by its length and then its text, which needs no integer of any size.
    numbers = (piece.lstrip("0") if at % 2 else piece for at, piece in enumerate(pieces))
    return [(at % 2 * len(piece), piece) for at, piece in enumerate(numbers)], name
