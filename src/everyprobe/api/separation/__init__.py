"""Which sources does a recording hold?"""

from everyprobe.api.separation.call import Separation, separate

__all__ = ["Separation", "separate"]
