"""What does a cheaper or newer embedding keep of the one that I have?"""

from everyprobe.api.retention import page, wording  # noqa: F401  (importing registers how a result reads)
