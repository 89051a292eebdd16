"""Which of several representations is best?"""

from everyprobe.api.compare import page, wording  # noqa: F401  (importing registers how a result reads)
