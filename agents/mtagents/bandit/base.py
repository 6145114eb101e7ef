"""The base of the built-in learners for multi-player bandits: the kind of rewards, and the arms that they recommend."""

import numpy as np

from mtagents.core.learner import BanditLearner
from mtagents.core.team import ANY_REWARD, UNIT_RANGE
from mtkernel import checks
from mtkernel.arrays import Floats, Ints

_LEAST_NOISE = 1e-3  # Less noise is taken as this much, so that no divergence is infinite.
_MOST_NOISE = 1e100  # Its square must be a float, with room to spare.


class TallyLearner(BanditLearner):
    """A learner whose state has a `tally`. Rewards are Gaussian with deviation `noise`, or else lie in [0, 1].

    Attributes:
        gaussian: Whether `noise` was given.
        variance: The rewards' variance, or its bound of ¼ for rewards in [0, 1].
    """

    off_policy = True

    def __init__(self, n_players: int, n_arms: int, noise: float | None = None) -> None:
        super().__init__(n_players, n_arms, UNIT_RANGE if noise is None else ANY_REWARD)
        self.gaussian = noise is not None
        self.variance = max(checks.real("noise", noise, 0.0, _MOST_NOISE), _LEAST_NOISE) ** 2 if self.gaussian else 0.25

    def best_arms(self) -> Ints:
        """The arm that each player would recommend now. Asking does not change the run."""
        return self._estimates().argmax(axis=1)

    def _estimates(self) -> Floats:
        """Each player's estimated means. The untried arms at the end are all alike, so only the first is listed."""
        tally = self.state.tally
        return self._posterior_means(tally.pulls[:, : tally.reach[0] + 1], tally.earned[:, : tally.reach[0] + 1])

    def _posterior_means(self, pulls: Floats, earned: Floats) -> Floats:
        """Under a uniform prior on [0, 1], or a normal one with the same mean and variance."""
        prior = 12 * self.variance if self.gaussian else 2
        return (earned + prior / 2) / (pulls + prior)

    def _shared_means(self, own: Floats, sent: Floats, pooled: tuple[Floats, Floats], epsilon: float) -> Floats:
        """The same with the others' rewards, which count as far as their bias of up to ε allows.

        `own` and `sent` are (player, pulls or earned, arm). Under free communication `sent` is empty.
        """
        others = np.stack(pooled) - (sent if len(sent) else own)
        known = own + others / (1 + others[:, :1] * epsilon**2 / self.variance)
        return self._posterior_means(known[:, 0], known[:, 1])

    def _refuse_gaussian(self) -> None:
        if self.gaussian:
            raise ValueError(
                f"{type(self).__name__} needs rewards in [0, 1], so it cannot take Gaussian ones. Use hier-ts, "
                "robustagg, robustagg-ts, robustagg-ts-v, club, gaussian-hier-ts, naive-agg, ind-imed, ind-klucb, "
                "ind-ts or ind-ucb."
            )
