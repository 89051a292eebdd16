"""What outdates a study's stored fits, and what does not."""

from pathlib import Path

import pytest

pytest.importorskip("jax")

import everyprobe as ep
from everyprobe.study import pretext, recipes, store
from everyprobe.study.plan import plan
from everyprobe.study.sound import sound_for
from everyprobe.study.spec import PRESETS, SENSORS, LearnerSpec, read_study

STORED = Path(__file__).parents[1] / "studies" / "fits"


class Subclass(ep.learn.TCL):
    pass


def fits_of(preset):
    study = read_study(preset)
    if study.pretext:
        return pretext.plan(study, study.pretext)
    return plan(study, sound_for(study, None).clips)


def test_the_presets_find_every_finished_fit():
    planned = {preset: fits_of(preset) for preset in PRESETS}
    for preset in ("depth", "fixed-extractor", "noise"):
        assert all(store.read(STORED, fit) for fit in planned[preset] if fit.name != SENSORS)
    files = {path.name.partition(".")[0] for path in STORED.glob("*.safetensors")}
    assert len(files) >= 120
    assert files <= {fit.key for fits in planned.values() for fit in fits}


def test_the_keys_are_those_of_release_0_1_0():
    assert fits_of("theory")[0].key == "01085c83de23d2370122"
    assert fits_of("pretext")[0].key == "f37c96163bbc5e1dd413"


def test_a_new_recipe_outdates_the_fits_of_its_learner_alone(monkeypatch):
    before = {fit.key for fit in fits_of("learners")}
    monkeypatch.setitem(recipes.LEARNER_RECIPES, "TCL", 2)
    outdated = {fit.name for fit in fits_of("learners") if fit.key not in before}
    assert outdated == {"tcl", "tcl-thesis"}


@pytest.mark.parametrize(
    ("revision", "outdated", "spared"),
    [
        ("plan.SWEEP_REVISION", "theory", "pretext"),
        ("pretext.PRETEXT_REVISION", "pretext", "theory"),
    ],
)
def test_a_new_revision_outdates_its_kind_of_study(monkeypatch, revision, outdated, spared):
    before = {fit.key for preset in (outdated, spared) for fit in fits_of(preset)}
    monkeypatch.setattr(f"everyprobe.study.{revision}", 1)
    assert not any(fit.key in before for fit in fits_of(outdated))
    assert all(fit.key in before for fit in fits_of(spared))


def test_a_recipe_reaches_other_import_paths_and_subclasses(monkeypatch):
    monkeypatch.setitem(recipes.LEARNER_RECIPES, "TCL", 7)
    for estimator in ("everyprobe.learn.tcl.TCL", f"{__name__}.Subclass"):
        assert recipes.recipe_of(LearnerSpec(estimator=estimator), 0) == "0.7.0"
    assert recipes.recipe_of(LearnerSpec(estimator="sklearn.decomposition.PCA"), 0) == "0.1.0"


def test_every_learner_has_a_recipe():
    assert set(recipes.LEARNER_RECIPES) == {*ep.learn.__all__, "Smoother"}
