"""A plain `hier-lin`. It keeps every pull, takes one player at a time, and leaves out all guards against rounding.

Its likelihoods come from the rewards' own distribution, N(Xμ, σ²I + XΣXᵀ). The learner never forms that.
"""

import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
from numpy.linalg import inv

from mtagents.contextual.hier_lin import constants as c
from mtkernel.random import uniform


class Marginal:
    """One player's data under the prior N(μ, Σ), as a function of μ."""

    def __init__(self, data, covariance):
        self.x, self.r, self.covariance = data.x, data.r, covariance
        spread = data.noise * np.eye(len(data.r)) + data.x @ covariance @ data.x.T
        self.precision, self.log_determinant = inv(spread), np.linalg.slogdet(spread / data.noise)[1]
        self.information = data.x.T @ self.precision @ data.x

    def gradient(self, mu):
        return self.x.T @ self.precision @ (self.r - self.x @ mu)

    def log(self, mu):
        return -0.5 * ((self.r - self.x @ mu) @ self.precision @ (self.r - self.x @ mu) + self.log_determinant)

    def held_out_log(self, centre, membership):
        mu, uncertainty = centre
        trace, leverage = np.trace(self.information @ uncertainty), self.gradient(mu) @ uncertainty @ self.gradient(mu)
        return self.log(mu) - trace / 2 + (0.5 - membership) * leverage / (1 + trace if membership < 0.5 else 1)

    def posterior(self, mu, uncertainty):
        gain = np.eye(len(mu)) - self.covariance @ self.information
        return mu + self.covariance @ self.gradient(mu), gain @ self.covariance + gain @ uncertainty @ gain.T


def softmax(logs):
    chances = np.exp(np.maximum(logs - np.max(logs), c.LEAST_LOG_CHANCE))
    return chances / chances.sum()


def assign(logs, membership, sizes):
    weights = np.maximum(sizes - membership, c.TINY)
    weights[-2] += sizes[:-1].sum() > c.SMALLEST_GROUP
    weights[-1] += 1
    return softmax(np.array(logs) + np.log(weights))


def centre(marginals, weights, mean, covariance):
    precision, weighted = inv(covariance), inv(covariance) @ mean
    for marginal, weight in zip(marginals, weights, strict=True):
        precision, weighted = precision + weight * marginal.information, weighted + weight * marginal.gradient(0 * mean)
    return inv(precision) @ weighted, inv(precision)


def excess_scatter(marginals, weights, mu):
    return sum(
        weight * (np.outer(own.gradient(mu), own.gradient(mu)) - (1 - weight / max(sum(weights), 1)) * own.information)
        for own, weight in zip(marginals, weights, strict=True)
    )


def scored_variances(variances, marginals, weights, excess, most):
    found = []
    for kind, part in enumerate((np.s_[:-1, :-1], np.s_[-1:, -1:])):
        curvature = most[kind] ** -2 + weights @ [np.sum(own.information[part] ** 2) for own in marginals]
        step = variances[kind] + np.trace(excess[part]) / curvature
        found.append(min((step + math.sqrt(step**2 + 2 * c.VARIANCE_CAUTION / curvature)) / 2, most[kind]))
    return np.array(found)


def matrix_function(matrix, function):
    levels, axes = np.linalg.eigh(matrix)
    return axes @ np.diag(function(levels)) @ axes.T


def scored_spikes(spikes, information, excess, count, least, most):
    total = matrix_function(information, lambda levels: 1 / np.maximum(levels, 1 / most))
    root = matrix_function(total - spikes, lambda levels: np.sqrt(np.maximum(levels, least)))
    heights, axes = np.linalg.eigh(inv(root) @ (spikes + total @ excess @ total) @ inv(root))
    ratio, found = len(spikes) / (count - 1), np.zeros_like(spikes)
    for sample, direction in zip(heights + 1, (root @ axes).T, strict=True):
        if sample > c.SPIKE_MARGIN * (1 + math.sqrt(ratio)) ** 2:
            true = (sample + 1 - ratio + math.sqrt((sample + 1 - ratio) ** 2 - 4 * sample)) / 2
            squared_cosine = (1 - ratio / (true - 1) ** 2) / (1 + ratio / (true - 1))
            found += min((true - 1) * squared_cosine, most / (direction @ direction)) * np.outer(direction, direction)
    return found


def reward_moments(rewards):
    count, squares = max(len(rewards), 1), rewards @ rewards
    return (squares - rewards.sum() ** 2 / count + squares / count**4) / max(count - 1, 1), squares / count


def blend(own, weight, team, team_weight):
    return np.average([own, team], weights=[max(weight, 0), team_weight])


def units_of(offers):
    return np.append(np.sqrt(np.mean(np.square(offers), axis=0) * len(offers[0])), 1.0)


