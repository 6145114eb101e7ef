"""The kernels of `HierTS`. docs/sharing.md explains the rule."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.news import NUMBERS_AN_ARM
from mtagents.bandit.tally import Tally, counts_waiting
from mtagents.core.divergence import entropy, inside
from mtagents.core.exchange import Exchange, finish_exchange, is_free, note_rewards, senders, start_round
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import COUNT, Ranges
from mtagents.sharing.checks import first_index, own_index, shared_index, trust
from mtagents.sharing.population import (
    ALONE,
    Population,
    allow_for_other_groups,
    come_back,
    draw_group,
    join,
    leave,
    measure_noise,
    predict,
    regroup,
    typical_peers,
    weigh_groups,
)
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import independent, kernel, rolled
from mtkernel.random import below

# Work recurs when a count has grown by these factors, so its share of the time fades.
_CHOICE_GROWTH, _REVIEW_GROWTH, _REFIT_GROWTH = 1 + 1 / 64, 1.125, 1.25
_MOST_REFITS = 8  # in a row, to catch up with a warm start
PULLS, SEEN, _FITTED, _SOFTNESS, _REGROUPED = range(5)
OVERDUE = -1.0  # the next review of a player whose posterior lacks some of its own rewards
_EXTRA_MISS = 0.5  # A player's own data gets this, or a few rewards of 1 would rival any record.


@counts_waiting
@rolled
class HierState(NamedTuple):
    """The state of `HierTS`."""

    tally: Tally  # A reward counts `weight` times in it.
    population: Population
    means: Floats  # (player, arm) the shared posterior
    counts: Floats
    entropies: Floats  # of `means`
    log_misses: Floats  # ln(1 − means)
    own_entropies: Floats  # of the player's own averages
    efforts: Floats  # ln(1 + Σ min(pulls of this arm, pulls of each arm)), as of the arm's latest pull
    choices: Ints  # (player,) the arm that the player is pulling
    rounds: Floats  # those whose rewards have come
    next_choice: Floats  # the player's round in which it chooses again
    next_review: Floats  # the one in which it also consults the population again
    patience: Floats
    trust: Floats
    # All pulls, the players who have pulled, all pulls at the latest refit, Σ reward × (1 − reward), and with `sync`
    # the regroupings since that refit.
    totals: Floats
    # (player, arm + 1) the pulls as of the latest exchange, and the round at the latest regrouping. It is None under
    # free communication, and a kernel that gets None as an argument is compiled without the branches that need it.
    sent: Floats | None
    exchange: Exchange
    queue: Ints  # (player,) scratch
    indices: Floats  # (arm,) scratch
    stream: Streams  # With `sync`, each player's own follows. How often it draws depends on its rewards.
    slope: float  # A Gaussian reward r stands as ½ + slope (r − ½). It is 0 for rewards in [0, 1].
    weight: float

    def act(self, round_: Round) -> None:
        n_queued = _share(self, self.sent, round_)
        if n_queued >= 0:
            refit_if_due(self, self.sent, n_queued)
        for player in active_players(round_):
            if self.rounds[player] >= self.next_choice[player]:
                # Each type of number would get its own compilation.
                refresh(self, self.sent, np.int64(player))  # type: ignore[arg-type]
                arm = self.choices[player] = _choose(self, player)
                kept = (_CHOICE_GROWTH - 1.0) * self.tally.pulls[player, arm] / self.weight
                self.next_choice[player] = self.rounds[player] + kept
            round_.actions[player] = self.choices[player]

    def update(self, round_: Round) -> bool:
        note_rewards(self.exchange, round_, NUMBERS_AN_ARM)
        weight = self.weight
        for player in active_players(round_):
            arm, reward = round_.actions[player], round_.rewards[player]
            if self.slope > 0.0:
                reward = min(max(0.5 + self.slope * (reward - 0.5), 0.0), 1.0)
            else:
                self.totals[_SOFTNESS] += reward * (1.0 - reward)
            self.tally.pulls[player, arm] += weight
            self.tally.earned[player, arm] += weight * reward
            if self.rounds[player] == 0.0 and is_free(self.exchange):
                self.totals[SEEN] += 1.0
            self.rounds[player] += 1.0
            if arm == self.choices[player] or round_.delayed:
                self.counts[player, arm] += weight
                self.means[player, arm] += weight * (reward - self.means[player, arm]) / self.counts[player, arm]
                if arm != self.choices[player]:
                    _take_logs(self, np.int64(player), arm)  # type: ignore[arg-type]
            else:  # Someone else chose, so a review must bring all arms up to date.
                self.next_choice[player] = self.next_review[player] = OVERDUE
        self.totals[PULLS] += round_.n_active[0]
        return False

    def waiting_changed(self, player: int, arm: int, change: float) -> None:
        self.next_choice[player] -= change  # An arm is kept for a number of pulls, not of rewards.

    def unsaved(self) -> tuple[str, ...]:
        return ("indices", "queue")

    def optional(self) -> tuple[str, ...]:
        return ("sent",)

    def ranges(self) -> Ranges:
        counts = dict.fromkeys(("rounds", "trust", "totals", "sent"), COUNT)
        return {
            **counts,
            "means": (0, 1),
            "counts": (0, np.inf),
            "patience": (0, 1),
            "choices": (0, self.means.shape[1] - 1),
        }


@kernel
def _share(state: HierState, all_sent: Floats | None, round_: Round) -> int:
    """Hold any exchange that is due. Returns how many senders it queues for regrouping, or −1 between exchanges."""
    if all_sent is None:
        return 0
    if not start_round(state.exchange, round_):
        return -1
    n_queued = numbers = 0
    for player in senders(state.exchange):
        pulls, sent = state.tally.pulls[player], all_sent[player]
        for arm in range(len(pulls)):
            numbers += NUMBERS_AN_ARM * (sent[arm] != pulls[arm])
            sent[arm] = pulls[arm]
        numbers += state.totals[_SOFTNESS] > 0.0  # Each sends its part of that sum too.
        state.totals[SEEN] += sent[-1] == 0.0
        if state.rounds[player] >= _REVIEW_GROWTH * sent[-1]:
            state.queue[n_queued] = player
            n_queued += 1
    finish_exchange(state.exchange, numbers)
    return n_queued


@kernel
def refit_if_due(state: HierState, sent: Floats | None, n_queued: int) -> None:
    """Regroup everyone if the pulls have grown enough, and else the queue. It reads all players' data."""
    population, tally = state.population, state.tally
    seen, fitted = state.totals[SEEN], state.totals[_FITTED]
    fresh, sweeps = state.totals[PULLS] - fitted, int(n_queued > 0)
    # A refit visits every player who has pulled, so it also waits for half as many new pulls.
    is_due = fresh > max((_REFIT_GROWTH - 1.0) * fitted, 0.5 * seen)
    if sent is not None and n_queued > 0:
        # Under old dispersions, newcomers who differ could take a group over and mislead its members.
        regrouped = state.totals[_REGROUPED] + n_queued
        is_due |= regrouped > 0.5 * seen
        state.totals[_REGROUPED] = 0.0 if is_due else regrouped
    is_due &= len(population.chances) > 1
    if is_due:
        measure_noise(population, tally.pulls, tally.earned, state.rounds, state.totals[_SOFTNESS])
        state.totals[_FITTED], n_queued = state.totals[PULLS], 0
        sweeps = math.ceil(min(fresh / max(fitted, seen, 1.0), _MOST_REFITS))
        for player in range(len(state.rounds)):
            state.queue[n_queued] = player
            n_queued += state.rounds[player] > 0.0
    for _ in range(sweeps):
        regroup(population, tally.pulls, tally.earned, state.queue[:n_queued], state.stream, is_due)
    if sent is not None:
        for player in state.queue[:n_queued]:
            sent[player, -1] = state.rounds[player]
            state.next_choice[player], state.next_review[player] = 0.0, min(state.next_review[player], 0.0)


