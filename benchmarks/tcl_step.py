"""One step of TCL, against the same network, loss and optimiser in eager PyTorch."""

import jax
import numpy as np
import torch
from timing import machine, median_seconds

from everyprobe.learn.descent import Optimiser, descend
from everyprobe.learn.networks import Extractor, new_dense
from everyprobe.learn.tcl import SegmentLoss

LAYERS, SOURCES, SEGMENTS, BATCH, STEPS = 3, 20, 64, 512, 500


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((SEGMENTS * 512, SOURCES), dtype=np.float32)
    labels = np.repeat(np.arange(SEGMENTS), 512)
    extractor = Extractor(LAYERS, "abs")
    weights = extractor.new(rng, SOURCES, 2 * SOURCES, SOURCES)
    weights |= new_dense(rng, "classifier", SOURCES, SEGMENTS)
    weights = {name: each.astype(np.float32) for name, each in weights.items()}
    zeros = {name: np.zeros_like(each) for name, each in weights.items()}
    rows = jax.device_put({"x": x, "segment": labels.astype(np.int32)})
    rates = np.full(STEPS, 1e-3, np.float32)

    def ours() -> None:
        loss, optimiser = SegmentLoss(extractor), Optimiser(BATCH, decay=0.015)
        jax.block_until_ready(
            descend(loss, optimiser, (weights, zeros, zeros), rows, 0, 0, STEPS, rates)
        )

    own = {name: torch.tensor(each, requires_grad=True) for name, each in weights.items()}
    adam = torch.optim.AdamW(own.values(), 1e-3, weight_decay=0.015)
    inputs, targets = torch.tensor(x), torch.tensor(labels)

    def dense(name: str, h: torch.Tensor) -> torch.Tensor:
        return torch.addmm(own[f"{name}.bias"], h, own[f"{name}.matrix"])

    def eager(threads: int) -> None:
        torch.set_num_threads(threads)
        for _ in range(STEPS):
            chosen = torch.randint(len(x), (BATCH,))
            h = inputs[chosen]
            for layer in range(LAYERS):
                h = torch.maximum(*dense(f"layer{layer}", h).chunk(2, dim=1))
            logits = dense("classifier", dense(f"layer{LAYERS}", h).abs())
            adam.zero_grad()
            torch.nn.functional.cross_entropy(logits, targets[chosen]).backward()
            torch.nn.utils.clip_grad_norm_(own.values(), 10)
            adam.step()

    ours()  # compilation is not timed
    sides = {
        "JAX": ours,
        "PyTorch, 1 thread": lambda: eager(1),
        "PyTorch, 2 threads": lambda: eager(2),
    }
    seconds = median_seconds(sides, 5)
    print(f"{machine()}, JAX {jax.__version__}, PyTorch {torch.__version__}")
    for name, taken in seconds.items():
        print(f"{name}: {1000 * taken / STEPS:.2f} ms a step, {taken / seconds['JAX']:.1f}x")


if __name__ == "__main__":
    main()
