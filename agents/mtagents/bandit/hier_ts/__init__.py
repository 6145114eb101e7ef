"""`hier-ts`, which docs/sharing.md explains: its constants, the prior from the others, the rule, and the learner."""

from mtagents.bandit.hier_ts.learner import HierTS

__all__ = ["HierTS"]
