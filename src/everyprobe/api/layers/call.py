"""`embed` and `audit_layers`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from everyprobe.api.audit.call import AuditCall
from everyprobe.api.audit.result import Audit
from everyprobe.api.compare.measures import checked_measure
from everyprobe.api.layers.control import control_audits
from everyprobe.api.layers.result import LayerComparison
from everyprobe.core.arguments import check_choice, split_test
from everyprobe.core.errors import Finding, InputError, suggestion
from everyprobe.core.keywords import EmbedKeywords, LayerKeywords
from everyprobe.core.options import (
    Embedding,
    Options,
    Pooling,
    accepts,
    spelled,
)
from everyprobe.core.types import AnyArray
from everyprobe.io.sources.given import Given
from everyprobe.io.sources.reader import quiet
from everyprobe.run.preparation import Inputs, prepare
from everyprobe.run.runner import no_progress

if TYPE_CHECKING:
    from everyprobe.models.embedding import Embedded, Job

_LEAST_TEXTS = 10  # The words of fewer, such as one book's, are held out as any related rows are.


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
            every child of a plain module. A sentence-transformers model ends with "output".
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
        >>> {name: layer.shape for name, layer in ep.embed(model, torch.randn(5, 3)).items()}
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
    with embedded(model, inputs, keywords) as made:
        for finding in made.findings:
            warnings.warn(finding.message, stacklevel=3)
        return {name: np.load(path, "c") for name, path in made.files.items()}


@contextmanager
def embedded(model: Any, inputs: Any, keywords: Mapping[str, Any]) -> Iterator["Embedded"]:
    """Without a cache, the files go when the block ends."""
    from everyprobe.io.sources.model_inputs import with_treebank_columns  # Arrow is slow to import

    keywords = with_treebank_columns(inputs, keywords)
    with _scratch() as folder:
        (job,) = _jobs(model, [(inputs, None)], keywords)
        yield _run(job, folder, keywords)


@accepts
def audit_layers(
    model: Any,
    inputs: Any = None,
    factors: Any = None,
    *,
    baseline: str | Sequence[str] | None = None,
    rank_by: str | None = None,
    test: tuple[Any, ...] | None = None,
    **options: Unpack[LayerKeywords],
) -> LayerComparison:
    """Audit every layer of a model on the same folds, and say which are best.

    Args:
        model: As for `embed`. Or else saved layers, which need no inputs: a mapping, an array of
            (layers, rows, features), or the path of a folder or of such an array.
        inputs: As for `embed`.
        factors: What the layers should encode. Leave it out if they are in the table of the inputs.
        baseline: "random" adds the same architecture, untrained. "control" adds a control task, in
            which each distinct word has a random label. A list, or "random,control", adds both.
        rank_by: As for `compare`. By default it is "mean", or "accuracy" for one factor of classes.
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
    from everyprobe.io.sources.model_inputs import (  # Arrow is slow to import
        saved_layers,
        with_treebank_columns,
    )

    (test, beside), rank_by, baselines = split_test(test), rank_by or "", _baselines(baseline)
    keywords = with_treebank_columns(inputs, options)
    how, saved = Embedding.of(keywords), saved_layers(model)
    if saved is not None:
        if baselines or (inputs is not None and factors is not None):
            raise InputError("Saved layers take no inputs and no baseline; pass only the factors.")
        factors = inputs if factors is None else factors
        if factors is None:
            raise InputError("There are no factors; pass them after the saved layers.")
    elif factors is None:
        if inputs is None or keywords.get("input_column") is None:
            raise InputError(
                "Give the model's inputs and the factors, or else one table of both, with "
                f"{spelled('input_column')}."
            )
        factors = inputs

    def call_of(sets: Sequence[Mapping[str, Any]]) -> AuditCall:
        """From the layers of the training rows, and those of any test rows."""
        held_out = None if test is None else (sets[1], test[1])
        call = AuditCall.of(sets[0], factors, held_out, beside, keywords, option="layers")
        checked_measure(rank_by or "mean", call.factors)
        return call

    if saved is not None:
        sets = [saved] if test is None else [saved, saved_layers(test[0]) or {}]
        names = _chosen(saved, how)
        if any(name not in layers for layers in sets for name in names):
            raise InputError("The test set lacks some of the layers; save the same ones for both.")
        chosen = [{name: layers[name] for name in names} for layers in sets]
        return LayerComparison(call_of(chosen).audits(), rank_by)

    if test is not None:
        _check_named(keywords.get("sequence"), keywords.get("span"))
    jobs = _jobs(
        model, [(inputs, factors)] if test is None else [(inputs, factors), test], keywords
    )
    keywords |= _groups_of_words(jobs[0], keywords)
    words = [job.feed.words() for job in jobs] if "control" in baselines else []
    with quiet():  # a fault in the factors or the options should show before the forward pass
        blank = [Inputs({"": _blank(job)}, factors) for job in jobs]
        blank_test = None if test is None else replace(blank[1], factors=test[1], beside=beside)
        prepared = prepare(blank[0], blank_test, Options.of(keywords, test_set=test is not None))
    checked_measure(rank_by or "mean", prepared.train.factors.schema)
    about, folder = _about(jobs[0].feed.network.name, how), _scratch()
    runs = [[_run(job, folder.name, keywords) for job in jobs]]
    if "random" in baselines:
        untrained = jobs[0].feed.network.untrained(prepared.settings.random_state)
        runs.append([_run(job, folder.name, keywords, untrained) for job in jobs])
        del untrained
    del jobs  # the audits can use the networks' memory

    # The untrained layers join the same call, so that they get the same folds.
    prefixes = ("", "untrained ")
    layers: list[dict[str, Path]] = [{} for _ in runs[0]]
    for prefix, run in zip(prefixes, runs, strict=False):
        for of_set, part in zip(layers, run, strict=True):
            of_set |= {prefix + name: file for name, file in part.files.items()}
    call, by_run = call_of(layers), []
    audits = call.audits()
    for prefix, run in zip(prefixes, runs, strict=False):
        findings = tuple(finding for part in run for finding in part.findings)
        by_run.append(
            {name: _noted(audits[prefix + name], about, findings, folder) for name in run[0].files}
        )
    control = control_audits(call.prepared, words, by_run[0]) if words else None
    return LayerComparison(by_run[0], rank_by, by_run[1] if by_run[1:] else None, control)


