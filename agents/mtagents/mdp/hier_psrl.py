"""Optimistic posterior sampling with a prior from the other players, which each player checks for itself."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mtagents.core.learner import new_stream
from mtagents.core.protocol import Round, active_players
from mtagents.mdp.audits import Audits, audit, new_audits, refit_allowance
from mtagents.mdp.experience import Experience, MDPLearner, follow_plans, pair_of, remember
from mtagents.mdp.population import (
    REWARDS,
    Counts,
    Population,
    counts_of,
    new_population,
    pool_visit,
    refit_dispersions,
)
from mtagents.mdp.renewal import Renewal, new_renewal, note_growth, renews
from mtagents.sharing.similarity import DISPERSIONS, Similarity
from mtkernel import checks
from mtkernel.arrays import Floats, Streams
from mtkernel.jit import bind, kernel
from mtkernel.random import below, normal, uniform

_REFIT_GROWTH = 1.3
_AUDIT_PERIOD = 3  # plans
_OPTIMISM = 3.0  # scales the visits that a pair could have had
_JITTER = 0.15  # a draw's standard deviation, as a share of the posterior's
_EVEN = 0.25  # visits added to everyone's, when a player's are compared with the team's average
_LONE = 0.03  # divided by the allowance, the chance of a plan that ignores the others


class HierPSRLState(NamedTuple):
    """The state of `HierPSRL`."""

    experience: Experience
    population: Population
    audits: Audits
    renewal: Renewal
    visits_to_refit: Floats  # (2,) all visits so far, and their number at the next refit
    values: Floats  # (state,) scratch
    stream: Streams
    sharpness: float
    unseen: float  # the prior's pseudo-count for successors not seen yet

    def act(self, round_: Round) -> None:
        follow_plans(self, round_)

    def update(self, round_: Round) -> bool:
        is_full, progress = remember(self.experience, round_), self.visits_to_refit
        note_growth(self.renewal, self.experience, round_)
        for player in active_players(round_):
            reward, following = round_.rewards[player], round_.next_observations[player]
            pool_visit(self.population, self.experience, player, pair_of(round_, player), reward, following)
            progress[0] += 1.0
        return is_full or progress[0] >= progress[1]

    def plan(self, player: int, n_actions: int) -> None:
        if not renews(self.renewal, player):
            return
        episodes = 1.0
        for pair in range(self.experience.layer_starts[1] * n_actions):
            episodes += self.experience.visits[player, pair]
        turn, phase = divmod(self.renewal.plans[player], _AUDIT_PERIOD)
        # An audit first needs a plan's optimistic values, without its noise and its checks.
        for is_final in range(min(phase, 1), 2):
            _back_up(self, player, n_actions, episodes, is_final == 1)
            if not is_final:
                state, share = turn % len(self.values), uniform(self.stream, 0)
                audit(self.audits, self.population, self.experience, player, state, self.values, share)


@kernel
def _back_up(agent: HierPSRLState, player: int, n_actions: int, episodes: float, is_final: bool) -> None:
    """Write the player's policy and the states' values. A state with a check due counts as worth its bonus more."""
    experience, audits, values, stream = agent.experience, agent.audits, agent.values, agent.stream
    starts, lone = experience.layer_starts, _LONE / audits.allowance[0]
    shares = not is_final or uniform(stream, 0) >= lone
    for layer in range(len(starts) - 2, -1, -1):
        width = starts[min(layer + 2, len(starts) - 1)] - starts[layer + 1]
        chances = (episodes if shares else lone * episodes) / (starts[layer + 1] - starts[layer])
        for state in range(starts[layer], starts[layer + 1]):
            best, highest, due, fewest = 0, -math.inf, -1, math.inf
            for action in range(n_actions):
                pair = state * n_actions + action
                counts = counts_of(agent.population, experience, player, pair, values, shares)
                # One random state stands in for all the successors not seen yet, so cost follows the edges.
                stand_in = values[starts[layer + 1] + below(stream, 0, width)] if width else 0.0
                team, own = 1.0 + counts.weight * (len(experience.policy) - 1), experience.visits[player, pair]
                # Those who have tried a pair least are the boldest, so the team's tries serve as their checks too.
                boldness = (counts.visits + _EVEN * team) / (own + _EVEN)
                noise = _JITTER * is_final * normal(stream, 0)
                value = _draw(counts, stand_in, boldness * chances, noise, agent.sharpness, agent.unseen)
                if value > highest:
                    best, highest = action, value
                if is_final and own < min(audits.required[player, pair], fewest):
                    due, fewest = action, own
            if due >= 0:
                highest += audits.bonuses[player, state * n_actions + due]
                # The usual action can be due for long, and must not crowd out those that were tried less.
                best = due if fewest < experience.visits[player, state * n_actions + best] else best
            experience.policy[player, state], values[state] = best, highest


@kernel
def _draw(counts: Counts, stand_in: float, chances: float, noise: float, sharpness: float, unseen: float) -> float:
    """A value from the upper part of a pair's posterior: the higher, the fewer of its `chances` the pair has had."""
    visits, mass = sharpness * counts.visits + 2.0, sharpness * counts.crossings + unseen
    reward, future = (sharpness * counts.earned + 1.0) / visits, (sharpness * counts.future + unseen * stand_in) / mass
    spread = max((sharpness * counts.squares + unseen * stand_in * stand_in) / mass - future * future, 0.0)
    variance = reward * (1.0 - reward) / visits + spread / (mass + 1.0)
    deviations = math.sqrt(math.log(1.0 + _OPTIMISM * chances / visits)) + noise
    # The reward's variance is taken two thirds of the way to the result, which matches a Beta's skew.
    pull = deviations / (3.0 * visits)
    damping, skew = 1.0 + 4.0 / 3.0 * pull * deviations, pull * (1.0 - 2.0 * reward)
    return reward + future + deviations * (skew + math.sqrt(skew * skew + damping * variance)) / damping


