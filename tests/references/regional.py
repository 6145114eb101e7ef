"""The regional bandit's learners, as their papers state them, with the departures of docs/reproduction.md.

Each keeps its whole history and works everything out anew in each round. `scores()` gives a number for each arm.
"""

import math

import numpy as np


class UCB1:
    """Auer, Cesa-Bianchi and Fischer (2002), or over a `window`, Garivier and Moulines (2011)."""

    def __init__(self, n_arms, *, noise, scale, window=None):
        self.n_arms, self.factor, self.window = n_arms, scale * 2 * noise, window
        self.arms, self.rewards = [], []

    def update(self, arm, reward):
        self.arms.append(arm)
        self.rewards.append(reward)

    def statistics(self):
        """Each arm's pulls and sum of rewards within the window, and ln min(t, window) for the coming round t."""
        span = min(len(self.arms) + 1, self.window or math.inf)
        arms, rewards = np.array(self.arms[-span:], int), self.rewards[-span:]
        return np.bincount(arms, minlength=self.n_arms), np.bincount(arms, rewards, self.n_arms), math.log(span)

    def scores(self):
        pulls, sums, log_t = self.statistics()
        arms = zip(sums, pulls, strict=True)
        return np.array([total / n + self.factor * math.sqrt(2 * log_t / n) if n else np.inf for total, n in arms])


class UCBg(UCB1):
    """UCB-g, or over a `window`, SW-UCB-g (Wang, Zhou and Shen, 2018).

    Each arm scores its mean at θ̂ plus its group's bonus, so the largest is the best arm of the best group.
    """

    def __init__(self, curves, groups, *, draws, exponent=0.5, caution=0, **params):
        super().__init__(len(curves), **params)
        self.curves, self.draws, self.exponent = curves, draws, exponent
        self.sigma = caution * params["noise"]
        self.groups = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        self.grid = np.linspace(0, 1, curves.shape[1])

    def scores(self):
        pulls, sums, log_t = self.statistics()
        scores = np.zeros(self.n_arms)
        for arms in self.groups:
            if not pulls[arms].any():
                scores[arms[self.draws.below(len(arms))]] = np.inf
                return scores
            most_played = arms[pulls[arms].argmax()]
            curve = self.curves[most_played]
            rising = slice(None, None, 1 if curve[-1] > curve[0] else -1)
            n = pulls[most_played]
            averages = sums[most_played] / n + np.array([0, -3, 3]) * self.sigma / math.sqrt(n)
            thetas = np.interp(averages, curve[rising], self.grid[rising])
            means = np.array([np.interp(thetas, self.grid, self.curves[arm]) for arm in arms])
            alpha = len(arms) + 1
            bonus = self.factor * (alpha * log_t / pulls[arms].sum()) ** self.exponent
            if n < 16:
                bonus = max(bonus, (means.max() - means[:, 0].max()) / 3 * log_t**self.exponent)
            scores[arms] = means[:, 0] + bonus
        return scores
