"""Features are the model's own, or the model is refused with a true cause."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import slow
from safetensors.numpy import load_file, save_file

import everyprobe as ep

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
nn = torch.nn
pytestmark = pytest.mark.usefixtures("one_thread")

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}
TEXT, VISION = SMALL | {"vocab_size": 20}, SMALL | {"image_size": 16, "patch_size": 4}
SEEDED = torch.Generator().manual_seed(0)
TOKENS = {"input_ids": torch.randint(5, 20, (3, 6), generator=SEEDED)}
PIXELS = torch.randn(3, 3, 16, 16, generator=SEEDED)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def tokenizer(longest=12):
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
    return hf.BertTokenizer({name: at for at, name in enumerate(names)}, model_max_length=longest)


def last(layers):
    return [*layers.values()][-1]


def close(found, expected):
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "made",
    [
        lambda: hf.DPRContextEncoder(hf.DPRConfig(**TEXT)),
        lambda: hf.T5EncoderModel(hf.T5Config(vocab_size=20, d_model=16, num_layers=2, d_ff=8)),
        lambda: hf.BertForMaskedLM(hf.BertConfig(**TEXT)),
        lambda: hf.LongformerModel(hf.LongformerConfig(**TEXT, attention_window=8)),
    ],
)
def test_a_saved_model_gives_its_own_states(made, tmp_path):
    model = made().eval()
    model.save_pretrained(tmp_path)
    states = model(**TOKENS, output_hidden_states=True).hidden_states
    model.config.return_dict = False
    for given in (tmp_path, model):
        close([*ep.embed(given, TOKENS).values()], torch.stack(states).mean(2))


def test_a_model_whose_base_does_not_take_the_inputs_is_run_whole():
    model = hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**VISION)).eval()
    states = model(PIXELS, output_hidden_states=True).hidden_states
    close([*ep.embed(model, PIXELS).values()], torch.stack(states).mean(2))


def test_only_the_layers_that_rest_on_missing_weights_are_refused(tmp_path):
    model = hf.BertModel(hf.BertConfig(**TEXT)).eval()
    model.save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    kept = {name: one for name, one in weights.items() if "layer.1.output.dense" not in name}
    save_file(kept, tmp_path / "model.safetensors", {"format": "pt"})
    close(ep.embed(tmp_path, TOKENS, [1])["1"], ep.embed(model, TOKENS, [1])["1"])
    with pytest.raises(ep.InputError, match=r"Layer '2' rests on weights .*layer\.1\.output"):
        ep.embed(tmp_path, TOKENS)


def test_a_random_pass_is_turned_off_or_refused():
    model = hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)).eval()
    found = last(ep.embed(model, PIXELS))
    assert model.config.mask_ratio == 0.75
    model.config.mask_ratio = 0.0
    close(found, model(PIXELS, output_hidden_states=True).hidden_states[-1].mean(1))
    noisy = nn.Sequential(nn.Linear(4, 4))
    noisy[0].register_forward_hook(lambda _, __, output: output + torch.randn_like(output))
    with pytest.raises(ep.InputError, match="random even in eval mode"):
        ep.embed(noisy, torch.ones(3, 4))


class ChannelsLast(nn.Module):
    def forward(self, maps):
        return maps.permute(0, 2, 3, 1)


@pytest.mark.parametrize("one_size_only", [False, True])
def test_the_features_axis_is_found_though_every_axis_is_as_long(one_size_only):
    head = [nn.Flatten(), nn.Linear(64, 2)] if one_size_only else []
    model = nn.Sequential(nn.Conv2d(3, 4, 4, 4), ChannelsLast(), nn.Tanh(), *head)
    found, maps = ep.embed(model, PIXELS), model[0](PIXELS)
    close([found["0"], found["1"]], [maps.mean((2, 3))] * 2)
    close(found["2"], maps.tanh().mean((2, 3)))


def test_an_axis_that_the_model_does_not_show_must_be_named():
    model = nn.Sequential(nn.Tanh())
    with pytest.raises(ep.InputError, match=r"shape \(rows, 3, 16, 16\).*features_axis="):
        ep.embed(model, PIXELS)
    close(ep.embed(model, PIXELS, features_axis=1)["0"], PIXELS.tanh().mean((2, 3)))


def test_a_models_own_padding_is_not_pooled():
    model = hf.LongformerModel(hf.LongformerConfig(**TEXT, attention_window=8))
    close(*ep.embed(model, TOKENS, ["2", "encoder.layer.1"]).values())
    sizes = {"d_model": 12, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 10}
    whisper = hf.WhisperModel(hf.WhisperConfig(**sizes, num_mel_bins=4)).eval()
    frames, heard = torch.randn(1, 4, 20), (torch.arange(20) < 8)[None].long()
    found = last(ep.embed(whisper, {"input_features": frames, "attention_mask": heard}))
    close(found, whisper.encoder(frames).last_hidden_state[:, :4].mean(1))


def test_each_tower_reaches_its_projection_and_siglip_is_padded():
    clip = hf.CLIPModel(hf.CLIPConfig(text_config=TEXT, vision_config=VISION)).eval()
    found = ep.embed(clip, PIXELS, "visual_projection")
    close(last(found), clip.get_image_features(pixel_values=PIXELS).pooler_output)
    text = TEXT | {"max_position_embeddings": 12}
    siglip = hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=VISION)).eval()
    padded = tokenizer()(["a b"], padding="max_length", return_tensors="pt")["input_ids"]
    found = ep.embed(siglip, ["a b"], "text_model.head", processor=tokenizer())
    close(last(found), siglip.text_model(padded).pooler_output)


def test_a_long_text_is_cut_within_its_template():
    model = hf.BertModel(hf.BertConfig(**TEXT))
    more = {"processor": tokenizer(), "template": "g {} h", "max_length": 7}
    with pytest.warns(UserWarning, match="Truncated 2 of 3"):
        found = last(ep.embed(model, ["a b c", "a b c d e", "a b c " * 10**6], **more))
    close(found[1:], found[[0, 0]])
    with pytest.raises(ep.InputError, match="takes at most 512 tokens"):
        ep.embed(model, ["a"], processor=tokenizer(), max_length=513)


def test_cut_sound_is_counted(tmp_path):
    import soundfile

    for seconds in (1, 2):
        soundfile.write(tmp_path / f"{seconds}.wav", np.sin(np.arange(16_000 * seconds)), 16_000)
    model = hf.ASTModel(hf.ASTConfig(**SMALL, max_length=128))
    with pytest.warns(UserWarning, match="Truncated 1 of 2"):
        ep.embed(model, tmp_path, processor=hf.ASTFeatureExtractor(max_length=128))


def seen_by_a_model(images, folder, suffix):
    from PIL import Image

    for at, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{at}{suffix}")
    red = lambda image: np.float32(image)[..., 0].ravel()  # noqa: E731
    return ep.embed(nn.Sequential(nn.Identity()), folder, processor=red)["0"]


@pytest.mark.parametrize(
    ("dtype", "top", "suffix"),
    [("u2", 2**12, ".png"), ("u2", 2**16, ".pgm"), ("f4", 1, ".tif"), ("i4", 2**20, ".tif")],
)
def test_deep_images_keep_their_levels_by_one_rule(dtype, top, suffix, tmp_path):
    levels = np.arange(256).reshape(16, 16)
    images = [(levels * top / 256).astype(dtype), (levels // 4 * top / 256).astype(dtype)]
    close(seen_by_a_model(images, tmp_path, suffix), [levels.ravel(), levels.ravel() // 4])


def test_deep_colours_keep_their_low_bytes(tmp_path):
    import struct
    import zlib

    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    row = (16 * np.arange(256)).repeat(3).astype(">u2").tobytes()
    header = b"IHDR" + struct.pack(">IIBBBBB", 256, 1, 16, 2, 0, 0, 0)
    chunks = map(chunk, (header, b"IDAT" + zlib.compress(b"\0" + row), b"IEND"))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    close(seen_by_a_model([], tmp_path, "")[0], np.arange(256))


def test_ink_shows_on_a_clear_ground_and_a_stack_is_refused(tmp_path):
    from PIL import Image

    ink = np.array([[[0, 0, 0, 255], [0, 0, 0, 0], [255] * 4]], np.uint8)
    close(seen_by_a_model([ink], tmp_path, ".png")[0], [0, 128, 255])
    frame = Image.fromarray(ink)
    frame.save(tmp_path / "stack.tif", save_all=True, append_images=[frame])
    with pytest.raises(ep.InputError, match="stack of 2 frames"):
        seen_by_a_model([], tmp_path, "")


@pytest.mark.parametrize("where", ["after a block", "before the next"])
def test_a_numbered_layer_is_what_the_next_block_receives(where):
    model = hf.GPT2Model(hf.GPT2Config(vocab_size=20, n_embd=16, n_layer=2, n_head=2))
    before = ep.embed(model, TOKENS)
    if where == "after a block":
        model.h[0].register_forward_hook(lambda _, __, output: output + 1)
    else:
        model.h[1].register_forward_pre_hook(lambda _, given: (given[0] + 1, *given[1:]))
    close(ep.embed(model, TOKENS)["1"], before["1"] + 1)


def test_the_cache_sees_a_change_that_only_the_features_show(tmp_path):
    model, x, strength = nn.Sequential(nn.Linear(3, 4)), torch.randn(9, 3), [1.0]
    plain, forward = model(x), model[0].forward
    model[0].forward = lambda rows: forward(rows) * strength[0]
    for strength[0], rows in [(1, slice(9)), (0, slice(9)), (2, slice(5)), (1, slice(2, 9))]:
        close(ep.embed(model, x[rows], cache=tmp_path)["0"], strength[0] * plain[rows])


@pytest.mark.parametrize("in_place", [False, True])
def test_a_hook_that_ablates_one_row_after_another_is_never_cached(in_place, tmp_path):
    model, x, target = nn.Sequential(nn.Linear(1, 4)), torch.arange(50.0)[:, None], [0]

    def ablate(_, given, output):
        kept = (output.mul_ if in_place else output.mul)(given[0] != target[0])
        return None if in_place else kept

    model[0].register_forward_hook(ablate)
    for target[0] in (7, 8):
        close(ep.embed(model, x, cache=tmp_path)["0"], model(x))


def test_the_cache_is_private_and_mends_itself(tmp_path):
    model, x, cache = nn.Sequential(nn.Linear(3, 64)), torch.randn(200, 3), tmp_path / "cache"
    with ThreadPoolExecutor(4) as pool:
        copies = [deepcopy(model) for _ in range(4)]
        found = [*pool.map(lambda own: ep.embed(own, x, cache=cache, batch_size=9)["0"], copies)]
    close(found, [model(x)] * 4)
    assert not any(path.stat().st_mode & 0o077 for path in [cache, *cache.rglob("*")])
    (file,) = cache.glob("*/*/0.npy")
    with file.open("r+b") as damaged:
        damaged.seek(4096)
        damaged.write(bytes(4096))
    close(ep.embed(model, x, cache=cache)["0"], model(x))


@pytest.mark.parametrize("source", ["made", slow("sentence-transformers/all-MiniLM-L6-v2")])
def test_a_sentence_model_ends_with_what_it_encodes(source, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    if source == "made":
        from sentence_transformers.sentence_transformer import modules

        hf.BertModel(hf.BertConfig(**TEXT)).save_pretrained(tmp_path)
        tokenizer().save_pretrained(tmp_path)
        first = modules.Transformer(str(tmp_path), max_seq_length=8)
        steps = [first, modules.Pooling(16, "mean", include_prompt=False), modules.Dense(16, 5)]
        made = library.SentenceTransformer(
            modules=steps, prompts={"q": "h "}, default_prompt_name="q"
        )
        made.save(source := str(tmp_path / "whole"))
    model, texts = library.SentenceTransformer(source), ["A b", "c d e " * 200]
    for given in (source, model):
        with pytest.warns(UserWarning, match="Truncated 1 of 2"):
            found = ep.embed(given, texts)
        assert [*found][-1] == "output"
        close(found["output"], model.encode(texts))
    result = ep.audit_layers(
        model, [*"abcdefgh"], np.arange(8), baseline="random", cv=None, ridge=9, random_state=1
    )
    assert result.baseline["output"].mean_r2 != result.audits["output"].mean_r2


def test_refusals_give_the_true_cause(tmp_path):
    with pytest.raises(ep.InputError, match="meta device"):
        ep.embed(nn.Sequential(nn.Linear(3, 4, device="meta")), torch.ones(2, 3))
    if not hf.utils.is_timm_available():
        (tmp_path / "config.json").write_text(
            json.dumps({"architecture": "resnet18", "pretrained_cfg": {}})
        )
        with pytest.raises(ep.InputError, match="run pip install timm"):
            ep.embed(tmp_path, PIXELS)
