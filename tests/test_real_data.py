"""Values that scikit-learn 1.9.1 gave on real data, with the probes fitted one by one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import slow

import everyprobe as ep

WORDS = "Arousal,Valence,Dominance,Concreteness,Imageability,Familiarity,AOA,Size,Gender"
VOICES = ["--factor-columns", "age,motor_UPDRS,total_UPDRS"]
VOICES += ["--feature-columns", "Jitter*,Shimmer*,NHR,HNR,RPDE,DFA,PPE"]
IN_SAMPLE, BLOCKED = "--cv none --ridge 0", "--split blocked --ridge 100"


@pytest.fixture
def audit(cli, real_data):
    def call(name, flags):
        words = [real_data / "words" / name, real_data / "words/glasgow_norms.csv"]
        files = [*words, "--factor-columns", WORDS]
        if name == "parkinsons.csv":
            files = [real_data / "parkinsons" / name, *VOICES]
        return json.loads(cli("audit", *files, *flags.split(), "--json", "-").out)

    return call


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("minilm.npy", IN_SAMPLE, [0.771636, 0.484676, 1.275914, 0.485465, 0.028311]),
        ("minilm.npy", BLOCKED, [0.917210, 0.585114, 1.542702, 0.588584, 0.041671]),
        ("e5_small.npy", BLOCKED, [0.890827, 0.535720, 1.298708, 0.502209, 0.027516]),
        ("parkinsons.csv", IN_SAMPLE, [0.979696, 0.929587, 164.793887, 77.646838, 1758.136347]),
    ],
)
def test_expected_values(audit, name, flags, expected):
    whitened, raw = audit(name, flags), audit(name, f"{flags} --scale raw")
    found = [each[key] for each in (whitened, raw) for key in ("worst_loss", "expected_loss")]
    assert [*found, raw["loss_variance"]] == pytest.approx(expected, abs=6e-7)


def test_the_blind_spot_of_the_words(audit):
    result = audit("minilm.npy", "")
    task = result["worst_task_standardized"]
    assert set(sorted(task, key=lambda name: -abs(task[name]))[:2]) == {
        "Imageability",
        "Concreteness",
    }
    assert task["Imageability"] * task["Concreteness"] < 0
    assert result["worst_r2"] == pytest.approx(0.1, abs=0.02)


def test_e5_is_ahead_on_eight_directions(cli, real_data):
    files = [
        real_data / "words" / name for name in ("minilm.npy", "e5_small.npy", "glasgow_norms.csv")
    ]
    result = json.loads(cli("compare", *files, "--factor-columns", WORDS, "--json", "-").out)
    assert result["ranking"] == ["e5_small", "minilm"]
    assert result["differences"][0]["directions_won"] == {"e5_small": 8, "minilm": 1}


def test_grouping_by_subject_removes_the_leak(audit):
    assert min(audit("parkinsons.csv", "--ridge 100 --split shuffled")["r2"].values()) > 0.07
    assert max(audit("parkinsons.csv", "--ridge 100 --groups subject#")["r2"].values()) < 0
    by_default = audit("parkinsons.csv", "")
    assert (by_default["split"], by_default["settled"]) == ("blocked", True)
    assert max(by_default["r2"].values()) < 0
    assert "dependent_rows" not in str(audit("parkinsons.csv", "--groups subject#")["warnings"])


@pytest.mark.slow  # test_formats.py has the same on a few rows
def test_the_words_from_shards_and_a_workbook_and_from_a_semicolon_table(audit, cli, real_data):
    ratings = pd.read_csv(real_data / "words/glasgow_norms.csv", keep_default_na=False)
    ratings = ratings[["Word", *WORDS.split(",")]]
    x = np.load(real_data / "words/minilm.npy")
    Path("shards").mkdir()
    for at, rows in enumerate(np.array_split(np.random.default_rng(0).permutation(len(x)), 12)):
        shard = {"word": ratings.Word.to_numpy()[rows], "embedding": list(x[rows].astype("f4"))}
        pd.DataFrame(shard).to_parquet(f"shards/part-{at}.parquet")
    ratings.to_excel("ratings.xlsx", index=False)
    both = ratings.join(pd.DataFrame(x.astype(float)).add_prefix("emb_"))
    both.to_csv("both.csv", sep=";", decimal=",", index=False)
    expected = audit("minilm.npy", "--precision exact")  # since text is read as float64
    for files in (["shards", "ratings.xlsx"], ["both.csv", "--factor-columns", WORDS]):
        found = json.loads(
            cli("audit", *files, "--id", "Word", "--precision", "exact", "--json", "-").out
        )
        for name in ("spectrum", "r2", "worst_task", "worst_loss_ci", "ridge"):
            assert found[name] == pytest.approx(expected[name], rel=1e-12)


NOISE = f"--noise-sd *SD --noise-count {WORDS.replace(',', 'N,').replace('ssN', 'ssM')}N"


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("minilm.npy", NOISE, [0.0828, 0.7383, 0.1543, 0.7598]),
        ("e5_small.npy", NOISE, [0.1092, 0.7967, 0.2021, 0.8191]),
        ("minilm.npy", "--controls Length", [0.0810, 0.7245]),
    ],
)
def test_ceilings_and_controls(audit, name, flags, expected):
    result = audit(name, f"{BLOCKED} {flags}")
    found = [
        each[key]
        for each in (result, result["denoised"])
        if each
        for key in ("worst_r2", "best_r2")
    ]
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("n_masks", [1, slow(10)])
def test_half_of_each_rating(real_data, n_masks):
    x = real_data / "words/minilm.npy"
    z = pd.read_csv(real_data / "words/glasgow_norms.csv")[WORDS.split(",")]
    masks = (np.random.default_rng(seed).random(z.shape) < 0.5 for seed in range(n_masks))
    whole, *found = (
        ep.audit(x, each, split="blocked", missing="available") for each in (z, *map(z.mask, masks))
    )
    assert np.mean([each.worst_r2 for each in found]) == pytest.approx(whole.worst_r2, abs=0.07)
    assert np.mean([each.mean_r2 for each in found]) == pytest.approx(whole.mean_r2, abs=0.02)
    tasks = np.array([[*each.worst_task_standardized.values()] for each in (whole, *found)])
    assert np.abs(tasks @ tasks[0]).min() > 0.85
