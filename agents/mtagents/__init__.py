"""Learners for the mtenvs problems. They run in any reset/step loop and never import the environments."""

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mtagents.catalogue import AGENTS, ANY_PROBLEM, PATHS
from mtkernel import plugins

if TYPE_CHECKING:
    from mtagents.adapters.factory import make as make

# Loaded on first use, so that listing the agents imports neither Numba nor torch.
_LAZY = {
    **PATHS,
    "make": "mtagents.adapters.factory:make",
    "freeze": "mtagents.adapters.frozen:freeze",
    "FrozenPolicy": "mtagents.adapters.frozen:FrozenPolicy",
    "Trained": "mtagents.adapters.trained:Trained",
    "Rule": "mtagents.bandit.rule:Rule",
    "Sample": "mtagents.bandit.counts:Sample",
    "Normal": "mtagents.bandit.posteriors:Normal",
    "Beta": "mtagents.bandit.posteriors:Beta",
    "pseudo_count": "mtagents.bandit.counts:pseudo_count",
    "PerPlayer": "mtagents.adapters.per_player:PerPlayer",
    "SB3Agent": "mtagents.sb3.agent:SB3Agent",
}
# The Stable-Baselines3 agents are left out, so that `help` works without torch.
__all__ = ["load", "names", *(name for name, path in _LAZY.items() if ".sb3." not in path)]


def names(problem: str) -> list[str]:
    """The agents for "bandit", "contextual", "mdp", "regional", "preference" or your own problem.

    Those of installed plugins are included.
    """
    return list({**AGENTS.get(problem, ANY_PROBLEM), **plugins.installed("agents", problem)})


def load(path: str | os.PathLike[str]) -> Any:
    """Read an agent or a trained policy that `save(path)` wrote."""
    from mtagents.core.agent import Agent
    from mtagents.saving.archive import read_archive

    name = read_archive(path).kind
    return (resolve_name(_LAZY[name]) if name in (*PATHS, "Trained") else Agent).load(path)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'mtagents' has no attribute {name!r}")
    return resolve_name(_LAZY[name])


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
