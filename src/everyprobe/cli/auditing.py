"""The work of `everyprobe audit` and `everyprobe compare`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from everyprobe.api.comparing import Comparison
from everyprobe.api.plan import Plan
from everyprobe.api.result import Audit
from everyprobe.cli import terminal
from everyprobe.cli.inputs import Files, names_for, number_or_word
from everyprobe.cli.outputs import Outputs
from everyprobe.cli.passes import checkpointing, running
from everyprobe.cli.windows import Windows
from everyprobe.core.data.lazy import any_lazy
from everyprobe.core.errors import InputError, counted
from everyprobe.core.settings import Settings
from everyprobe.engine.checkpoints import Checkpoints
from everyprobe.engine.connection import check_address
from everyprobe.io.formats.delimited import TextOptions
from everyprobe.io.paths import check_folder
from everyprobe.io.sources.files import Source
from everyprobe.io.sources.reader import Dataset, Selection, assemble

STREAM_ABOVE = 128 * 2**20  # bytes


@dataclass
class Request:
    """The flags that the two commands share, checked."""

    settings: Settings
    cv: Any  # as `audit` takes it
    selection: Selection
    files: Files
    outputs: Outputs
    test_factors: Path | None
    windows: Windows | None
    cluster: str | None
    checkpoint: Path

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "Request":
        cv = number_or_word("--cv", flags["cv"], int, "none", None)
        settings = Settings(
            cv=cv,
            ridge=number_or_word("--ridge", flags["ridge"], float, "auto", "auto"),
            split=flags["split"],
            scale=flags["scale"],
            missing=flags["missing"],
            intercept=not flags["no_intercept"],
            random_state=flags["seed"],
            probe=flags["probe"],
            bandwidth=number_or_word("--bandwidth", flags["bandwidth"], float, "auto", "auto"),
            n_landmarks=flags["landmarks"],
            factor_map=flags["factor_map"],
            precision=flags["precision"],
        )
        windows, cluster = Windows.of(flags, cv), flags["cluster"]
        stream_above = math.inf if windows or settings.probe == "rbf" else STREAM_ABOVE
        if cluster is not None:
            check_address(cluster)
            if stream_above == math.inf:
                raise InputError("--probe rbf and --window need one machine; leave out --cluster.")
            stream_above = 0
        check_folder(flags["checkpoint"])
        return cls(
            settings,
            cv,
            Selection.of(flags),
            Files(TextOptions.of(flags), stream_above),
            Outputs(
                flags["json_path"],
                flags["report"],
                flags.get("predictions"),
                flags["fail_below"],
                flags.get("recovery", False),
                flags.get("classification", False),
            ),
            flags["test_factors"],
            windows,
            cluster,
            flags["checkpoint"],
        )

    def read(self, features: Path, factors: Path, like: Dataset | None = None) -> Dataset:
        data = assemble(self.files.table(features), self.files.table(factors), self.selection, like)
        if self.windows:
            data, folds = self.windows.pooled(data, is_test=like is not None)
            if like is None:
                # Overlapping test windows must not be dealt into blocks at random.
                self.cv, self.settings = folds, replace(self.settings, split="blocked")
        return data

    def audits(
        self,
        features: Mapping[str, Path],
        factors: Path,
        test: tuple[Sequence[Path], Path] | None,
        checkpoints: Checkpoints,
    ) -> dict[str, Audit]:
        with terminal.working("Reading"):
            sets = {name: self.read(path, factors) for name, path in features.items()}
            first = scored = next(iter(sets.values()))
            held = None
            if test:
                tests = [self.read(path, test[1], first) for path in test[0]]
                scored = tests[0]
                held = (
                    dict(zip(sets, (each.features for each in tests), strict=True)),
                    scored.factors,
                )
            columns = {name: each.features for name, each in sets.items()}
            settings, cv = self.settings, self.cv
            plan = Plan.of(columns, first.factors, held, settings, cv, first.groups, scored.ids)
        cluster = self.cluster
        if cluster and not any_lazy(*(each.values for each in columns.values())):
            terminal.aside("Note: ", "Workers cannot read such features, so no cluster is used.")
            cluster = None
        with running("Auditing", cluster, checkpoints) as course:
            audits = {name: replace(plan, course=course).run(name) for name in columns}
        self.files.tell_notes()
        if cluster and not self.outputs.need_rows:  # the report would read them all here
            return {name: each.without_rows() for name, each in audits.items()}
        return audits


def run_audit(
    request: Request, features: Path, factors: Path | None, test_features: Path | None
) -> int:
    test_factors = request.test_factors or (None if factors else test_features)
    test = _test_files([test_features] if test_features else [], test_factors, 1)
    request.outputs.check([features, factors, test_features, test_factors])
    with checkpointing(request.checkpoint) as checkpoints:
        audits = request.audits({"": features}, factors or features, test, checkpoints)
        return request.outputs.deliver(audits[""])


def run_compare(
    request: Request, files: Sequence[Path], names: str | None, test_features: Sequence[Path]
) -> int:
    *features, factors = files
    if len(features) < 2:
        raise InputError(
            f"Got {counted(len(files), 'file')}; give two or more files of features, and then "
            "the factors."
        )
    choices = [[Source.of(path).name for path in features], [str(path) for path in features]]
    labels = names_for("representations", choices, names)
    test = _test_files(test_features, request.test_factors, len(features))
    request.outputs.check([*files, *test_features, request.test_factors])
    with checkpointing(request.checkpoint) as checkpoints:
        named = dict(zip(labels, features, strict=True))
        return request.outputs.deliver(
            Comparison(request.audits(named, factors, test, checkpoints))
        )


def _test_files(
    features: Sequence[Path], factors: Path | None, needed: int
) -> tuple[Sequence[Path], Path] | None:
    if (features or factors) and (len(features) != needed or not factors):
        raise InputError(
            "The test set is incomplete; give --test-features once per representation, and "
            "--test-factors."
        )
    return (features, factors) if factors else None
