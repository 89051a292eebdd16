"""What a fit ran on."""

import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def machine() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    return f"{processor}, Python {platform.python_version()}, JAX {version('jax')}"
