"""How good is this representation, and what is its blind spot?"""

from everyprobe.api.audit import page, wording  # noqa: F401  (importing registers how a result reads)
