"""Real models, which are downloaded by name, against forward passes of one row at a time."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import slow

import everyprobe as ep

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

GPT, MINILM = "distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Paris", "a {curly} one", "Oslo", "New York, on a long and rainy afternoon", "Rome"]


def loaded(name):
    return transformers.AutoModel.from_pretrained(name, dtype=torch.float32)


def assert_close(found, states, pool=lambda own: own.mean(0)):
    """`states` has each row's hidden states."""
    for name, values in found.items():
        expected = np.array([pool(each[int(name)][0]).numpy() for each in states])
        assert np.abs(values - expected).max() <= 1e-4 * np.abs(expected).max()


@torch.no_grad()
def alone(model, rows):
    return [model(**each, output_hidden_states=True).hidden_states for each in rows]


@pytest.mark.parametrize("name", [GPT, slow("google-t5/t5-small"), slow("FacebookAI/roberta-base")])
def test_text(name):
    model, tokenizer = loaded(name), transformers.AutoTokenizer.from_pretrained(name)
    runner = model.get_encoder() if model.config.is_encoder_decoder else model
    states = alone(runner, [tokenizer(f"The city of {t}", return_tensors="pt") for t in TEXTS])
    found = ep.embed(model, TEXTS, template="The city of {}")
    assert [*found] == [str(at) for at in range(len(states[0]))]
    assert_close(found, states)
    tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.eos_token
    padded = tokenizer([f"The city of {t}" for t in TEXTS], padding=True, return_tensors="pt")
    assert_close(ep.embed(model, padded, [0, 2], "last"), states, lambda own: own[-1])
    reached, blocks = [], next(m for m in runner.modules() if isinstance(m, torch.nn.ModuleList))
    blocks[2].register_forward_hook(lambda *_: reached.append(1))
    ep.embed(model, TEXTS, "2")
    assert len(reached) == 2  # in the trials of the layers, at two lengths


def test_minilm_gives_the_stored_embeddings(real_data):
    words = pd.read_csv(real_data / "words/glasgow_norms.csv", keep_default_na=False)["Word"][::100]
    found = ep.embed(MINILM, words, -1)["6"]
    expected = np.load(real_data / "words/minilm.npy")[::100]
    assert_allclose(found / np.linalg.norm(found, axis=1, keepdims=True), expected, atol=3e-4)


def test_long_and_empty_texts_and_unknown_models(tmp_path):
    with pytest.warns(UserWarning, match="Truncated 1 of 2 inputs"):
        ep.embed(MINILM, ["short", "long " * 600], 1)
    with pytest.raises(ep.InputError, match=r"input in row 1 .* is empty"):
        ep.embed(MINILM, ["short", " "])
    (tmp_path / "config.json").write_text(
        '{"model_type": "mine", "auto_map": {"AutoConfig": "a.B"}}'
    )
    with pytest.raises(ep.InputError, match="pass trust_remote_code="):
        ep.embed(tmp_path, TEXTS)
    with pytest.raises(ep.InputError, match="Cannot load the model 'no such model'"):
        ep.embed("no such model", TEXTS)


def test_images_and_an_unreadable_one(tmp_path):
    from PIL import Image

    name, rng = "facebook/dinov2-small", np.random.default_rng(0)
    paths = [tmp_path / f"{at}.png" for at in range(3)]
    for path, shape in zip(paths, [(40, 60, 3), (50, 30), (30, 30, 3)], strict=True):
        Image.fromarray(rng.integers(0, 255, shape, np.uint8)).save(path)
    model, processor = loaded(name), transformers.AutoImageProcessor.from_pretrained(name)
    states = alone(
        model, [processor(Image.open(p).convert("RGB"), return_tensors="pt") for p in paths]
    )
    whole, more, seen = paths[2].read_bytes(), {"cache": tmp_path / "cache", "pooling": "first"}, []
    paths[2].write_bytes(whole[:99])
    with pytest.raises(ep.InputError, match=r"Cannot read the image .*2\.png"):
        ep.embed(model, paths, **more)
    paths[2].write_bytes(whole)
    found = ep.embed(model, tmp_path, progress=lambda done, _: seen.append(done), **more)
    assert_close(found, states, lambda own: own[0])
    assert seen == [2, 3]


@pytest.mark.parametrize("name", ["openai/whisper-tiny", slow("facebook/wav2vec2-base-960h")])
def test_sound_is_pooled_over_its_own_frames(name, tmp_path):
    import soundfile

    rng, model = np.random.default_rng(0), loaded(name)
    clips = [rng.uniform(-0.5, 0.5, size).astype(np.float32) for size in (8_000, 20_100)]
    for at, clip in enumerate(clips):
        soundfile.write(tmp_path / f"{at}.wav", np.c_[clip, clip], 16_000, "FLOAT")
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    rows = [extractor(each, sampling_rate=16_000, return_tensors="pt") for each in clips]
    states = alone(model.encoder if "whisper" in name else model, rows)
    states = [[own[:, :end] for own in each] for each, end in zip(states, (25, 63), strict=True)]
    assert_close(ep.embed(model, tmp_path), states)


def test_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    words = [f"{count} {thing}" for count in range(10) for thing in ("cats", "null", "red pens")]
    table = pd.DataFrame(
        {"Word": words, "count": np.arange(30) // 3, "cat": np.arange(30) % 3 == 0}
    )
    table.to_csv("words.csv", index=False)
    given = MINILM, "words.csv", "--input-column", "word", "--layers", "0,2"
    done = cli("layers", *given, "--baseline", "random", "--json", "-", "--report", "layers.html")
    found = json.loads(done.out)
    assert [*found["audits"]] == [*found["baseline"]] == ["0", "2"]
    assert found["baseline"]["2"]["r2"] != found["audits"]["2"]["r2"]
    monkeypatch.setattr("everyprobe.models.passes.run", None)  # the cache must now serve
    assert cli("embed", *given, "--out", "saved").status == 0
    factors = "words.csv", "--factor-columns", "count,cat", "--json", "-"
    assert json.loads(cli("audit", "saved:2", *factors).out)["r2"] == found["audits"]["2"]["r2"]
    assert json.loads(cli("layers", "saved", *factors).out)["ranking"] == found["ranking"]
    assert json.loads(cli("compare", "saved", *factors).out)["best"] == found["best"]
    assert "holds several layers" in cli("audit", "saved", *factors).err


def test_each_tower_of_clip_has_layers():
    tower = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = tower | {"vocab_size": 50, "bos_token_id": 0, "eos_token_id": 2}
    vision = tower | {"image_size": 8, "patch_size": 4}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=vision))
    for inputs in (
        {"pixel_values": torch.ones(3, 3, 8, 8)},
        {"input_ids": torch.ones(3, 5).long()},
    ):
        assert [*ep.embed(model, inputs)] == ["0", "1", "2"]
