from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import everyprobe as ep

KINDS = [ep.simulate.segments, ep.simulate.autocorrelated, ep.simulate.sphere_pairs]


@pytest.mark.parametrize("simulate", KINDS)
@pytest.mark.parametrize("mixing", ["thesis", "tcl2016", "linear", "smooth"])
def test_seeds_noise_and_sensors(simulate, mixing):
    def made(**more):
        return simulate(4, 50, mixing=mixing, n_sensors=6, **more)

    clean, noisy = made(), made(noise=0.5)
    assert_array_equal(clean.x, made().x)
    assert not np.allclose(clean.x, made(random_state=1).x)
    assert_array_equal(clean.sources, noisy.sources)
    assert np.std(noisy.noisy_sources - noisy.sources) == pytest.approx(0.5, rel=0.15)
    assert_allclose(noisy.mixing(noisy.noisy_sources), noisy.x)
    assert (clean.x.shape[1], np.linalg.matrix_rank(clean.x)) == (6, 4)


def test_one_layer_of_the_thesis_is_a_leaky_relu_and_a_rotation():
    mixing, z = ep.simulate.mixing("thesis", 5, n_layers=1), np.linspace(-2, 2, 20).reshape(4, 5)
    rotation = mixing(np.eye(5))
    assert_allclose(rotation @ rotation.T, np.eye(5), atol=1e-12)
    assert_allclose(mixing(z), np.where(z > 0, z, 0.2 * z) @ rotation)


@pytest.mark.parametrize(("distribution", "kurtosis"), [("laplace", 3), ("gaussian", 0)])
def test_segments(distribution, kurtosis):
    made = ep.simulate.segments(3, 4, 20_000, distribution=distribution)
    by_segment = made.sources.reshape(4, -1, 3)
    assert stats.kurtosis(by_segment, axis=1).mean() == pytest.approx(kurtosis, abs=0.2)
    assert np.ptp(by_segment.std(axis=1)) > 0.5
    shares = [np.bincount(part.segments).tolist() for part in made.split()]
    assert shares == [[14_000] * 4, [3_000] * 4, [3_000] * 4]


def test_autocorrelated_sources_and_pairs():
    z = ep.simulate.autocorrelated(3, 50_000, coefficient=0.6).sources
    assert_allclose([(z[1:] * z[:-1]).mean(), z.var()], [0.6, 1], atol=0.03)
    pairs = ep.simulate.sphere_pairs(5, 1000, spread=0, mixing="linear")
    assert_allclose(np.linalg.norm(pairs.sources, axis=1), 1)
    assert_allclose(pairs.x, pairs.x_paired)


def test_the_command(cli):
    assert cli("simulate", "out", "--sources", 3, "--segments", 4, "--seed", 2).status == 0
    assert_array_equal(np.load("out/x.npy"), ep.simulate.segments(3, 4, random_state=2).x)
    assert "new folder" in cli("simulate", "out", "--kind", "autocorrelated").err
    assert "--rows means nothing" in cli("simulate", "other", "--rows", 5).err
    assert "GiB" in cli("simulate", "other", "--segments", 10**9).err
    assert not Path("other").exists()
