"""Recall and nDCG against scikit-learn, and the forms that queries and judgements come in."""

import json
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, save_npz
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics import ndcg_score
from sklearn.metrics.pairwise import cosine_similarity

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(700, 12)) * 0.9 ** np.arange(12) + 0.3
ANSWERS = RNG.choice(700, 30, replace=False)
QUERIES = X[ANSWERS] + 0.4 * RNG.normal(size=(30, 12))
TURN = RNG.normal(size=(12, 9))
NEAR = cosine_similarity(QUERIES, X)
GRADES = RNG.integers(1, 4, NEAR.shape) * (NEAR + 0.1 * RNG.normal(size=NEAR.shape) > 0.8)
GRADES[np.arange(30), ANSWERS] = 3
TRIPLES = [(int(q), int(d), int(GRADES[q, d])) for q, d in np.argwhere(GRADES)]
QUERY_IDS, IDS = [f"q{at}" for at in range(30)], [f"d{at}" for at in range(700)]
NAMED = [(f"q{query}", f"d{document}", grade) for query, document, grade in TRIPLES]
NDCG = ndcg_score(GRADES, NEAR, k=10)


def reference_ndcg(relevant, **options):
    result = ep.retention(X, compress="first:2", queries=QUERIES, relevant=relevant, **options)
    return result.reference_ndcg


@pytest.mark.parametrize("at_a_time", [(1_000, 5_000), (7, 450), (30, 6)])
def test_the_figures_are_those_of_scikit_learn(at_a_time, monkeypatch):
    monkeypatch.setattr("everyprobe.api.retention.search._QUERIES", at_a_time[0])
    monkeypatch.setattr("everyprobe.api.retention.search._DOCUMENTS", at_a_time[1])
    queries = {"reference": QUERIES, "new": QUERIES @ TURN}
    result = ep.retention(
        X, {"new": X @ TURN}, compress="pca:5,first:6,binary,int4", queries=queries, relevant=GRADES
    )
    pca, low, step = PCA(5).fit(X), X.min(axis=0), np.ptp(X, axis=0) / 15
    cosines = {
        "new": cosine_similarity(QUERIES @ TURN, X @ TURN),
        "first:6": cosine_similarity(QUERIES[:, :6], X[:, :6]),
        "pca:5": cosine_similarity(QUERIES, pca.inverse_transform(pca.transform(X))),
        "int4": cosine_similarity(QUERIES, low + step * ((X - low) / step).round()),
    }
    assert result.reference_ndcg == pytest.approx(NDCG, abs=1e-12)
    wanted = np.argsort(-NEAR)[:, :10]
    for name, near in cosines.items():
        assert result.ndcg[name] == pytest.approx(ndcg_score(GRADES, near, k=10), abs=1e-12)
        shortlist = np.argsort(-near)[:, :40]
        again = np.argsort(-np.take_along_axis(NEAR, shortlist, 1))
        rescored = np.take_along_axis(shortlist, again, 1)
        for recall, found in ((result.recall, shortlist), (result.recall_rescored, rescored)):
            shared = [np.isin(a[:10], b).mean() for a, b in zip(found, wanted, strict=True)]
            assert recall[name] == pytest.approx(np.mean(shared), abs=1e-12)
    agreeing = np.sign(QUERIES) @ np.sign(X).T  # whole numbers, so dozens tie exactly
    assert result.ndcg["binary"] == pytest.approx(ndcg_score(GRADES, agreeing, k=10), abs=1e-12)


@pytest.mark.parametrize("with_queries", [False, True])
@pytest.mark.parametrize("rows", ["copies", "bits", "far from 0", "loud", "few"])
def test_a_lossless_candidate_finds_every_neighbour(rows, with_queries):
    x = {
        "copies": np.r_[X, np.repeat(X[:9], 40, axis=0)],
        "bits": (X > 0.3) * 1.0,
        "far from 0": X + 1e3,
        "loud": X * np.r_[1e3, 1e3, np.ones(10)],
        "few": X[:8],
    }[rows]
    queries = (x[:50], {"reversed": x[:50, ::-1]}) if with_queries else None
    result = ep.retention(x, {"reversed": x[:, ::-1]}, compress="pca:12", queries=queries)
    assert result.recall == result.recall_rescored == {"reversed": 1, "pca:12": 1}


