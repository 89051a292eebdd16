"""FIF, which holds all that MNE knows of a recording."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from everyprobe.core.errors import InputError
from everyprobe.io.lab.epochs import Epochs, is_epochs
from everyprobe.io.lab.reading import Raw
from everyprobe.io.paths import replacing


def write_fif(path: Path, raw: Raw | Epochs) -> None:
    """It resets the calibration of `raw`, whose values are loaded."""
    for channel in raw.info["chs"]:  # FIF would store these in single precision, and so round
        if not raw.info["comps"]:  # compensation refers to the calibration
            channel["cal"] = channel["range"] = 1.0
    with TemporaryDirectory() as folder:  # MNE insists on the name's ending
        name = "clean-epo.fif" if is_epochs(raw) else "clean_raw.fif"
        files = raw.save(Path(folder, name), fmt="double", verbose="error")
        if len(files) > 1:
            raise InputError(f"{path} would pass the 2 GB that a FIF file holds; write a .npy.")
        with replacing(path) as draft:
            shutil.copyfile(files[0], draft)
