"""`embed` and `audit_layers`."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from everyprobe.api.audit.call import audit_each
from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.standings import checked_measure
from everyprobe.api.layers.result import LayerComparison
from everyprobe.core.arguments import check_choice, split_test
from everyprobe.core.errors import InputError, suggestion
from everyprobe.core.keywords import EmbedKeywords, LayerKeywords
from everyprobe.core.options import (
    Embedding,
    Options,
    Pooling,
    accepts,
    spelled,
)
from everyprobe.core.types import AnyArray
from everyprobe.io.sources.reader import Given, quiet
from everyprobe.run.preparation import prepare
from everyprobe.run.runner import Runner

if TYPE_CHECKING:
    from everyprobe.models.embedding import Embedded, Job


@accepts
def embed(
    model: Any,
    inputs: Any,
    layers: Any = "all",
    pooling: Pooling = "mean",
    template: str | None = None,
    batch_size: int | None = None,
    device: Any = None,
    cache: Any = None,
    **options: Unpack[EmbedKeywords],
) -> dict[str, AnyArray]:
    """The features of a model's layers, from one forward pass. It needs the `models` extra.

    A row's features do not depend on its batch. The model runs in eval mode, with no gradients,
    and is left as it was found.

    Args:
        model: A Hugging Face name or folder, a loaded model, or any `torch.nn.Module`.
        inputs: Texts, paths of images or of sound, tensors or a `DataLoader`. With `input_column`,
            a table or its path.
        layers: Numbers of hidden states, or names of submodules. "all" is every hidden state, or
            every child of a plain module.
        pooling: "mean", "last", "first" or "max", over a row's tokens, patches, pixels or frames.
        template: Text around each input, such as "The city of {}".
        batch_size: The most rows in a batch. By default, it follows their length.
        device: By default, where a loaded model is, or else any CUDA GPU.
        cache: A folder that keeps the features, so that no row is ever run twice.

    Returns:
        A float32 array of (rows, features) for each layer, in depth order. They are mapped from
        disk, and so take no memory until they are read.

    Example:
        >>> import everyprobe as ep
        >>> import torch
        >>> model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh())
        >>> {name: own.shape for name, own in ep.embed(model, torch.randn(5, 3)).items()}
        {'0': (5, 8), '1': (5, 8)}
    """
    keywords = dict(
        options,
        layers=layers,
        pooling=pooling,
        template=template,
        batch_size=batch_size,
        device=device,
        cache=cache,
    )
    with embedded(model, inputs, keywords) as found:
        for each in found.findings:
            warnings.warn(each.message, stacklevel=3)
        return {name: np.load(path, "c") for name, path in found.files.items()}


@contextmanager
def embedded(model: Any, inputs: Any, keywords: Mapping[str, Any]) -> Iterator["Embedded"]:
    """Without a cache, the files go when the block ends."""
    with _scratch() as folder:
        (job,) = _jobs(model, [(inputs, None)], keywords)
        yield _run(job, folder, keywords)


@accepts
def audit_layers(
    model: Any,
    inputs: Any = None,
    factors: Any = None,
    *,
    baseline: str | None = None,
    rank_by: str = "mean",
    test: tuple[Any, ...] | None = None,
    **options: Unpack[LayerKeywords],
) -> LayerComparison:
    """Audit every layer of a model on the same folds, and say which are best.

    Args:
        model: As for `embed`. Or else saved layers, which need no inputs: a mapping, an array of
            (layers, rows, features), or the path of a folder or of such an array.
        inputs: As for `embed`.
        factors: What the layers should encode. Leave it out if they are in the table of the inputs.
        baseline: "random" adds the same architecture, untrained.
        rank_by: "mean" for the mean R², "worst" for the worst task, or a factor or a level.
        test: Inputs, or saved layers, and their factors, to score the probes on.

    Returns:
        A `Comparison`, with an audit for each layer.

    Example:
        >>> import everyprobe as ep
        >>> import torch
        >>> data = ep.simulate.segments(3, 8, 100)
        >>> model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Linear(8, 1))
        >>> ep.audit_layers(model, data.x, data.sources).best("mean")
        '0'
    """
    from everyprobe.io.sources.model_inputs import saved_layers  # Arrow is slow to import

    test, beside = split_test(test)
    if baseline is not None:
        check_choice(spelled("baseline").rstrip("="), baseline, ("random",))
    how, saved = Embedding.of(options), saved_layers(model)

    def audits(*sets: Mapping[str, Any]) -> dict[str, Audit]:
        held = test and (sets[1], test[1])
        return audit_each(sets[0], factors, held, beside, options, rank_by, "layers")

    if saved is not None:
        if baseline or (inputs is not None and factors is not None):
            raise InputError("Saved layers take no inputs and no baseline; pass only the factors.")
        if (factors := inputs if factors is None else factors) is None:
            raise InputError("There are no factors; pass them after the saved layers.")
        sets = [saved, *([saved_layers(test[0]) or {}] if test else [])]
        names = _chosen(saved, how)
        if any(name not in each for each in sets for name in names):
            raise InputError("The test set lacks some of the layers; save the same ones for both.")
        return LayerComparison(audits(*({k: own[k] for k in names} for own in sets)), rank_by)
    if factors is None and (inputs is None or options.get("input_column") is None):
        raise InputError(
            "Give the model's inputs and the factors, or else one table of both, with "
            f"{spelled('input_column')}."
        )
    factors = inputs if factors is None else factors
    jobs = _jobs(model, [(inputs, factors), *([test] if test else [])], options)
    # A fault in the factors or the options should show before the forward pass, and not after it.
    blank = [{"": Given(np.zeros((len(job), 1)), "the inputs", option="layers")} for job in jobs]
    with quiet():
        own, held = Options.of(options, bool(test)), test and (blank[1], test[1])
        sources = prepare((blank[0], factors), held, own, beside_test=beside)[1]
    checked_measure(rank_by, sources[""][0].factors.schema)
    network, folder = jobs[0].network, _scratch()
    about = {"model": Path(network.name).name if Path(network.name).exists() else network.name}
    about |= {"pooling": how.pooling} | ({"template": how.template} if how.template else {})
    runs = [[_run(job, folder.name, options) for job in jobs]]
    if baseline:
        untrained = network.untrained(own.settings.random_state)
        runs.append([_run(job, folder.name, options, untrained) for job in jobs])
    jobs = network = untrained = None  # type: ignore[assignment]  # the audits can use their memory

    def noted(run: list["Embedded"]) -> dict[str, Audit]:
        findings = tuple(finding for each in run for finding in each.findings)
        return {
            name: replace(
                result,
                inputs=about | dict(result.inputs),
                _row_findings=findings + result._row_findings,
                _rows=result._rows and replace(result._rows, folder=folder),
            )
            for name, result in audits(*(each.files for each in run)).items()
        }

    return LayerComparison(noted(runs[0]), rank_by, noted(runs[1]) if baseline else None)


def _jobs(model: Any, sets: list[tuple[Any, Any]], keywords: Mapping[str, Any]) -> list["Job"]:
    """One for each pair of inputs and factors."""
    from everyprobe.io.sources.model_inputs import read_inputs

    options, how = Options.of(keywords), Embedding.of(keywords)
    given = [read_inputs(inputs, options.reading, factors) for inputs, factors in sets]
    from everyprobe.models.embedding import Job  # slow to import
    from everyprobe.models.network import Network

    network = Network.of(model, how)
    return [Job(network, each, options.settings.missing != "error") for each in given]


def _run(job: "Job", scratch: str, keywords: Mapping[str, Any], network: Any = None) -> "Embedded":
    cache, progress = keywords.get("cache"), keywords.get("progress") or Runner.progress
    return job.run(Path(cache or scratch).expanduser(), bool(cache), progress, network)


def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="everyprobe-", ignore_cleanup_errors=True)


def _chosen(saved: Mapping[str, Any], how: Embedding) -> list[str]:
    names = how.named_layers(every := [*saved])
    for name in set(names) - set(every):
        raise InputError(f"There is no saved layer {name!r}; {suggestion(name, every)}")
    return [name for name in every if name in names]
