"""A model that is ready to run: narrowed to its encoder, and put back as it was found."""

import copy
import inspect
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import torch

from everyprobe.core.errors import InputError
from everyprobe.core.options import Embedding
from everyprobe.models.fingerprint import fingerprint
from everyprobe.models.loading import backbone_of, load_model, load_processor
from everyprobe.models.model_files import note_model_files

Kind = Literal["text", "image", "sound"]

KINDS: dict[str, Kind] = {
    "input_ids": "text",
    "pixel_values": "image",
    "input_features": "sound",
    "input_values": "sound",
}
_LOADERS = {"text": "AutoTokenizer", "image": "AutoImageProcessor", "sound": "AutoFeatureExtractor"}
_PARTS = {"text": "tokenizer", "image": "image_processor", "sound": "feature_extractor"}
# For the length of a pass. ViT-MAE would hide patches at random, even in eval mode.
_SETTINGS = {"return_dict": True, "mask_ratio": 0.0}
# In a model of several kinds of input: the part that takes each, and the call that runs it.
_TOWERS = {
    "text": ("text_model", "get_text_features"),
    "image": ("vision_model", "get_image_features"),
    "sound": ("audio_model", "get_audio_features"),
}


@dataclass(frozen=True, eq=False)
class Network:
    model: Any
    name: str
    options: Embedding
    sentence_model: Any = None  # that of sentence-transformers, which holds `model`
    lacking: tuple[str, ...] = ()  # weights that its files did not hold
    loaded_here: bool = False  # if so, nobody has changed it, and it goes to a GPU by default
    tower: Kind | None = None  # which of its parts these inputs go through, if it has several

    @classmethod
    def of(cls, model: Any, options: Embedding) -> "Network":
        if isinstance(model, str | os.PathLike):
            loaded = load_model(str(model), options.trust_remote_code)
            return cls(loaded.model, str(model), options, *loaded[1:], loaded_here=True)
        if not isinstance(model, torch.nn.Module):
            raise InputError(
                f"The model is a {type(model).__name__}; give a Hugging Face name or folder, or a "
                "torch.nn.Module."
            )
        if any(weight.is_meta for weight in model.parameters()):
            raise InputError(
                "Some of the model's weights are on the meta device, as offloading leaves them; "
                "load it whole, on one device."
            )
        sentence_model = None
        if any(kind.__name__ == "SentenceTransformer" for kind in type(model).__mro__):
            sentence_model, model = model, backbone_of(model, "The model")
        if origin := str(getattr(model, "name_or_path", "") or ""):
            note_model_files(origin)
        return cls(model, origin or type(model).__name__, options, sentence_model)

    @property
    def has_hidden_states(self) -> bool:
        return hasattr(self.model, "base_model") and hasattr(self.model, "config")

    def for_kind(self, kind: Kind) -> "Network":
        towers = [one for one, (part, _) in _TOWERS.items() if hasattr(self.model, part)]
        if len(towers) < 2:
            return self
        if kind not in towers:
            raise InputError(f"{self.name} takes {' or '.join(towers)}; give inputs of that kind.")
        return replace(self, tower=kind)

    @cached_property
    def runner(self) -> Any:
        """The part that is run: no head and, where it can be left out, no decoder."""
        if self.tower:
            return getattr(self.model, _TOWERS[self.tower][0])
        if not self.has_hidden_states:
            return self.model
        parts = [self.model.base_model]
        if getattr(self.model.config, "is_encoder_decoder", False):
            parts.insert(0, self.model.get_encoder())
        name = self.model.main_input_name  # an inner part may not start from the inputs
        taking = (part for part in parts if name in inspect.signature(part.forward).parameters)
        return next(taking, self.model)

    @property
    def entry(self) -> Any:
        """What is called. A tower's own call goes on to its projection."""
        return (
            getattr(self.model, _TOWERS[self.tower][1], self.runner) if self.tower else self.runner
        )

    @property
    def input_name(self) -> str | None:
        if self.tower:
            return next(name for name, kind in KINDS.items() if kind == self.tower)
        return self.model.main_input_name if self.has_hidden_states else None

    @property
    def kind(self) -> Kind | None:
        return KINDS.get(self.input_name or "")

    @property
    def fixed_length(self) -> int | None:
        """SigLIP saw only texts that were padded to one length, and reads the last place."""
        config = getattr(self.runner, "config", None)
        is_fixed = self.kind == "text" and getattr(config, "model_type", "").startswith("siglip")
        return config.max_position_embeddings if config and is_fixed else None

    def processor(self, kind: Kind) -> Any:
        given = self.options.processor
        if given is None and self.sentence_model:
            return self.sentence_model.tokenizer
        if given is None and not (self.has_hidden_states and self.model.name_or_path):
            raise InputError(
                f"{self.name} has no processor for {kind} inputs; pass processor=, or give tensors."
            )
        if given is None or isinstance(given, str | os.PathLike):
            trusted = self.options.trust_remote_code
            return load_processor(_LOADERS[kind], str(given or self.name), trusted)
        return getattr(given, _PARTS[kind], given)

    @property
    def prompt(self) -> str:
        """What a sentence model puts before every text."""
        whole = self.sentence_model
        return (whole and whole.prompts.get(whole.default_prompt_name)) or ""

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
        with ExitStack() as undo, torch.no_grad():

            def set_for_now(owner: Any, name: str, value: object) -> None:
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)

            for module in self._whole.modules():
                undo.callback(setattr, module, "training", module.training)
                config = getattr(module, "config", None)
                for name, value in _SETTINGS.items():
                    if getattr(config, name, value) != value:
                        set_for_now(config, name, value)
            self._whole.eval()
            if self.device != self._home:
                undo.callback(self._whole.to, self._home)
                self._whole.to(self.device)
            if self.device.type == "cuda":  # TF32 would round differently for each size of batch
                set_for_now(torch.backends.cudnn.conv, "fp32_precision", "ieee")
            yield

    def untrained(self, seed: int) -> "Network":
        whole = copy.deepcopy(self.sentence_model)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if self.has_hidden_states:
                model = type(self.model)(copy.deepcopy(self.model.config)).to(self.dtype)
            else:
                model = copy.deepcopy(self.model).cpu()
                _reset(model)
            if whole:
                _reset(torch.nn.ModuleList([*whole.cpu()][1:]))
                whole[0].auto_model.load_state_dict(model.state_dict())
                model = whole[0].auto_model
        options = replace(self.options, device=self.device)
        return replace(self, model=model, sentence_model=whole, lacking=(), options=options)

    def fingerprint(self) -> str:
        """A model that the user holds may have been changed, so it shares nothing with its name."""
        part = self._whole if self.sentence_model or self.tower else self.runner
        config = self.model.config if self.has_hidden_states else None
        return f"{fingerprint(part, config)} {self.tower} {self.loaded_here}"

    @property
    def _whole(self) -> Any:
        return self.sentence_model or self.model

    @property
    def _home(self) -> Any:
        tensors = chain(self.model.parameters(), self.model.buffers())
        return next((tensor.device for tensor in tensors), torch.device("cpu"))


def _reset(model: Any) -> None:
    """A weight that no layer knows how to reset is drawn at its old size."""
    for module in reversed([*model.modules()]):
        reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
        if reset:
            reset()
        else:
            for weight in module.parameters(recurse=False):
                weight.data.normal_(0, float(weight.data.square().mean().sqrt()))
