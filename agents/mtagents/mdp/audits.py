"""Decides when a player must try a pair for itself, whatever the others have found there.

An audit supposes that one state is worth more to the player than the shared model says. If that would by now have
cost the player more than the *allowance*, each action that could be the cause is checked until the player's own data
rules it out. The larger the supposed loss, the more data that takes.
"""

import math
from typing import NamedTuple

import numpy as np

from mtagents.core.divergence import shortfall
from mtagents.mdp.experience import NO_EDGE, Experience
from mtagents.mdp.model import Model, hidden_loss, own_value, solve, solve_alone
from mtagents.mdp.population import Population
from mtagents.saving.snapshots import COUNT, Ranges
from mtkernel.arrays import Floats, Ints
from mtkernel.jit import kernel

_PATIENCE = 0.4  # the allowance, as a share of the regret that the team would have had without sharing
_SHARPNESS = 2.25  # A well-tuned learner without sharing tries a pair about ln(episodes) / (this × kl) times.
_MARGIN = 1.3  # the evidence that is asked for as soon as a supposed loss reaches the allowance


class Audits(NamedTuple):
    """The loss that the team tolerates, and the checks that are due."""

    allowance: Floats  # (1,)
    required: Floats  # (player, pair) a check is due until the player has this many visits
    bonuses: Floats  # how much more the pair's state may be worth until then
    model: Model

    def ranges(self) -> Ranges:
        return {"allowance": (1, COUNT[1]), "required": COUNT, "bonuses": COUNT}


def new_audits(n_players: int, n_states: int, n_pairs: int) -> Audits:
    """Audits with no check due."""
    model = Model(*np.zeros((3, n_pairs)), *np.zeros((2, n_states)))
    return Audits(np.ones(1), np.zeros((n_players, n_pairs)), np.zeros((n_players, n_pairs)), model)


@kernel
def refit_allowance(audits: Audits, population: Population, experience: Experience) -> None:
    """Estimate the regret of `ind-psrl` so far, which tries a pair about ln(visits × kl) / kl times."""
    model, starts, regret = audits.model, experience.layer_starts, 0.0
    n_actions = len(model.rewards) // len(model.values)
    for player in range(len(audits.required)):
        solve(model, population, experience, player)
        highest = 0.0
        for layer in range(len(starts) - 2, -1, -1):
            ahead, highest = highest, 0.0
            for state in range(starts[layer], starts[layer + 1]):
                visits, leader, value = 0.0, 0.0, model.values[state]
                for pair in range(state * n_actions, (state + 1) * n_actions):
                    visits += experience.visits[player, pair]
                    if model.rewards[pair] + model.futures[pair] >= value:
                        leader = model.variances[pair]
                for pair in range(state * n_actions, (state + 1) * n_actions):
                    gap = value - (model.rewards[pair] + model.futures[pair])
                    if gap > 1e-9:
                        # Bernstein's form counts a rare step to the best state as well as noise.
                        kl = gap * gap / (model.variances[pair] + leader + gap * max(ahead - model.futures[pair], 0.0))
                        regret += gap * min(visits / n_actions, 1.0 + math.log1p(visits * kl) / (_SHARPNESS * kl))
                highest = max(highest, value)
    audits.allowance[0] = 1.0 + _PATIENCE * regret


