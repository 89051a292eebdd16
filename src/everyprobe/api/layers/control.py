"""The control task of Hewitt and Liang (2019): labels that can only be learned word by word."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from everyprobe.api.audit.result import Audit
from everyprobe.core.types import Ints
from everyprobe.rows.hashing import scramble
from everyprobe.run.finish import finish
from everyprobe.run.prepared import Prepared
from everyprobe.run.runner import Runner, loaded


def control_audits(
    prepared: Prepared, words: Sequence[Ints], layers: Iterable[str]
) -> dict[str, Audit]:
    """Each distinct word takes the labels of a training row that is drawn at random.

    `words` has a code for each row as it was given, of the training rows and of any test set.
    """
    real, seed, sets = prepared.train.factors, prepared.settings.random_state, []
    for rows, codes in zip(prepared.sets, words, strict=True):
        lots = scramble(codes[rows.numbers(np.arange(len(rows)))], seed, "control")
        drawn = real.take((lots % np.uint64(len(real))).astype(np.int64))
        columns = replace(rows.columns, noise=None)
        sets.append(replace(rows, factors=drawn, columns=columns, has_gaps=prepared.train.has_gaps))
    samples = [sample.following(rows) for sample, rows in zip(prepared.samples, sets, strict=True)]
    controlled, audits = replace(prepared, sets=sets, samples=samples), {}
    for layer in layers:
        one = controlled.only(layer)
        one = one.with_sets([*map(loaded, one.sets)], layer)
        audits[layer] = Audit(finish(one, Runner(), about=["accuracy"]), {})
    return audits