@pytest.mark.parametrize("length", [1e-3, 3, 1e6])
def test_the_length_of_a_query_does_not_matter(length):
    tried = "float16,int8,int4,binary,first:6,pca:5"
    plain, scaled = (
        ep.retention(X, compress=tried, queries=factor * QUERIES, relevant=GRADES)
        for factor in (1, length)
    )
    assert scaled.recall == plain.recall
    assert scaled.ndcg == pytest.approx(plain.ndcg, abs=1e-12)


def test_bits_are_searched_by_hamming_distance_in_every_form():
    rng = np.random.default_rng(0)
    turn = rng.normal(size=(12, 64))
    x, queries = X @ turn, QUERIES @ turn
    forms = {
        "booleans": lambda rows: rows > 0,
        "floats": lambda rows: (rows > 0) * 1.0,
        "packed": lambda rows: np.packbits(rows > 0, axis=1),
        "signed": lambda rows: (np.packbits(rows > 0, axis=1) - 128).astype(np.int8),
    }
    result = ep.retention(
        x,
        {name: form(x) for name, form in forms.items()},
        compress="binary",
        queries=(queries, {name: form(queries) for name, form in forms.items()}),
        relevant=GRADES,
    )
    expected = ndcg_score(GRADES, -cdist(queries > 0, x > 0, "hamming"), k=10)
    assert result.ndcg == pytest.approx(dict.fromkeys([*forms, "binary"], expected), abs=1e-12)
    assert len({*result.recall.values()}) == 1

    packed = forms["packed"]
    for options in ({}, {"unpack_bits": True}):
        result = ep.retention(
            packed(x),
            compress="first:32,binary,int4,pca:64",
            queries=packed(queries),
            relevant=GRADES,
            **options,
        )
        halves = ndcg_score(GRADES, -cdist(queries[:, :32] > 0, x[:, :32] > 0, "hamming"), k=10)
        assert result.reference_ndcg == pytest.approx(expected, abs=1e-12)
        assert result.ndcg["first:32"] == pytest.approx(halves, abs=1e-12)
        assert [result.recall[name] for name in ("binary", "int4", "pca:64")] == [1, 1, 1]
        assert (result.reference_bytes, result.bytes_per_row["first:32"]) == (8, 4)
        codes = result.adapter("first:32").compress(x > 0, packed=True)
        assert (codes == packed(x)[:, :4]).all()


def test_queries_of_zeros_are_left_out(caplog):
    with_zeros = np.r_[np.zeros((30, 12)), QUERIES]
    plain = ep.retention(X, compress="binary", queries=QUERIES, relevant=GRADES)
    found = ep.retention(X, compress="binary", queries=with_zeros, relevant=np.r_[GRADES, GRADES])
    assert (found.recall, found.ndcg) == (plain.recall, plain.ndcg)
    assert "Left 30 rows of all zeros out" in caplog.text
    with pytest.raises(ep.InputError, match="all zeros"):
        ep.retention(X, compress="binary", queries=with_zeros[:30])
    half_empty = np.r_[X, 0 * X]
    assert ep.retention(half_empty, compress="first:2").recall["first:2"] < 0.2


def test_no_share_is_kept_of_the_ndcg_of_chance():
    at_random = np.random.default_rng(1).permutation(GRADES.T).T
    result = ep.retention(X, compress="int8", queries=QUERIES, relevant=at_random, decide_by="ndcg")
    assert result.reference_ndcg == pytest.approx(ndcg_score(at_random, NEAR, k=10))
    assert result.reference_ndcg > 0
    assert result.passes == {"int8": False}
    assert "no_skill" in {warning.code for warning in result.warnings}


