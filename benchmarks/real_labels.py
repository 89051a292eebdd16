"""What noise, controls, weights and gaps add to the time of an audit."""

import numpy as np
from timing import median_seconds

import everyprobe as ep

rng = np.random.default_rng(0)
for rows, d, n in ((200_000, 512, 32), (5_553, 384, 9)):
    x = rng.standard_normal((rows, d), np.float32)
    z = x[:, :n] + rng.normal(size=(rows, n))
    ways = {
        "plain": {},
        "noise": {"noise": np.full(n, 0.5)},
        "noise by cell": {"noise": rng.random(z.shape)},
        "controls": {"controls": rng.normal(size=(rows, 4))},
        "weights": {"sample_weight": rng.random(rows)},
    }
    calls = {name: lambda x=x, z=z, own=own: ep.audit(x, z, **own) for name, own in ways.items()}
    if n < 10:
        gaps = np.where(rng.random(z.shape) < 0.5, np.nan, z)
        calls["gaps"] = lambda x=x, gaps=gaps: ep.audit(x, gaps, missing="available")
    times = median_seconds(calls, 7)
    print(f"{rows:,} × {d}, {n} factors: {times['plain']:.2f} s")
    print(*(f"  {name}: {each / times['plain']:.2f}" for name, each in times.items()), sep="\n")
