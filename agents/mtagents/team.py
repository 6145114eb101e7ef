"""How a compiled learner says what its players observe and earn."""

from mtagents.core.observed import Observed
from mtagents.core.team import ANY_REWARD, UNIT_RANGE

__all__ = ["ANY_REWARD", "UNIT_RANGE", "Observed"]
