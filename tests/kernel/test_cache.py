import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from types import ModuleType

import gymnasium as gym
import numba
import numpy as np
import pytest

import mtenvs  # noqa: F401
from mtenvs.core.copies import PerCopy, dynamics_of
from mtkernel import jit, scans
from mtkernel.backend import cache, compiler
from mtkernel.backend.reach import Reach
from mtkernel.jit import bind, call, is_compiling
from support import python

HELPERS = """
import numba
import numpy as np
from mtkernel.jit import kernel

SCALE, OFFSET, TABLE = 2.0, 0.0, np.array([100.0])

@kernel
def scaled(value):
    return SCALE * value + TABLE[0]

@numba.njit
def shifted(value):
    return value + SCALE
"""
LEARNER = """
from typing import NamedTuple
import numpy as np
import my_helpers
from mtkernel.jit import kernel, method

def adding(amount):
    return kernel(lambda value, more=0.0: value + amount + more)

add = adding(1000.0)

@method
def score(state):
    pass

class State(NamedTuple):
    values: np.ndarray

    def score(self):
        return add(my_helpers.scaled(self.values[0])) + my_helpers.shifted(0.0) + my_helpers.OFFSET

@kernel
def total(state):
    return score(state)
"""
SCRIPT = f"""{LEARNER}
from numba.core import event
from mtkernel.jit import call
with event.install_recorder("numba:compile") as compiles:
    print(call(total, State(np.ones(1))), len(compiles.buffer) > 0)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "_ready", {})
    monkeypatch.setattr(compiler, "_confirmed", {})
    cache.cache_folder.cache_clear()
    yield cache.cache_folder()
    cache.cache_folder.cache_clear()
    for name in ("my_helpers", "my_learner"):
        sys.modules.pop(name, None)


def import_afresh(old="", new=""):
    for name, text in (("my_helpers", HELPERS), ("my_learner", LEARNER)):
        sys.modules[name] = module = ModuleType(name)
        exec(text.replace(old, new), vars(module))
    return module


def run(learner):
    """The kernel's value, and whether that took a compilation."""
    with numba.core.event.install_recorder("numba:compile") as compiles:
        return call(learner.total, learner.State(np.ones(1))), len(compiles.buffer) > 0


def test_processes_share_a_scripts_code_until_a_setting_changes(tmp_path):
    (tmp_path / "my_helpers.py").write_text(HELPERS)
    (tmp_path / "script.py").write_text(SCRIPT)

    def start(**settings):
        return python(tmp_path / "script.py", env=os.environ | settings).stdout.split()

    with ThreadPoolExecutor() as pool:
        assert [output[0] for output in pool.map(lambda _: start(), range(2))] == ["1104.0"] * 2
    assert start() == ["1104.0", "False"]
    assert start(NUMBA_BOUNDSCHECK="1") == ["1104.0", "True"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("values[0]", "values[0] * 2", 1106),
        ("SCALE * value", "SCALE / 2 * value", 1103),
        ("value + SCALE", "value - SCALE", 1100),
        ("2.0, 0.0", "2.0, 7.0", 1111),
        ("[100.0]", "[200.0]", 1204),
        ("adding(1000.0)", "adding(0.0)", 104),
        ("more=0.0", "more=5.0", 1109),
    ],
)
def test_no_edit_is_missed(old, new, expected):
    assert run(import_afresh()) == (1104, True)
    assert run(import_afresh(old, new)) == (expected, True)
    compiler._ready.clear()
    assert [run(import_afresh()), run(import_afresh(old, new))] == [(1104, False), (expected, False)]


def test_constants_set_at_run_time_reach_helpers_that_were_compiled_before():
    learner = import_afresh()
    assert (learner.my_helpers.shifted(0.0), run(learner)[0]) == (2, 1104)
    learner.my_helpers.SCALE = 3.0
    assert run(learner)[0] == 1106
    learner.my_helpers.TABLE[0] = 0.0
    assert run(learner)[0] == 1006


