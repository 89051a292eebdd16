"""Which options each call takes, typed so that editors and type checkers see them.

`options.py` declares each option's default, check and help. A call annotates its `**options` with
one of these classes, and its command takes the same one, so the two cannot drift apart.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

from everyprobe.core.options import FactorMap, Missing, Names, Pooling, Scale, Split


class TextKeywords(TypedDict, total=False):
    encoding: str
    decimal: Literal[".", ","] | None
    skip_rows: int | None
    header: Literal["auto", "yes", "no"]


class FeatureKeywords(TextKeywords, total=False):
    """For a call that reads features alone."""

    feature_columns: Names
    missing_value: float | str | Sequence[float] | None
    unpack_bits: bool


class JoinKeywords(FeatureKeywords, total=False):
    """For a call that reads several tables of the same rows."""

    ids: Any


class TableKeywords(JoinKeywords, total=False):
    """For a call that reads features and factors."""

    factor_columns: Names
    categorical: Names


class ValueKeywords(TypedDict, total=False):
    as_is: Names


class SeedKeywords(TypedDict, total=False):
    random_state: int


class SampleKeywords(SeedKeywords, total=False):
    missing: Missing


class SplitKeywords(SeedKeywords, total=False):
    groups: Any
    split: Split


class FoldKeywords(SplitKeywords, total=False):
    cv: Any


class RidgeKeywords(TypedDict, total=False):
    ridge: float | Literal["auto", "shared"]
    intercept: bool
    standardize: bool


class ScoreKeywords(RidgeKeywords, total=False):
    scale: Scale
    leak: bool


class WeightKeywords(TypedDict, total=False):
    sample_weight: Any


class BatchKeywords(TableKeywords, ValueKeywords, WeightKeywords, total=False):
    """For one batch of an accumulator."""

    controls: Any
    noise: Any
    noise_sd: Names
    noise_count: Names
    repeats: Any


class ProgressKeywords(TypedDict, total=False):
    progress: Callable[[int, int], None] | None


class RunKeywords(ProgressKeywords, total=False):
    cluster: Any
    checkpoint: str | os.PathLike[str] | None


class TransferKeywords(
    TableKeywords,
    ValueKeywords,
    WeightKeywords,
    FoldKeywords,
    SampleKeywords,
    RidgeKeywords,
    RunKeywords,
    total=False,
):
    controls: Any


class AuditKeywords(
    BatchKeywords, FoldKeywords, SampleKeywords, ScoreKeywords, RunKeywords, total=False
):
    by: Any
    probe: str
    bandwidth: float | Literal["auto"]
    n_landmarks: int | None
    factor_map: FactorMap | None
    window: int | None
    hop: int | None
    pool_factors: Names
    precision: Literal["auto", "exact", "fast"]


class EmbedKeywords(TextKeywords, ProgressKeywords, total=False):
    input_column: str | None
    sequence: Any
    span: Any
    max_length: int | None
    features_axis: int | None
    processor: Any
    trust_remote_code: bool


class ModelKeywords(EmbedKeywords, total=False):
    layers: Any
    pooling: Pooling
    template: str | None
    batch_size: int | None
    device: Any
    cache: str | os.PathLike[str] | None


class LayerKeywords(AuditKeywords, ModelKeywords):
    pass


class AccumulatorKeywords(SampleKeywords, total=False):
    cv: int | None
    split: Split


class CurveKeywords(
    TableKeywords, ValueKeywords, SplitKeywords, SampleKeywords, RidgeKeywords, WeightKeywords
):
    pass


class RetentionKeywords(
    TableKeywords, ValueKeywords, FoldKeywords, SampleKeywords, WeightKeywords, RunKeywords
):
    pass


class PretextKeywords(TableKeywords, SampleKeywords):
    pass