@kernel
def refresh(state: HierState, sent: Floats | None, player: int) -> None:
    """Bring up to date what is stored for the arm last pulled, and for all arms if a review is due."""
    population, pulls, earned = state.population, state.tally.pulls[player], state.tally.earned[player]
    last, rounds = state.choices[player], state.rounds[player]
    first, stop = last, last + 1
    if rounds >= state.next_review[player]:
        first, stop, state.next_review[player] = 0, len(pulls), _REVIEW_GROWTH * rounds
        state.trust[player] = trust(typical_peers(population, state.totals[SEEN]), state.patience[player])
        leave(population, player)
        weigh_groups(population, pulls, earned)
        predict(population, pulls, earned, state.means[player], state.counts[player])
        allow_for_other_groups(population, pulls, earned, state.means[player], state.counts[player])
        if sent is None:
            join(population, player, draw_group(population, state.stream) if rounds > 0.0 else ALONE, pulls, earned)
        else:
            come_back(population, player)
    for arm in range(first, stop):
        _take_logs(state, player, arm)


@kernel
def _take_logs(state: HierState, player: int, arm: int) -> None:
    mean, pulls = inside(state.means[player, arm]), state.tally.pulls[player, arm]
    log_miss = state.log_misses[player, arm] = math.log(1.0 - mean)
    state.entropies[player, arm] = -mean * math.log(mean) - (1.0 - mean) * log_miss
    if pulls > 0.0:
        state.own_entropies[player, arm] = entropy(state.tally.earned[player, arm] / (pulls + _EXTRA_MISS))


