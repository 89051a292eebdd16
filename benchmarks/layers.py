"""A sweep of distilgpt2's layers on the words, against a bare forward pass and a usual script.

Usage: python layers.py GLASGOW_NORMS.csv. Imports and the loading of the model are not timed.
"""

import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import machine, median_seconds
from transformers import AutoModel, AutoTokenizer

import everyprobe as ep

NAME = "distilbert/distilgpt2"
FACTORS = "Arousal,Valence,Dominance,Concreteness,Imageability,Familiarity,AOA,Size,Gender"

table = pd.read_csv(sys.argv[1], keep_default_na=False)
words, z = table["Word"].tolist(), table[FACTORS.split(",")]
model, tokenizer = AutoModel.from_pretrained(NAME), AutoTokenizer.from_pretrained(NAME)
tokenizer.pad_token = tokenizer.eos_token


@torch.no_grad()
def forward(keep=False):
    found = []
    for at in range(0, len(words), 32):
        batch = tokenizer(words[at : at + 32], padding=True, return_tensors="pt")
        states, mask = model(**batch, output_hidden_states=keep), batch["attention_mask"][..., None]
        found += [torch.stack(states.hidden_states).mul(mask).sum(2) / mask.sum(1)] if keep else []
    return torch.cat(found, 1).numpy() if keep else None


def script():
    probe = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 5, 13)))
    folds = KFold(5)  # the folds that the default takes on the words
    print(
        "script",
        np.round([r2_score(z, cross_val_predict(probe, x, z, cv=folds)) for x in forward(True)], 3),
    )


def ours(times=1, split="auto"):
    factors = pd.concat([z] * times)
    result = ep.audit_layers(model, words * times, factors, processor=tokenizer, split=split)
    print("ours  ", np.round([each.mean_r2 for each in result.audits.values()], 3), file=sys.stderr)


if sys.argv[2:]:
    ours(int(sys.argv[2]), "shuffled")  # repeated words stand for more rows, and not for copies
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
else:
    seconds = median_seconds({"forward": forward, "script": script, "ours": ours}, 1)
    print(machine(), *(f"{name}: {each:.1f} s" for name, each in seconds.items()), sep="\n")
    print(f"Against the forward pass: {seconds['ours'] / seconds['forward']:.2f}")
    print(f"Times faster than the script: {seconds['script'] / seconds['ours']:.1f}")
    peaks = [int(subprocess.check_output([sys.executable, *sys.argv, n])) for n in ("1", "10")]
    print(f"Peak memory: {peaks[0] / 1024:,.0f} MB; at 10× the rows: {peaks[1] / peaks[0]:.2f}")
