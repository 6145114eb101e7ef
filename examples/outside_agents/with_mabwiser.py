"""MABWiser's LinUCB as one player's agent."""

import numpy as np
from mabwiser.mab import MAB, LearningPolicy


class MABWiser:
    """MABWiser fits a model for each of its arms. Here it has one, and each of our arms is a context for that one."""

    off_policy = True  # It learns from the features and the arm that come with a reward, so rewards may be late.

    def __init__(self, dim: int, alpha: float = 1.0) -> None:
        self.model = MAB(["any"], LearningPolicy.LinUCB(alpha=alpha))
        self.model.fit(["any"], [0.0], np.zeros((1, dim)))  # It must be fitted first, and this row teaches nothing.

    def act(self, features: np.ndarray) -> int:
        if len(features) == 1:  # For a single row it would return no list.
            return 0
        return int(np.argmax([bounds["any"] for bounds in self.model.predict_expectations(features)]))

    def update(self, features: np.ndarray, arm: int, reward: float, next_features: np.ndarray) -> None:
        self.model.partial_fit(["any"], [reward], features[[arm]])
