import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from kbfactor.ranking.calibration import TopCandidates, _loss, calibrate, given_not_in_valid
from kbfactor.ranking.held_out import Block, answers_by_side
from kbfactor.ranking.ranks import Queries


@pytest.mark.parametrize("sharpness", [0.3, 1, 4])
def test_it_recovers_the_distribution_that_answers_are_drawn_from(sharpness):
    random, count = np.random.default_rng(0), 3000
    logits = 2 * random.standard_normal((count, 20))
    logits[:, 0] = -np.inf  # a training answer, however well it scores
    truth = softmax(logits, axis=1)
    answers = (truth.cumsum(axis=1) < random.random((count, 1))).sum(axis=1)
    scores = np.float32(
        np.where(np.isinf(logits), 50, logits) / sharpness + np.arange(count)[:, None]
    )

    everyone, zeros = np.arange(count), np.zeros(count, int)
    queries = Queries("tail", everyone, zeros, None)
    leaders = TopCandidates.of(
        queries, scores, answers_by_side(np.column_stack([everyone, zeros, zeros]))
    )
    curve = calibrate([(Block(queries, everyone, answers), leaders)])
    found = curve.probabilities(leaders, everyone[:, None], scores[:, 1:])
    assert np.abs(found - truth[:, 1:]).max() < 0.05


def test_the_gradient_is_that_of_the_loss():
    random = np.random.default_rng(0)
    scores = -np.sort(random.normal(0, 3, (50, 8)))
    scores[::3, 5:] = -1e9  # too few candidates
    given = TopCandidates(None, scores, np.arange(50) % 4), random.random((50, 8)) < 0.2
    values = np.array([0.7, 1.2, 0.4, -0.3, 0.5, -1])
    expected = approx_fprime(values, lambda values: _loss(values, *given)[0])
    np.testing.assert_allclose(_loss(values, *given)[1], expected, atol=1e-5)


@pytest.mark.parametrize(("count", "true_share"), [(10, 0.98), (40, 0.9), (10, 0.3), (1, 0.9)])
def test_the_chance_of_a_second_sample_against_a_simulated_split(count, true_share):
    shares = [0.8 * true_share, 0.1 * true_share, 0.1 * true_share, 1 - true_share]
    splits = np.random.default_rng(0).choice(4, (50_000, count), p=shares)
    train, valid, test = (splits == split for split in range(3))
    in_valid = valid[~train & valid.any(axis=1, keepdims=True)].mean()
    asked = test.any(axis=1, keepdims=True)
    found = given_not_in_valid(in_valid, train[asked[:, 0]].sum(axis=1).mean() / 8)
    assert found == pytest.approx(test[~train & ~valid & asked].mean(), abs=0.04)
