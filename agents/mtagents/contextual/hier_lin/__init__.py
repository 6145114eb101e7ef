"""`hier-lin`: LinUCB under a prior that is learned from the team. docs/contextual-agents.md explains it."""

from mtagents.contextual.hier_lin.learner import HierLin

__all__ = ["HierLin"]
