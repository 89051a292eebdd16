"""Small records that several kinds of saved file hold in their headers."""

from collections.abc import Iterable
from dataclasses import replace

from everyprobe.core.errors import Finding
from everyprobe.io.saved.container import Header
from everyprobe.rows import Schema
from everyprobe.rows.schema import NO_COLUMNS


def unpack_findings(stored: Iterable[Header]) -> tuple[Finding, ...]:
    return tuple(Finding(**finding) for finding in stored)


def unpack_schema(stored: Header | None) -> Schema:
    if not stored:
        return NO_COLUMNS
    schema = Schema(**stored)
    return replace(
        schema,
        names=tuple(schema.names),
        left_out=tuple(schema.left_out),
        left_out_at=tuple(schema.left_out_at),
    )