class HierLin:
    """The last of its `players` is the newcomer. `events` counts what has happened, so that a test can ask for it."""

    def __init__(self, n_players, dim, stream, is_free):
        self.n_players, self.dim, self.stream, self.is_free = n_players, dim, stream, is_free
        ranks = 1 + np.random.default_rng(stream).permutation(n_players)
        self.delay_shares = np.minimum(np.sqrt(ranks / (c.EARLY_CHECKERS * n_players)), 1)
        extra, divisor, most = c.GROUPS
        self.n_groups = min(math.isqrt(n_players + 1) + extra, (n_players + 1) // divisor + 1, most)
        self.players = [self._new_player() for _ in range(n_players + 1)]
        self.arrived, self.events = [], Counter()
        self.next_refit, self.delay = 0 if n_players > 1 else math.inf, 0.0
        self.units = self.team_noise = self.moments = self.centres = None
        self.spikes, self.sizes = np.zeros((dim + 1, dim + 1)), np.zeros(self.n_groups + 2)

    def _new_player(self):
        return SimpleNamespace(
            rows=[],
            offers=[],
            waiting=[],
            sent=(0, 0),
            n_pulls=0,
            is_checking=False,
            ratios=np.array(c.FIRST_RATIOS),
            membership=np.zeros(self.n_groups + 2),
            belief=None,
        )

    def _belief(self, player):
        return self.players[player if self.players[player].rows else -1].belief

    def estimate(self, player):
        belief = self._belief(player)
        return np.linalg.solve(belief.precision, belief.weighted)

    def choose(self, player, features):
        with np.errstate(over="ignore"):
            chance = uniform(self.stream, 0)
        own, belief, (first, period) = self.players[player], self._belief(player), c.MEASURED_OFFERS
        if own.n_pulls < first or own.n_pulls % period == 0:
            own.offers += list(features)
        own.n_pulls += 1
        if belief is None:
            return int(chance * len(features))
        x, level = np.column_stack([features, np.ones(len(features))]), math.log(len(own.rows) + 2)
        waiting = sum(np.outer(np.append(row, 1), np.append(row, 1)) for row in own.waiting)
        variances = belief.noise * np.diag(x @ inv(belief.precision + waiting) @ x.T)
        width = math.sqrt(min(c.WIDTH_EARLY * level, c.WIDTH_LATE[0] + c.WIDTH_LATE[1] * level))
        arm = leader = np.argmax(x @ self.estimate(player) + width * np.sqrt(variances))
        if own.is_checking or chance < c.CHECK_CHANCE:
            rows = np.reshape(own.rows, (-1, self.dim + 2))
            gram = np.diag(belief.ridges) + rows[:, :-1].T @ rows[:, :-1]
            means, v = x @ inv(gram) @ rows[:, :-1].T @ rows[:, -1], np.diag(x @ inv(gram + waiting) @ x.T)
            z = (means[leader] - means) / np.sqrt(belief.noise * (v + v[leader]))
            indices = z * abs(z) / 2 + np.log(v[leader] / v) + c.LEAST_DELAY + self.delay_shares[player] * self.delay
            arm = indices.argmin() if indices.min() < 0 else leader
            own.is_checking = arm != leader
            self.events["checks"] += own.is_checking
        return arm

    def exchange(self):
        for own in self.players:
            if len(own.rows) > own.sent[0]:
                own.sent = len(own.rows), len(own.offers)

    def update(self, pulls):
        """Learn from one round's players, pulled features and rewards."""
        for player, x, reward in pulls:
            own, x = self.players[player], np.append(x, 1)
            if not own.rows:
                self.arrived.append(player)
                own.belief = self.players[-1].belief and SimpleNamespace(**vars(self.players[-1].belief))
            own.rows.append(np.append(x, reward))
            if own.belief:
                own.belief.precision = own.belief.precision + np.outer(x, x)
                own.belief.weighted = own.belief.weighted + reward * x
        shared = sum(len(own.rows) if self.is_free else own.sent[0] for own in self.players)
        if shared > self.next_refit:
            players = [self.players[player] for player in [*self.arrived, -1]]
            reviews = self._refit(players)
            is_late = len(self.arrived) == self.n_players and shared >= c.LATE_REWARDS * self.dim * self.n_players
            growth = c.LATE_GROWTH if is_late else c.REFIT_GROWTH
            self.next_refit = max(growth * shared, shared + c.REFIT_REWARDS * len(self.arrived))
            for own, data in zip(players, reviews, strict=True):
                self._renew(own, data if self.is_free else self._review(own, own.rows, own.offers))
        else:
            for own in (self.players[player] for player, _, _ in pulls):
                if not own.belief or len(own.rows) >= own.belief.next_review:
                    self._renew(own, self._review(own, own.rows, own.offers))

    def _diagonal(self, variances):
        return np.diag([variances[0]] * self.dim + [variances[1]])

    def _review(self, own, rows, offers):
        rows, units = np.reshape(rows, (-1, self.dim + 2)), units_of(offers) if self.units is None else self.units
        x, r, n = rows[:, :-1] / units, rows[:, -1], len(rows)
        variance, mean_square = reward_moments(r)
        if self.moments:
            variance = blend(variance, n - 1, self.moments[0], c.TEAM_SCALE_WEIGHT)
            mean_square = blend(mean_square, n, self.moments[1], c.TEAM_SCALE_WEIGHT)
        scales = np.array([min(mean_square, c.SLOPE_SCALE * variance), mean_square, variance])
        *variances, noise = own.ratios * scales
        if self.team_noise:
            noise = blend(noise, n - self.dim - 1, self.team_noise, c.TEAM_NOISE_WEIGHT)
        variances = np.maximum(variances, noise * np.array(c.LEAST_SIGNAL))
        data = SimpleNamespace(x=x, r=r, noise=noise, units=units, variances=variances)
        alone, zero = Marginal(data, self._diagonal(variances)), np.zeros(self.dim + 1)
        data.alone_log, data.alone = alone.log(zero), alone.posterior(zero, np.diag(zero))
        mean, covariance = data.alone
        determined = 1 - np.diag(covariance) / np.diag(alone.covariance)
        seen = np.array([mean[:-1] @ mean[:-1], mean[-1] ** 2, np.sum((r - x @ mean) ** 2)]) / scales
        weights = np.array([determined[:-1].sum(), determined[-1], n - determined.sum()])
        own.ratios = (seen + np.multiply(c.FIRST_WEIGHTS, c.FIRST_RATIOS)) / (weights + c.FIRST_WEIGHTS)
        return data

    def _refit(self, players):
        known = [(own.rows, own.offers) if self.is_free else self._sent(own) for own in players]
        self.units = units_of([offer for _, offers in known for offer in offers])
        self.moments = reward_moments(np.array([row[-1] for rows, _ in known for row in rows]))
        reviews = [self._review(own, *data) for own, data in zip(players, known, strict=True)]
        lone = np.median([data.variances for data in reviews], axis=0)
        memberships = np.array([own.membership for own in players])
        has_data = np.array([len(data.r) > 0 for data in reviews])
        memberships[has_data & ~memberships.any(axis=1), -2] = 1
        if self.centres is None:
            self.next_group_variances, self.team_variances = (share * lone for share in c.FIRST_SPREADS)
        else:
            self._set_outliers_apart(reviews, memberships)
        members = memberships[:, :-1].sum(axis=1)
        team = self._refit_team(reviews, members + c.LEAST_MEMBERSHIP, lone)
        in_team = self._in_team(reviews)
        team_logs = [own.held_out_log(team, member) for own, member in zip(in_team, members, strict=True)]
        memberships, groups = self._refit_groups(reviews, memberships, team, team_logs, has_data)
        self.centres, self.sizes = [*groups, team], memberships.sum(axis=0)
        squares, freedom = c.FIRST_WEIGHTS[2] * np.median([data.noise for data in reviews]), c.FIRST_WEIGHTS[2]
        for own, data, marginal, membership in zip(players, reviews, in_team, memberships, strict=True):
            own.membership = membership
            residuals = data.r - data.x @ marginal.posterior(*team)[0]
            squares += (1 - membership[-1]) * residuals @ residuals
            freedom += (1 - membership[-1]) * (len(data.r) - np.trace(marginal.covariance @ marginal.information))
        self.team_noise = squares / freedom
        self.delay = c.DELAY_PER_PEER * math.log(np.clip(self.sizes.sum() / (1 + self.sizes[-1]), 1, c.MOST_PEERS))
        return reviews

    def _sent(self, own):
        return own.rows[: own.sent[0]], own.offers[: own.sent[1]]

    def _in_team(self, reviews):
        return [Marginal(data, self._diagonal(self.team_variances) + self.spikes) for data in reviews]

    def _set_outliers_apart(self, reviews, memberships):
        team_logs = [own.held_out_log(self.centres[-1], 0) for own in self._in_team(reviews)]
        is_out = np.array([data.alone_log for data in reviews]) - team_logs > c.OUTLIER_EVIDENCE
        whole_groups = memberships[is_out, :-2].sum(axis=0) > np.maximum(self.sizes[:-2] / 2, c.SMALLEST_GROUP)
        for membership in (memberships[place] for place in np.flatnonzero(is_out)):
            if membership[:-2][whole_groups].sum() < 0.5:
                membership[:] = np.arange(len(membership)) == len(membership) - 1
                self.events["outliers"] += 1

    def _refit_team(self, reviews, weights, lone):
        marginals, prior = self._in_team(reviews), (np.zeros(self.dim + 1), self._diagonal(lone))
        excess = excess_scatter(marginals, weights, centre(marginals, weights, *prior)[0])
        traces = weights * [np.trace(own.information) for own in marginals]
        count = traces.sum() ** 2 / (traces @ traces)
        information = sum(weight * own.information for own, weight in zip(marginals, weights, strict=True)) / count
        before, self.spikes = self.spikes, 0 * self.spikes
        if count > c.SPIKE_PLAYERS:
            least, most = self.team_variances.min(), c.WIDEST_SPIKE * np.trace(prior[1])
            self.spikes = scored_spikes(before, information, excess / count, count, least, most)
        self.events["spikes"] += self.spikes.any()
        excess = excess - count * information @ (self.spikes - before) @ information
        self.team_variances = scored_variances(self.team_variances, marginals, weights, excess, c.WIDEST_TEAM * lone)
        return centre(self._in_team(reviews), weights, *prior)

    def _refit_groups(self, reviews, memberships, team, team_logs, has_data):
        widest, in_team = c.WIDEST_GROUP * self.team_variances, self._in_team(reviews)
        self.group_variances = np.minimum(self.next_group_variances, widest)
        marginals = [Marginal(data, self._diagonal(self.group_variances)) for data in reviews]
        dead = [group for group in range(self.n_groups) if memberships[:, group].sum() < c.SMALLEST_GROUP]
        memberships[:, -2] += memberships[:, dead].sum(axis=1)
        memberships[:, dead] = 0
        if new := dead[: min(c.NEW_GROUPS, len(reviews))]:
            clocks = np.random.default_rng(self.stream).exponential(size=len(reviews))
            seeds = np.argsort(clocks / (memberships[:, -2:].sum(axis=1) + c.SEED_WEIGHT))[: len(new)]
            means = [in_team[seed].posterior(*team)[0] for seed in seeds]
            for own, membership, team_log in zip(marginals, memberships, team_logs, strict=True):
                chances = softmax(np.array([*(own.log(mu) + math.log(c.NEW_GROUP_WEIGHT) for mu in means), team_log]))
                membership[new] = membership[-2:].sum() * chances[:-1]
                membership[-2:] *= chances[-1]
        prior = team[0], in_team[0].covariance + team[1]
        groups = [centre(marginals, weights, *prior) for weights in memberships.T[:-2]]
        for _ in range(c.EM_STEPS):
            sizes = memberships.sum(axis=0)
            for place, (own, membership) in enumerate(zip(marginals, memberships, strict=True)):
                logs = [*map(own.held_out_log, groups, membership), team_logs[place], reviews[place].alone_log]
                membership[:] = has_data[place] * assign(logs, membership, sizes)
            groups = [centre(marginals, weights, *prior) for weights in memberships.T[:-2]]
        excess = sum(excess_scatter(marginals, memberships[:, group], mu) for group, (mu, _) in enumerate(groups))
        grouped = memberships[:, :-2].sum(axis=1)
        self.next_group_variances = scored_variances(self.group_variances, marginals, grouped, excess, widest)
        self.events["groups"] += np.sum(memberships[:, :-2].sum(axis=0) > c.SMALLEST_GROUP)
        return memberships, groups

    def _renew(self, own, data):
        mean, covariance = data.alone
        if self.centres:
            in_group, (in_team,) = Marginal(data, self._diagonal(self.group_variances)), self._in_team([data])
            logs = list(map(in_group.held_out_log, self.centres[:-1], own.membership))
            logs += [in_team.held_out_log(self.centres[-1], own.membership[:-1].sum()), data.alone_log]
            chances = assign(logs, own.membership, self.sizes)
            posteriors = [in_group.posterior(*group) for group in self.centres[:-1]]
            posteriors += [in_team.posterior(*self.centres[-1]), data.alone]
            mean = chances @ [own_mean for own_mean, _ in posteriors]
            covariance = np.tensordot(chances, [cov + np.outer(mu - mean, mu - mean) for mu, cov in posteriors], 1)
        precision, n = data.noise * inv(covariance) * np.outer(data.units, data.units), len(own.rows)
        ridges = np.minimum(data.noise / data.variances, [c.CHECK_RIDGE, np.inf])
        growth = c.REVIEW_GROWTH if n < c.LATE_REWARDS * self.dim else c.LATE_GROWTH
        own.belief = SimpleNamespace(
            precision=precision,
            weighted=precision @ (mean / data.units),
            noise=data.noise,
            ridges=np.diag(self._diagonal(ridges)) * data.units**2,
            next_review=growth * n + (c.REVIEW_SLACK if self.centres else 0),
        )
