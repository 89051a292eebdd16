"""Images of any depth, as the 8-bit RGB that processors take."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from everyprobe.core.errors import InputError, require_extra
from everyprobe.core.types import AnyArray
from everyprobe.models.feeds.feed import Item, is_empty
from everyprobe.models.feeds.media import Media
from everyprobe.models.loading import first_line
from everyprobe.models.network import Network

_GROUND = 128, 128, 128, 255  # behind what is transparent. Both black and white ink show on it
_STRAY = 0.001  # of the pixels at either end, which may be dead or hot


class Images(Media):
    def __init__(self, given: Sequence[Any], network: Network) -> None:
        require_extra("models", "PIL")
        super().__init__(given, network, "image")
        self._ranges: dict[int, AnyArray] = {}  # by row, of the images that have over 8 bits
        self._black, self._span = 0.0, 1.0  # of those
        for row in (row for row, image in enumerate(given) if not is_empty(image)):
            # A file that cannot be read is refused in its turn, once the rows before it are done.
            with suppress(InputError), self._opened(row) as image:
                values = _deep_values(image)
                if values is not None and np.isfinite(values).any():
                    self._ranges[row] = _range_of(values[np.isfinite(values)])

    @staticmethod
    def share_range(feeds: Sequence["Images"]) -> None:
        """Deep images get one range, so that a brighter one stays brighter.

        It is a power of two, so it seldom changes when images are added.
        """
        if not (ranges := [ends for feed in feeds for ends in feed._ranges.values()]):
            return
        low, high = float(np.min(ranges)), float(np.max(ranges))
        black = 0.0 if 0 <= low <= high / 2 else low
        span = 2.0 ** math.ceil(math.log2(high - black or 1))
        for feed in feeds:
            feed._black, feed._span = black, span

    def _reading(self, row: int) -> object:
        return (self._black, self._span) if row in self._ranges else None

    def _item(self, row: int) -> Item:
        from PIL import Image, ImageOps

        with self._opened(row) as opened:
            # A camera's JPEG may hold a preview as a second frame.
            if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
                raise InputError(
                    f"The image {self._given[row]} {self.place(row)} is a stack of "
                    f"{opened.n_frames} frames; save the one that you mean, or a row for each."
                )
            image = opened
            if (values := _deep_values(opened)) is not None:
                levels = (np.nan_to_num(values, nan=self._black) - self._black) * (256 / self._span)
                image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
                image.info["exif"] = opened.getexif().tobytes()
            image = ImageOps.exif_transpose(image)
            if image.has_transparency_data:
                ground = Image.new("RGBA", image.size, _GROUND)
                image = Image.alpha_composite(ground, image.convert("RGBA"))
            image = image.convert("RGB")
        return Item([row], self._processed(image))

    @contextmanager
    def _opened(self, row: int) -> Iterator[Any]:
        from PIL import Image

        given = self._given[row]
        path = self._path(row) if isinstance(given, str | os.PathLike) else None
        try:
            if path is None:
                yield given
            else:
                with Image.open(path) as image:
                    yield image
        except InputError:
            raise
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"Cannot read the image {path or ''} {self.place(row)} ({first_line(error)}); "
                "replace it, or leave its row out."
            ) from error


def _range_of(values: AnyArray) -> AnyArray:
    """Without stray pixels, unless the rest are all alike."""
    ends = np.quantile(values, [_STRAY, 1 - _STRAY], method="nearest")
    return np.asarray(ends if ends[0] < ends[1] else [values.min(), values.max()])


def _deep_values(image: Any) -> AnyArray | None:
    """The pixels, unless they have 8 bits or fewer."""
    if image.mode[0] in "IF":
        return np.asarray(image, np.float64)
    tiles = getattr(image, "tile", None)
    if not tiles or not image.filename or not _raw_mode(tiles[0]).startswith("RGB;16"):
        return None
    from PIL import Image

    # Pillow keeps only the high bytes of deep colours. In the other byte order, it gives the low.
    with Image.open(image.filename) as again:
        again.tile = [*map(_in_other_order, tiles)]
        return np.asarray(256.0 * np.asarray(image) + np.asarray(again))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _in_other_order(tile: Any) -> Any:
    other = "RGB;16L" if _raw_mode(tile).endswith("B") else "RGB;16B"
    return tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