@pytest.mark.parametrize("name", ["test.qrels", "qrels", "mapping.json", "records.json"])
def test_the_fields_own_files_of_judgements(name, tmp_path):
    mapping = {query: {d: grade for q, d, grade in NAMED if q == query} for query in QUERY_IDS}
    records = [{"query-id": q, "corpus-id": d, "score": grade} for q, d, grade in NAMED]
    texts = {"mapping.json": json.dumps(mapping), "records.json": json.dumps(records)}
    trec = "".join(f"{query} 0 {document} {grade}\n" for query, document, grade in NAMED)
    (tmp_path / name).write_text(texts.get(name, trec))
    found = reference_ndcg(tmp_path / name, ids=IDS, query_ids=QUERY_IDS)
    assert found == pytest.approx(NDCG, abs=1e-12)


@pytest.mark.parametrize(("text", "message"), [("{}\n{}", "call it .jsonl"), ("3", "one value")])
def test_json_that_holds_no_judgements(text, message, tmp_path):
    (tmp_path / "qrels.json").write_text(text)
    with pytest.raises(ep.InputError, match=message):
        reference_ndcg(tmp_path / "qrels.json")


def test_ties_do_not_stand_in_for_nearer_rows():
    """Four rows are nearest and fifty tie behind them. The candidate finds only the fifty."""
    angles = np.r_[np.full(4, 0.1), np.full(50, 0.5), np.linspace(1, 3, 46)]
    moved = np.r_[np.full(4, 3.1), angles[4:]]
    x, other = (np.c_[np.cos(a), np.sin(a)] for a in (angles, moved))
    result = ep.retention(x, {"other": other}, queries=([[1, 0]], {"other": [[1, 0]]}))
    assert result.recall["other"] == pytest.approx(0.6)


def test_the_advice_can_rest_on_search():
    tried = {"compress": "int8,int4,first:6", "queries": QUERIES, "relevant": GRADES}
    for measure, figure in [
        ("recall", "recall"),
        ("rescored", "recall_rescored"),
        ("ndcg", "kept_ndcg"),
    ]:
        result = ep.retention(X, **tried, decide_by=measure)
        shares = getattr(result, figure)
        assert result.passes == {name: share >= 0.95 for name, share in shares.items()}
    assert ep.retention(X, **tried, decide_by="recall").smallest == "int8"
    assert ep.retention(X, **tried, decide_by="rescored").smallest == "int4"


def test_the_verdict_tells_of_lost_neighbours():
    stretched = {"stretched": X * 3.0 ** np.arange(12)}  # which changes no probe
    result = ep.retention(X, stretched)
    assert result.smallest == "stretched"
    assert f"loses {1 - result.recall['stretched']:.0%} of the 10 nearest" in result.verdict
    assert ep.retention(X, stretched, decide_by="recall").smallest is None
    assert "nearest" not in ep.retention(X, compress="int8").verdict


def by_query(triples):
    nested = {}
    for query, document, grade in triples:
        nested.setdefault(query, {})[document] = grade
    return nested


Qrel = namedtuple("Qrel", "query_id doc_id relevance iteration")
GRADED_FORMS = {
    "matrix as lists": GRADES.tolist(),
    "matrix as a frame": pd.DataFrame(GRADES),
    "sparse": csr_array(GRADES),
    "spam below 0": np.where(GRADES > 0, GRADES, -2),
    "tuples": TRIPLES,
    "tuples twice": TRIPLES + TRIPLES[:5],
    "array": np.array(TRIPLES),
    "named tuples": [Qrel(*triple, "0") for triple in NAMED],
    "mapping": by_query(TRIPLES),
    "mapping of ids": by_query(NAMED),
    "list of mappings": [*by_query(NAMED).values()],
    "frame": pd.DataFrame(NAMED, columns=["qid", "docno", "label"]).iloc[:, ::-1],
    "columns": pd.DataFrame(NAMED, columns=["query", "document", "relevance"]).to_dict("list"),
}


@pytest.mark.parametrize("form", GRADED_FORMS)
def test_graded_judgements(form):
    found = reference_ndcg(GRADED_FORMS[form], ids=IDS, query_ids=QUERY_IDS)
    assert found == pytest.approx(NDCG, abs=1e-12)


