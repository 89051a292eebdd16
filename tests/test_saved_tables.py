"""A table as people save it gives the result of a clean one, or a message with the cause."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import planted

import everyprobe as ep

X, Z = planted(rows=60)
TABLE = pd.DataFrame(Z.round(4), columns=["Größe", "age", "mood"])
CLEAN = TABLE.to_csv(index=False)
VARIANTS = {
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "pipes": TABLE.to_csv(index=False, sep="|"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("age,mood", "AGE,Mood"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n", 3) + "\n\n",
    "title": "Ratings, 2024\n\n" + CLEAN,
    "padded title": "Ratings,,\n" + CLEAN,
    "row index": TABLE.to_csv(),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.fixture
def audit(cli):
    def call(text, *flags, encoding="utf-8"):
        np.save("x.npy", X)
        Path("z.csv").write_bytes(text.encode(encoding))
        return cli("audit", "x.npy", "z.csv", "--json", "-", *flags)

    return call


def assert_clean(done):
    assert done.status == 0, done.err
    assert json.loads(done.out)["spectrum"] == pytest.approx(ep.audit(X, TABLE).spectrum, rel=1e-12)


@pytest.mark.parametrize("flags", [[], ["--factor-columns", "größe,age,mood"]])
@pytest.mark.parametrize("name", VARIANTS)
def test_variants(audit, name, flags):
    assert_clean(audit(VARIANTS[name], *flags))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(audit, encoding):
    assert "--encoding" in audit(CLEAN, encoding=encoding).err
    assert_clean(audit(CLEAN, "--encoding", encoding, encoding=encoding))


def test_an_ambiguous_comma_is_named(audit):
    text = "a;b\n" + "".join(f"1,{200 + row};{row % 7}\n" for row in range(60))
    assert "--decimal" in audit(text).err
    assert audit(text, "--decimal", ",").status == 0


@pytest.mark.parametrize(("line", "cause"), [("1,oops,3", "'oops' on line 6"), ("1,2", "Line 6")])
def test_a_bad_line_is_named(audit, line, cause):
    lines = CLEAN.splitlines()
    lines[5] = line
    assert cause in audit("\n".join(lines)).err
