"""Digests, by which the cache knows a model and a row."""

import hashlib
import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

import torch

_PLAIN = bool, int, float, str, type(None)


def digest(*parts: Any) -> bytes:
    total = hashlib.blake2b(digest_size=16)
    for part in parts:
        named = part if isinstance(part, Mapping) else {"": part}
        for name, value in named.items():
            if isinstance(value, torch.Tensor):
                total.update(repr((name, (value.shape, value.dtype))).encode())
                total.update(_raw_bytes(value))
            else:
                total.update(repr((name, value)).encode())
    return total.digest()


def fingerprint(model: Any, config: Any) -> str:
    """Of its weights, its settings, and the code of its layers and its hooks.

    It cannot see all that code may depend on, so the cache also runs a few rows again.
    """
    total = hashlib.sha256()
    for name, module in model.named_modules():
        settings = sorted(
            (key, value)
            for key, value in vars(module).items()
            if _is_plain(value) and key != "training" and not key.startswith("_")
        )
        hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
        # transformers leaves hooks of its own, which only listen.
        hooks = [one for one in hooks if "transformers." not in str(getattr(one, "__module__", ""))]
        code = [*map(_steps, (type(module).forward, *hooks))]
        total.update(repr((name, type(module).__qualname__, settings, code)).encode())
    if config is not None:
        total.update(json.dumps(config.to_dict(), default=str).encode())
    for name, tensor in chain(model.named_parameters(), model.named_buffers()):
        total.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        total.update(_raw_bytes(tensor))
    return total.hexdigest()


def _steps(function: Any) -> object:
    code = getattr(function, "__code__", None)
    return code and (code.co_code, code.co_names, [*filter(_is_plain, code.co_consts)])


def _raw_bytes(tensor: Any) -> memoryview:
    return memoryview(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN)
