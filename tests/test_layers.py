"""`audit_layers`, and what `compare` says of many candidates."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_audit

import everyprobe as ep

pytestmark = pytest.mark.usefixtures("one_thread")

RNG = np.random.default_rng(0)
Z = pd.DataFrame(RNG.normal(size=(900, 3)), columns=["early", "late", "<b>hard"])
# The first layer has the best worst task, by chance, and the lowest mean.
NOISE = np.array([[0.3, 3, 2.9], [0.5, 0.5, 3], [0.5, 0.5, 3], [2, 0.2, 3]])
LAYERS = Z.to_numpy() + RNG.normal(size=(4, 900, 3)) * NOISE[:, None]


def test_the_best_layers_and_those_that_cannot_be_told_from_them():
    result = ep.audit_layers(LAYERS, Z, ridge=1)
    assert isinstance(result, ep.Comparison)
    assert_same_audit(result.audits["3"], ep.audit(LAYERS[3], Z, ridge=1))
    assert (sorted(result.tied("mean")), result.ranking[-1]) == (["1", "2"], "0")
    assert result.winners == result.winners | {"early": "0", "late": "3"}
    assert result.tied("Late") == ["3"]
    assert len(result.tied("worst")) == 4
    assert "cannot be told from it" in result.verdict.splitlines()[0]
    assert ep.audit_layers(LAYERS, Z, layers=-1).verdict.startswith("Layer 3 is best")


def test_a_comparison_leads_with_the_mean_where_the_worst_tasks_tie(cli):
    named = {"shallow": LAYERS[0], "deep": LAYERS[1]}
    assert ep.compare(named, Z).verdict.startswith(
        "deep is best on the mean of the factors, clearly"
    )
    by_factor = ep.compare(named, Z, rank_by="early")
    assert by_factor.verdict.startswith("shallow ranks first on early")
    by_factor.save("saved")
    assert ep.load("saved").to_dict() == by_factor.to_dict()
    with pytest.raises(ep.InputError, match="did you mean 'early'"):
        ep.compare(named, Z, rank_by="erly")
    np.savez("x", **named, z=Z.to_numpy())
    done = cli(
        "compare", "x.npz:shallow", "x.npz:deep", "x.npz:z", "--names", "a,b", "--rank-by", "0"
    )
    assert "1. a" in done.out
    assert "a for factor 0" in done.out


def test_a_layer_is_called_a_layer_wherever_it_is_named(open_page, tmp_path):
    rng = np.random.default_rng(0)
    z, site = rng.normal(size=900), np.tile(["oslo", "oslo", "lima"], 300)
    noise = np.where(site == "lima", [[1], [0.1]], [[0.1], [1.5]]) * rng.normal(size=(2, 900))
    layers = np.stack([*(z + noise), np.exp(2 * z)])[:, :, None]
    result = ep.audit_layers(layers, {"size": z}, by=site, noise=0.01)
    assert "Layer 2 is not linear" in result.verdict
    assert "of a linear probe on layer 0." in result.verdict
    assert "where layer 1 beats layer 0" in result.verdict
    assert f"{result.audits['0'].denoised.worst_r2:.3f} for layer 0" in result.verdict
    result.report(tmp_path / "r.html")
    assert "features of layer 0" in open_page(tmp_path / "r.html").inner_text("#settings")


def test_saved_layers_in_every_form(tmp_path):
    expected = ep.audit_layers(LAYERS, Z)
    np.save(tmp_path / "all.npy", LAYERS)
    np.savez(tmp_path / "all.npz", **{str(at): each for at, each in enumerate(LAYERS)})
    (tmp_path / "folder").mkdir()
    for name, each in zip(["l0", "l2", "l10", "l11"], LAYERS, strict=True):
        np.save(tmp_path / "folder" / name, each)
    for name in ("all.npy", "all.npz", "folder"):
        found = ep.audit_layers(tmp_path / name, factors=Z)
        assert [a.r2 for a in found.audits.values()] == [a.r2 for a in expected.audits.values()]
    expected.save(tmp_path / "saved")
    assert ep.load(tmp_path / "saved").to_dict() == expected.to_dict()
    with pytest.raises(ep.InputError, match="layers, rows, features"):
        ep.audit_layers(LAYERS[0], Z)


def test_a_model_takes_the_options_of_an_audit_and_a_baseline():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(20, 3), torch.nn.Tanh())
    model[0].weight.data = torch.eye(3, 20)
    x = np.c_[LAYERS[1], RNG.normal(size=(900, 17))]
    more = {"controls": x[:600, 5], "noise": 0.01}
    test = x[600:], Z[600:], {"controls": x[600:, 5]}
    result = ep.audit_layers(model, x[:600], Z[:600], baseline="random", test=test, **more)
    train, held = (ep.embed(model, own)["1"] for own in (x[:600], x[600:]))
    expected = ep.audit(train, Z[:600], test=(held, *test[1:]), **more)
    assert_same_audit(result.audits["1"].denoised, expected.denoised)
    assert "Training clearly adds" in result.verdict
    assert (model[0].weight == torch.eye(3, 20)).all()
    kept = result.audits["1"]
    del result
    assert kept.predictions().values.shape == (300, 3)


def test_a_fault_in_the_factors_shows_before_the_forward_pass():
    torch = pytest.importorskip("torch")
    with pytest.raises(ep.InputError, match="no column 'lat'"):
        ep.audit_layers(torch.nn.Module(), LAYERS[0], Z, factor_columns="lat")


@pytest.mark.parametrize("width", [390, 1100])
def test_the_sliders_draw_a_task_over_the_layers(tmp_path, open_page, width):
    result = ep.audit_layers(LAYERS, Z)
    result.report(tmp_path / "layers.html")
    page = open_page(tmp_path / "layers.html", width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".heat .won").count() == 3
    page.get_by_role("button", name="Clear").click()
    page.locator("input[type=range]").nth(1).fill("1")
    points = page.locator("polyline.task").get_attribute("points").split()
    drawn = [1 - float(each.split(",")[1]) / 100 for each in points]
    assert drawn == pytest.approx([each.r2["late"] for each in result.audits.values()], abs=1e-3)
