"""The earlier formats of the MDP learners."""

from collections.abc import Set

import numpy as np

from mtagents.saving.archive import Archive
from mtagents.saving.snapshots import COUNT


def migrated(archive: Archive, classes: Set[str]) -> Archive:
    """The archive of one of these learners in today's format. Any other is returned as it is."""
    return _hier_psrl(archive) if archive.format == 1 and "HierPSRL" in classes else archive


def _hier_psrl(archive: Archive) -> Archive:
    """Its rule has changed too. All that it had observed joins the pool, and no check is due before its next update."""
    settings, state = archive.settings, archive.state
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
    kept = {name: value for name, value in settings.items() if name not in ("doubt", "hearsay")}
    return archive._replace(settings=kept, state=state | pool | added)
