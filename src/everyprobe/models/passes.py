"""One call of the model on a batch, whichever library it is from."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from everyprobe.core.errors import InputError
from everyprobe.core.options import spelled
from everyprobe.models.feeds.feed import Item
from everyprobe.models.loading import first_line
from everyprobe.models.network import Network


class Passed(NamedTuple):
    hidden_states: Sequence[Any] = ()  # if they were asked for
    last_state: Any = None
    output: Any = None  # the embedding of a sentence model


def run(network: Network, batch: Sequence[Item], hidden_states: bool) -> Passed:
    def stacked(name: str) -> Any:
        rows = [item.values[name] for item in batch]
        value = torch.tensor(rows) if isinstance(rows[0], list) else torch.stack(rows)
        return value.to(network.device, network.dtype if value.is_floating_point() else None)

    keywords = {name: stacked(name) for name in batch[0].values}
    try:
        if network.sentence_model:
            return _of_sentence_model(network, keywords, hidden_states)
        if network.has_hidden_states:
            return _of_transformer(network, keywords, hidden_states)
        network.runner(*([keywords.pop("")] if "" in keywords else []), **keywords)
        return Passed()
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, LookupError, AssertionError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            remedy = f"give a smaller {spelled('batch_size')}"
        else:
            remedy = "check that it takes such inputs"
        raise InputError(
            f"{network.name} failed on the batch of row {batch[0].rows[0]} ({first_line(error)}); "
            f"{remedy}."
        ) from error


def first_tensor(output: Any) -> Any:
    while isinstance(output, tuple | list | dict) and output:
        output = next(iter(output.values() if isinstance(output, dict) else output))
    return output if isinstance(output, torch.Tensor) else None


def _of_transformer(network: Network, keywords: dict[str, Any], hidden_states: bool) -> Passed:
    known = inspect.signature(network.runner.forward).parameters
    keywords = {name: value for name, value in keywords.items() if name in known}
    keywords["output_hidden_states"] = hidden_states
    if "return_dict" in known:
        keywords["return_dict"] = True
    if "use_cache" in known:
        keywords["use_cache"] = False
    return _passed(network.entry(**keywords))


def _of_sentence_model(network: Network, keywords: dict[str, Any], hidden_states: bool) -> Passed:
    whole, config = network.sentence_model, network.model.config
    keywords.setdefault("attention_mask", torch.ones_like(keywords["input_ids"]))
    if network.prompt:  # which its pooling may leave out
        keywords["prompt_length"] = whole.preprocess([""], network.prompt).get("prompt_length")
    before, config.output_hidden_states = config.output_hidden_states, hidden_states
    try:
        made = whole(keywords)
    finally:
        config.output_hidden_states = before
    embedding = made["sentence_embedding"][:, : whole.truncate_dim]
    return Passed(made.get("all_layer_embeddings", ()), made.get("token_embeddings"), embedding)


def _passed(output: Any) -> Passed:
    part = "encoder_" if getattr(output, "encoder_hidden_states", None) else ""
    states = getattr(output, f"{part}hidden_states", None) or ()
    return Passed([*map(first_tensor, states)], getattr(output, f"{part}last_hidden_state", None))
