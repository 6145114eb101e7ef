"""The earlier formats of the regional learners."""

from collections.abc import Set

from mtagents.saving.archive import Archive


def migrated(archive: Archive, classes: Set[str]) -> Archive:
    """The archive of one of these learners in today's format. Any other is returned as it is."""
    if not classes & {"UCB1", "UCBg"}:
        return archive
    if archive.format == 1 and "UCBg" in classes:  # It goes on by the rule that it was saved with.
        archive = archive._replace(settings={"caution": 0.0} | archive.settings)
    return archive._replace(state=archive.state | {"window.reward_sums": archive.state["window.earned"]})
