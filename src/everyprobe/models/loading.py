"""Models and processors from a name or a folder, through their own libraries."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from everyprobe.core.errors import InputError, MissingExtra, require_extra
from everyprobe.core.options import spelled
from everyprobe.models.model_files import note_model_files

_FEW_MISSING = 4  # weights, such as a pooler's. With more, the model's class may be the wrong one


class Loaded(NamedTuple):
    model: Any
    sentence_model: Any = None  # that of sentence-transformers, which holds `model`
    lacking: tuple[str, ...] = ()  # weights that the files do not hold


def load_model(name: str, trusted: bool) -> Loaded:
    """A weight that the files lack is NaN, so that exactly the layers that rest on it show it."""
    with _loading("model", name, trusted):
        loaded = _sentence_model(name, trusted) if _listed_modules(name) else _plain(name, trusted)
    tensors = loaded.model.state_dict(keep_vars=True)
    learned = [key for key in loaded.lacking if key in tensors and _is_learned(key, tensors[key])]
    for key in learned:
        tensors[key].data.fill_(torch.nan)
    return loaded._replace(lacking=tuple(learned))


def load_processor(loader: str, name: str, trusted: bool) -> Any:
    with _loading("processor of", name, trusted):
        import transformers

        return getattr(transformers, loader).from_pretrained(name, trust_remote_code=trusted)


def backbone_of(sentence_model: Any, name: str) -> Any:
    backbone = getattr(sentence_model[0], "auto_model", None)
    if getattr(backbone, "main_input_name", None) != "input_ids":
        raise InputError(
            f"{name} does not start with one transformer of text, so it has no layers to take; "
            "audit the output of its own encode()."
        )
    return backbone


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")[:200]


def _plain(name: str, trusted: bool) -> Loaded:
    """AutoModel has one class for each family, which may not be the one that was saved."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trusted)
    saved_as = getattr(transformers, (config.architectures or [""])[0], None)
    try:
        usual = _with(transformers.AutoModel, name, trust_remote_code=trusted)
    except ValueError:
        if saved_as is None:
            raise
        return _with(saved_as, name)
    if len(usual.lacking) <= _FEW_MISSING or saved_as in (None, type(usual.model)):
        return usual
    return min(usual, _with(saved_as, name), key=lambda loaded: len(loaded.lacking))


def _with(loader: Any, name: str, **more: Any) -> Loaded:
    model, about = loader.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True, **more
    )
    return Loaded(model, lacking=tuple(sorted(about["missing_keys"])))


def _sentence_model(name: str, trusted: bool) -> Loaded:
    require_extra("models", "sentence_transformers")
    from sentence_transformers import SentenceTransformer

    whole = SentenceTransformer(
        name, device="cpu", trust_remote_code=trusted, model_kwargs={"dtype": torch.float32}
    )
    backbone = backbone_of(whole, name)
    # That library does not say which weights it did not find.
    folder = _listed_modules(name)[0].get("path", "")
    again = _with(type(backbone), name, config=backbone.config, subfolder=folder)
    return Loaded(backbone, whole, again.lacking)


def _listed_modules(name: str) -> list[dict[str, Any]]:
    """The steps of a sentence-transformers model. Any other has none."""
    from transformers.utils import cached_file

    with suppress(OSError):
        if path := cached_file(name, "modules.json"):
            return list(json.loads(Path(path).read_bytes()))
    return []


def _is_learned(key: str, tensor: Any) -> bool:
    return bool(tensor.is_floating_point() and (tensor.requires_grad or "running_" in key))


@contextmanager
def _loading(what: str, name: str, trusted: bool) -> Iterator[None]:
    """Quietly, since its report on missing weights would also alarm where they play no part."""
    require_extra("models", "transformers")
    from transformers.utils import logging

    note_model_files(name)
    shown, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.set_verbosity_error()
    if shown and not os.isatty(2):
        logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except (InputError, MissingExtra):
        raise
    except Exception as error:  # the hub, the formats and the models each have errors of their own
        raise _cannot_load(what, name, error, trusted) from error
    finally:
        logging.set_verbosity(verbosity)
        if shown:
            logging.enable_progress_bar()


def _cannot_load(what: str, name: str, error: Exception, trusted: bool) -> InputError:
    if "trust_remote_code" in str(error) and not trusted:
        remedy = f"if you trust its code, pass {spelled('trust_remote_code')}"
        return InputError(f"The model {name!r} needs to run code of its own; {remedy}.")
    if package := re.search(r"pip install (?:-U )?([\w.-]*\w)", str(error)):
        remedy = f"run pip install {package[1]}"
    elif Path(name).is_dir():
        remedy = "check that the folder is whole"
    else:
        remedy = "check the name or the folder, the network, and that you may read it"
    return InputError(f"Cannot load the {what} {name!r} ({first_line(error)}); {remedy}.")
