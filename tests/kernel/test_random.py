import numpy as np
import pytest
from scipy import stats

from mtkernel.jit import call
from mtkernel.random import below, beta, gamma, normal, uniform


def draw_all(streams, out, shape):
    for place in range(out.shape[1]):
        out[0, place] = uniform(streams, 0)
        out[1, place] = normal(streams, 0)
        out[2, place] = gamma(streams, 0, shape)
        out[3, place] = beta(streams, 0, shape, 3.0)
        out[4, place] = below(streams, 0, 7)


@pytest.mark.parametrize("shape", [0.2, 1.0, 2.5, 400.0])
def test_draws_follow_their_distributions(shape):
    out = np.zeros((5, 400_000))
    call(draw_all, np.array([12345], np.uint64), out, shape)
    for draws, law in zip(out, (stats.uniform(), stats.norm(), stats.gamma(shape), stats.beta(shape, 3)), strict=False):
        assert stats.kstest(draws, law.cdf).pvalue > 1e-3
    assert stats.chisquare(np.bincount(out[4].astype(int), minlength=7)).pvalue > 1e-3
    assert (abs(out[1]) > 3.7).mean() == pytest.approx(2 * stats.norm.sf(3.7), rel=0.4)
