"""The runs and saved agents that were frozen from the release with format 2.

Run with that release on the path, this script writes the fixtures that `test_released.py` reads.
"""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np

import mtagents
from mtenvs.bench import evaluate, evaluate_many

FOLDER = Path(__file__).parent / "fixtures" / "format-2"
GEOMETRIC = {"name": "geometric", "mean": 4}
_BANDIT = {"n_players": 3, "n_arms": 4, "n_subpar": 1, "horizon": 70}
_CONTEXTUAL = {"n_players": 3, "n_arms": 4, "dim": 2, "horizon": 70}
# Each setting is an environment with its arguments, and the parameters of the agent.
SETTINGS = {
    "bandit": {
        "plain": ("MultiTaskBandit", _BANDIT, {}),
        "late": ("ActiveSetBandit", _BANDIT | {"delay": GEOMETRIC}, {}),
        "sync": ("ActiveSetBandit", _BANDIT | {"distribution": "beta"}, {"sync": 7}),
        "all": ("MultiTaskBandit", _BANDIT | {"distribution": "gaussian", "delay": 3}, {"sync": "adaptive"}),
        "turns": ("MultiTaskBanditTurns", _BANDIT | {"distribution": "gaussian", "n_arms": 19}, {}),
    },
    "contextual": {
        "plain": ("ContextualBandit", _CONTEXTUAL, {}),
        "late": ("ContextualBandit", _CONTEXTUAL | {"delay": GEOMETRIC}, {}),
        "sync": ("ContextualBandit", _CONTEXTUAL | {"delay": 2}, {"sync": 7}),
    },
    "mdp": {"plain": ("LayeredMDP", {"n_players": 3, "horizon": 3, "n_states": 3, "n_actions": 3, "episodes": 40}, {})},
    "regional": {
        "plain": ("RegionalBandit", {"horizon": 70}, {}),
        "late": ("DriftingRegionalBandit", {"horizon": 70, "tau": 20, "delay": 2}, {}),
    },
}
SAMPLERS = ("ind-ts", "ind-beta-ts", "robustagg-ts", "robustagg-ts-v", "gaussian-hier-ts", "robustagg-agnostic")
STEPS_BEFORE_SAVING, STEPS_AFTER = 41, 25


def environment(case, **changes):
    problem, _, setting = case.split("_")
    name, arguments, _ = SETTINGS[problem][setting]
    return gym.make(f"mtenvs/{name}-v0", **arguments | changes)


def parameters(case):
    problem, name, setting = case.split("_")
    return {} if name.startswith("ind-") else SETTINGS[problem][setting][2]


def curve(case):
    return evaluate(case.split("_")[1], environment(case, **_instance(case)), 1, **parameters(case)).curve[::-15]


def final_regrets(case):
    """On more rounds than a curve has, so that a change in how far a learner explores would show."""
    runs = evaluate_many(case.split("_")[1], environment(case, horizon=400), range(200), **parameters(case))
    return [round(run.regret, 2) for run in runs]


def steps(env, agent, observation, count):
    """The last observation and the actions of the ordinary loop."""
    actions = []
    for _ in range(count):
        action = agent.act(observation)
        following, _, terminated, truncated, info = env.step(action)
        agent.update(observation, action, info["rewards"], following)
        actions.append(np.asarray(action).tolist())
        observation = env.reset()[0] if terminated or truncated else following
    return observation, actions


def beliefs(agent):
    """What an agent shows of all that it has learned."""
    asked = (name for name in ("best_arms", "estimates", "clusters", "metrics") if hasattr(agent, name))
    answers = {name: getattr(agent, name)() for name in asked}
    return {name: np.asarray(answer).tolist() for name, answer in answers.items()}


def _instance(case):
    return {} if case.startswith("regional") else {"instance_seed": 1}


def _freeze():
    record = {}
    for problem, settings in SETTINGS.items():
        for name in (name for name in mtagents.names(problem) if not name.startswith("sb3")):
            for case in (f"{problem}_{name}_{setting}" for setting in settings):
                env = environment(case)
                try:
                    agent = mtagents.make(name, env, 2, **parameters(case))
                except ValueError:  # The learner refuses this setting.
                    continue
                seen, before = steps(env, agent, env.reset(seed=2)[0], STEPS_BEFORE_SAVING)
                agent.save(FOLDER / "agents" / f"{case}.npz")
                record[case] = {"curve": curve(case).tolist(), "before": before, "beliefs": beliefs(agent)}
                record[case]["after"] = steps(env, agent, seen, STEPS_AFTER)[1]
                if problem == "bandit" and name in SAMPLERS:
                    record[case]["regrets"] = final_regrets(case)
    lines = (f"{json.dumps(case)}:{json.dumps(own, separators=(',', ':'))}" for case, own in record.items())
    (FOLDER / "runs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _freeze()
