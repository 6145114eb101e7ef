"""However an agent is written, `run` plays what `evaluate` would or refuses, and each seed has its own draws."""

import functools
import importlib
import json
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest

import mtagents
from inline_pool import planned
from mtenvs.bench import evaluate, run
from mtenvs.bench.experiment import payloads
from support import BANDIT, ROOT, python

pytestmark = pytest.mark.usefixtures("inline")

KWARGS = {"means": [[0.9, 0.4, 0.1]], "horizon": 10}
BASE = """
import collections, dataclasses, enum, os, random, threading, types
import numpy as np
from random import randrange
from numpy.random import randint
from os import environ

class Mode(enum.IntEnum):
    ONE = 1

@dataclasses.dataclass(slots=True)
class Config:
    arm: int = 0

ARM, KNOBS, SHIFT, QUEUE = 0, {"arms": [0]}, np.zeros(1, int), collections.deque([0])
CONFIG, NESTED = Config(), types.SimpleNamespace(inner=types.SimpleNamespace(arm=0))
LOCK, GUARDED, NOTHING = threading.Lock(), types.SimpleNamespace(arm=0, lock=threading.Lock()), object()
rng, own = np.random.default_rng(0), random.Random(0)

def helper():
    return 0

def drawn(n_arms):
    return [rng.random(n_arms)]

class Agent:
    arm = 0
    def __init__(self, action_space, given=NOTHING):
        assert given is NOTHING
        self.space = action_space
    def act(self, observation, knobs=KNOBS, config=CONFIG, queue=QUEUE):
        %s
    def update(self, *step):
        pass
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    def imported(act, more=""):
        (tmp_path / "lab.py").write_text(BASE % act + more)
        (tmp_path / "other.py").write_text("import numpy\nARM, rng = 0, numpy.random.default_rng(0)")
        return importlib.import_module("lab")

    monkeypatch.syspath_prepend(tmp_path)
    yield imported
    for name in ("lab", "other"):
        sys.modules.pop(name, None)


def runs(agent, out=None, kwargs=KWARGS, **keys):
    return run({"seeds": 1, "agents": [agent], "tasks": [{"kwargs": kwargs}]} | keys, out, log=str).runs


def key(agent):
    return planned({"agents": [{"name": agent}], "tasks": [{"kwargs": KWARGS}]})[0].key


@pytest.mark.parametrize(
    ("act", "change"),
    [
        ("return [ARM]", "lab.ARM = np.int64(2)"),
        ("return [knobs['arms'][0] + SHIFT[0]]", "lab.KNOBS['arms'][0] = lab.SHIFT[0] = 1"),
        ("return [config.arm * (config is CONFIG)]", "lab.CONFIG.arm = 2"),
        ("return [CONFIG.arm]", "lab.CONFIG = lab.Config(2)"),
        ("return [NESTED.inner.arm]", "lab.NESTED.inner.arm = 2"),
        ("return [queue[-1]]", "lab.QUEUE.append(2)"),
        ("return [self.arm]", "lab.Agent.arm = 2"),
        ("return [helper()]", "lab.helper = lambda: 2"),
        ("return [0]", "lab.Agent.act = lambda self, observation: [2]"),
        ("return [globals().get('NEW', 0)]", "lab.NEW = 2"),
        ("import other; return [other.ARM]", "import other; other.ARM = 2"),
    ],
)
def test_what_a_script_has_set_in_its_modules_is_played(imported, tmp_path, act, change):
    lab = imported(act)
    before = runs(lab.Agent, tmp_path / "out")
    exec(change, {"lab": lab, "np": np, "__name__": "__main__"})
    after = runs(lab.Agent, tmp_path / "out")
    assert before["regret"][0] == 0 and after["key"][0] != before["key"][0]
    assert after["regret"][0] == evaluate(lab.Agent, gym.make(BANDIT, **KWARGS)).regret == pytest.approx(8)
    assert runs("lab:Agent")["regret"][0] == 0


def test_all_agents_meet_the_same_task(imported):
    lab = imported("return [1]", "def family():\n    return [[0.9, 0.9 - ARM / 10]]")
    lab.ARM = 5
    found = runs(lab.Agent, kwargs={"family": "lab:family", "horizon": 2}, agents=[lab.Agent, "ind-ucb"])
    assert found["regret"].tolist() == pytest.approx([1, 0.5])


def test_what_cannot_be_played_as_it_is_here_is_refused(imported, tmp_path):
    lab = imported("return [GUARDED.arm]")
    lab.GUARDED.arm = 2
    assert "GUARDED in lab is not what importing the module gives" in runs(lab.Agent)["message"][0]
    (tmp_path / "lab.py").write_text(BASE % "return [1]")
    with pytest.raises(ValueError, match=r"lab:Agent\.act has been edited.*Reload"):
        runs(lab.Agent)
    assert runs(importlib.reload(lab).Agent)["regret"][0] == pytest.approx(5)
    with pytest.raises(ValueError, match="cannot be sent to a worker"):
        runs({"name": "lab:Agent", "params": {"given": threading.Lock()}})


@pytest.mark.parametrize("form", ["name", "class", "script"])
@pytest.mark.parametrize(
    "act",
    [
        "return [rng.integers(3)]",
        "return [own.randrange(3)]",
        "return [randrange(3)]",
        "return [randint(3)]",
        "return self.space.sample()",
        "import other; return [other.rng.integers(3)]",
    ],
)
def test_each_seed_has_draws_of_its_own_that_repeat(imported, tmp_path, form, act):
    lab = imported(act, "np.random.seed(0); random.seed(0)")
    exec(BASE % act, script := {"__name__": "__main__"})
    agent = {"name": "lab:Agent", "class": lab.Agent, "script": script["Agent"]}[form]
    whole = runs(agent, seeds=4)["curve"].map(tuple).tolist()
    assert len(set(whole)) == 4
    assert runs(agent, first_seed=2, seeds=2)["curve"].map(tuple).tolist() == whole[2:]


def test_a_family_that_draws_from_its_module_gives_all_agents_one_instance_and_none_its_draws(imported):
    more = """
