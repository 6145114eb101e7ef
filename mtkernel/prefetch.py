"""Lets a kernel ask for an array's entry some time before it needs it."""

from mtkernel.backend.prefetch import prefetch

__all__ = ["AHEAD", "prefetch"]
AHEAD = 32  # This many pulls take about as long as memory takes to answer.
