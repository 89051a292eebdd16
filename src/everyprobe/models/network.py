"""A model that is ready to run: loaded, narrowed to its encoder, and put back as it was found."""

import copy
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import torch

from everyprobe.core.errors import InputError, require_extra
from everyprobe.core.options import Embedding, spelled
from everyprobe.models.model_files import note_model_files

Kind = Literal["text", "image", "sound"]

_KINDS: dict[str, Kind] = {
    "input_ids": "text",
    "pixel_values": "image",
    "input_features": "sound",
    "input_values": "sound",
}
_LOADERS = {"text": "AutoTokenizer", "image": "AutoImageProcessor", "sound": "AutoFeatureExtractor"}
_TOWERS = {"text": "text_model", "image": "vision_model"}
_PLAIN = bool, int, float, str, type(None)


@dataclass(frozen=True, eq=False)
class Network:
    model: Any
    name: str
    options: Embedding
    loaded_here: bool = False  # if so, it goes to a GPU by default
    tower: str = ""  # the part of a model of text and images that these inputs go through

    @classmethod
    def of(cls, model: Any, options: Embedding) -> "Network":
        if isinstance(model, torch.nn.Module):
            if origin := str(getattr(model, "name_or_path", "") or ""):
                note_model_files(origin)
            return cls(model, origin or type(model).__name__, options)
        if not isinstance(model, str | os.PathLike):
            raise InputError(
                f"The model is a {type(model).__name__}; give a Hugging Face name or folder, or a "
                "torch.nn.Module."
            )
        with _seeded(0):  # weights that the files lack, such as a pooler's, are the same each time
            loaded = _pretrained("AutoModel", str(model), options, dtype=torch.float32)
        return cls(loaded, str(model), options, loaded_here=True)

    @property
    def has_hidden_states(self) -> bool:
        return hasattr(self.model, "base_model") and hasattr(self.model, "config")

    def for_kind(self, kind: Kind | None) -> "Network":
        both = all(hasattr(self.model, tower) for tower in _TOWERS.values())
        return replace(self, tower=_TOWERS.get(kind or "", "")) if both else self

    @cached_property
    def runner(self) -> Any:
        """The part that is run: no head, and no decoder."""
        if self.tower or not self.has_hidden_states:
            return self.model.get_submodule(self.tower)
        if getattr(self.model.config, "is_encoder_decoder", False):
            return self.model.get_encoder()
        return self.model.base_model

    @property
    def input_name(self) -> str | None:
        if self.tower:
            return "input_ids" if self.tower == _TOWERS["text"] else "pixel_values"
        return self.model.main_input_name if self.has_hidden_states else None

    @property
    def kind(self) -> Kind | None:
        return _KINDS.get(self.input_name or "")

    def processor(self, kind: Kind) -> Any:
        given = self.options.processor
        if given is None and not (self.has_hidden_states and self.model.name_or_path):
            raise InputError(
                f"{self.name} has no processor for {kind} inputs; pass processor=, or give tensors."
            )
        if given is None or isinstance(given, str | os.PathLike):
            return _pretrained(_LOADERS[kind], str(given or self.name), self.options)
        part = {"text": "tokenizer", "image": "image_processor", "sound": "feature_extractor"}[kind]
        return getattr(given, part, given)

    @cached_property
    def device(self) -> Any:
        wanted = self.options.device
        if wanted is None:
            use_gpu = self.loaded_here and torch.cuda.is_available()
            return torch.device("cuda") if use_gpu else self._home
        try:
            return torch.empty(1, device=wanted).device
        except (RuntimeError, AssertionError, TypeError, ImportError):
            raise InputError(
                f"PyTorch has no device {wanted!r} here; give cpu, or leave it out."
            ) from None

    @property
    def dtype(self) -> Any:
        floats = (weight.dtype for weight in self.runner.parameters() if weight.is_floating_point())
        return next(floats, torch.float32)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Put the model on its device in evaluation mode, and afterwards back as it was."""
        modes = {module: module.training for module in self.model.modules()}
        home = self._home
        moved = self.device != home
        cudnn: Any = torch.backends.cudnn
        allowed_tf32 = cudnn.allow_tf32
        try:
            self.model.eval()
            cudnn.allow_tf32 = False  # it would round differently for each size of batch
            if moved:
                self.model.to(self.device)
            with torch.no_grad():
                yield
        finally:
            cudnn.allow_tf32 = allowed_tf32
            if moved:
                self.model.to(home)
            for module, mode in modes.items():
                module.training = mode

    def untrained(self, seed: int) -> "Network":
        with _seeded(seed):
            if self.has_hidden_states:
                model = type(self.model)(copy.deepcopy(self.model.config))
                model.to(self.dtype)
            else:
                model = copy.deepcopy(self.model).cpu()
                _reset(model)
        return replace(self, model=model, options=replace(self.options, device=self.device))

    def fingerprint(self) -> str:
        """Of its weights, its settings and the code of its layers."""
        total = hashlib.sha256()
        for name, module in self.runner.named_modules():
            settings = sorted(
                (key, value)
                for key, value in vars(module).items()
                if _is_plain(value) and key != "training"
            )
            if self.has_hidden_states:
                settings = [(key, value) for key, value in settings if not key.startswith("_")]
            code = getattr(type(module).forward, "__code__", None)
            steps = code and (code.co_code, code.co_names, [*filter(_is_plain, code.co_consts)])
            total.update(repr((name, type(module).__qualname__, settings, steps)).encode())
        if self.has_hidden_states:
            total.update(json.dumps(self.model.config.to_dict(), default=str).encode())
        for name, tensor in chain(self.runner.named_parameters(), self.runner.named_buffers()):
            total.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
            total.update(raw_bytes(tensor))
        return total.hexdigest()

    @property
    def _home(self) -> Any:
        tensors = chain(self.model.parameters(), self.model.buffers())
        return next((tensor.device for tensor in tensors), torch.device("cpu"))


def raw_bytes(tensor: Any) -> memoryview:
    return memoryview(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN)


def _reset(model: Any) -> None:
    """A weight that no layer knows how to reset is drawn at its old size."""
    for module in reversed([*model.modules()]):
        reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
        if reset:
            reset()
        else:
            for weight in module.parameters(recurse=False):
                weight.data.normal_(0, float(weight.data.square().mean().sqrt()))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _pretrained(loader: str, name: str, options: Embedding, **more: Any) -> Any:
    require_extra("models", "transformers")
    import transformers

    note_model_files(name)
    bars = transformers.utils.logging
    shown = bars.is_progress_bar_enabled()
    if shown and not os.isatty(2):
        bars.disable_progress_bar()
    try:
        auto_class = getattr(transformers, loader)
        return auto_class.from_pretrained(name, trust_remote_code=options.trust_remote_code, **more)
    except Exception as error:  # the hub, the formats and the models each have errors of their own
        if "trust_remote_code" in str(error) and not options.trust_remote_code:
            remedy = f"if you trust its code, pass {spelled('trust_remote_code')}"
            raise InputError(
                f"The model {name!r} needs to run code of its own; {remedy}."
            ) from None
        what = "model" if loader == "AutoModel" else "processor of"
        raise InputError(
            f"Cannot load the {what} {name!r} ({first_line(error)}); check the name or the folder, "
            "the network, and that you are logged in if it is private."
        ) from error
    finally:
        if shown:
            bars.enable_progress_bar()


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")[:200]
