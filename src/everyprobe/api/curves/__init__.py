"""How many labels does a representation save?"""

from everyprobe.api.curves import wording  # noqa: F401  (importing registers how a result reads)
