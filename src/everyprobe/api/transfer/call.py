"""`transfer`."""

from contextlib import suppress
from typing import Any, Unpack

from everyprobe.api.result import frame_kind_of
from everyprobe.api.transfer.crossing import crossed
from everyprobe.api.transfer.domains import Domains
from everyprobe.api.transfer.result import Transfer
from everyprobe.core.errors import InputError
from everyprobe.core.keywords import TransferKeywords
from everyprobe.core.options import Options, accepts, spelled
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import Reader, quiet
from everyprobe.run.preparation import Inputs, undealt
from everyprobe.run.runner import running


@accepts
def transfer(
    features: Any, factors: Any = None, *, by: Any, **options: Unpack[TransferKeywords]
) -> Transfer:
    """Fit the probes on each domain, and on all but each, and score them on every other.

    Args:
        features: The representation, as for `audit`. Or else saved layers, as for `audit_layers`.
        factors: What it should encode, for the same rows.
        by: Each row's domain: a column's name, or a value for each row. A quantity is cut into
            quartiles.

    Returns:
        An audit for each pair of domains, and what becomes of the probe in each.

    Example:
        >>> import everyprobe as ep
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(400, 3))
        >>> site = np.tile(["a", "b"], 200)
        >>> ep.transfer(x, np.where(site == "a", x[:, 0], -x[:, 0]), by=site).fates["a", "b"]
        'inverted'
    """
    given = Options.of({**options, "by": by})
    given.settings.check_no_gaps("A transfer")
    if by is None:
        raise InputError(f"There are no domains; name their column with {spelled('by')}.")
    if given.settings.cv is None:
        raise InputError(f"A transfer needs folds within each domain; leave out {spelled('cv')}.")
    columns = given.reading.feature_columns
    named = {"": Given(features, "the features", columns)}
    if layers := _layers(features, factors, given):
        named = {
            name: Given(one, f"layer {name!r}", option="layers") for name, one in layers.items()
        }
    prepared = undealt(Inputs(named, factors), None, given)
    domains, rows = Domains.of(prepared), prepared.train
    with running(given.execution, rows.features.values()) as runner:
        crossings = {name: crossed(domains, name, runner) for name in named}
    return Transfer(
        _crossings=crossings,
        inputs={role: part.describe() for role, part in rows.only([*named][-1]).parts.items()},
        unscored=domains.unscored,
        _findings=(*rows.findings, *domains.notes(rows.n_dropped)),
        _frame_kind=frame_kind_of([factors, features]),
    )


def _layers(features: Any, factors: Any, options: Options) -> dict[str, Any] | None:
    """Shards, columns and the arrays of an archive come in the same forms, but in other shapes."""
    from everyprobe.io.sources.model_inputs import saved_layers  # Arrow is slow to import

    reader = Reader(options.reading, stream_above=0)
    with quiet(), suppress(InputError):  # the plain reading then says what is wrong
        if factors is not None and len(layers := saved_layers(features) or {}) > 1:
            n_rows = reader.table(factors, "the factors").n_rows
            tables = (reader.table(layer, "the layers") for layer in layers.values())
            if all(table.n_rows == n_rows and len(table.offered) > 1 for table in tables):
                return layers
    return None
