"""The counts and upper confidence bounds of RobustAgg (Wang, 2024, Algorithms 1 and 6)."""

import math
from typing import NamedTuple

import numpy as np

from mtagents.bandit.bound_tree import BLOCK, BoundTree, merge, new_tree, outdate
from mtagents.bandit.memory import spare_zeros
from mtagents.bandit.news import new_sent, send
from mtagents.bandit.tally import credit
from mtagents.bandit.weighted_bound import may_reach, pooled_bound, upper_bound, value
from mtagents.core.exchange import Exchange, senders
from mtagents.core.protocol import Round, active_players
from mtagents.saving.snapshots import COUNT, FINITE, Ranges
from mtkernel import checks
from mtkernel.arrays import Flags, Floats, Ints
from mtkernel.jit import independent, kernel, unsigned
from mtkernel.prefetch import prefetch
from mtkernel.scans import first_largest

# With a smaller share of the players active, working out their own bounds is cheaper than refreshing everyone's.
_BUSY_SHARE = 0.25


class Bounds(NamedTuple):
    """The counts and upper bounds of one or more RobustAgg learners.

    The counts are kept in two layouts, so that loops vectorise both over all players and over one player's arms.
    """

    pulls: Floats  # (learner, arm, player)
    earned: Floats
    by_player: Floats  # (learner, player, pulls or earned, arm)
    pooled_pulls: Floats  # (learner, arm) as of the latest exchange
    pooled_earned: Floats
    sent: Floats  # like `by_player`, as of the latest exchange. It has no players under free communication.
    waiting: Floats  # (player + 1, arm) The last row is the sum of the others.
    epsilon: Floats  # (learner,)
    confidence: Floats  # (learner,) c ln T
    upper: Floats  # (learner, arm, player)
    stale: Flags  # (learner, arm) whether `upper` is behind the counts
    scratch: Floats  # (player or arm,)
    reach: Ints  # (1,) Nobody has pulled this arm or a later one, so the later ones lose every tie to it.
    latest: Ints  # (learner,) the arm that was last proposed to a lone player
    tree: BoundTree | None  # for many arms and one learner
    gaussian: bool

    def unsaved(self) -> tuple[str, ...]:
        return ("by_player", "epsilon", "upper", "stale", "scratch", "reach", "latest", "tree")

    def rederive(self) -> None:
        self.by_player[:], self.stale[:] = np.stack([self.pulls, self.earned]).transpose(1, 3, 0, 2), True
        self.reach[0] = self.stale.shape[1]
        if self.tree is not None:
            self.tree.fresh[:] = False

    def optional(self) -> tuple[str, ...]:
        return ("sent", "waiting")

    def ranges(self) -> Ranges:
        counts = dict.fromkeys(("pulls", "pooled_pulls", "confidence"), (0, FINITE[1]))
        sums = dict.fromkeys(("earned", "pooled_earned"), FINITE if self.gaussian else (0, FINITE[1]))
        return {**counts, **sums, "waiting": COUNT}


def new_bounds(
    shape: tuple[int, int], epsilon: Floats, confidence: float, exchange: Exchange, gaussian: bool = False
) -> Bounds:
    """The bounds of a learner for each ε, before any pull."""
    (n_players, n_arms), count = shape, len(epsilon)
    checks.within_limit("learners × players × arms", count * n_players * n_arms)
    return Bounds(
        pulls=np.zeros((count, n_arms, n_players)),
        earned=np.zeros((count, n_arms, n_players)),
        by_player=np.zeros((count, n_players, 2, n_arms)),
        pooled_pulls=np.zeros((count, n_arms)),
        pooled_earned=np.zeros((count, n_arms)),
        sent=np.zeros((count, *new_sent(exchange, shape).shape)),
        waiting=spare_zeros((n_players + 1, n_arms)),
        epsilon=epsilon,
        confidence=np.full(count, confidence),
        upper=np.zeros((count, n_arms, n_players)),
        stale=np.ones((count, n_arms), bool),
        scratch=np.zeros(max(shape)),
        reach=np.zeros(1, np.int64),
        latest=np.zeros(count, np.int64),
        tree=new_tree(shape) if count == 1 and n_arms > 2 * BLOCK else None,
        gaussian=gaussian,
    )