def test_kernels_share_their_callees_until_a_method_comes_or_goes():
    def compiled(outer):
        with numba.core.event.install_recorder("numba:compile") as compiles:
            value = call(outer, learner.State(np.ones(1)))
        return value, "scaled" in {event.data["dispatcher"].py_func.__name__ for _, event in compiles.buffer}

    learner = import_afresh("    pass", "    return 5.0")
    total, own = learner.total, learner.State.score
    assert [compiled(total), compiled(lambda state: -total(state))] == [(1104, True), (-1104, False)]
    del learner.State.score
    assert compiled(lambda state: 2 * total(state)) == (10, False)
    learner.State.score = own
    assert compiled(lambda state: 3 * total(state)) == (3312, True)


def test_importing_afresh_neither_compiles_nor_leaks():
    run(import_afresh())
    learner = import_afresh("import numpy", "# Only a comment is new.\nimport numpy")
    assert run(learner) == (1104, False)
    remains = [weakref.ref(thing) for thing in (learner.State, learner.total, learner.my_helpers.TABLE)]
    learner = import_afresh()
    for _ in range(3):
        gc.collect()
    assert [thing() for thing in remains] == [None] * 3


def test_a_helper_that_cannot_be_followed_is_not_stored(folder):
    learner = import_afresh("@numba.njit", "@numba.extending.register_jitable")
    assert [run(learner), run(learner)] == [(1104, True), (1104, False)]
    assert not any(folder.iterdir())


def test_our_own_extensions_of_numba_are_stored(folder):
    def second(instances):
        return dynamics_of(instances, 1).values[0]

    assert call(second, PerCopy(import_afresh().State(np.array([[1.0], [2.0]])))) == 2
    assert len(list(folder.iterdir())) == 1


def test_a_damaged_file_heals(folder):
    learner = import_afresh()
    run(learner)
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-100], whole[:1000] + bytes(512) + whole[1512:]):
        file.write_bytes(damaged)
        for compiles in (True, False):
            compiler._ready.clear()
            assert run(learner) == (1104, compiles)


def test_a_full_disk_does_not_stop_a_run(folder, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert run(import_afresh()) == (1104, True)
    assert not any(folder.iterdir())


def test_the_least_recently_used_files_go(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for used, key in enumerate("ab"):
        cache.write(key, bytes(1000))
        os.utime(folder / key, (used, used))
    cache.read("a")
    cache.write("c", bytes(1000))
    assert {path.name for path in folder.iterdir()} == {"a", "c"}


def test_a_compilation_is_announced_while_it_lasts():
    with cache.announcing("key"):
        assert is_compiling()
    assert not is_compiling()


def test_a_reader_waits_for_a_kernel_under_way_but_not_for_the_mark_of_a_killed_process(folder, monkeypatch):
    with ThreadPoolExecutor() as pool, cache.announcing("key"):
        assert not wait([reading := pool.submit(cache.read, "key")], 0.1).done
        cache.write("key", b"code")
    assert reading.result() == b"code"
    (folder / "key.compiling").touch()
    monkeypatch.setattr(cache.time, "sleep", pytest.fail)
    assert cache.read("key") == b"code"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has this variable.")
@pytest.mark.parametrize("variable", ["", "relative", "{home}/.cache"])
def test_the_cache_is_never_in_the_working_directory(variable, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", variable.format(home=tmp_path))
    assert cache.cache_folder.__wrapped__() == tmp_path / ".cache" / "mtenvs" / "mtenvs-kernels"


def test_a_setting_made_at_run_time_reaches_our_own_kernels(monkeypatch):
    def machine_code():
        return bind(scans.first_largest, np.ones(2)).func

    before = machine_code()
    with monkeypatch.context() as patch:
        patch.setenv("NUMBA_BOUNDSCHECK", "1")
        assert machine_code() is not before
    assert machine_code() is before


@pytest.mark.parametrize("view", ["", "Turns"])
@pytest.mark.parametrize("options", [{}, {"n_players": 400, "n_arms": 300}, {"observe": "last", "delay": 2}], ids=str)
def test_a_vectors_kernels_can_be_cached(view, options, monkeypatch):
    reaches = []

    def note(function, arguments):
        reaches.append(Reach(function, tuple(map(numba.typeof, arguments))))
        return partial(jit._interpret, function)

    monkeypatch.setattr(jit, "machine_code", note)
    env = gym.make_vec(f"mtenvs/ActiveSetBandit{view}-v0", 2, **options)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    assert reaches
    assert [(reach.can_change_unseen, reach.opaque) for reach in reaches] == [(False, [])] * len(reaches)