@kernel
def _choose(state: HierState, player: int) -> int:
    """The arm with the lowest index. The scans start at a random arm, which wins ties."""
    pulls, means, indices = state.tally.pulls[player], state.means[player], state.indices
    waiting, n_arms, last = state.tally.waiting[player], len(pulls), state.choices[player]
    leader = start = below(state.stream, 0 if is_free(state.exchange) else 1 + player, n_arms)
    best, effort, unit = means[start], 1.0, 1.0 / state.weight
    for arm in range(n_arms):
        effort += min(unit * pulls[arm] + waiting[arm], unit * pulls[last] + waiting[last])
        if means[arm] > best:
            leader, best = arm, means[arm]
    state.efforts[player, last] = math.log(effort)
    _write_indices(state, player, inside(best))
    chosen, lowest = leader, state.efforts[player, leader]
    indices[leader] = lowest
    for first, stop in ((start, n_arms), (0, start)):
        for arm in range(max(first, 0), stop):  # The max spares each access its test for a negative index.
            if indices[arm] < lowest:
                chosen, lowest = arm, indices[arm]
    return chosen


@kernel
def _write_indices(state: HierState, player: int, best: float) -> None:
    """The loop has no branch and no logarithm, so the compiler works on several arms at once."""
    pulls, earned, means = state.tally.pulls[player], state.tally.earned[player], state.means[player]
    log_miss, log_arms, full_trust = math.log(1.0 - best), math.log(len(pulls)), state.trust[player]
    log_odds, untried = math.log(best) - log_miss, first_index(full_trust, log_arms)
    for arm in independent(len(pulls)):
        effort, count = state.efforts[player, arm], pulls[arm] + _EXTRA_MISS
        shared = -state.counts[player, arm] * (state.entropies[player, arm] + means[arm] * log_odds + log_miss)
        own = -count * (state.own_entropies[player, arm] + log_miss) - earned[arm] * log_odds
        own = own if earned[arm] < best * count else -own
        # The others have no say on an arm that the player's own rewards put ahead, and its evidence counts for it.
        trusted = full_trust * ((earned[arm] < best * pulls[arm]) | (pulls[arm] == 0.0))
        # A check costs best − mean and can gain 1 − best a round. Their ratio counts for the first checks only.
        log_stake = state.log_misses[player, arm] - log_miss - max(effort - log_arms, 0.0)
        check = own_index(effort, own, trusted, log_stake)
        is_tried = pulls[arm] + state.tally.waiting[player, arm] > 0.0
        state.indices[arm] = min(shared_index(effort, shared), check if is_tried else untried)