class Mirror(Agent):
    def __init__(self):
        self.arm = rng.random(20).argmax()

class Batched(Agent):
    batched = True
    def __init__(self, n_copies):
        self.n_copies = n_copies
    def act(self, observation):
        return [[0]] * self.n_copies
"""
    imported("return [self.arm]", more)
    agents = ["lab:Agent", {"name": "lab:Batched", "n_copies": 4}, "lab:Mirror"]
    found = runs(None, kwargs={"family": "lab:drawn", "n_arms": 20, "horizon": 1}, agents=agents, seeds=4)
    alone, batched, mirror = found["regret"].to_numpy().reshape(3, 4)
    assert len(set(alone)) == 4 and batched == pytest.approx(alone) and mirror.any()


SCRIPT = """
import dataclasses, enum, functools, pathlib
from random import randrange
from typing import NamedTuple
import numpy as np
from mtagents.learner import BanditLearner

HERE, NAMES = pathlib.Path(__file__).parent, {"a", "b", "c", "d"}

@dataclasses.dataclass
class Mine:
    n_players: int
    arms: list[int] = dataclasses.field(default_factory=list)
    def act(self, observation: np.ndarray) -> list[int]:
        assert HERE and NAMES and randrange
        return [ARM] * self.n_players
    def update(self, *step: object) -> None:
        pass

class State(NamedTuple):
    arms: np.ndarray
    def act(self, round_):
        round_.actions[0] = ARM
    def update(self, round_):
        return False

class Compiled(BanditLearner):
    def __init__(self, n_players: int, n_arms: int):
        super().__init__(n_players, n_arms)
        self.state = State(np.zeros(n_players, np.int64))

AGENTS = [Mine, Compiled, {"name": lambda n_players: Mine(n_players), "label": "f"}, {"name": Mine(1), "label": "o"}]
ARM = 2
"""


def test_a_scripts_agents_are_played_and_have_the_same_keys_in_another_process_and_folder(tmp_path, monkeypatch):
    experiment = {"seeds": 1, "tasks": [{"kwargs": KWARGS}]}
    show = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from inline_pool import planned\n"
    (tmp_path / "script.py").write_text(
        f"{SCRIPT}{show}print(*(c.key for c in planned({experiment} | dict(agents=AGENTS))))"
    )
    monkeypatch.setitem(sys.modules, "__main__", script := type(sys)("__main__"))
    script.__file__ = str(tmp_path / "moved" / "script.py")
    exec(SCRIPT, vars(script))
    here = run(experiment | {"agents": script.AGENTS}).runs
    assert here["regret"].tolist() == pytest.approx([8] * 4), here["message"].tolist()
    assert here["key"].tolist() == python(tmp_path / "script.py", cwd=tmp_path).stdout.split()
    script.ARM = 1
    assert not set(here["key"]) & {cell.key for cell in planned(experiment | {"agents": script.AGENTS})}


def test_a_torch_module_counts_by_its_weights():
    torch = pytest.importorskip("torch")
    nets = [torch.nn.Linear(7, 3).bfloat16() for _ in range(3)]
    nets[1].load_state_dict(nets[0].state_dict())
    first, same, other = (key(mtagents.freeze(net, "own-statistics")) for net in nets)
    assert first == same != other


def test_a_functions_attributes_and_an_installed_names_target_are_part_of_its_key(monkeypatch):
    def factory():
        return factory.arm

    before = key(factory)
    factory.arm = 1
    assert key(factory) != before
    before = key("random")
    monkeypatch.setattr(payloads, "entry_points", lambda kind: [("bandit/random", "nowhere:Other")])
    assert key("random") != before
    assert len({key(functools.update_wrapper(functools.partial(np.full, size), evaluate)) for size in (1, 2)}) == 2


def test_each_run_records_what_its_agent_was_told():
    agents = ["robustagg", {"name": "robustagg", "params": {"epsilon": 0.5}}, "oracle"]
    found = runs(None, kwargs={"family": "unrelated", "n_players": 2, "horizon": 2}, agents=agents, seeds=2)
    told = [json.loads(text) for text in found["told"]]
    env = gym.make(BANDIT, family="unrelated", n_players=2, horizon=2, instance_seed=1)
    assert told[1] == evaluate("robustagg", env, 1).told and told[0]["epsilon"] != told[1]["epsilon"]
    assert "epsilon" not in told[2] and told[4]["truth"] is True
