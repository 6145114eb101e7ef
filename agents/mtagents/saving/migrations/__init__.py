"""Turns the saved agents of earlier formats into today's. It works on their arrays, and imports no learner."""

from collections.abc import Set

from mtagents.saving.archive import FORMAT_VERSION, Archive
from mtagents.saving.migrations import bandit, contextual, mdp, regional


def migrated(archive: Archive, classes: Set[str]) -> Archive:
    """The archive in today's format. `classes` names the built-in classes of which its agent is an instance."""
    if archive.format < FORMAT_VERSION:
        for learners in (bandit, contextual, mdp, regional):
            archive = learners.migrated(archive, classes)
    return archive._replace(format=FORMAT_VERSION)
