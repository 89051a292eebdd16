"""A row for each word or span, against a plain pass of its whole text."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import slow

import everyprobe as ep

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TREEBANK = """\
# sent_id = one
1-2\tDon't\t_\t_\t_\t_\t_\t_\t_\t_
1\tDo\tdo\tAUX\tVB\tMood=Imp\t3\taux\t_\t_
2\tn't\tnot\tPART\tRB\t_\t3\tadvmod\t_\t_
3\tprevaricate\tprevaricate\tVERB\tVB\t_\t0\troot\t_\tSpaceAfter=No
3.1\tghost\t_\t_\t_\t_\t_\t_\t_\t_
4\t!\t!\tPUNCT\t.\t_\t3\tpunct\t_\t_

1\tNA\tNA\tNOUN\t_\tNumber=Sing\t0\troot\t_\t_
2-3\tdu\t_\t_\t_\t_\t_\t_\t_\t_
2\tde\tde\tADP\t_\t_\t4\tcase\t_\t_
3\tle\tle\tDET\t_\t_\t4\tdet\t_\t_
4\tcafé\tcafé\tNOUN\t_\tNumber=Sing\t1\tnmod\t_\t_
"""
SPANS = pd.DataFrame(
    [("Don't prevaricate!", *ends) for ends in [(0, 2), (2, 5), (6, 17), (17, 18)]]
    + [("NA du café", *ends) for ends in [(0, 2), (3, 5), (3, 5), (6, 10)]],
    columns=["text", "start", "end"],
)
WORDS = [f"w{at}" for at in range(40)]


@torch.no_grad()
def plainly(model, tokenizer, text, start, end, layer):
    encoded = tokenizer(text, return_tensors="pt")
    tokens = {encoded.char_to_token(at) for at in range(start, end)} - {None}
    return (
        model(**encoded, output_hidden_states=True).hidden_states[layer][0, sorted(tokens)].numpy()
    )


@pytest.fixture(scope="module")
def tiny():
    """A model, and the keyword for its tokenizer, to which each of WORDS is one token."""
    torch.manual_seed(0)
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer({name: at for at, name in enumerate(names)})
    sizes = {"hidden_size": 48, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=45, num_hidden_layers=2, max_position_embeddings=14, **sizes
    )
    return transformers.BertModel(config).eval(), {"processor": tokenizer}


@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilgpt2",
        slow("distilbert/distilbert-base-uncased"),
        slow("FacebookAI/roberta-base"),
    ],
)
def test_each_word_of_a_treebank_pools_its_own_tokens(name, tmp_path):
    (tmp_path / "a.conllu").write_text(TREEBANK)
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    found = ep.embed(model, tmp_path / "a.conllu", [2])["2"]
    for row, span in zip(found, SPANS.itertuples(index=False), strict=True):
        expected = plainly(model, tokenizer, *span, layer=2).mean(axis=0)
        assert np.linalg.norm(row - expected) < 1e-4 * np.linalg.norm(expected)


def test_a_treebank_is_a_table(tmp_path):
    pytest.importorskip("conllu")
    (path := tmp_path / "a.conllu").write_text(TREEBANK.replace("\n", "\r\n"))
    depth = np.array([1.0, 1, 0, 1, 0, 2, 2, 1])
    result = ep.audit(
        depth, path, factor_columns="depth,Number,upos", missing="available", cv=None, ridge=0
    )
    assert result.r2["depth"] == pytest.approx(1, abs=1e-3)
    assert "upos=PART" in result.factor_names
    path.write_text(TREEBANK.replace("\tAUX", " AUX"))
    with pytest.raises(ep.InputError, match=r"Line 3 of .* ten fields"):
        ep.audit(depth, path)


@pytest.mark.parametrize("pooling", ["mean", "first", "last", "max"])
def test_spans_count_every_character_of_their_text(tiny, pooling, tmp_path):
    (model, own), text = tiny, "  w1 w2 w3, w4"
    table = pd.DataFrame({"text": [text, "w5 w6", text], "from": [2, 3, 5], "to": [7, 5, 14]})
    table.to_csv(tmp_path / "a.csv", index=False)
    pool = {"mean": lambda v: v.mean(0), "max": lambda v: v.max(0), "first": lambda v: v[0]}
    expected = [
        pool.get(pooling, lambda v: v[-1])(plainly(model, own["processor"], *span, layer=2))
        for span in table.itertuples(index=False)
    ]
    for given in (table, tmp_path / "a.csv"):
        found = ep.embed(model, given, [2], pooling, input_column="text", span="from,to", **own)
        assert_allclose(found["2"], expected, atol=1e-5)
    found = ep.embed(model, table["text"], [2], pooling, span=table[["from", "to"]].values, **own)
    assert_allclose(found["2"], expected, atol=1e-5)


def test_offsets_of_another_spelling_are_refused(tiny):
    with pytest.raises(ep.InputError, match="seem to be shifted, such as ' w1'"):
        ep.embed(tiny[0], [" w12 w3"], span=[[0, 3]], **tiny[1])


def test_a_long_sentence_runs_in_windows_within_its_template(tiny):
    model, own = tiny
    found = ep.embed(model, WORDS[:30], [2], template="w38 {} w39", sequence=[0] * 30, **own)["2"]
    for at, first in [(0, 0), (6, 0), (9, 5), (15, 10), (29, 20)]:  # ten words fit beside the rest
        before, after = ["w38", *WORDS[first:at]], [*WORDS[at : first + 10], "w39"]
        start = len(" ".join(before)) + 1
        text = " ".join(before + after)
        expected = plainly(model, own["processor"], text, start, start + 2, layer=2)
        assert_allclose(found[at], expected[0], atol=1e-5)


def test_a_word_that_the_tokenizer_drops_gets_its_neighbours_features(tiny):
    model, own = tiny
    with pytest.warns(UserWarning, match="drops 1 of the words"):
        found = ep.embed(model, ["w1", "\u200b", "w2"], [2], sequence=[0, 0, 0], **own)["2"]
    assert_allclose(found[1], found[0])
    assert_allclose(found[::2], ep.embed(model, ["w1", "w2"], [2], sequence=[0, 0], **own)["2"])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"sequence": ["a", "b", "a"]}, "sequence 'a' are not consecutive"),
        ({"span": [[0, 2], [0, 3], [0, 2]]}, "0 to 3 in row 1 .* of 2 characters"),
        ({"span": "start"}, "a start and an end"),
        ({"sequence": [0] * 3, "layers": ["pooler"]}, "1 places for 5 tokens"),
        ({"sequence": [0] * 3, "processor": "bytes"}, "no character offsets"),
    ],
)
def test_bad_input(tiny, more, message):
    model, own = tiny
    if more.get("processor"):
        more = more | {"processor": transformers.ByT5Tokenizer()}
    with pytest.raises(ep.InputError, match=message):
        ep.embed(model, WORDS[:3], **own | more)


@pytest.mark.parametrize("with_test_set", [False, True])
def test_the_control_task_is_learned_only_where_a_word_is_known(tiny, with_test_set, tmp_path):
    (model, own), rng = tiny, np.random.default_rng(0)
    words = rng.choice(WORDS, 1200)
    early = np.where(np.arange(1200) % 8 < 2, "early", "late")
    table = pd.DataFrame({"word": words, "sentence": np.arange(1200) // 8, "place": early})
    more = {"test": (table[800:], table[800:])} if with_test_set else {}
    result = ep.audit_layers(
        model,
        table[:800] if with_test_set else table,
        input_column="word",
        sequence="sentence",
        baseline=["control", "random"],
        layers=[0],
        **own | more,
    )
    control = result.control["0"].classify()
    assert result.split == "grouped"
    assert control.accuracy > 0.95  # the first layer holds each word's own vector
    assert 0.6 < control.commonest_share < 0.9  # as three quarters of the real labels are alike
    assert result.selectivity == {"0": result.audits["0"].accuracy - control.accuracy}
    assert {"Control task", "Untrained"} <= {
        line.split(":")[0] for line in result.verdict.split("\n")
    }
    result.save(tmp_path / "saved")
    assert ep.load(tmp_path / "saved").to_dict() == result.to_dict()


def test_the_command_on_a_treebank(cli, real_data, tmp_path, open_page):
    sentences = (real_data / "treebank/en_ewt-ud-dev.conllu").read_text().split("\n\n")
    (tmp_path / "a.conllu").write_text("\n\n".join(sentences[::20]))
    given = "distilbert/distilbert-base-uncased", "a.conllu", "--layers", "0,2", "--cache", "kept"
    done = cli("layers", *given, "--baseline", "control", "--json", "-", "--report", "r.html")
    found = json.loads(done.out)
    assert (found["ranking"], found["audits"]["2"]["accuracy"] > 0.8) == (["2", "0"], True)
    assert found["selectivity"]["2"] > found["selectivity"]["0"] > 0
    assert "Features are kept in kept" in done.err
    assert "Selectivity" in open_page(tmp_path / "r.html").inner_text("#layers")


@pytest.mark.parametrize(
    "no_space", [["no", "yes"], ["SpaceAfter=No", "_"], ["", " "], [0.0, None]]
)
def test_words_are_joined_as_their_table_says(tiny, no_space):
    model, own = tiny
    table = pd.DataFrame({"word": ["w", "1", "w2"], "space_after": [*no_space, no_space[1]]})
    found = ep.embed(model, table, [2], input_column="word", sequence=[0] * 3, **own)["2"]
    assert_allclose(found[1:], ep.embed(model, ["w1", "w2"], [2], sequence=[0, 0], **own)["2"])


def test_a_corpus_keeps_its_quote_marks_and_its_accents(tmp_path):
    words, name = ["He", '"', "cafe\u0301", '"', '"so', "on"], "distilbert/distilgpt2"
    (tmp_path / "a.tsv").write_text("s\tw\n" + "".join(f"1\t{word}\n" for word in words))
    found = ep.embed(name, tmp_path / "a.tsv", [1], input_column="w", sequence="s")["1"]
    text = " ".join(words)
    ends = np.cumsum([len(word) + 1 for word in words]) - 1
    spans = np.c_[ends - [*map(len, words)], ends]
    assert_allclose(found, ep.embed(name, [text] * 6, [1], span=spans)["1"])


def test_a_template_cuts_its_text_between_tokens():
    name, text = "distilbert/distilgpt2", "an information prevarication " * 9
    for length in range(6, 11):
        with pytest.warns(UserWarning, match=f"longer than {length} tokens"):
            within = ep.embed(name, [text], [1], template="Text: {}", max_length=length)
        with pytest.warns(UserWarning, match="Truncated"):
            whole = ep.embed(name, [f"Text: {text}"], [1], max_length=length)
        assert_allclose(within["1"], whole["1"])


def test_a_span_in_a_huge_text_needs_only_its_surroundings(tiny):
    (model, own), span = tiny, [[3 * 10**6, 3 * 10**6 + 2]]
    found = ep.embed(model, ["w1 " * 2 * 10**6], [0], span=span, **own)["0"]
    near = ep.embed(model, ["w1"] * 12, [0], sequence=[0] * 12, **own)["0"]
    assert np.isclose(found, near, atol=1e-6).all(axis=1).any()


def test_a_frames_inputs_are_no_factor_and_a_test_set_needs_named_columns(tiny):
    (model, own), table = tiny, pd.DataFrame({"word": WORDS, "size": np.arange(40.0) % 7})
    result = ep.audit_layers(model, table, input_column="word", layers=[0], **own)
    assert result.audits["0"].factor_names == ("size",)
    with pytest.raises(ep.InputError, match="where the test set's words stand"):
        ep.audit_layers(model, WORDS, table["size"], sequence=[0] * 40, test=(WORDS, table["size"]))
