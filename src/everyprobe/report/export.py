"""Results as strict JSON values."""

import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np

from everyprobe._version import __version__

FORMAT_VERSION = 1
TASK_LEVEL = 0.99

_STAMP = {"format_version": FORMAT_VERSION, "everyprobe_version": __version__}


def document(**fields: Any) -> dict[str, Any]:
    return _STAMP | {name: plain(value) for name, value in fields.items()}


def plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
