"""Pictures of how strongly a component shows at each place on the head."""

import base64
import io

import numpy as np

from everyprobe.core.types import Floats

_PIXELS = 48
_REACH = 0.8  # of the head's radius: the colour fades out so far from the nearest sensor
# Red is positive and blue is negative, as is usual in the field.
_COLOURS = np.array([[33, 102, 172], [247, 247, 247], [178, 24, 43]])


def scalp_maps(places: Floats, patterns: Floats) -> tuple[list[str], list[list[float]]]:
    """A PNG's address for each pattern, and the sensors' places, on a head of radius 1 with y down.

    `places` is (channels, 2), with NaN where one is not known. If none is, there are no maps.
    """
    known = np.isfinite(places).all(axis=1)
    if not known.any():
        return [], []
    from PIL import Image
    from scipy.interpolate import RBFInterpolator

    sensors, values = places[known] * [1, -1], patterns[:, known]
    steps = (np.arange(_PIXELS) + 0.5) * 2 / _PIXELS - 1
    pixels = np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)
    # A little smoothing lets two sensors share a place.
    fields = RBFInterpolator(sensors, values.T, kernel="linear", smoothing=1e-3)(pixels)
    fields /= np.maximum(np.abs(values).max(axis=1), np.finfo(float).tiny)
    distances = np.linalg.norm(pixels[:, None] - sensors, axis=2).min(axis=1)
    fields *= np.interp(distances, [_REACH / 2, _REACH], [1, 0])[:, None]
    addresses = []
    for field in fields.T:
        colours = [np.interp(field, [-1, 0, 1], levels) for levels in _COLOURS.T]
        picture = np.stack(colours, axis=1).reshape(_PIXELS, _PIXELS, 3)
        file = io.BytesIO()
        Image.fromarray(picture.astype(np.uint8)).save(file, "PNG")
        addresses.append(f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}")
    return addresses, sensors.round(3).tolist()
