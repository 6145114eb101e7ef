"""The environment ids, for Gymnasium and PettingZoo."""

from typing import Literal

import gymnasium
import pettingzoo

from mtkernel import checks

MULTI_PLAYER = {
    "MultiTaskBandit": "mtenvs.bandit.problem:multi_task_bandit",
    "ActiveSetBandit": "mtenvs.bandit.problem:active_set_bandit",
    "LayeredMDP": "mtenvs.mdp.problem:MDPProblem",
}
SINGLE_PLAYER = {
    "RegionalBandit": "mtenvs.regional.problem:regional_bandit",
    "DriftingRegionalBandit": "mtenvs.regional.problem:drifting_regional_bandit",
}


def register_environments() -> None:
    for name, problem in MULTI_PLAYER.items():
        _register(name, "team:TeamEnv", "vector:TeamVectorEnv", problem=problem)
        _register(f"{name}Turns", "turns:TurnsEnv", "vector:TurnsVectorEnv", problem=problem)
        _register_pettingzoo("parallel", name, "parallel:ParallelEnv", problem)
        _register_pettingzoo("aec", name, "aec:AECEnv", problem)
    for name, problem in SINGLE_PLAYER.items():
        _register(name, "turns:TurnsEnv", "vector:TurnsVectorEnv", problem=problem)
    _register("PreferenceQuery", "preference:PreferenceQueryEnv", None)


def environment_ids() -> list[str]:
    return [name for name in gymnasium.registry if name.startswith("mtenvs/")]


def full_id(name: str) -> str:
    """A registered id, from one that may lack its namespace."""
    return checks.one_of("env", name if "/" in name else f"mtenvs/{name}", environment_ids())


def _register(name: str, single: str, vector: str | None, **kwargs: str) -> None:
    if (env_id := f"mtenvs/{name}-v0") not in gymnasium.registry:
        # The environments check call order and actions themselves, at a fraction of the wrappers' cost.
        gymnasium.register(
            env_id,
            entry_point=f"mtenvs.interfaces.{single}",
            vector_entry_point=vector and f"mtenvs.interfaces.{vector}",
            order_enforce=False,
            disable_env_checker=True,
            kwargs=kwargs,
        )


def _register_pettingzoo(kind: Literal["aec", "parallel"], name: str, face: str, problem: str) -> None:
    registry = pettingzoo.aec_registry if kind == "aec" else pettingzoo.parallel_registry
    if (env_id := f"mtenvs/{name}-v0") not in registry:
        pettingzoo.register(kind, env_id, f"mtenvs.interfaces.{face}", kwargs={"problem": problem})
