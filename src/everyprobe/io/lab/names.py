"""What a channel's name says of it."""

import re
from collections.abc import Sequence

# Each kind is MNE's. A word may have a number or a side attached, as in EOG1, VEOG or EMGchin.
# TEMP1 and ACC1 are missing, since depth electrodes have such names.
_KINDS = {
    "eog": r"[hvlri]?eog\w*|loc|roc",
    "ecg": r"e[ck]g\w*",
    "emg": r"emg\w*|chin\d?",
    "resp": r"resp\w*|airflow|flow|thor(ax)?|abdo(men)?|snore",
    "stim": r"trig(ger)?s?\d*|status|events?\d*|markers?\d*|sti\d*|stim\d*",
    "misc": r"temp(erature)?|s[ap]o2|pleth|ppg|pulse|hr|gsr\d*|eda|acc[xyz]?|accel\w*|gyro\w*",
}
_ELECTRODE = r"(fp|af|f|fc|ft|c|t|cp|tp|p|po|o|i)(z|[1-9]|10)"
_FOREHEAD = r"fp[12z]|af[3478z]|f[78]"


def kind_by_name(name: str) -> str | None:
    """The kind of a channel that does not record the brain, if its name gives that away."""
    words = _words(name)
    if words[:1] == ["eeg"]:  # EDF puts the kind first, yet some write "EEG EKG1" or "EEG LOC"
        words = words[1:2]
    for kind, pattern in _KINDS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return kind
    return None


def electrode(name: str) -> str | None:
    """Its place in the 10-10 system, in lower case: "fp1" for "EEG Fp1-Ref"."""
    words = [word for word in _words(name) if word != "eeg"]
    return words[0] if words and re.fullmatch(_ELECTRODE, words[0]) else None


def are_on_a_scalp(names: Sequence[str]) -> bool:
    """Whether most are places on the head. Names such as C1, C2 and C3 may only count channels."""
    places = [*filter(None, map(electrode, names))]
    regions = {place.rstrip("z0123456789") for place in places}
    return 2 * len(places) > len(names) and len(regions) > 1


def is_near_the_eyes(name: str) -> bool:
    return bool(re.fullmatch(_FOREHEAD, electrode(name) or ""))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())