@pytest.mark.parametrize(
    "relevant",
    [
        ANSWERS,
        [[answer] for answer in ANSWERS],
        [{answer} for answer in ANSWERS],
        [*enumerate(ANSWERS)],
        [[query, answer, 1] for query, answer in enumerate(ANSWERS)],
        dict(enumerate(ANSWERS)),
        pd.Series(ANSWERS)[::-1],
        pd.DataFrame({"query": range(30), "positives": [[answer] for answer in ANSWERS]}),
        np.eye(700, dtype=bool)[ANSWERS],
    ],
)
def test_one_answer_for_each_query(relevant):
    assert reference_ndcg(relevant) == pytest.approx(ndcg_score(np.eye(700)[ANSWERS], NEAR, k=10))


@pytest.mark.parametrize(
    "form", ["beir.tsv", "trec.txt", "numbers.txt", "a.jsonl", "a.npz", "a.npy"]
)
def test_files_of_judgements(form, tmp_path):
    path, table = tmp_path / form, pd.DataFrame(NAMED, columns=["query-id", "corpus-id", "score"])
    if form == "beir.tsv":
        table.to_csv(path, sep="\t", index=False)
    elif form == "a.jsonl":
        table.to_json(path, orient="records", lines=True)
    elif form == "a.npz":
        save_npz(path, csr_array(GRADES))
    elif form == "a.npy":
        np.save(path, np.array(TRIPLES))
    else:
        triples = NAMED if form == "trec.txt" else TRIPLES
        path.write_text("".join(f"{query} 0 {doc} {grade}\n" for query, doc, grade in triples))
    assert reference_ndcg(path, ids=IDS, query_ids=QUERY_IDS) == pytest.approx(NDCG, abs=1e-12)


def test_a_first_line_that_may_be_a_judgement(tmp_path, caplog):
    names = [letter + other for letter in "abcde" for other in "uvwxyz"]
    pd.DataFrame({"a": names, "b": np.array(IDS)[ANSWERS]}).to_csv(
        tmp_path / "a.csv", index=False, header=False
    )
    found = reference_ndcg(tmp_path / "a.csv", ids=IDS, query_ids=names)
    assert found == pytest.approx(ndcg_score(np.eye(700)[ANSWERS], NEAR, k=10))
    pd.DataFrame(TRIPLES).to_csv(tmp_path / "b.csv", index=False)
    assert reference_ndcg(tmp_path / "b.csv") == pytest.approx(NDCG)
    assert "was read as a header" in caplog.text


def test_only_judged_queries_and_present_documents_count(caplog):
    some = [triple for triple in NAMED if triple[0] != "q0"] + [("q1", "gone", 3), ("q99", "d1", 1)]
    found = reference_ndcg(some, ids=IDS, query_ids=QUERY_IDS)
    assert found == pytest.approx(ndcg_score(GRADES[1:], NEAR[1:], k=10))
    assert "Left out 2 judgements" in caplog.text
    none_first = [[], *({answer} for answer in ANSWERS[1:])]
    matrix = np.r_[np.zeros((1, 700)), np.eye(700)[ANSWERS[1:]]]
    assert reference_ndcg(none_first) == pytest.approx(ndcg_score(matrix, NEAR, k=10))


@pytest.mark.parametrize("relevant", [GRADES, TRIPLES])
def test_row_numbers_hold_when_rows_are_left_out(relevant):
    places = np.arange(700)
    x, weights = np.where(places[:, None] % 50 == 3, np.nan, X), 1.0 * (places % 50 != 7)
    search = {"queries": QUERIES, "relevant": relevant}
    result = ep.retention(x, compress="int8", missing="drop", sample_weight=weights, **search)
    left = ~np.isin(places % 50, [3, 7])
    assert result.reference_ndcg == pytest.approx(ndcg_score(GRADES[:, left], NEAR[:, left], k=10))


