"""The earlier formats of the contextual learners."""

from collections.abc import Set

from mtagents.saving.archive import Archive


def migrated(archive: Archive, classes: Set[str]) -> Archive:
    """The archive of one of these learners in today's format. Any other is returned as it is."""
    return archive
