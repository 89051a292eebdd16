"""Does a probe that was fitted in one domain work in another?"""

from everyprobe.api.transfer import page, wording  # noqa: F401  (importing registers how it reads)
