"""The layers of a network, as features. This is the only home of PyTorch and transformers."""

from everyprobe.core.errors import require_extra

require_extra("models", "torch")