def _baselines(given: str | Sequence[str] | None) -> list[str]:
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else given or ()
    for name in names:
        check_choice(spelled("baseline").rstrip("="), name, ("random", "control"))
    return [*names]


def _check_named(sequence: Any, span: Any) -> None:
    names_span = isinstance(span, str | list | tuple) and all(isinstance(one, str) for one in span)
    if not isinstance(sequence, str | None) or not (span is None or names_span):
        raise InputError(
            "Values for each row cannot say where the test set's words stand; give both sets as "
            f"tables, and name the columns in {spelled('sequence')} or {spelled('span')}."
        )


def _groups_of_words(job: "Job", keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The rows of one text, and of its copies, share a fold, unless the user has made the folds."""
    given, texts = Options.of(keywords), job.feed.text_of_row
    made = given.settings.grouped or given.folds is not None or given.reading.window
    if texts is None or made or len(np.unique(texts)) < _LEAST_TEXTS:
        return {}
    return {"groups": texts}


def _blank(job: "Job") -> Given:
    return Given(np.zeros((len(job), 1)), "the inputs", option="layers")


def _about(model: str, how: Embedding) -> dict[str, str]:
    about = {"model": Path(model).name if Path(model).exists() else model, "pooling": how.pooling}
    return about | {"template": how.template} if how.template else about


def _noted(
    audit: Audit, about: dict[str, str], findings: tuple[Finding, ...], folder: object
) -> Audit:
    """With what the forward pass found, and a hold on the folder of its features."""
    outcome = replace(audit._outcome, row_findings=findings + audit._outcome.row_findings)
    rows = replace(audit._held_rows(), folder=folder)
    return replace(audit, _outcome=outcome, inputs=about | dict(audit.inputs), _rows=rows)


def _jobs(model: Any, sets: list[tuple[Any, Any]], keywords: Mapping[str, Any]) -> list["Job"]:
    """One for each pair of inputs and factors."""
    from everyprobe.io.sources.model_inputs import read_inputs

    options, how = Options.of(keywords), Embedding.of(keywords)
    given = [read_inputs(inputs, options.reading, factors) for inputs, factors in sets]
    from everyprobe.models.embedding import Job  # slow to import
    from everyprobe.models.network import Network

    network = Network.of(model, how)
    return Job.for_each(given, network, allow_empty=options.settings.missing != "error")


def _run(job: "Job", scratch: str, keywords: Mapping[str, Any], network: Any = None) -> "Embedded":
    cache, progress = keywords.get("cache"), keywords.get("progress") or no_progress
    return job.run(Path(cache).expanduser() if cache else None, Path(scratch), progress, network)


def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="everyprobe-", ignore_cleanup_errors=True)


def _chosen(saved: Mapping[str, Any], how: Embedding) -> list[str]:
    every = [*saved]
    names = how.named_layers(every)
    if unknown := [name for name in names if name not in saved]:
        raise InputError(f"There is no saved layer {unknown[0]!r}; {suggestion(unknown[0], every)}")
    return [name for name in every if name in names]
