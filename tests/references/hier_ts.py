"""`hier-ts` under free communication, as docs/sharing.md states it. Nothing is cached: groups are summed afresh."""

import math

import numpy as np
from scipy.special import rel_entr, softmax

from references.common import assert_best

LEVELS = 3.0 ** -np.arange(1, 9)
ALONE = 0


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def bounded_log(x):
    return 3 * x / (3 + abs(x))


class HierTS:
    def __init__(self, n_players, n_arms, draws, share=True):
        self.draws, shape = draws, (n_players, n_arms)
        self.n_groups = 1 + min(math.ceil(math.sqrt(n_players)), 16) * (share and n_players > 1)
        self.n, self.totals, self.softness, self.fitted = np.zeros(shape), np.zeros(shape), 0.0, 0
        # The prior: each player's group, and the draws from that group which its data was worth when it joined.
        self.group, self.worth, self.average = np.zeros(n_players, int), np.zeros(shape), np.zeros(shape)
        self.favourites, self.dispersions, self.noise = np.zeros(self.n_groups, int), np.full(n_arms, LEVELS.mean()), 1
        # The rule: each player's posterior, efforts, arm and clocks.
        self.means, self.pseudo_counts, self.efforts = np.zeros((3, *shape))
        self.arm, (self.next_choice, self.next_review, self.tau) = np.zeros(n_players, int), np.zeros((3, n_players))
        order = np.random.default_rng(np.array([draws.first_word], np.uint64)).permutation(n_players)
        self.trust_shares = np.minimum(np.sqrt((1 + order) / (n_players / 4)), 1)

    def act(self, players, arms):
        """Check the learner's arms against the rule. Rounding may decide a tie, so the rule goes on with those."""
        t, seen = self.n.sum(axis=1), self.n.any(axis=1).sum()
        fresh = t.sum() - self.fitted
        if self.n_groups > 1 and fresh > max(self.fitted / 4, seen / 2):
            for _ in range(math.ceil(min(fresh / max(self.fitted, seen, 1), 8))):
                self.refit()
            self.fitted = t.sum()
        for player, arm in zip(players, arms, strict=True):
            if t[player] >= self.next_choice[player]:
                if t[player] >= self.next_review[player]:
                    self.review(player, seen)
                    self.next_review[player] = 1.125 * t[player]
                assert_best(-self.indices(player), arm, ordered=False)
                self.arm[player] = arm
                self.next_choice[player] = t[player] + self.n[player, self.arm[player]] / 64
            assert arm == self.arm[player]

    def update(self, players, arms, rewards):
        for player, arm, reward in zip(players, arms, rewards, strict=True):
            self.n[player, arm] += 1
            self.totals[player, arm] += reward
            self.softness += reward * (1 - reward)
            if arm == self.arm[player]:
                self.pseudo_counts[player, arm] += 1
                self.means[player, arm] += (reward - self.means[player, arm]) / self.pseudo_counts[player, arm]
            else:
                self.next_choice[player] = self.next_review[player] = -1

    def groups(self):
        """Each group's size, and its posterior mean and pseudo-count for each arm."""
        members = (self.group == np.arange(self.n_groups)[:, None]) & (self.group != ALONE)
        counts = members @ self.worth
        return members.sum(axis=1), (members @ (self.worth * self.average) + 0.5) / (counts + 1), counts

    def prior(self, dispersions):
        """The mean and the dispersion of one more member of each group."""
        _, means, counts = self.groups()
        return means, np.minimum(dispersions + (1 - dispersions) / (counts + 2), 0.5)

    def leave(self, player):
        """Returns the chance that the player belongs to each group."""
        self.group[player] = ALONE
        n, tried = self.n[player], self.n[player] > 0
        means, d = self.prior(self.dispersions)
        share = 1 / (1 + (n - 1) * d)
        fits = np.log(share) / 2 - share * n * kl(self.totals[player] / np.maximum(n, 1), means)
        return softmax(np.log(self.groups()[0] + 0.1) + fits[:, tried].sum(axis=1))

    def draw(self, chances):
        return min(np.searchsorted(chances.cumsum(), self.draws.uniform(), "right"), self.n_groups - 1)

    def join(self, player, group):
        n, self.group[player] = self.n[player], group
        self.worth[player] = n / (1 + self.dispersions * np.maximum(n - 1, 0))
        self.average[player] = self.totals[player] / np.maximum(n, 1)
        self.favourites[group] = self.groups()[1][group].argmax()

    def refit(self):
        coins = (self.totals * (1 - self.totals / np.maximum(self.n, 1))).sum()
        self.noise = max(1 - self.softness / coins, 0.02) if self.softness > 0 and coins > 0 else 1
        evidence = np.zeros((len(self.dispersions), len(LEVELS)))
        for player in np.flatnonzero(self.n.any(axis=1)):
            group, n = self.draw(self.leave(player)), self.n[player]
            for level, dispersion in enumerate(LEVELS if group != ALONE else ()):
                mean, d = (part[group] for part in self.prior(dispersion))
                inflation = 1 + (n - 1) * d
                z2 = (self.totals[player] - mean * n) ** 2 / (self.noise * np.maximum(n, 1) * mean * (1 - mean))
                evidence[:, level] -= (n > 1) * (z2 / inflation + np.log(inflation)) / 2
            self.join(player, group)
        # An arm shares the common level with chance 0.9, and else has one of its own.
        own = softmax(evidence, axis=1)
        shared, apart = 0.9 * own, 0.1 / len(LEVELS)
        common = softmax(np.log(shared + apart).sum(axis=0))
        self.dispersions = ((shared * LEVELS + apart * (own @ LEVELS)[:, None]) / (shared + apart)) @ common

    def review(self, player, seen):
        n_sets = seen - np.maximum(self.groups()[0] - 1, 0).sum()
        self.tau[player] = self.trust_shares[player] * min(max(seen / max(n_sets, 1) - 1, 0) / 10, 1)
        chances, n, totals = self.leave(player), self.n[player], self.totals[player]
        prior_means, d = self.prior(self.dispersions)
        count = 1 / d - 1 + n
        means = ((1 / d - 1) * prior_means + totals) / count
        # One Beta takes the mean and the variance of the mixture over the likely groups.
        weights = chances * (chances > 1e-4) / chances[chances > 1e-4].sum()
        mean, second = weights @ means, weights @ (means**2 + means * (1 - means) / (count + 1))
        pseudo_count, best = np.maximum(mean * (1 - mean) / (second - mean**2) - 1, 1), mean.max()
        for group, arm in enumerate(self.favourites):
            if self.groups()[0][group] and means[group, arm] > best > mean[arm] and chances[group] > 0:
                allowed = -math.log(chances[group]) / 2 / kl(mean[arm], best)
                pseudo_count[arm] = max(allowed, 1) if pseudo_count[arm] > allowed else pseudo_count[arm]
        self.means[player], self.pseudo_counts[player] = mean, pseudo_count
        self.join(player, self.draw(chances) if n.any() else ALONE)

    def indices(self, player):
        n, totals, means, e = self.n[player], self.totals[player], self.means[player], self.efforts[player]
        n_arms, start, best = len(n), self.draws.below(len(n)), means.max()
        e[self.arm[player]] = math.log(1 + np.minimum(n, n[self.arm[player]]).sum())
        shared = self.pseudo_counts[player] * kl(means, best)
        own = (n + 0.5) * kl(totals / (n + 0.5), best) * np.where(totals < best * (n + 0.5), 1, -1)
        tau = self.tau[player] * (totals < best * n)
        s = np.minimum(2, np.log((1 - means) / (1 - best)) - np.maximum(e - math.log(n_arms), 0))
        check = e + own + tau * (3 + np.maximum(bounded_log(own) / 2, bounded_log(own) + s))
        check[n == 0] = self.tau[player] * math.log(2 * n_arms)
        indices = np.minimum(e + shared + bounded_log(shared), check)
        leader = start if means[start] == best else means.argmax()
        indices[leader] = e[leader]
        return indices
