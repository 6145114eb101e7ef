"""The earlier formats of the MDP learners."""

from collections.abc import Set

import numpy as np

from mtagents.saving.archive import Archive

# The parts of an array's dotted name in format 2, and in format 3.
_RENAMED = {
    "earned": "reward_sums",
    "crossings": "transition_counts",
    "renewal": "replanning",
    "population": "pool",
    "exceptions": "outliers",
    "allowance": "budget",
}
_FIRST_DISPERSION = np.mean(3.0 ** -np.arange(1.0, 9.0))


def migrated(archive: Archive, classes: Set[str]) -> Archive:
    """The archive of one of these learners in today's format. Any other is returned as it is."""
    if "MDPLearner" not in classes:
        return archive
    if archive.format == 1 and "HierPSRL" in classes:
        archive = _with_pool(_with_replanning(archive))
    if archive.format == 1 and "IndPSRL" in classes:  # It goes on drawing for every episode.
        archive = _with_replanning(archive)._replace(settings=archive.settings | {"hold": 1})
    state = {".".join(_RENAMED.get(part, part) for part in name.split(".")): own for name, own in archive.state.items()}
    if "HierPSRL" in classes:
        state["n_visits"], state["next_refit"] = state.pop("visits_to_refit").reshape(2, 1)
    return archive._replace(state=state)


def _with_replanning(archive: Archive) -> Archive:
    """Format 1 kept no plan for more than an episode, so every player is due to plan."""
    zeros = np.zeros(len(archive.state["experience.policy"]), np.int64)
    added = {"renewal.plans": zeros, "renewal.episodes_left": zeros, "renewal.growth": zeros.astype(float)}
    return archive._replace(state=archive.state | added)


def _with_pool(archive: Archive) -> Archive:
    """The rule of `hier-psrl` changed after format 1. All its data joins the pool, and its next update refits."""
    settings, state = archive.settings, archive.state
    visits = state["experience.visits"]
    pool = {f"population.{name}": state[f"experience.{name}"][-1] for name in ("visits", "earned", "crossings")}
    added = {
        "population.exceptions": np.zeros(visits[:-1].shape, np.bool_),
        "population.dispersions": state["kinship.dispersions"],
        "population.medians": np.full(2, _FIRST_DISPERSION),
        "audits.allowance": np.array([2.0**53]),  # No check is due before that refit.
        "audits.required": np.zeros(visits[:-1].shape),
        "audits.bonuses": np.zeros(visits[:-1].shape),
        "visits_to_refit": np.array([visits[-1].sum(), 0.0]),
    }
    kept = {name: value for name, value in settings.items() if name not in ("doubt", "hearsay")}
    return archive._replace(settings=kept, state=state | pool | added)
