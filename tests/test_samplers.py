"""The latent models against independent truths."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import ndtr

from kbfactor.tables.models import maps, nlfm
from kbfactor.tables.models.buffet import resample_features
from kbfactor.tables.models.likelihoods import Categorical, Cells, Ordinal, likelihood_for
from kbfactor.tables.models.nlfm import GLFM
from kbfactor.tables.requests import Schedule

SEEN = np.array([2.0, 3, 5, 9, 4])


def rng(seed=0):
    return np.random.default_rng(seed)


def over(kind, grid, is_glfm):
    """A likelihood with the constants of `SEEN`, and the rows that hold the grid."""
    likelihood = likelihood_for(kind, np.append(SEEN, grid), np.arange(len(SEEN)), is_glfm, rng())
    return likelihood, len(SEEN) + np.arange(len(grid))


@pytest.mark.parametrize("is_glfm", [False, True])
@pytest.mark.parametrize(
    ("kind", "grid"),
    [
        ("real", np.linspace(-40, 50, 20001)),
        ("positive", np.geomspace(1e-6, 80, 20001)),
        ("interval", 1.9993 + 7.0014 / (1 + np.exp(-np.linspace(-20, 20, 20001)))),
    ],
)
def test_a_density_integrates_to_one_and_matches_its_draws(kind, grid, is_glfm):
    likelihood, rows = over(kind, grid, is_glfm)
    density = np.exp(likelihood.log_p(rows, np.full((len(rows), 1), 0.4), 1.7))
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert below[-1] == pytest.approx(1, abs=1e-4)
    drawn = likelihood.emit(rng().normal(0.4, 1.7**0.5, (4000, 1)), rng(1))
    assert stats.kstest(drawn, lambda x: np.interp(x, grid, below)).pvalue > 0.01


@pytest.mark.parametrize("is_glfm", [False, True])
@pytest.mark.parametrize("kind", ["count", "ordinal", "categorical"])
def test_probabilities_sum_to_one_and_match_their_draws(kind, is_glfm):
    grid = np.arange(2.0, 80 if kind == "count" else 10)
    likelihood, rows = over(kind, grid, is_glfm)
    means = rng(2).normal(size=likelihood.width)
    chances = np.exp(likelihood.log_p(rows, np.tile(means, (len(rows), 1)), 1.0))
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    drawn = likelihood.emit(rng().normal(means, 1, (40_000, likelihood.width)), rng(1))
    np.testing.assert_allclose((drawn[:, None] == grid).mean(axis=0), chances, atol=0.008)


@pytest.mark.parametrize("gap", [-60, -9, -1, 0, 2.5])
def test_two_categories_are_a_probit_far_into_the_tail(gap):
    levels, rows = np.array([0.0, 1]), np.array([1])
    binary = Ordinal(levels, levels, 1, rng()).log_p(rows, np.array([[gap / 2**0.5]]), 1)
    assert binary == pytest.approx(stats.norm.logcdf(gap / 2**0.5))
    assert Categorical(levels, levels).log_p(rows, np.array([[0.0, gap]]), 1) == pytest.approx(
        binary, abs=1e-2 if gap < -9 else 1e-5
    )


@pytest.mark.parametrize("bounds", [(-1, 0.5), (40, 41), (-np.inf, -30), (3, np.inf)])
def test_truncated_draws_follow_scipys_distribution(bounds):
    low, high = (np.full(3000, 1 + 2.0 * bound) for bound in bounds)
    drawn = maps.truncated(1, 2, low, high, rng())
    assert stats.kstest(drawn, stats.truncnorm(*bounds, 1, 2).cdf).pvalue > 0.01


def test_categorical_pseudo_observations_match_rejection_sampling():
    means, count = np.array([1.0, -0.5, 0.3]), 20_000
    free = rng().normal(means, 1, (200_000, 3))
    kept = free[free.argmax(axis=1) == 1]
    likelihood = Categorical(np.ones(count), np.arange(3.0))
    given = np.arange(count), np.tile(means, (count, 1))
    fresh = likelihood.draw(*given, 1.0, rng(1))
    for drawn in (fresh, likelihood.redraw(*given, fresh.copy(), rng(2))):
        assert (drawn.argmax(axis=1) == 1).all()
        np.testing.assert_allclose(drawn.mean(axis=0), kept.mean(axis=0), atol=0.025)
        np.testing.assert_allclose(np.cov(drawn.T), np.cov(kept.T), atol=0.025)


@pytest.mark.parametrize("count", [12, pytest.param(600, marks=pytest.mark.slow)])
def test_a_threshold_follows_its_exact_posterior(count):
    """With the larger count, the threshold also takes Metropolis steps."""
    random, codes = rng(), np.repeat([0.0, 1, 2], [count // 6, count // 2, count // 3])
    likelihood, cuts = Ordinal(codes, np.arange(3.0), 2.0, random), []
    for _ in range(3000):
        likelihood.draw(np.arange(count), np.zeros((count, 1)), 1.0, random)
        cuts.append(likelihood.cuts[2])
    grid = np.linspace(-0.99, 4, 5000)
    logs = (
        count // 2 * np.log(ndtr(grid) - ndtr(-1)) + count // 3 * np.log(ndtr(-grid)) - grid**2 / 4
    )
    weights = np.exp(logs - logs.max())
    sd = np.sqrt(np.cov(grid, aweights=weights, ddof=0))
    assert np.mean(cuts[100:]) == pytest.approx(np.average(grid, weights=weights), abs=sd / 5)
    assert np.std(cuts[100:]) == pytest.approx(sd, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("bias", [False, True])
def test_the_row_update_keeps_the_buffet_prior(bias):
    """Alternating it with fresh data from the model must leave the prior's moments."""
    random, rows, alpha, variance = rng(), 6, 1.5, 0.7
    z, counts, ones = np.ones((rows, 1)), [], []
    for _ in range(12_000):
        data = z @ random.normal(0, variance**0.5, (z.shape[1], 2)) + random.normal(size=(rows, 2))
        z = resample_features(
            z, data, alpha=alpha, weight_variance=variance, bias=bias, random=random
        )
        counts.append(z.shape[1] - bias)
        ones.append(z.sum() / rows - bias)
    expected = alpha * np.sum(1 / np.arange(1, rows + 1))
    assert np.mean(counts) == pytest.approx(expected, rel=0.04)
    assert np.var(counts) == pytest.approx(expected, rel=0.1)  # K is Poisson
    assert np.mean(ones) == pytest.approx(alpha, rel=0.05)


