"""Turns the saved agents of earlier formats into today's."""

from typing import Any

import numpy as np

from mtagents.snapshots import COUNT

Settings = dict[str, Any]
State = dict[str, np.ndarray]


def from_format_1(settings: Settings, state: State) -> tuple[Settings, State]:
    """The settings and the state of an agent that release 0.1 saved."""
    if "population.kin" in state:
        return _hier_ts(settings, state)
    if "kinship.dispersions" in state and "doubt" in settings:
        return _hier_psrl(settings, state)
    if "best_means" in state:  # UCB-g goes on by the rule that it was saved with.
        return {"caution": 0.0} | settings, state
    return settings, state


def _hier_ts(settings: Settings, state: State) -> tuple[Settings, State]:
    """Its rule has changed. All that it had observed is in its tally, from which today's rule starts afresh."""
    from mtagents.bandit.hier_ts import HierTS  # That module imports this one.

    settings = {name: value for name, value in settings.items() if name not in ("sharpness", "hearsay", "audit")}
    settings["share"] = bool(settings.get("share", True))  # That release took any true value, text too.
    agent = HierTS(*state["tally.pulls"].shape, share=settings["share"], seed=int(state["stream"][0]))
    agent.take_tally(state["tally.pulls"], state["tally.earned"])
    return settings, agent.snapshot() | {"turns": state["turns"]}


def _hier_psrl(settings: Settings, state: State) -> tuple[Settings, State]:
    """Its rule has changed too. All that it had observed joins the pool, and no check is due before its next update."""
    visits = state["experience.visits"]
    pool = {f"population.{name}": state[f"experience.{name}"][-1] for name in ("visits", "earned", "crossings")}
    added = {
        "population.exceptions": np.zeros(visits[:-1].shape, np.bool_),
        "population.dispersions": state["kinship.dispersions"],
        "audits.allowance": np.array([float(COUNT[1])]),
        "audits.required": np.zeros(visits[:-1].shape),
        "audits.bonuses": np.zeros(visits[:-1].shape),
        "visits_to_refit": np.array([visits[-1].sum(), 0.0]),
    }
    return {name: value for name, value in settings.items() if name not in ("doubt", "hearsay")}, state | pool | added