class HierPSRL(MDPLearner):
    """Learns how far to share, and needs neither ε nor the number of episodes. See "Sharing safely" in the manual.

    Args:
        n_players: The number of players.
        layer_sizes: The number of states in each layer.
        n_actions: The number of actions in each state.
        sharpness: How many times each observation counts. More explores less.
        unseen: The prior's pseudo-count for successors that have not been seen.
        hold: The most episodes that one plan serves. At 1, a player plans for every episode.
        seed: The seed of its draws.
    """

    def __init__(
        self,
        n_players: int,
        layer_sizes: Sequence[int],
        n_actions: int,
        *,
        sharpness: float = 1.5,
        unseen: float = 1.0,
        hold: int = 16,
        seed: int | None = None,
    ) -> None:
        super().__init__(n_players, layer_sizes, n_actions)
        experience = self.new_experience()
        self.state = HierPSRLState(
            experience=experience,
            population=new_population(experience),
            audits=new_audits(self.n_players, self.n_states, self.n_pairs),
            renewal=new_renewal(self.n_players, hold),
            visits_to_refit=np.array([0.0, 1.0]),
            values=np.zeros(self.n_states),
            stream=new_stream(seed),
            sharpness=checks.positive("sharpness", sharpness),
            unseen=checks.positive("unseen", unseen),
        )

    def upkeep(self) -> None:
        """Make room for more edges, and refit whenever the visits have grown by 30%."""
        super().upkeep()
        progress = self.state.visits_to_refit
        if progress[0] >= progress[1]:
            progress[1] = _REFIT_GROWTH * progress[0]
            for refit in self._refits:
                refit()
            population = self.state.population
            population.medians[:] = np.median(population.dispersions, axis=1)

    def compile_upkeep(self) -> None:
        """Compile the refits."""
        self._refits  # noqa: B018

    def similarity(self) -> Similarity:
        """The spread between the players' rewards by state and action, and each player's trust in the others."""
        experience, dispersions = self.state.experience, self.state.population.dispersions[REWARDS]
        mean = (experience.earned[-1] + 1) / (experience.visits[-1] + 2)
        spread = np.sqrt(dispersions.mean() * mean * (1 - mean)).reshape(self.n_states, self.n_actions)
        return Similarity(spread, 1 - dispersions / DISPERSIONS[0])

    @cached_property
    def _refits(self) -> tuple[Callable[[], None], ...]:
        data = self.state.population, self.state.experience
        return bind(refit_dispersions, *data), bind(refit_allowance, self.state.audits, *data)

    def _grow(self) -> None:
        super()._grow()
        old = self.state.population
        self.state = self.state._replace(
            population=old._replace(crossings=np.pad(old.crossings, (0, len(old.crossings))))
        )