@pytest.mark.parametrize("way", ["memory", "streaming"])
def test_the_command(way, cli, request):
    if way == "streaming":
        request.getfixturevalue(way)
    for name, ids, rows in (("docs", IDS, X), ("queries", QUERY_IDS, QUERIES)):
        pd.DataFrame({"id": ids, "vector": [*rows]}).to_parquet(f"{name}.parquet")
        new = pd.DataFrame({"id": ids, "vector": [*rows @ TURN]})
        new[::-1].to_parquet(f"new-{name}.parquet", index=False)
    pd.DataFrame(NAMED, columns=["query", "doc", "rel"]).to_csv("qrels.csv", index=False)
    line = [
        "retention",
        "docs.parquet",
        "new-docs.parquet",
        "--id",
        "id",
        "--relevant",
        "qrels.csv",
    ]
    line += ["--decide-by", "ndcg", "--queries", "queries.parquet"]
    assert "give --queries once" in cli(*line).err
    line += ["--queries", "new-queries.parquet"]
    done = cli(*line, "--json", "-", "--fail-below", 0.95, "--report", "keep.html")
    expected = ndcg_score(GRADES, cosine_similarity(QUERIES @ TURN, X @ TURN), k=10)
    assert json.loads(done.out)["ndcg"] == pytest.approx({"new-docs": expected})
    assert (done.status, "of the nDCG at 10" in done.err) == (1, True)
    assert cli(*line, "--fail-below", expected / NDCG - 0.001).status == 0
    assert "What each keeps of the nDCG" in Path("keep.html").read_text(encoding="utf-8")


def test_query_ids_from_another_file(cli):
    np.save("docs.npy", X), np.save("queries.npy", QUERIES)
    pd.DataFrame({"_id": IDS, "text": "a"}).to_csv("docs.csv", index=False)
    pd.DataFrame({"_id": QUERY_IDS, "text": "a"}).to_csv("queries.csv", index=False)
    pd.DataFrame(NAMED).to_csv("qrels.csv", index=False, header=False)
    line = ["retention", "docs.npy", "--try", "int8", "--id", "docs.csv:_id", "--json", "-"]
    line += [
        "--queries",
        "queries.npy",
        "--query-ids",
        "queries.csv:_id",
        "--relevant",
        "qrels.csv",
    ]
    assert json.loads(cli(*line).out)["reference_ndcg"] == pytest.approx(NDCG)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": None, "relevant": GRADES}, "give their rows"),
        ({"decide_by": "ndcg"}, "needs judgements"),
        ({"queries": QUERIES[:, 1:]}, "11 columns in the queries and 12"),
        ({"queries": QUERIES[:0]}, "no rows"),
        ({"queries": QUERIES * np.nan}, "has no value"),
        ({"candidates": {"new": X}}, "no queries for 'new'"),
        ({"queries": {"reference": QUERIES, "int8": QUERIES}}, "no such candidate"),
        ({"candidates": {"new": X}, "queries": (QUERIES, {"new": QUERIES[1:]})}, "29 rows"),
        ({"relevant": GRADES.T}, "700 × 30"),
        ({"relevant": GRADES[:, 1:]}, "30 × 699"),
        ({"relevant": pd.DataFrame(GRADES[:, 1:])}, "30 × 699"),
        ({"relevant": 0 * GRADES}, "no document relevant"),
        ({"relevant": {}}, "name no document"),
        ({"relevant": 3}, "one value"),
        ({"relevant": ANSWERS[1:]}, "29 entries"),
        ({"relevant": {0: [700]}}, "no row number from 0 to 699"),
        ({"relevant": NAMED}, "query_ids="),
        ({"relevant": {0: ["D1"]}, "ids": IDS}, "spell the ids alike"),
        ({"relevant": {0: ["d1"]}, "ids": ["d1"] * 700}, "repeats"),
        ({"relevant": {0: {1: "high"}}}, "give a number"),
        ({"relevant": np.c_[np.arange(30), ANSWERS]}, "or two documents"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ep.InputError, match=message):
        ep.retention(X, compress="int8", **{"queries": QUERIES} | options)
