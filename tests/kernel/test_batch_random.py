import numpy as np
import pytest
from scipy import stats

from mtkernel.jit import bind, call
from mtkernel.random import beta
from mtkernel.random.batches import STRETCH, betas


@pytest.mark.parametrize("shapes", [(1.0, 1.0), (0.3, 2.0), (2.5, 40.0), (1e6, 3e6)], ids=str)
def test_bulk_draws_are_independent_and_follow_the_beta_distribution(shapes):
    streams, draws = np.ones(1, np.uint64), np.zeros((2, 50_000))
    for row in draws:
        call(betas, streams, 0, *np.repeat(shapes, len(row)).reshape(2, -1), row)
    assert stats.kstest(draws.ravel(), stats.beta(*shapes).cdf).pvalue > 0.001
    assert np.abs(np.corrcoef([draws[0, 1:], draws[0, :-1], draws[1, 1:]]) - np.eye(3)).max() < 0.02


def test_each_bulk_draw_is_the_single_draw_on_its_stretch_of_the_stream():
    shapes, draws = np.exp(np.random.default_rng(0).uniform(-1, 5, (2, 3001))), np.zeros(3001)
    streams, starts = np.array([5, 7], np.uint64), 7 + STRETCH * np.arange(3002, dtype=np.uint64)
    call(betas, streams, 1, *shapes, draws)
    assert streams.tolist() == [5, starts[-1]]
    single = bind(beta, starts, then=(0, 1.0, 1.0))
    assert draws.tolist() == [single(place, *pair) for place, pair in enumerate(shapes.T.tolist())]
