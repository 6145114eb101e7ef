"""The base classes for a compiled learner of your own."""

from mtagents.core.learner import BanditLearner, Learner, new_stream

__all__ = ["BanditLearner", "Learner", "new_stream"]
