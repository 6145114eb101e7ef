"""Ways of writing an agent that must neither reuse a stale result nor depend on the worker."""

import functools
import importlib

import numpy as np
import pytest

from mtenvs.bench import Experiment, evaluate, run
from mtenvs.bench.experiment import payloads
from mtenvs.bench.experiment.planning import plan
from mtenvs.bench.experiment.user_code import Modules

TASK = {"kwargs": {"means": [[0.9, 0.4, 0.1]], "horizon": 10}}
BASE = """
import numpy as np
rng, ARM = np.random.default_rng(0), 0

class Base:
    def __init__(self, action_space):
        self.space = action_space
    def update(self, *step):
        pass
"""


def regrets(folder, agent, out="out", seeds=1):
    results = run({"folder": folder, "seeds": seeds, "agents": [agent], "tasks": [TASK]}, folder / out, workers=1)
    assert results.failures["message"].tolist() == []
    return results.runs["regret"].tolist()


def test_a_helper_reached_through_sys_path_is_tracked(tmp_path):
    (tmp_path / "lib").mkdir()
    body = f"import sys; sys.path.insert(0, {str(tmp_path / 'lib')!r}); import far\n"
    body += "class A(Base): act = lambda s, o: far.ARM"
    (tmp_path / "roundabout.py").write_text(BASE + body)
    for text, expected in (("ARM = 0", 0), ("ARM = 1  # edited", 5), ("ARM = 0", 0)):
        (tmp_path / "lib" / "far.py").write_text(text)
        assert regrets(tmp_path, "roundabout:A") == pytest.approx([expected])


def test_module_state_and_sampled_spaces_repeat(tmp_path):
    (tmp_path / "drawn.py").write_text(
        BASE + "class A(Base): act = lambda s, o: (s.space.sample() + rng.integers(3)) % 3"
    )
    regrets(tmp_path, "drawn:A", seeds=3)
    assert regrets(tmp_path, "drawn:A", seeds=6) == regrets(tmp_path, "drawn:A", "fresh", seeds=6)


def test_values_set_on_an_imported_module_reach_the_workers(tmp_path, monkeypatch):
    (tmp_path / "configured.py").write_text(BASE + "class A(Base): act = lambda s, o: ARM")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("configured")
    assert regrets(tmp_path, module.A) == [0]
    module.ARM = 2
    assert regrets(tmp_path, module.A) == pytest.approx([8])
    module.ARM = np.int64(1)
    assert regrets(tmp_path, module.A) == pytest.approx([5])


def test_changes_inside_a_modules_containers_reach_the_workers(tmp_path, monkeypatch):
    code = "import numpy\nKNOBS, SHIFT = {'arms': [0]}, numpy.zeros(1, int)\n"
    code += "import enum\nclass Mode(enum.IntEnum): ONE = 1\n"
    code += "class A(Base): act = lambda s, o, knobs=KNOBS, shift=SHIFT: knobs['arms'][0] + shift[0]"
    (tmp_path / "knobs.py").write_text(BASE + code)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("knobs")
    module.KNOBS["arms"][0] = module.SHIFT[0] = 1
    assert regrets(tmp_path, module.A) == pytest.approx([8])


def test_a_functions_attributes_and_an_installed_names_target_are_part_of_its_key(monkeypatch):
    def digest(value):
        return payloads.pack(value, "It", Modules([])).digest

    before = digest(digest_of := lambda: digest_of.arm)
    digest_of.arm = 1
    assert digest(digest_of) != before
    before = digest("mine")
    monkeypatch.setattr(payloads, "entry_points", lambda kind: [("bandit/mine", "lab:Other")])
    assert digest("mine") != before


def test_wrapped_factories_keep_their_own_keys():
    wrapped = [functools.update_wrapper(functools.partial(np.full, size), evaluate) for size in (1, 2)]
    agents = [{"name": factory, "label": str(place)} for place, factory in enumerate(wrapped)]
    assert len({cell.key for cell in plan(Experiment.load({"agents": agents, "tasks": [TASK]}))}) == 2
