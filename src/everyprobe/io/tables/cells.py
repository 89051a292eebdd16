"""AnnData as a table: one of its matrices, with the columns of `obs` beside it."""

from collections.abc import Sequence

from everyprobe.io.tables.table import Table


def with_obs(matrix: Table, obs: Table, genes: Sequence[str]) -> Table:
    """Those columns count only where they are named. `genes` are the matrix's own, if known."""
    # Scanpy lets names repeat, and copies some genes into obs.
    if len(matrix.names) == len(genes) == len({*genes} - {*obs.names}):
        matrix.names, matrix.named = [*genes], True
    for at, name in enumerate(obs.names):
        if name not in matrix.names:
            matrix.add_column(name, obs.column(at), offered=False)
    matrix.index, matrix.decimal = obs.index, "."
    return matrix
