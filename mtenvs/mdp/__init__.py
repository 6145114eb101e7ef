"""ε-MPERL: a layered episodic MDP for each player, all of them alike."""

from mtenvs.mdp.instance import MDPInstance

__all__ = ["MDPInstance"]
