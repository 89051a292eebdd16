"""The work of `everyprobe audit` and `everyprobe compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everyprobe.api.auditing import audit
from everyprobe.api.comparing import compare
from everyprobe.cli import terminal
from everyprobe.cli.inputs import Files, names_for, number_or_word
from everyprobe.cli.outputs import Outputs
from everyprobe.cli.windows import Windows
from everyprobe.core.errors import InputError, counted
from everyprobe.core.settings import Settings
from everyprobe.io.dataset import Dataset, Selection, assemble
from everyprobe.io.delimited import TextOptions
from everyprobe.io.sources import Source


@dataclass
class Request:
    """The flags that the two commands share, checked."""

    keywords: dict[str, Any]
    selection: Selection
    files: Files
    outputs: Outputs
    test_factors: Path | None
    windows: Windows | None

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "Request":
        keywords = {
            "cv": number_or_word("--cv", flags["cv"], int, "none", None),
            "ridge": number_or_word("--ridge", flags["ridge"], float, "auto", "auto"),
            "split": flags["split"],
            "scale": flags["scale"],
            "missing": flags["missing"],
            "intercept": not flags["no_intercept"],
            "random_state": flags["seed"],
            "probe": flags["probe"],
            "bandwidth": number_or_word("--bandwidth", flags["bandwidth"], float, "auto", "auto"),
            "n_landmarks": flags["landmarks"],
            "factor_map": flags["factor_map"],
        }
        Settings(**keywords)  # a bad value is refused before any file is read
        return cls(
            keywords,
            Selection.of(flags),
            Files(TextOptions.of(flags)),
            Outputs(
                flags["json_path"],
                flags["report"],
                flags.get("predictions"),
                flags["fail_below"],
                flags.get("recovery", False),
                flags.get("classification", False),
            ),
            flags["test_factors"],
            Windows.of(flags, keywords["cv"]),
        )

    def read(self, features: Path, factors: Path, like: Dataset | None = None) -> Dataset:
        data = assemble(self.files.table(features), self.files.table(factors), self.selection, like)
        if self.windows:
            data, folds = self.windows.pooled(data, is_test=like is not None)
            if like is None:
                # Overlapping test windows must not be dealt into blocks at random.
                self.keywords |= {"cv": folds, "split": "blocked"}
        return data


def run_audit(
    request: Request, features: Path, factors: Path | None, test_features: Path | None
) -> int:
    test_factors = request.test_factors or (None if factors else test_features)
    _check_test_files([test_features] if test_features else [], test_factors, 1)
    request.outputs.check([features, factors, test_features, test_factors])
    with terminal.working("Auditing"):
        data = scored = request.read(features, factors or features)
        test = None
        if test_features and test_factors:
            scored = request.read(test_features, test_factors, like=data)
            test = scored.features, scored.factors
        result = audit(
            data.features,
            data.factors,
            groups=data.groups,
            test=test,
            ids=scored.ids,
            **request.keywords,
        )
    request.files.tell_notes()
    return request.outputs.deliver(result)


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
    _check_test_files(test_features, request.test_factors, len(features))
    request.outputs.check([*files, *test_features, request.test_factors])
    with terminal.working("Comparing"):
        sets = [request.read(path, factors) for path in features]
        test = None
        if request.test_factors:
            held = [request.read(path, request.test_factors, sets[0]) for path in test_features]
            test = _named_features(labels, held), held[0].factors
        result = compare(
            _named_features(labels, sets),
            sets[0].factors,
            groups=sets[0].groups,
            test=test,
            **request.keywords,
        )
    request.files.tell_notes()
    return request.outputs.deliver(result)


def _named_features(names: Sequence[str], sets: Sequence[Dataset]) -> dict[str, Any]:
    return {name: data.features for name, data in zip(names, sets, strict=True)}


def _check_test_files(features: Sequence[Path], factors: Path | None, needed: int) -> None:
    if (features or factors) and (len(features) != needed or not factors):
        raise InputError(
            "The test set is incomplete; give --test-features once per representation, and "
            "--test-factors."
        )
