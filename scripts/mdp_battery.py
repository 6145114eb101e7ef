"""Compares hier-psrl with a tuned ind-psrl where one player differs: `python scripts/mdp_battery.py`.

hier-psrl has its defaults, and ind-psrl is tuned for each instance on other seeds. Each row gives the ratio of their
mean regrets, the worst run of each, and the tuned sharpness. Finished runs are kept in --out.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from mtenvs.bench import run
from mtenvs.mdp import MDPInstance
from mtenvs.mdp.generators import FAMILIES

TUNED = {"name": "ind-psrl", "tune": "each", "sweep": {"sharpness": [0.5, 1, 1.5, 3, 5, 10]}}


def changed(rng: Generator, n_players: int, base: str, change: str, horizon: int) -> MDPInstance:
    """An instance of the family `base`, with one pair of the last player changed in a state that it can reach."""
    instance = FAMILIES[base](rng, n_players, horizon)
    width, shape = instance.layer_sizes[0], (n_players, horizon, instance.layer_sizes[0], instance.n_actions)
    rewards, rows = instance.rewards.reshape(shape).copy(), instance.transitions.toarray()[:, width:-1]
    moves = np.einsum("phsahn->phsan", rows.reshape(*shape, horizon - 1, width)[:, :-1]).copy()
    layer, reached = rng.integers(horizon - (change == "transition")), instance.start
    for earlier in moves[-1, :layer]:
        reached = reached @ earlier.mean(axis=1)
    state = rng.choice(np.flatnonzero(reached))
    gaps, values = instance.gaps.reshape(shape)[-1, layer, state], instance.values[-1].reshape(horizon, width)
    if change == "transition":
        moves[-1, layer, state, gaps.argsort()[1]] = np.arange(width) == values[layer + 1].argmax()
    else:
        rewards[-1, layer, state, gaps.argmax() if change == "rise" else gaps.argmin()] = change == "rise"
    return MDPInstance.from_arrays(rewards, moves, instance.start)


def rare_state(rng: Generator, n_players: int, chance: float) -> MDPInstance:
    """The hidden reward lies in a state that is reached with this chance, whatever the player does."""
    rewards = np.tile(rng.permutation([0.5, 0.1, 0.1, 0.1]), (n_players, 2, 2, 1))
    rewards[-1, 1, 0, rewards[-1, 1, 0].argmin()] = 0.95
    return MDPInstance.from_arrays(rewards, np.tile([chance, 1 - chance], (n_players, 1, 2, 4, 1)))


def poor_branch(
    rng: Generator, n_players: int, horizon: int, n_actions: int, poor: float, hidden: float, paying: int
) -> MDPInstance:
    """The main path pays 0.5 a step and a branch `poor`, but `paying` actions a step there pay one player `hidden`.

    No one of the branch's pairs would make it best.
    """
    rewards = np.zeros((n_players, horizon, 2, n_actions))
    moves = np.tile(np.eye(2)[:, None], (n_players, horizon - 1, 1, n_actions, 1))
    main = rng.integers(n_actions)
    rewards[:, :, 0, main], rewards[:, :, 1], moves[:, 0, 0, main - 1] = 0.5, poor, (0, 1)
    rewards[-1, :, 1] = rng.permuted(
        np.tile(np.where(np.arange(n_actions) < paying, hidden, poor), (horizon, 1)), axis=1
    )
    return MDPInstance.from_arrays(rewards, moves, [1, 0])


def cases() -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each instance's name, number of players and arguments."""
    for n_players in (2, 10, 50):
        yield "hidden reward", n_players, {"family": "hidden-reward"}
    for levels in (0.5, 0.1, 0.6), (0.5, 0.4, 0.7), (0.9, 0.0, 1.0), (0.03, 0.005, 0.08), (0.5, 0.5, 0.95):
        yield (
            f"hidden reward {levels}",
            4,
            {"family": "hidden-reward", **dict(zip(("best", "poor", "hidden"), levels, strict=True))},
        )
    yield "rare state", 4, {"family": "mdp_battery:rare_state", "chance": 0.03}
    yield "hidden state", 10, {"family": "hidden-state"}
    yield "hidden state, by chance", 2, {"family": "hidden-state", "chance": 0.3}
    for base, horizon, change in (
        ("random", 3, "rise"),
        ("random", 3, "fall"),
        ("random", 3, "transition"),
        ("lock", 4, "rise"),
        ("riverswim", 7, "transition"),
    ):
        yield (
            f"{base}, {change}",
            3,
            {"family": "mdp_battery:changed", "base": base, "change": change, "horizon": horizon},
        )
    for n_players, *shape in (
        (10, 5, 2, 0.0, 0.9, 2),
        (30, 5, 2, 0.0, 0.9, 2),
        (4, 5, 3, 0.1, 0.9, 1),
        (10, 8, 2, 0.2, 0.7, 2),
        (10, 4, 2, 0.05, 0.85, 1),
    ):
        options = dict(zip(("horizon", "n_actions", "poor", "hidden", "paying"), shape, strict=True))
        yield f"branch {tuple(shape)}", n_players, {"family": "mdp_battery:poor_branch", **options}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the instances whose names contain this")
    parser.add_argument("--episodes", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("results/mdp-battery"))
    arguments = parser.parse_args()
    print(f"{'Instance':36}{'players':>8}{'hier':>8}{'alone':>8}{'ratio':>7}{'worst':>8}{'alone':>8}{'sharpness':>10}")
    for name, n_players, options in cases():
        if arguments.only in name:
            kwargs = {"n_players": n_players, "episodes": arguments.episodes, **options}
            task = {"name": f"{name}, {n_players} players", "env": "LayeredMDP-v0", "kwargs": kwargs}
            experiment = {"seeds": arguments.seeds, "tuning_seeds": 5, "agents": ["hier-psrl", TUNED], "tasks": [task]}
            results = run(experiment, arguments.out, workers=arguments.workers)
            runs, rival = results.runs, results.manifest["agents"][1]
            ours, alone = (runs["regret"][runs["agent"] == label] for label in ("hier-psrl", rival["label"]))
            means = f"{ours.mean():8.0f}{alone.mean():8.0f}{ours.mean() / alone.mean():7.2f}"
            sharpness = rival["tuning"]["chosen"].get("sharpness", "default")
            print(f"{name:36}{n_players:8}{means}{ours.max():8.0f}{alone.max():8.0f}{sharpness:>10}", flush=True)


if __name__ == "__main__":
    main()
