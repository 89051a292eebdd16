"""The warnings that no audit of plain arrays gives, through each way in that can give them.

Every other code of docs/warnings.md has a case in the conformance test.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conformance_cases import CASES, X, Z
from conformance_ways import frame, written
from oracles import assert_same_document, codes

import everyprobe as ep

MET_HERE = set()
SAID_BY_SEPARATE = {  # the command writes no JSON
    "spike_rows": "huge spike",
    "recording_note": "Left out column 'time'",
    "unconverged_fit": "not converged",
}


def meets(*warning_codes):
    """Mark a test as the case of these codes."""
    MET_HERE.update(warning_codes)
    return lambda test: test


def codes_in(document):
    return {warning["code"] for warning in document["warnings"]}


@meets("index_order")
@pytest.mark.parametrize("way", ["pandas", "compare", "csv", "parquet", "feather", "command"])
def test_indexes_in_different_orders_move_no_figure(way, cli):
    x, z = frame(X), frame(Z)
    z.index = [f"row {at}" for at in range(len(Z))]
    x.index = z.index[::-1]
    if way == "pandas":
        document = ep.audit(x, z).to_dict()
    elif way == "compare":
        document = ep.compare({"a": x, "b": x}, z).audits["b"].to_dict()
    elif way == "command":
        x.to_parquet("x.parquet")
        z.to_parquet("z.parquet")
        document = json.loads(cli("audit", "x.parquet", "z.parquet", "--json", "-").out)
    else:
        getattr(x, f"to_{way}")(f"x.{way}")
        getattr(z, f"to_{way}")(f"z.{way}")
        document = ep.audit(f"x.{way}", f"z.{way}").to_dict()
    assert codes_in(document) == {"index_order"}
    assert_same_document(document | {"warnings": []}, ep.audit(X, Z).to_dict(), 1e-9)


@pytest.mark.parametrize("way", ["arrays", "files"])
@pytest.mark.parametrize("candidates", ["given", "made"])
def test_a_reference_that_a_few_rows_decide(way, candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def warnings_on(reference):
        chosen = (
            {"candidates": {"half": X[:, :3]}} if candidates == "given" else {"compress": "int4"}
        )
        given = written(".npy", reference, "full") if way == "files" else reference
        return {warning.code: warning.message for warning in ep.retention(given, **chosen).warnings}

    assert "dominant_rows" not in warnings_on(X)
    numbered = np.c_[np.random.default_rng(0).permutation(len(X)), X]
    assert "Column '0'" in warnings_on(numbered)["id_column"]
    spiked = X.copy()
    spiked[[7, 90]] = [[300], [-200]]
    assert "2 rows of the reference (7, 90," in warnings_on(spiked)["dominant_rows"]


@meets("outdated_result")
def test_a_retention_that_weighed_by_variance():
    saved = ep.load(Path(__file__).parent / "fixtures" / "retention-2.safetensors")
    assert "outdated_result" in codes(saved) & codes_in(saved.to_dict())


@pytest.mark.parametrize("way", ["arrays", "pandas", "files", "command"])
def test_a_retention_of_few_rows(way, cli):
    def retention_codes(n_rows):
        full, smaller = X[:n_rows], X[:n_rows, :3]
        if way == "pandas":
            full, smaller = frame(full), frame(smaller)
        elif way != "arrays":
            full, smaller = written(".npy", full, "full"), written(".parquet", smaller, "smaller")
        if way == "command":
            return codes_in(json.loads(cli("retention", full, smaller, "--json", "-").out))
        return codes(ep.retention(full, {"smaller": smaller}))

    enough = 5 * X.shape[1]
    assert retention_codes(enough - 1) - retention_codes(enough) == {"few_rows"}


@meets("missing_code")
def test_a_code_that_an_accumulator_can_no_longer_refuse():
    z = np.where(np.arange(len(Z))[:, None] % 7, Z, -999)
    result = ep.Accumulator().update(X, z).audit()
    assert ("missing_code" in codes(result), result.settled) == (True, False)


@meets("truncated_inputs", "dropped_words")
@pytest.mark.parametrize("way", ["library", "command"])
def test_a_text_that_its_model_cannot_take_whole(way, cli, tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdef"]
    vocabulary = {word: at for at, word in enumerate(words)}
    transformers.BertTokenizer(vocabulary, model_max_length=8).save_pretrained("tiny")
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=4,
        intermediate_size=4,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=8,
    )
    transformers.BertModel(config).save_pretrained("tiny")
    texts = [f"{first} {second} a b c d" for first in "abcdef" for second in "abcdef"]

    def audited(texts):
        if way == "library":
            return ep.audit_layers("tiny", texts, Z[:36, 0], layers=1).audits["1"].to_dict()
        pd.DataFrame({"text": texts, "0": Z[:36, 0]}).to_csv("texts.csv", index=False)
        flags = "--input-column", "text", "--layers", 1, "--json", "-"
        return json.loads(cli("layers", "tiny", "texts.csv", *flags).out)["audits"]["1"]

    fitting, too_long = audited(texts), audited([texts[0] + " e f", *texts[1:]])
    assert codes_in(too_long) - codes_in(fitting) == {"truncated_inputs"}
    assert too_long["r2"] == pytest.approx(fitting["r2"])  # the end does not count
    words = pd.DataFrame({"word": [*"abcdef" * 6], "sentence": np.arange(36) // 3, "0": Z[:36, 0]})
    words.loc[4, "word"] = "\u200b"
    words.to_csv("words.csv", index=False)
    flags = "--input-column", "word", "--sequence", "sentence", "--layers", 1, "--json", "-"
    assert "dropped_words" in codes_in(json.loads(cli("layers", "tiny", "words.csv", *flags).out))


@meets("spike_rows", "unconverged_fit", "recording_note")
@pytest.mark.filterwarnings("ignore::UserWarning")  # a separation gives them to Python too
@pytest.mark.parametrize("way", ["pandas", "file", "command"])
def test_a_separation_with_a_spike_a_clock_and_too_few_steps(way, cli, monkeypatch):
    pytest.importorskip("jax")
    recording = frame(ep.simulate.segments(2, 8, 40, mixing="linear").x).add_prefix("sensor")

    def separation_codes():
        recording.to_csv("recording.csv", index=False)
        if way == "command":
            flags = "--max-blocks", 0, "--out", "out.npy"
            said = cli("separate", "recording.csv", *flags).err
            return {code for code, words in SAID_BY_SEPARATE.items() if words in said}
        given = recording if way == "pandas" else "recording.csv"
        return codes(ep.separate(given, ep.learn.SegmentFlow(max_blocks=0)))

    assert separation_codes() == set()
    recording.iloc[7, 0] = 1e4
    assert separation_codes() == {"spike_rows"}
    recording["time"] = np.arange(len(recording)) / 50
    assert separation_codes() == {"spike_rows", "recording_note"}
    monkeypatch.setattr("everyprobe.learn.lbfgs._MOST_STEPS", 1)
    assert separation_codes() == {"spike_rows", "recording_note", "unconverged_fit"}


def test_every_documented_warning_has_its_case():
    page = (Path(__file__).parents[1] / "docs" / "warnings.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))
    in_cases = {code for case in CASES.values() for code in case.warns.split()}
    assert documented == in_cases | MET_HERE
