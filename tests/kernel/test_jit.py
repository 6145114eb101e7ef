import tracemalloc
from typing import NamedTuple

import numba
import numpy as np
import pytest

from mtkernel import scans
from mtkernel.jit import CompileError, bind, by_eights, call, independent, kernel, method
from mtkernel.prefetch import prefetch
from mtkernel.random import below, beta, gamma, normal, uniform


@method
def worth(state, factor):
    return -1.0 * factor


class Priced(NamedTuple):
    prices: np.ndarray

    def worth(self, factor):
        return self.prices[0] * factor


class Unpriced(NamedTuple):
    prices: np.ndarray


@kernel
def double_worth(state):
    return worth(state, 2)


@pytest.mark.parametrize(("kind", "expected"), [(Priced, 6.0), (Unpriced, -2.0)])
def test_a_method_is_the_classes_own_or_else_the_stub(kind, expected):
    state = kind(np.array([3.0]))
    assert call(double_worth, state) == double_worth(state) == expected


@kernel
def draw_each(streams, counts):
    draws = uniform(streams, 0), normal(streams, 0), gamma(streams, 0, 0.3), beta(streams, 0, 2.0, 5.0)
    return draws, below(streams, 0, 7), counts[0], counts[0] > 0, 1.0 / counts[0]


@pytest.mark.filterwarnings("error")
def test_plain_python_gives_the_same_values_and_types(monkeypatch):
    def draws():
        streams = np.array([2**64 - 1], np.uint64)
        draw = bind(draw_each, streams, np.zeros(1, np.int64))
        return [repr(draw()) for _ in range(3000)]

    compiled = draws()
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    assert draws() == compiled


@numba.njit
def padded(values):
    return np.concatenate((values, np.zeros(1000)))


class Allocating(NamedTuple):
    prices: np.ndarray

    def worth(self, factor):
        return factor * padded(self.prices.sum(0)).sum()


def test_a_method_may_allocate_and_frees_what_it_took():
    run = bind(double_worth, Allocating(np.ones((2, 3))))
    tracemalloc.start()
    values = {run() for _ in range(100)}
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert values == {12.0}
    assert kept < 8000


def undecorated(value):
    return value


class Misspelt(NamedTuple):
    prices: np.ndarray

    def worth(self, factor):
        return self.price[0]


class CallsPython(NamedTuple):
    prices: np.ndarray

    def worth(self, factor):
        return undecorated(factor)


class IndexesByFloat(NamedTuple):
    prices: np.ndarray

    def worth(self, factor):
        return self.prices[factor / 2]


class MisusesKernel(NamedTuple):
    prices: np.ndarray

    def worth(self, factor):
        return uniform(factor, 0)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (Misspelt, "reads price of a value of type Misspelt"),
        (CallsPython, "Decorate undecorated"),
        (IndexesByFloat, "cannot call getitem"),
        (MisusesKernel, "cannot call"),
    ],
)
def test_a_typing_error_is_short_and_names_the_users_line(kind, cause):
    with pytest.raises(CompileError, match=cause) as raised:
        call(double_worth, kind(np.ones(1)))
    assert str(raised.value).startswith(f"{__file__}, line {kind.worth.__code__.co_firstlineno + 1}: ")
    assert len(str(raised.value).splitlines()) == 3


def test_our_own_code_that_is_replaced_in_memory_is_compiled_again(monkeypatch):
    assert call(scans.first_largest, np.array([0.0, 1.0])) == 1
    monkeypatch.setattr(scans.first_largest, "__code__", (lambda values: 7).__code__)
    assert call(scans.first_largest, np.array([0.0, 1.0])) == 7


@kernel
def shuffle_items(state, counts, flags, row):
    table = state.prices
    table[row, -1] = counts[-2] + flags[np.uint32(1)]
    counts[0], flags[-1] = table[-1, 0], table[0, row]
    return table[row, np.uint8(1)], counts[row]


@pytest.mark.parametrize("view", [np.ascontiguousarray, np.asfortranarray, lambda table: table[::-1, ::2]])
def test_items_are_read_and_written_as_in_numpy(view):
    def outcome(run):
        table, counts, flags = view(np.arange(18.0).reshape(3, 6) + 0.5), np.arange(4, dtype=np.int8), np.arange(3) == 1
        return run(Priced(table), counts, flags, -2), table.tolist(), counts.tolist(), flags.tolist()

    assert outcome(lambda *arguments: call(shuffle_items, *arguments)) == outcome(shuffle_items)


@kernel
def add_to_first(target, source, count):
    positive = 0
    for place in independent(count):
        prefetch(source, place + 1000)
        target[place] += source[place]
        positive += source[place] > 0
    return positive


@kernel
def fill_every_second(target, count):
    for place in by_eights(count):
        target[2 * place] = place


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 37])
def test_an_independent_loop_touches_only_its_own_entries(count):
    call(fill_every_second, pairs := np.zeros(80), count)
    assert pairs.tolist() == [entry for place in range(40) for entry in (place * (place < count), 0)]
    target, source = np.ones(40), np.arange(40.0)
    assert call(add_to_first, target, source, count) == max(count - 1, 0)
    assert np.array_equal(target, 1 + source * (source < count))


@pytest.mark.parametrize("other", [[1.0], np.ones(1, np.int8)], ids=["list", "bytes"])
def test_a_later_argument_of_another_type_is_refused(other):
    bound = bind(add_to_first, np.ones(1), then=(np.ones(1), 0))
    with pytest.raises(TypeError, match="another type"):
        bound(other, 1)
