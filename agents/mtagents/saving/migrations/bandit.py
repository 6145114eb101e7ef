"""The earlier formats of the learners for multi-player bandits."""

from collections.abc import Set

from mtagents.saving.archive import Archive


def migrated(archive: Archive, classes: Set[str]) -> Archive:
    """The archive of one of these learners in today's format. Any other is returned as it is."""
    if archive.format == 1 and "HierTS" in classes:
        # Its rule has changed. All that it had observed is in its counts, from which today's rule starts afresh.
        kept = {
            name: value for name, value in archive.settings.items() if name not in ("sharpness", "hearsay", "audit")
        }
        kept["share"] = bool(kept.get("share", True))  # That release took any true value, text too.
        kept["seed"] = int(archive.state["stream"][0])
        state = {name: archive.state[name] for name in ("turns", "tally.pulls", "tally.earned")}
        return archive._replace(settings=kept, state=state)
    return archive