def test_glfm_recovers_planted_features():
    random = rng()
    z = random.random((200, 3)) < 0.4
    y = z @ random.normal(0, 3, (3, 24)) + random.normal(size=(200, 24))
    values = np.column_stack(
        [y[:, :18], y[:, 18:20] > 0, np.digitize(y[:, 20], [-1, 1]), y[:, 21:].argmax(1)]
    )
    values[random.random(values.shape) < 0.05] = np.nan
    types = ["real"] * 18 + ["binary", "binary", "ordinal", "categorical"]
    model = GLFM(Cells.of(values, 0, random), types, random, first_count=6, bias=True)
    for _ in range(120):
        model.sweep()
    # A feature may come as its complement, or in two parts, so each is sought in their span.
    found = np.column_stack([model.features, np.ones(200)])
    explained = found @ np.linalg.lstsq(found, z)[0] > 0.5
    assert (explained == z).mean(axis=0).min() > 0.97
    assert 3 <= (model.features.sum(axis=0) > 10).sum() <= 6


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_gltm_recovers_planted_types(seed):
    random = rng(seed)
    weights = random.normal(size=(2, 12))
    weights *= 1.5 / np.linalg.norm(
        weights, axis=0
    )  # a column that no row vector moves has no type
    y = random.normal(size=(500, 2)) @ weights + random.normal(size=(500, 12))
    columns = [
        y[:, 0],
        np.logaddexp(0, y[:, 1]),
        1 / (1 + np.exp(-2 * y[:, 2])),
        y[:, 3:8].argmax(axis=1),
        np.digitize(y[:, 8], [-1, 0, 0.5, 1.5]),
        np.floor(15 * np.logaddexp(0, y[:, 9])),  # with few levels, ordinal fits a count as well
        *y[:, 10:].T,
    ]
    continuous, discrete = ["real", "positive", "interval"], ["categorical", "ordinal", "count"]
    candidates = [["real", "interval"], continuous, continuous, *[discrete] * 3, ["real"], ["real"]]
    cells = Cells.of(np.column_stack(columns), 0.01, random)
    loop = nlfm.fit_types(
        cells,
        candidates,
        rank=2,
        schedule=Schedule(gamma=10, gltm_sweeps=100),
        random=random,
        tick=list,
    )
    found = [kinds[shares.argmax()] for kinds, shares in zip(candidates, loop.shares, strict=True)]
    assert found[:6] == continuous + discrete
    assert -3 < loop.gltm_score < 0
