"""Every code of a warning. docs/warnings.md says what each means, and what to do."""

from typing import Literal, NamedTuple, get_args

# What a warning is about. A retention has no labels and no worst task, so it asks for fewer.
Subject = Literal["rows", "features", "fit", "labels", "tasks", "accuracy"]
EVERY_SUBJECT: tuple[Subject, ...] = get_args(Subject)


class Code(NamedTuple):
    about: Subject
    flatters: bool = False  # whether, as a warning, it says that the folds asked for are too kind


CODES = {
    "copied_factor": Code("labels"),
    "duplicate_rows": Code("rows", flatters=True),
    "dependent_rows": Code("rows", flatters=True),
    "drifting_rows": Code("labels"),
    "hidden_groups": Code("labels"),
    "faint_features": Code("labels"),
    "index_order": Code("rows"),
    "respelled_groups": Code("rows"),
    "rows_dropped": Code("rows"),
    "few_rows": Code("rows"),
    "truncated_inputs": Code("rows"),
    "dropped_words": Code("rows"),
    "spike_rows": Code("rows"),
    "recording_note": Code("rows"),
    "outdated_result": Code("rows"),
    "missing_code": Code("rows"),
    "packed_bits": Code("features"),
    "constant_features": Code("features"),
    "collinear_features": Code("features"),
    "float64_used": Code("fit"),
    "unconverged_fit": Code("fit"),
    "in_sample": Code("fit"),
    "absent_classes": Code("labels"),
    "class_codes": Code("labels"),
    "collinear_factors": Code("labels"),
    "constant_factors": Code("labels"),
    "dominant_rows": Code("labels"),
    "few_values": Code("labels"),
    "few_shared_rows": Code("labels"),
    "id_column": Code("rows"),
    "noise_direction": Code("labels"),
    "noise_overstated": Code("labels"),
    "respelled_labels": Code("labels"),
    "rare_classes": Code("labels"),
    "erased_in_sample": Code("tasks"),
    "no_skill": Code("tasks"),
    "shared_penalty": Code("tasks"),
    "unstable_worst_task": Code("tasks"),
}

FLATTERING = [name for name, code in CODES.items() if code.flatters]
