"""The residuals of linear models, from the moments of the scored rows alone."""

from dataclasses import replace

import numpy as np

from everyprobe.core.threads import workers
from everyprobe.core.types import Floats
from everyprobe.moments import BlockMoments, Moments
from everyprobe.moments.comoments import of_controls
from everyprobe.probes.interface import Fitted
from everyprobe.probes.residuals import Residuals
from everyprobe.probes.ridge.regression import LinearModel


def linear_residuals(fitted: Fitted, moments: BlockMoments, with_first_order: bool) -> Residuals:
    """Each block is scored by the model that did not see its fold, if there is one."""
    blocks = sorted(moments)
    parts = [moments[block] for block in blocks]

    def score(at: int) -> None:
        products[at] = LinearModel.of(fitted.model_for(blocks[at][0])).residual_products(parts[at])

    first = parts[0]
    n_factors = len(first.mean[first.factors])
    products = np.empty((len(blocks), n_factors, n_factors))
    with workers(len(first.mean), height=n_factors) as executor:
        list(executor.map(score, range(len(blocks))))
    baseline = []
    if fitted.of_controls:
        for block in blocks:
            model = LinearModel.of(fitted.of_controls.model_for(block[0]))
            baseline.append(model.residual_products(of_controls(moments[block])))
    residuals = Residuals.of(parts, products, baseline)
    if not with_first_order:
        return residuals
    mean = np.average([part.mean[part.factors] for part in parts], 0, residuals.masses)
    sums = [_first_order(fitted, block[0], moments[block], mean) for block in blocks]
    return replace(residuals, first_order=np.array(sums))


def _first_order(fitted: Fitted, fold: int, scored: Moments, mean: Floats) -> Floats:
    """The sums of u, v and uv, where u = Z - XW, and v is Z less its mean or its controls' fit."""
    model = LinearModel.of(fitted.model_for(fold))
    features, factors, controls = scored.features, scored.factors, scored.controls
    mean_u = scored.mean[factors] - model(scored.mean[None, features], None)[0]
    mean_v, with_v = scored.mean[factors] - mean, scored.among(slice(None), factors)
    if fitted.of_controls:
        baseline = LinearModel.of(fitted.of_controls.model_for(fold))
        mean_v = scored.mean[factors] - baseline(scored.mean[None, controls], None)[0]
        with_v = with_v - scored.among(slice(None), controls) @ baseline.weights
    products = with_v[factors].diagonal() - np.einsum("ij,ij->j", model.weights, with_v[features])
    return np.array([mean_u, mean_v, mean_u * mean_v + products / scored.mass]) * scored.mass
