"""Times the peer libraries. Their requirements clash with ours and each other's, so each gets its own venv."""

import itertools
import json
import os
import random
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from timing import seconds_per_call

REQUIREMENTS = {
    "smpybandits": ["SMPyBandits==0.9.7", "numpy<2", "scipy<1.14"],
    "rlberry": ["rlberry-scool==0.7.3"],
    "gymnax": ["gymnax"],
    "gittins": ["gittins==2.0.1"],
    "vowpal_wabbit": ["vowpalwabbit==9.11.9"],
}


def measure(names: Iterable[str], folder: Path) -> dict[str, float]:
    """Seconds per pull or episode, by peer. Installs the peers on first use."""
    times: dict[str, float] = {}
    for name in names:
        python, marker = folder / name / "bin" / "python", folder / name / "installed"
        if not marker.exists():
            subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]], check=True)
            marker.touch()
        printed = subprocess.run([python, __file__, name], check=True, stdout=subprocess.PIPE, text=True).stdout
        times |= json.loads(printed.splitlines()[-1])
    return times


def smpybandits() -> dict[str, float]:
    from SMPyBandits import Policies

    def per_pull(policy: Any, n_arms: int) -> float:
        means = [random.random() for _ in range(n_arms)]
        policy.startGame()

        def pull() -> None:
            arm = policy.choice()
            policy.getReward(arm, float(random.random() < means[arm]))

        for _ in range(min(2 * n_arms, 200)):
            pull()
        return seconds_per_call(pull)

    random.seed(0)
    return {
        f"SMPyBandits {name}/{n_arms}": per_pull(getattr(Policies, name)(n_arms), n_arms)
        for name in ("UCB", "Thompson", "klUCB", "SWUCB")
        for n_arms in (2, 10, 16, 1000)
    }


def rlberry() -> dict[str, float]:
    import numpy as np
    from rlberry.envs import FiniteMDP
    from rlberry.utils.logging import set_level
    from rlberry_scool.agents import UCBVIAgent

    set_level("ERROR")
    rng = np.random.default_rng(0)

    def per_episode(horizon: int, n_states: int, n_actions: int, episodes: int) -> float:
        # Sixteenths, because rlberry wants rows that sum to 1 without rounding.
        chances = rng.multinomial(16, np.full(n_states, 1 / n_states), (n_states, n_actions)) / 16
        env = FiniteMDP(rng.random((n_states, n_actions)), chances)
        # Its faster mode, with one model for all layers.
        agent = UCBVIAgent(env, horizon=horizon, stage_dependent=False, gamma=1.0)
        return seconds_per_call(lambda: agent.fit(episodes), 0.3) / episodes

    return {"rlberry UCBVI/5": per_episode(4, 5, 4, 500), "rlberry UCBVI/200": per_episode(20, 200, 5, 2)}


def gymnax() -> dict[str, float]:
    import gymnax
    import jax

    env, params = gymnax.make("BernoulliBandit-misc")
    n_envs, n_steps, key = 4096, 100, jax.random.key(0)
    _, states = jax.vmap(env.reset, (0, None))(jax.random.split(key, n_envs), params)
    actions = jax.random.randint(key, (n_envs,), 0, 2)

    def step(states: Any, key: Any) -> tuple[Any, Any]:
        _, states, rewards, *_ = jax.vmap(env.step, (0, 0, 0, None))(
            jax.random.split(key, n_envs), states, actions, params
        )
        return states, rewards.sum()

    run = jax.jit(lambda states, key: jax.lax.scan(step, states, jax.random.split(key, n_steps)))
    return {"gymnax": seconds_per_call(lambda: jax.block_until_ready(run(states, key)), 0.5) / (n_envs * n_steps)}


def _offers() -> list[list[list[float]]]:
    """Rounds of 10 arms with 10 features. Each peer gets them in its own format before the clock starts."""
    random.seed(0)
    return [[[random.gauss(0, 10**-0.5) for _ in range(10)] for _ in range(10)] for _ in range(100)]


def gittins() -> dict[str, float]:
    import gittins

    state, clock = gittins.create(bits=8, horizon=3600.0), itertools.count()
    rounds = [[("arm", {f"x{i}": value for i, value in enumerate(arm)}) for arm in arms] for arms in _offers()]

    def pull() -> None:
        now = next(clock)
        record = gittins.decide(state, {}, candidates := rounds[now % len(rounds)], now, "speed")
        gittins.learn(state, record.decision_id, candidates[record.chosen][1]["x0"], now)

    return {"gittins": seconds_per_call(pull)}


def vowpal_wabbit() -> dict[str, float]:
    from vowpalwabbit import Workspace

    model = Workspace("--cb_explore_adf --quiet")
    rounds = itertools.cycle(
        [
            (arms, ["|arm " + " ".join(f"x{i}:{value:.4f}" for i, value in enumerate(arm)) for arm in arms])
            for arms in _offers()
        ]
    )

    def pull() -> None:
        arms, lines = next(rounds)
        chances = model.predict(lines)
        (arm,) = random.choices(range(len(arms)), chances)
        model.learn([*lines[:arm], f"0:{-arms[arm][0]}:{chances[arm]} {lines[arm]}", *lines[arm + 1 :]])

    return {"Vowpal Wabbit": seconds_per_call(pull)}


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # JAX would otherwise spin on other cores
    print(json.dumps(globals()[sys.argv[1]]()))
