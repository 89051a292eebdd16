"""A whole fit of the flow, against the same fit by an earlier release's source.

Make that source with: git archive COMMIT src | tar -x -C FOLDER
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from timing import machine

CASES = {"1, 64": "flow", "3, 64": "flow", "5, 256": "flow", "smooth": "mixings"}
HERE = Path(__file__).parent


def fitted(source: Path, case: str, seed: int, most_seconds: float | None) -> tuple[float, float]:
    """The worst R² and the seconds, in a process of its own."""
    command = [sys.executable, str(HERE / "recovery.py"), CASES[case], "--only", case]
    printed = subprocess.run(
        [*command, "--seeds", str(seed)],
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        text=True,
        check=True,
        timeout=most_seconds,
    ).stdout
    ((score, seconds),) = re.findall(r"seed \d+: learner (\S+), .* seconds (\S+)", printed)
    return float(score), float(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="the earlier release's src folder")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--most", type=float, default=10, help="stop it at so many times ours")
    options = parser.parse_args()
    print(machine())
    for case in options.cases:
        score, seconds = fitted(HERE.parent / "src", case, options.seed, None)
        print(f"{case}: worst R² {score:.3f} in {seconds:.0f} s", end="; ", flush=True)
        try:
            # The 15 seconds are for what its process does beside the fit.
            score, earlier = fitted(
                options.earlier, case, options.seed, options.most * seconds + 15
            )
        except subprocess.TimeoutExpired:
            print(f"earlier, over {options.most:g} times as long", flush=True)
        else:
            print(f"earlier, {score:.3f} in {earlier / seconds:.1f} times as long", flush=True)


if __name__ == "__main__":
    main()
