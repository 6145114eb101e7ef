"""One pass over the users: whose turn it is, and how they answer."""

import numpy as np

from mtenvs.preference.instance import PreferenceInstance


class Survey:
    """The state of an episode. Each user answers `n_queries` queries, and then the next one comes."""

    def __init__(self, instance: PreferenceInstance, rng: np.random.Generator) -> None:
        self._distances = instance.squared_distances()
        self._n_queries = instance.n_queries
        self._last_user = instance.total_users - 1
        # The sign of (difference + logistic noise) follows the logistic link. Drawing the noise up front
        # gives every agent the same noise at the same step, whatever it asks.
        binary = instance.answers == "binary"
        self._noise = rng.logistic(scale=1 / instance.beta, size=instance.horizon) if binary else None
        self.asked = 0
        self.user = 0
        self.queries_left = self._n_queries
        self.last_pair = (0, 0)
        self.last_answer = 0.0

    def ask(self, first: int, second: int) -> None:
        """Put a pair to the current user. A negative answer means that `first` is preferred."""
        answer = self._distances.item(self.user, first) - self._distances.item(self.user, second)
        if self._noise is not None:
            answer = 1.0 if answer + self._noise.item(self.asked) > 0 else -1.0
        self.last_pair, self.last_answer = (first, second), answer
        self.asked += 1
        self.queries_left -= 1
        if self.queries_left == 0 and self.user < self._last_user:
            self.user += 1
            self.queries_left = self._n_queries