@kernel
def audit(
    audits: Audits, population: Population, experience: Experience, player: int, state: int, hopes: Floats, share: float
) -> None:
    """Suppose that a state is worth more, by this share of what it could gain. `hopes` are optimistic values.

    First one pair is taken as the cause. If the player seldom comes to the state, then so is all that follows it.
    """
    model, starts, layer = audits.model, experience.layer_starts, 0
    n_actions = len(model.rewards) // len(model.values)
    solve(model, population, experience, player)
    while starts[layer + 1] <= state:
        layer += 1
    top, top_value = _best_successor(model.values, hopes, starts, layer)
    value, steps_left, highest, visits, episodes = model.values[state], len(starts) - 1.0 - layer, 0.0, 0.0, 0.0
    for pair in range(state * n_actions, (state + 1) * n_actions):
        highest = max(highest, 1.0 + model.futures[pair], model.rewards[pair] + top_value)
        visits += experience.visits[player, pair]
    for pair in range(starts[1] * n_actions):
        episodes += experience.visits[player, pair]

    for is_branch in range(1 + (visits * visits < episodes and highest < steps_left)):
        least, most = is_branch * (highest - value), (steps_left if is_branch else highest) - value
        if episodes * most <= audits.allowance[0]:  # No episode can lose more than the bonus.
            continue
        bonus, excess = _suppose(audits, population, experience, player, state, layer, least, most, share)
        if excess <= 1.0:
            continue
        if is_branch:
            solve_alone(model, experience, player, starts[layer + 1])
        evidence = _MARGIN + math.log(excess)
        for pair in range(state * n_actions, (state + 1) * n_actions):
            if is_branch:  # Each step's reward is evidence of its own.
                seen = own_value(model, experience, player, pair)
                kl = steps_left * shortfall(seen / steps_left, (value + bonus) / steps_left)
            else:
                kl = _divergence(model, experience, player, pair, value + bonus, top, top_value)
            # Nobody checks a pair more often than `ind-psrl` would have tried it.
            enough = min(evidence, (math.log(episodes) - kl) / _SHARPNESS) / max(kl, 1e-9) if kl < math.inf else 0.0
            own = experience.visits[player, pair]
            if own < enough:  # New data may change the verdict, so one audit at most doubles it.
                audits.required[player, pair], audits.bonuses[player, pair] = min(enough, 2.0 * own + 1.0), bonus


@kernel
def _suppose(
    audits: Audits,
    population: Population,
    experience: Experience,
    player: int,
    state: int,
    layer: int,
    least: float,
    most: float,
    share: float,
) -> tuple[float, float]:
    """A bonus for the state between `least` and `most`, and the loss that it would hide divided by the allowance."""
    bonus, excess = most, 0.0
    for attempt in range(2):  # Kernels are inlined, so a second call would be compiled again.
        excess = hidden_loss(audits.model, population, experience, player, state, layer, bonus) / audits.allowance[0]
        if attempt == 0:
            if excess <= 1.0:
                break
            least = max(least, most / excess)  # The loss is convex in the bonus, so less cannot reach the allowance.
            bonus = least + share * (most - least)
    return bonus, excess


@kernel
def _best_successor(values: Floats, hopes: Floats, starts: Ints, layer: int) -> tuple[int, float]:
    """The next layer's most promising state, and its value. Only optimism beyond the layer's least counts."""
    top, highest, least = -1, -math.inf, math.inf
    steps_left = len(starts) - 2 - layer
    if steps_left == 0:
        return top, 0.0
    for state in range(starts[layer + 1], starts[layer + 2]):
        least = min(least, hopes[state] - values[state])
        if hopes[state] > highest:
            top, highest = state, hopes[state]
    return top, min(highest - max(least, 0.0), float(steps_left))


@kernel
def _divergence(
    model: Model, experience: Experience, player: int, pair: int, target: float, top: int, top_value: float
) -> float:
    """How far the player's own data is from a reward, or else a transition, that makes the pair worth `target`."""
    own, kl = max(experience.visits[player, pair], 1.0), math.inf
    needed = target - model.futures[pair]
    if needed < 1.0:
        kl = shortfall(experience.earned[player, pair] / own, needed)
    needed = target - model.rewards[pair]
    if needed < top_value:
        edge, to_top, future = experience.first_edge[pair], 0.0, 0.0
        while edge != NO_EDGE:
            chance, following = experience.crossings[player, edge] / own, experience.successors[edge]
            to_top += chance * (following == top)
            future += chance * (top_value if following == top else model.values[following])
            edge = experience.next_edge[edge]
        moved = (needed - future) / (top_value - future) if future < needed else 0.0
        kl = min(kl, shortfall(to_top, to_top + (1.0 - to_top) * moved))
    return kl
