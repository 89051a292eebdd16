"""How often the cheap test sends a recording on to the nonlinear search.

Usage: python nonlinear_signs.py [RECORDING ...]. Real recordings should not be sent on.
"""

import itertools
import sys
import warnings
from collections import Counter

import numpy as np

import everyprobe as ep
from everyprobe.api.separation.fitting import search_may_pay
from everyprobe.learn.preparing import even_segments
from everyprobe.simulate import scenes

MIXINGS = [
    ("linear", 1),
    *itertools.product(("thesis", "smooth"), (1, 2, 3, 5)),
    *itertools.product(("tcl2016",), (2, 3, 5)),  # with one layer it is linear
]
SIZES = ((3, 16, 250), (5, 32, 512), (10, 64, 512))  # sources, segments and their length


def is_sent_on(recording, rate=None):
    linear = ep.separate(recording, ep.learn.SegmentFlow(max_blocks=0), sample_rate=rate)
    return search_may_pay(linear.flow, linear._recording, even_segments(len(linear.components)))


def simulations(kind, layers, seed):
    mixing = {"mixing": kind, "n_layers": layers, "random_state": seed}
    for size, distribution in itertools.product(SIZES, ("laplace", "gaussian")):
        yield "segments", ep.simulate.segments(*size, distribution=distribution, **mixing).x
    yield "autocorrelated", ep.simulate.autocorrelated(5, 20_000, **mixing).x
    sound = np.transpose(list(scenes.synthesised(4_000).values()))
    yield "instruments", scenes.scene(sound / sound.std(axis=0), 6, kind, layers, seed).x


def main(*recordings):
    warnings.simplefilter("ignore")
    for kind, layers in MIXINGS:
        sent, tried = Counter(), Counter()
        for seed, rate in itertools.product((101, 102, 103), (None, 250)):
            for name, x in simulations(kind, layers, seed):
                sent[name] += is_sent_on(x, rate)
                tried[name] += 1
        counts = ", ".join(f"{name} {sent[name]} of {tried[name]}" for name in tried)
        print(f"{kind}, {layers} layers: {counts}", flush=True)
    for path in recordings:
        print(f"{path}: {'sent on' if is_sent_on(path) else 'not sent on'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