@kernel
def propose(bounds: Bounds, learner: int, round_: Round, arms: Ints) -> None:
    """Write each active player's first arm with the largest bound."""
    players, settings = active_players(round_), (bounds.confidence[learner], bounds.epsilon[learner])
    all_pulls, all_earned = bounds.pooled_pulls[learner], bounds.pooled_earned[learner]
    n_arms, row = min(bounds.reach[0] + 1, round_.n_actions), bounds.scratch
    if round_.delayed or bounds.gaussian or bounds.sent.shape[1]:
        for player in players:
            for arm in range(n_arms):
                row[arm] = _known_upper(bounds, learner, player, arm)
            arms[player] = first_largest(row[:n_arms])
    elif len(players) < _BUSY_SHARE * len(arms):
        for player in players:
            pulls, earned = bounds.by_player[learner, player, 0], bounds.by_player[learner, player, 1]
            for arm in range(8, n_arms - 8, 8):  # The processor does not look ahead of the masked reads below.
                prefetch(pulls, arm)
                prefetch(earned, arm)
            # Players mostly agree, so the processor can go on with the same arm while it still tests that.
            guess, is_close = unsigned(bounds.latest[learner]), False
            highest = pooled_bound(pulls[guess], earned[guess], all_pulls[guess], all_earned[guess], *settings)
            for arm in independent(n_arms):
                rival = pooled_bound(pulls[arm], earned[arm], all_pulls[arm], all_earned[arm], *settings)
                row[arm] = value(rival)
                is_close |= may_reach(rival, highest) & (arm != guess)
            if is_close:
                bounds.latest[learner] = first_largest(row[:n_arms])
            arms[player] = bounds.latest[learner]
    else:
        _propose_to_all(bounds, bounds.tree, learner, n_arms, arms)


@kernel
def _propose_to_all(bounds: Bounds, tree: BoundTree | None, learner: int, n_arms: int, arms: Ints) -> None:
    """With a tree, only the blocks of arms that have changed are scanned, and only the nodes above them merged."""
    if tree is None:
        _scan(bounds, learner, 0, n_arms, bounds.scratch, arms)
        return
    first_block = len(tree.fresh) // 2
    last, root = first_block + (n_arms - 1) // BLOCK, first_block
    while last > root:
        last, root = last // 2, root // 2
    node = root
    while not tree.fresh[root]:
        if node >= first_block:
            first = (node - first_block) * BLOCK
            _scan(bounds, learner, first, min(first + BLOCK, n_arms), tree.highest[node], tree.arms[node])
        elif tree.fresh[2 * node] and tree.fresh[2 * node + 1]:
            merge(tree, node)
        else:
            node = 2 * node + tree.fresh[2 * node]
            continue
        tree.fresh[node] = True
        node //= 2
    for player in independent(len(arms)):
        arms[player] = tree.arms[root, player]


@kernel
def _scan(bounds: Bounds, learner: int, first: int, stop: int, highest: Floats, arms: Ints) -> None:
    """Write every player's largest bound among these arms, and the first arm that has it."""
    settings = bounds.confidence[learner], bounds.epsilon[learner]
    for arm in range(max(first, 0), stop):  # The max spares each access its test for a negative index.
        if bounds.stale[learner, arm]:
            bounds.stale[learner, arm] = False
            pulls, earned, upper = bounds.pulls[learner, arm], bounds.earned[learner, arm], bounds.upper[learner, arm]
            all_pulls, all_earned = bounds.pooled_pulls[learner, arm], bounds.pooled_earned[learner, arm]
            for player in independent(len(arms)):
                upper[player] = value(pooled_bound(pulls[player], earned[player], all_pulls, all_earned, *settings))
    # A block of arms shares a pass over the players. The last arm fills up the last block, and cannot beat itself.
    uppers, last = bounds.upper[learner], stop - 1
    for arm in range(first, stop, BLOCK):
        for player in independent(len(arms)):
            best = (highest[player], arms[player]) if arm > first else (-math.inf, first)
            best = _best_of_four(best, uppers, arm, last, player)
            best = _best_of_four(best, uppers, arm + 4, last, player)
            highest[player], arms[player] = _best_of_four(best, uppers, arm + 8, last, player)


