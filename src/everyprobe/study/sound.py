"""The instruments of a study: the user's recordings, or synthesised ones."""

from dataclasses import dataclass
from pathlib import Path

from everyprobe.core.errors import InputError
from everyprobe.core.types import Floats
from everyprobe.io.sources.instruments import read_instruments
from everyprobe.simulate.scenes import RATE, synthesised
from everyprobe.study.spec import Study

_SECONDS = 2  # one to train on, and one that stays unseen
_FAINT = 1e-3


@dataclass(frozen=True, eq=False)
class Sound:
    clips: dict[str, Floats]
    kind: str
    description: str


def sound_for(study: Study, folder: Path | None) -> Sound:
    if not any(sweep.recorded for sweep in study.sweeps.values()):
        if folder:
            raise InputError("This study mixes no instruments; leave out --audio.")
        return Sound({}, "", "")
    if folder is None:
        description = "Synthesised instruments, not recordings; --audio takes real ones."
        return Sound(synthesised(_SECONDS * RATE), "synthesised", description)
    clips = read_instruments(folder, RATE, _SECONDS * RATE)
    for name, clip in clips.items():
        if min(half.std() for half in (clip[:RATE], clip[RATE:])) < _FAINT * clip.std():
            raise InputError(
                f"{folder / name} is silent for one of its first two seconds; start it with a "
                "recording that sounds throughout."
            )
    description = f"Recordings of {', '.join(clips)}, from the folder {folder.resolve().name}."
    return Sound(clips, "recorded", description)
