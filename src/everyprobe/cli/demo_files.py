"""The work of `everyprobe demo files`: a small network's layers, and labels to probe them for."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from everyprobe.cli import terminal
from everyprobe.core.types import Floats, Ints
from everyprobe.io.own_files import writing_own_files
from everyprobe.io.paths import check_folder, write_array, write_text
from everyprobe.io.sources import layer_folders

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")

_WIDTHS = (64, 32, 16)  # of the hidden layers
_TRAINING_ROWS = 800  # these are not written, so the network has seen no row that is audited
_FULL_INK = 16  # the value of a black pixel
_SIDE = 8  # pixels


def write_demo_files(folder: Path) -> None:
    layer_folder = folder / "layers"
    for path in (folder, layer_folder):
        check_folder(path)
        path.mkdir(exist_ok=True)

    pixels, digit = load_digits(return_X_y=True)
    pixels = pixels / _FULL_INK
    # Unlike a ReLU, tanh has no corner at which another machine's rounding could change the fit.
    network = MLPClassifier(_WIDTHS, activation="tanh", max_iter=1_000, random_state=0)
    network.fit(pixels[:_TRAINING_ROWS], digit[:_TRAINING_ROWS])
    pixels, digit = pixels[_TRAINING_ROWS:], digit[_TRAINING_ROWS:]
    layers = _hidden_layers(network, pixels)

    with writing_own_files():
        layer_folders.write_manifest(layer_folder, [*layers], {"model": "everyprobe demo files"})
        for name, features in layers.items():
            write_array(layer_folders.file_of(layer_folder, name), features)
        write_array(folder / "embedding.npy", [*layers.values()][-1])
        write_text(folder / "labels.csv", _label_table(pixels, digit))
    terminal.aside(
        "Wrote ", f"embedding.npy, layers and labels.csv for {len(digit)} images, to {folder}"
    )


def _hidden_layers(network: MLPClassifier, pixels: Floats) -> dict[str, Floats]:
    layers = {}
    states = pixels
    for depth in range(len(_WIDTHS)):
        states = np.tanh(states @ network.coefs_[depth] + network.intercepts_[depth])
        layers[str(depth + 1)] = states
    return layers


def _label_table(pixels: Floats, digit: Ints) -> str:
    """Each image's class, its slant, and the ink in its top and its bottom half."""
    top_ink, bottom_ink = (half.sum(axis=1) for half in np.hsplit(pixels, 2))
    rows = zip(digit, _slants(pixels), top_ink, bottom_ink, strict=True)
    lines = [f"{DIGITS[number]},{slant:.4f},{top},{bottom}" for number, slant, top, bottom in rows]
    return "\n".join(["digit,slant,top_ink,bottom_ink", *lines, ""])


def _slants(pixels: Floats) -> Floats:
    """How far the ink moves to the right for each row upward, by least squares."""
    row, column = np.divmod(np.arange(_SIDE**2), _SIDE)
    ink_shares = pixels / pixels.sum(axis=1, keepdims=True)
    rightward = column - (ink_shares @ column)[:, None]
    upward = (ink_shares @ row)[:, None] - row
    covariance = np.sum(ink_shares * rightward * upward, axis=1)
    return np.asarray(covariance / np.sum(ink_shares * upward**2, axis=1))
