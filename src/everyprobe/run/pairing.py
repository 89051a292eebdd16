"""Inputs whose indexes are in different orders: are they paired by label, or by position?"""

from dataclasses import replace

import numpy as np

from everyprobe.checks.quick_fit import by_chance, random_half, skill
from everyprobe.core.errors import Finding, InputError
from everyprobe.core.options import spelled_both_ways
from everyprobe.core.types import Ints
from everyprobe.rows import Columns, Rows
from everyprobe.rows.sample import LEAST_ROWS, Sample, spread

_SOME_FACTORS = 256


def paired(rows: Rows) -> Rows:
    """Features pair in the way that shows more skill. What goes beside them follows its like."""
    orders = rows.other_orders
    if orders is None:
        return rows
    rows = replace(rows, other_orders=None)
    features, columns, findings = dict(rows.features), rows.columns, []
    for name, order in orders.features.items():
        features[name], finding = _better_paired(name, order, rows)
        findings.append(finding)
    for keyword, order in orders.beside.items():
        alike = [name for name, other in orders.features.items() if np.array_equal(order, other)]
        if not alike:
            raise InputError(
                f"The index of {keyword} has the labels of the other inputs in another order; put "
                "it in their order with .loc to pair by label, or pass .to_numpy() to pair by "
                "position."
            )
        if features[alike[0]] is rows.features[alike[0]]:
            continue
        moved = columns.take(order)
        if keyword == "controls":
            columns = replace(columns, controls=moved.controls)
        elif keyword == "by":
            columns = replace(columns, by=moved.by)
        elif keyword == "sample_weight":
            columns = replace(columns, weights=moved.weights)
        else:
            columns = replace(columns, labels={**columns.labels, keyword: moved.labels[keyword]})
    return replace(rows, features=features, columns=columns, findings=(*rows.findings, *findings))


def _better_paired(name: str, order: Ints, rows: Rows) -> tuple[Columns, Finding]:
    features = rows.features[name]
    by_label = features.take(order)
    both = Rows({"position": features, "label": by_label}, rows.factors, has_gaps=True)
    sample, gain, clear = Sample.of(both), 0.0, 1.0
    if len(sample) >= LEAST_ROWS:
        labels = sample.factors[:, spread(sample.factors.shape[1], _SOME_FACTORS)]
        half = random_half(sample.places)
        skills = [skill(one.standard, labels, half) for one in sample.features.values()]
        gains = skills[1] - skills[0]
        gain, clear = float(gains[np.abs(gains).argmax()]), by_chance(len(sample))
    cause = f"The index of {repr(name) if name else 'the features'} has its labels in another order"
    by_index = spelled_both_ways("ids", "index")
    if gain > clear:
        message = f"{cause}. Rows were paired by its labels, since that shows more skill."
        return by_label, Finding("index_order", message, "note")
    if gain < -clear:
        message = f"{cause}. Rows were paired by position, since that shows more skill."
        return features, Finding("index_order", message, "note")
    message = (
        f"{cause}, and neither pairing clearly shows more skill. These figures pair the rows by "
        f"position; pass {by_index} to pair them by label, or drop one index."
    )
    return features, Finding("index_order", message, ambiguous=True)
