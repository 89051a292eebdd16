import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from oracles import slow

import everyprobe as ep
from everyprobe.cli import demo_sources

DATA = ep.simulate.segments(3, 16, 250, mixing="linear")
QUICK = ["--segment-length", 250, "--out", "out.npy", "--restarts", 2]
QUICK += ["--max-blocks", 0, "--max-steps", 400]


def test_a_table_with_a_clock_labels_an_offset_and_a_spike(cli, tmp_path, open_page):
    table = pd.DataFrame(DATA.x + 4000, columns=["a", "<b>", "c"])
    table.loc[77, "a"] = 7e5
    table.assign(time=np.arange(4000) / 128, state="open", on=DATA.segments % 2).to_csv("in.csv")
    done = cli("separate", "in.csv", *QUICK, "--model", "flow")
    assert done.status == 0
    assert all(words in done.err for words in ("'time'", "'state'", "'on'", "spike (77"))
    found = np.load("out.npy")
    assert ep.metrics.mcc(found[100:], DATA.sources[100:]).score > 0.99
    np.testing.assert_allclose(ep.load("flow").transform(table), found, atol=1e-4)
    page = open_page(tmp_path / "out.html", width=360)
    assert page.locator("polygon").count() == 3
    assert all(
        words in page.inner_text("main") for words in ("restarts agree", "nats a row", "<b>")
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_sound_in_and_out(cli):
    soundfile.write("in.flac", DATA.x / np.abs(DATA.x).max(), 8000)
    assert cli("separate", "in.flac", *QUICK, "--audio-out", "parts").status == 0
    sounds, rates = zip(*map(soundfile.read, sorted(Path("parts").iterdir())), strict=True)
    assert rates == (8000,) * 3
    assert ep.metrics.mcc(np.transpose(sounds), DATA.sources).score > 0.99


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("x.npy --segment-length 3000", "two segments"),
        ("x.npy --audio-out parts", "--sample-rate"),
        ("x.npy --out x.npy", "overwritten"),
        ("x.npy --out x.csv", ".npy"),
        ("x.npy --components 4", "only 3 directions"),
        ("mono.wav", "1 channel"),
        ("broken.wav", "not a whole sound file"),
    ],
)
def test_bad_input(cli, arguments, cause):
    np.save("x.npy", DATA.x)
    soundfile.write("mono.wav", DATA.x[:, 0] / 10, 8000)
    Path("broken.wav").write_text("RIFF")
    done = cli("separate", *QUICK, *arguments.split())
    assert (done.status, cause in done.err) == (2, True)


@pytest.mark.slow  # the first test here is its short form
def test_the_spikes_of_a_real_recording_change_nothing(cli, real_data):
    path, spikes = real_data / "eeg/eye_state.csv", [898, 10386, 11509, 13179]
    pd.read_csv(path).drop(spikes).to_csv("clean.csv", index=False)

    def separated(recording, seed):
        assert cli("separate", recording, *QUICK, "--components", 4, "--seed", seed).status == 0
        return np.load("out.npy")

    first = separated("clean.csv", 0)
    between_seeds = ep.metrics.mcc(separated("clean.csv", 1), first).score
    spiked = np.delete(separated(path, 0), spikes, axis=0)
    assert ep.metrics.mcc(spiked, first).score > between_seeds - 0.05


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("blocks", [0, slow(1)])
def test_the_sources_demo(cli, monkeypatch, blocks):
    small = {"SOURCES": 3, "SEGMENTS": 16, "LAYERS": 1, "TCL_STEPS": 2000, "FLOW_STEPS": 400}
    for name, value in small.items():
        monkeypatch.setattr(demo_sources, name, value)
    monkeypatch.setattr(
        demo_sources, "SegmentFlow", partial(demo_sources.SegmentFlow, max_blocks=blocks)
    )
    audits = json.loads(cli("demo", "sources", "--json", "-").out)["audits"]
    linear = audits["z"]["Sensors"]["worst_r2"]
    assert audits["z"]["Flow"]["worst_r2"] > (0.97 if blocks else linear - 0.05)
    assert audits["abs(z)"]["TCL"]["mcc"] > 0.85
    assert "Tasks on abs(z)" in Path("everyprobe-sources.html").read_text()
