"""The tags of a treebank from each layer of distilbert, against a usual script.

Usage: python words.py TREEBANK.conllu. Each side is a process of its own, with no cache.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import machine

NAME = "distilbert/distilbert-base-uncased"


def script(path: str) -> None:
    import conllu
    import numpy as np
    import torch
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from transformers import AutoModel, AutoTokenizer

    parsed = conllu.parse(Path(path).read_text())
    sentences = [[word for word in one if isinstance(word["id"], int)] for one in parsed]
    model, tokenizer, rows = (
        AutoModel.from_pretrained(NAME),
        AutoTokenizer.from_pretrained(NAME),
        [],
    )
    for start in range(0, len(sentences), 32):
        words = [[word["form"] for word in one] for one in sentences[start : start + 32]]
        batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        with torch.no_grad():
            states = torch.stack(model(**batch, output_hidden_states=True).hidden_states).numpy()
        for at, one in enumerate(words):
            word_of_token = np.array(batch.word_ids(at))
            rows += [states[:, at, word_of_token == word].mean(axis=1) for word in range(len(one))]
    tags = [word["upos"] for one in sentences for word in one]
    groups = np.repeat(np.arange(len(sentences)), [*map(len, sentences)])
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    for layer in np.stack(rows, axis=1):
        print(f"{cross_val_score(probe, layer, tags, groups=groups, cv=GroupKFold(5)).mean():.3f}")


def measured(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def ours(path: object) -> tuple[float, float]:
    return measured("-m", "everyprobe", "layers", NAME, path, "--cache", "none")


def main(path: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tenth, tenfold, text = (
            Path(folder, "a.conllu"),
            Path(folder, "b.conllu"),
            Path(path).read_text(),
        )
        tenth.write_text("\n\n".join(text.split("\n\n")[::10]))
        tenfold.write_text(10 * text)
        sides = {"A tenth": ours(tenth), "Ours": ours(path), "Ten times over": ours(tenfold)}
    sides["The script"] = measured(__file__, path, "script")
    print(machine())
    for name, (seconds, memory) in sides.items():
        print(f"{name}: {seconds:.0f} s, {memory:,.0f} MB")
    print(f"Times faster than the script: {sides['The script'][0] / sides['Ours'][0]:.1f}")
    print(f"Memory at ten times the words: {sides['Ten times over'][1] / sides['Ours'][1]:.2f}")


if __name__ == "__main__":
    (script if sys.argv[2:] else main)(sys.argv[1])
