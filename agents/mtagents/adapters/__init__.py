"""Fits an agent to an environment: building it, a copy for each player, and trained policies."""
