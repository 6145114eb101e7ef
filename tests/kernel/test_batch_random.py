import numpy as np
import pytest
from scipy import stats

from mtkernel.jit import call
from mtkernel.random.batches import gammas


def drawn(shapes, start=1):
    call(gammas, streams := np.array([start], np.uint64), 0, shapes, draws := np.zeros(len(shapes)))
    return draws, streams.item()


@pytest.mark.parametrize("shape", [0.3, 1.0, 1.5, 40.0, 3e6])
def test_bulk_draws_are_independent_and_follow_the_gamma_distribution(shape):
    draws, exact = drawn(np.full(1_000_000, shape))[0], stats.gamma(shape)
    assert stats.kstest(draws[:200_000], exact.cdf).pvalue > 0.001
    for tail in (draws < exact.ppf(1e-3), draws > exact.isf(1e-3), draws > exact.isf(1e-4)):
        assert min(abs(tail.sum() - count) / count**0.5 for count in (100, 1000)) < 4
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.005


def test_a_draw_depends_neither_on_the_others_shapes_nor_on_the_size_of_its_batch():
    shapes = np.exp(np.random.default_rng(0).uniform(-1, 5, 3001))
    whole, end = drawn(shapes)
    _, middle = drawn(np.ones(1234))
    rest, same_end = drawn(shapes[1234:], middle)
    assert (rest.tolist(), same_end) == (whole[1234:].tolist(), end)
