"""A rat's position from 8 dimensions of its place cells' spikes, on time that no fit has seen.

It needs `pip install cebra`, and the table that EVERYPROBE_DATA holds as spikes/linear_track.csv.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from timing import machine

import everyprobe as ep
from everyprobe.learn.time_pairs import averaged

N_COMPONENTS, OFFSET = 8, 10
# The training rows and the test rows.
SPLITS = ((slice(7_200), slice(7_200, None)), (slice(1_800, None), slice(1_800)))
SPLITS += ((slice(5_400), slice(5_400, None)),)


def cebra_time(seed: int) -> Any:
    """As in CEBRA's own example on place cells, but for 2,000 steps."""
    import cebra
    import torch

    torch.manual_seed(seed)
    return cebra.CEBRA(
        model_architecture="offset10-model",
        output_dimension=N_COMPONENTS,
        time_offsets=OFFSET,
        batch_size=512,
        max_iterations=2_000,
        device="cpu",
    )


LEARNERS = {
    "InfoNCE": lambda seed: ep.learn.InfoNCE(N_COMPONENTS, time_offset=OFFSET, random_state=seed),
    "PCA": lambda seed: PCA(N_COMPONENTS),
    "PCA of the averaged rows": lambda seed: make_pipeline(
        FunctionTransformer(averaged, kw_args={"window": OFFSET}), PCA(N_COMPONENTS)
    ),
    "CEBRA-Time": cebra_time,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=[*LEARNERS])
    options = parser.parse_args()
    table = pd.read_csv(Path(os.environ["EVERYPROBE_DATA"], "spikes/linear_track.csv"))
    x, position = table.filter(like="unit").to_numpy(np.float32), table["pos"].to_numpy()
    print(machine())
    for name in options.learners:
        scores, start = np.zeros((len(SPLITS), len(options.seeds))), time.process_time()
        for at, column in np.ndindex(scores.shape):
            train, test = SPLITS[at]
            learner = LEARNERS[name](options.seeds[column]).fit(x[train])
            probe = LinearRegression().fit(learner.transform(x[train]), position[train])
            scores[at, column] = probe.score(learner.transform(x[test]), position[test])
        seconds = (time.process_time() - start) / scores.size
        by_split = ", ".join(f"{row.min():.2f} to {row.max():.2f}" for row in scores)
        print(f"{name}: R² {scores.mean():.2f} ({by_split}), {seconds:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
