"""Each loss against plain NumPy, and each gradient against that reference's finite differences."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

from everyprobe.learn import invertible, relative
from everyprobe.learn.curves import straight
from everyprobe.learn.descent import Optimiser, descend
from everyprobe.learn.gcl import AuxiliaryLoss
from everyprobe.learn.infonce import PartnerLoss, info_nce
from everyprobe.learn.likelihood import row_losses
from everyprobe.learn.networks import Extractor
from everyprobe.learn.pcl import NeighbourLoss
from everyprobe.learn.tcl import SegmentLoss

RNG = np.random.default_rng(0)
X, OTHER = RNG.normal(size=(2, 10, 2))
LABELS = np.arange(10) % 3
LAYERS = {"layer0.matrix": (2, 8), "layer0.bias": 8, "layer1.matrix": (4, 2), "layer1.bias": 2}
BLOCKS = {"matrix": (2, 2, 2), "last.matrix": (2, 2), "last.bias": 2, "skew": 2}
BLOCKS |= dict.fromkeys(("bias", "log_high", "log_low", "log_round"), (2, 2))
SCALES = {"log_scale": (3, 2), "log_power": 2}


def drawn(shapes):
    rng = np.random.default_rng(1)
    return {name: 0.6 * rng.normal(size=shape) for name, shape in shapes.items()}


def check(loss, reference, weights, batch):
    value, gradient = jax.jit(jax.value_and_grad(loss))(weights, batch, None)
    assert value == pytest.approx(reference(weights), rel=1e-4)
    for name, array in weights.items():
        steps = 1e-5 * np.eye(array.size).reshape(-1, *array.shape)
        ends = [[reference(weights | {name: array + s * step}) for s in (1, -1)] for step in steps]
        assert_allclose(gradient[name].ravel(), -np.diff(ends).ravel() / 2e-5, 2e-3, 2e-4)


def layer(w, name, x):
    return x @ w[f"{name}.matrix"] + w[f"{name}.bias"]


def features(w, x):
    return layer(w, "layer1", layer(w, "layer0", x).reshape(-1, 2, 4).max(axis=1))


def cross_entropy(logits, labels):
    return -special.log_softmax(logits, axis=1)[range(len(labels)), labels].mean()


def real_or_shuffled(score, shuffles):
    real = [score(row, row) for row in range(10)]
    false = [score(row, row - shift) for row in range(10) for shift in range(1, shuffles + 1)]
    return -(np.log(special.expit(real)).mean() + np.log(1 - special.expit(false)).mean()) / 2


CLASSIFIER = {"classifier.matrix": (2, 3), "classifier.bias": 3}


def test_tcl():
    def reference(w):
        return cross_entropy(layer(w, "classifier", abs(features(w, X))), LABELS)

    batch = {"x": X, "segment": LABELS}
    check(SegmentLoss(Extractor(1, "abs")), reference, drawn(LAYERS | CLASSIFIER), batch)


def test_a_large_batch_in_blocks_takes_the_step_of_the_whole():
    loss = SegmentLoss(Extractor(1, "abs"))
    weights = {k: each.astype(np.float32) for k, each in drawn(LAYERS | CLASSIFIER).items()}
    zeros = {name: 0 * each for name, each in weights.items()}

    def whole(w, batch, key):
        logits = loss.extractor(w, batch["x"]) @ w["classifier.matrix"] + w["classifier.bias"]
        return -jax.nn.log_softmax(logits)[np.arange(1024), batch["segment"]].mean()

    rows, rates = {"x": X, "segment": LABELS}, np.ones(1, np.float32)
    ours, theirs = (
        descend(each, Optimiser(1024, clip=None), (weights, zeros, zeros), rows, 0, 0, 1, rates)
        for each in (loss, whole)
    )
    assert_allclose(ours[1], theirs[1], rtol=1e-5)
    for name, momentum in theirs[0][1].items():  # a tenth of the gradient
        assert_allclose(ours[0][1][name], momentum, rtol=1e-4, atol=1e-6)


def test_tcl_with_batch_normalisation_and_prelu():
    def reference(w):
        def normalised(name, x):
            y = layer(w, name, x)
            return (y - y.mean(0)) / np.sqrt(y.var(0) + 1e-5) * w[f"{name}.gain"] + w[
                f"{name}.shift"
            ]

        y = normalised("layer1", normalised("layer0", X).reshape(-1, 2, 4).max(axis=1))
        return cross_entropy(
            layer(w, "classifier", np.where(y > 0, y, w["prelu.slope"] * y)), LABELS
        )

    more = {"layer0.gain": 8, "layer0.shift": 8, "layer1.gain": 2, "layer1.shift": 2}
    weights = drawn(LAYERS | CLASSIFIER | more | {"prelu.slope": 1})
    loss = SegmentLoss(Extractor(1, "prelu", 0.2, batch_norm=True))
    check(loss, reference, weights, {"x": X, "segment": LABELS})


def test_pcl():
    def reference(w):
        now, before = features(w, X), features(w, OTHER)

        def score(i, j):
            innovation = w["now"] * now[i] + w["past"] * before[j] + w["drift"]
            return sum((w["spread"] * now[i] + w["centre"]) ** 2 - abs(innovation) + w["offset"])

        return real_or_shuffled(score, 4)

    head = dict.fromkeys(("now", "past", "drift", "spread", "centre", "offset"), 2)
    loss = NeighbourLoss(Extractor(1, "linear"))
    check(loss, reference, drawn(LAYERS | head), {"x": X, "before": OTHER})


@pytest.mark.parametrize("continuous", [False, True])
def test_gcl(continuous):
    def reference(w):
        h = abs(features(w, X))
        v = (
            layer(w, "natural", np.tanh(layer(w, "hidden", OTHER)))
            if continuous
            else w["table"][LABELS]
        )
        alone = layer(w, "marginal", np.log(1 + h))[:, 0]
        return real_or_shuffled(lambda i, j: h[i] @ v[j, 1:] + v[j, 0] - alone[i], 8)

    head = {"table": (3, 3)}
    if continuous:
        head = {
            "hidden.matrix": (2, 4),
            "hidden.bias": 4,
            "natural.matrix": (4, 3),
            "natural.bias": 3,
        }
    weights = drawn(LAYERS | head | {"marginal.matrix": (2, 1), "marginal.bias": 1})
    batch = {"x": X, "auxiliary": OTHER if continuous else LABELS}
    check(AuxiliaryLoss(Extractor(1, "abs")), reference, weights, batch)


def test_infonce():
    def reference(w):
        own, other = (
            h / np.linalg.norm(h, axis=1)[:, None] for h in (features(w, X), features(w, OTHER))
        )
        return cross_entropy(own @ other.T / 0.1, range(10))

    batch = {"x": X, "paired": OTHER, "row": np.arange(10)}
    check(PartnerLoss(Extractor(1, "linear")), reference, drawn(LAYERS), batch)


def test_ten_positives_against_seven_negatives_each():
    check(
        lambda w, *_: info_nce(w["positive"], w["negatives"]),
        lambda w: cross_entropy(np.c_[w["positive"], w["negatives"]], [0] * 10),
        drawn({"positive": 10, "negatives": (10, 7)}),
        {},
    )


def plain_spline(w, at, y):
    """Straight pieces between the knots, as a sum of rounded hinges."""
    slopes, gaps = np.exp(w["log_slopes"][at]), np.exp(w["log_gaps"][at])
    knots = np.cumsum([0 * gaps[0], *gaps], axis=0) - gaps.sum(axis=0) / 2

    def hinges(y):
        beyond = y - knots[:, None]
        rounded = (beyond + np.sqrt(beyond**2 + np.exp(w["log_round"][at]))) / 2
        return slopes[0] * y + (np.diff(slopes, axis=0)[:, None] * rounded).sum(axis=0)

    return hinges(y) - hinges(0 * y)


def plain_flow(w, x):
    for at in range(2):
        y = x @ w["matrix"][at] + w["bias"][at]
        if "log_slopes" in w:
            x = plain_spline(w, at, y)
            continue
        size = np.sqrt(y * y + np.exp(w["log_round"][at]))
        x = np.exp(w["log_high"][at]) * (y + size) / 2 + np.exp(w["log_low"][at]) * (y - size) / 2
    return layer(w, "last", x)


@pytest.mark.parametrize(("kind", "lags"), [("bend", ()), ("bend", (1, 2)), ("spline", (1,))])
def test_flow(kind, lags):
    def reference(w):
        y, scale, power = plain_flow(w, X), np.exp(w["log_scale"])[LABELS], np.exp(w["log_power"])
        y = y - sum(w["lags"][k - 1] * np.roll(y, k, axis=0) for k in lags)
        # Complex steps give the Jacobian to rounding.
        jacobians = np.stack([plain_flow(w, X + 1e-20j * e).imag * 1e20 for e in np.eye(2)], 1)
        size = abs(y) / scale / np.exp(np.sign(y) * w["skew"])
        density = np.exp(-(size**power)) / (
            scale * 2 * np.cosh(w["skew"]) * special.gamma(1 + 1 / power)
        )
        return -np.log(density.prod(axis=1) * abs(np.linalg.det(jacobians))).mean()

    batch = {"x": X, "segment": LABELS}
    shapes = {name: shape for name, shape in BLOCKS.items() if "log_" not in name} | SCALES
    shapes |= {name: (2, *array.shape) for name, array in straight(kind, 2).items()}
    if lags:
        batch["past"] = np.stack([np.roll(X, k, axis=0) for k in lags], axis=1)
        shapes["lags"] = (len(lags), 2)
    weights = drawn(shapes)
    assert row_losses(weights, batch).mean() == pytest.approx(reference(weights), rel=1e-5)

    padded = relative.padded(weights)
    slopes, trace = jax.jit(relative.gradient)(padded, 2, batch)
    volume = np.linalg.slogdet(padded["maps"][:3, :, :2])[1].sum()
    assert trace.loss - volume == pytest.approx(reference(weights), rel=1e-4)
    still = {name: 0 * array for name, array in padded.items()}
    for name, array in padded.items():
        used = array[:3].size  # two blocks, and the last map or an empty place
        steps = 1e-5 * np.eye(array.size)[:used].reshape(-1, *array.shape)
        ends = [
            [
                reference(relative.unpadded(relative.moved(padded, still | {name: s * step}), 2))
                for s in (1, -1)
            ]
            for step in steps
        ]
        assert_allclose(slopes[name].ravel()[:used], np.diff(ends).ravel() / 2e-5, 2e-3, 2e-4)


@pytest.mark.parametrize("scales", [{}, {"log_scale": (1, 1), "log_power": 1}])
def test_the_flow_is_a_density(scales):
    shapes = {name: np.ones(np.size(shape), int) for name, shape in BLOCKS.items()}
    x = np.sinh(np.linspace(-9, 9, 20_001))
    batch = {"x": x[:, None], "segment": np.zeros(len(x), int)}
    density = np.exp(-row_losses(drawn(shapes | scales), batch))
    assert integrate.trapezoid(density, x) == pytest.approx(1, abs=1e-3)


def test_the_flow_inverts():
    weights = drawn(BLOCKS)
    assert_allclose(invertible.inverse(weights, plain_flow(weights, X)), X, atol=1e-9)


def test_the_thesis_optimiser_is_pytorchs_adam():
    torch = pytest.importorskip("torch")
    start = np.array([1, -2, 3], np.float32)
    theirs = torch.tensor(start, requires_grad=True)
    adam = torch.optim.Adam([theirs], 0.1, (0.9, 0.95), weight_decay=0.5)
    for _ in range(20):
        adam.zero_grad()
        theirs.sin().sum().backward()
        adam.step()
    (ours, *_), _ = descend(
        lambda w, *_: jax.numpy.sin(w["w"]).sum(),
        Optimiser(2, (0.9, 0.95), clip=None, l2=0.5),
        ({"w": start}, {"w": 0 * start}, {"w": 0 * start}),
        {"x": X},
        *(0, 0, 20, np.full(20, 0.1, np.float32)),
    )
    assert_allclose(ours["w"], theirs.detach(), atol=1e-5)
