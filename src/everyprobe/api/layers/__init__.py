"""Which layer of a model holds the factors?"""

from everyprobe.api.layers import page, wording  # noqa: F401  (importing registers how a result reads)