@kernel
def _best_of_four(best: tuple[float, int], uppers: Floats, first: int, last: int, player: int) -> tuple[float, int]:
    """The largest bound and its first arm, among `best` and the four arms from `first` on."""
    one, two = uppers[unsigned(min(first, last)), player], uppers[unsigned(min(first + 1, last)), player]
    three, four = uppers[unsigned(min(first + 2, last)), player], uppers[unsigned(min(first + 3, last)), player]
    left, right = max(one, two), max(three, four)
    bound, arm = max(left, right), first + 2 + (four > three) if right > left else first + (two > one)
    return max(best[0], bound), arm if bound > best[0] else best[1]


@kernel
def note_pull(reach: Ints, tree: BoundTree | None, arm: int) -> None:
    """Mark an arm's block, and those of the arms that its pull brings within reach."""
    if tree is not None:
        outdate(tree, min(arm, reach[0]), arm + (arm >= reach[0]))
    if arm >= reach[0]:
        reach[0] = arm + 1


@kernel
def _known_upper(bounds: Bounds, learner: int, player: int, arm: int) -> float:
    """The bound from what the player knows, with waiting pulls, exchanges and Gaussian rewards."""
    own = bounds.by_player[learner, player]
    shared, waiting = bounds.sent[learner, player] if bounds.sent.shape[1] else own, bounds.waiting[player, arm]
    others_waiting = 0.0 if bounds.sent.shape[1] else bounds.waiting[-1, arm] - waiting
    others = bounds.pooled_pulls[learner, arm] - shared[0, arm], bounds.pooled_earned[learner, arm] - shared[1, arm]
    pulls, earned = _with_waiting(own[0, arm], own[1, arm], waiting, bounds.gaussian)
    others = _with_waiting(*others, others_waiting, bounds.gaussian)
    return value(upper_bound(pulls, earned, others[0], others[1], bounds.confidence[learner], bounds.epsilon[learner]))


@kernel
def _with_waiting(pulls: float, earned: float, waiting: float, gaussian: bool) -> tuple[float, float]:
    """The count and sum with the waiting pulls' credit. An untried Gaussian arm has mean 1, as its width is small."""
    count, earned = (pulls, earned) if pulls > 0.0 else (1.0, 1.0 * gaussian)
    added = credit(pulls, waiting) if waiting > 0.0 else 0.0
    return count + added, earned + added * earned / count if waiting > 0.0 else earned


@kernel
def share(bounds: Bounds, learner: int, exchange: Exchange) -> int:
    """Pool the senders' news. Returns how many numbers they send."""
    numbers, pooled = 0, (bounds.pooled_pulls[learner], bounds.pooled_earned[learner])
    for player in senders(exchange):
        own = bounds.by_player[learner, player]
        numbers += send(own[0], own[1], bounds.sent[learner, player], *pooled)
    return numbers


@kernel
def observe(bounds: Bounds, learner: int, round_: Round, arms: Ints, reward_weight: float) -> None:
    """Count each active player's pull of its entry in `arms`."""
    for player in active_players(round_):
        arm, reward = unsigned(arms[player]), round_.rewards[player] * reward_weight
        pulls = bounds.by_player[learner, player, 0, arm] + 1.0
        earned = bounds.by_player[learner, player, 1, arm] + reward
        bounds.pulls[learner, arm, player] = bounds.by_player[learner, player, 0, arm] = pulls
        bounds.earned[learner, arm, player] = bounds.by_player[learner, player, 1, arm] = earned
        bounds.stale[learner, arm] = True
        note_pull(bounds.reach, bounds.tree, arm)
        if not bounds.sent.shape[1]:
            bounds.pooled_pulls[learner, arm] += 1.0
            bounds.pooled_earned[learner, arm] += reward


@kernel
def observe_no_reward(bounds: Bounds, learner: int, round_: Round, arms: Ints) -> None:
    """What `observe` does with a weight of 0. Such learners' players mostly agree, so it pools runs of one arm."""
    players, place, learner = active_players(round_), 0, unsigned(learner)
    while place < len(players):
        start, arm = place, unsigned(arms[players[unsigned(place)]])
        while place < len(players) and arms[players[unsigned(place)]] == arm:
            player, place = players[unsigned(place)], place + 1
            pulls = bounds.pulls[learner, arm, player] + 1.0
            bounds.pulls[learner, arm, player] = bounds.by_player[learner, player, 0, arm] = pulls
        bounds.stale[learner, arm] = True
        note_pull(bounds.reach, bounds.tree, arm)
        if not bounds.sent.shape[1]:
            bounds.pooled_pulls[learner, arm] += place - start
