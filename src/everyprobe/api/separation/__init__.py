"""Which sources does a recording hold?"""

from everyprobe.api.separation import page, wording  # noqa: F401 (they register how the result reads)
from everyprobe.api.separation.call import separate
from everyprobe.api.separation.result import Separation

__all__ = ["Separation", "separate"]
